#include "lib/bundle/code-view.h"

#include "lib/base/text.h"

#define KERNEL_START (UINT64_C(1) << 63)
#define SPARE_TAG (UINT32_C(1) << 31)

/* The times between two changes are an epoch. */
typedef struct ptd_space_history {
        uint64_t *changes_ns;
        size_t n_changes;
        uint32_t first_tag;
} history;

static int build_history(history *h, const ptd_process *process) {
        h->changes_ns = calloc(2 * process->n_mappings + 1, sizeof(*h->changes_ns));
        if (!h->changes_ns)
                return -ENOMEM;

        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                if (mapping->from_ns != 0)
                        h->changes_ns[h->n_changes++] = mapping->from_ns;
                if (mapping->until_ns != 0)
                        h->changes_ns[h->n_changes++] = mapping->until_ns;
        }
        PTD_SORT(h->changes_ns, h->n_changes, ptd_compare_times);
        return 0;
}

int ptd_spaces_init(ptd_spaces *spaces, const ptd_bundle *bundle) {
        uint32_t tag = 1;

        *spaces = (ptd_spaces){
                .bundle = bundle,
                .histories = calloc(bundle->n_processes + 1, sizeof(*spaces->histories)),
                .missing = calloc(bundle->n_files + 1, sizeof(*spaces->missing)),
        };
        if (!spaces->histories || !spaces->missing)
                return -ENOMEM;

        for (size_t i = 0; i < bundle->n_processes; i++) {
                if (build_history(&spaces->histories[i], &bundle->processes[i]) < 0)
                        return -ENOMEM;
                spaces->histories[i].first_tag = tag;
                tag += spaces->histories[i].n_changes + 1;
        }

        for (size_t i = 0; i < bundle->n_files; i++) {
                const ptd_file *file = &bundle->files[i];

                if (file->content.data)
                        continue;
                spaces->missing[i] =
                        ptd_format("the code of %s is missing: %s", file->system_path ?: "a module",
                                   file->missing ?: "the bundle does not hold it");
                if (!spaces->missing[i])
                        return -ENOMEM;
        }
        return 0;
}

void ptd_spaces_clear(ptd_spaces *spaces) {
        for (size_t i = 0; spaces->histories && i < spaces->bundle->n_processes; i++)
                free(spaces->histories[i].changes_ns);
        for (size_t i = 0; spaces->missing && i < spaces->bundle->n_files; i++)
                free(spaces->missing[i]);
        free(spaces->histories);
        free(spaces->missing);
        *spaces = (ptd_spaces){};
}

static bool existed(const ptd_mapping *m, uint64_t from_ns, uint64_t until_ns) {
        return m->from_ns <= until_ns && (m->until_ns == 0 || m->until_ns > from_ns);
}

static bool lasted(const ptd_mapping *m, uint64_t from_ns, uint64_t until_ns) {
        return m->from_ns <= from_ns && (m->until_ns == 0 || m->until_ns > until_ns);
}

static bool holds(const ptd_mapping *m, uint64_t address) {
        return m->start <= address && address < m->end;
}

static bool same_code(const ptd_mapping *a, const ptd_mapping *b) {
        return a->file == b->file && a->start - a->offset == b->start - b->offset;
}

typedef struct neighbourhood {
        uint64_t first, last;              /* addresses between which no mapping begins or ends */
        size_t first_mapping, end_mapping; /* among which are all that hold them */
} neighbourhood;

static void narrow(const ptd_mapping *m, uint64_t address, neighbourhood *n) {
        const uint64_t edges[] = { m->start, m->end };

        for (size_t i = 0; i < PTD_ELEMENTS(edges); i++)
                if (edges[i] <= address)
                        n->first = PTD_MAX(n->first, edges[i]);
                else
                        n->last = PTD_MIN(n->last, edges[i] - 1);
}

/* Looks no further from the address than the nearest edges of what was mapped then. */
static void narrow_by_neighbours(const ptd_process *process, uint64_t address, uint64_t from_ns,
                                 uint64_t until_ns, neighbourhood *n) {
        const ptd_mapping *mappings = process->mappings;

        n->end_mapping = PTD_BISECT(i, 0, process->n_mappings, mappings[i].start <= address);
        for (n->first_mapping = n->end_mapping;
             n->first_mapping > 0 && mappings[n->first_mapping - 1].reach > n->first; n->first_mapping--)
                if (existed(&mappings[n->first_mapping - 1], from_ns, until_ns))
                        narrow(&mappings[n->first_mapping - 1], address, n);
        for (size_t i = n->end_mapping; i < process->n_mappings && mappings[i].start <= n->last; i++)
                if (existed(&mappings[i], from_ns, until_ns))
                        narrow(&mappings[i], address, n);
}

static void fill_window(ptd_window *w, const ptd_spaces *spaces, const ptd_mapping *m, uint64_t address) {
        const ptd_file *file = &spaces->bundle->files[m->file];
        uint64_t in_file = m->offset < file->content.size ? file->content.size - m->offset : 0;

        w->file = file;
        w->bias = m->start - m->offset;
        if (!file->content.data)
                w->cause = spaces->missing[m->file];
        else if (address - m->start >= in_file) {
                w->cause = "the address lies past the end of the mapped file";
                w->size -= address - w->start;
                w->start = address;
        } else {
                w->code = file->content.data + (w->start - w->bias);
                w->size = PTD_MIN(w->size, in_file - (w->start - m->start));
                w->cause = NULL;
        }
}

ptd_window ptd_spaces_find(const ptd_spaces *spaces, const ptd_process *process, uint64_t address,
                           uint64_t from_ns, uint64_t until_ns) {
        const ptd_bundle *bundle = spaces->bundle;
        neighbourhood near = { .first = address & KERNEL_START, .last = address | (KERNEL_START - 1) };
        const ptd_mapping *found = NULL, *lasting = NULL;
        ptd_window window = { .cause = "no code is mapped at this address" };

        /* In the kernel, threads switch without a mark in the trace. */
        if (address >= KERNEL_START && bundle->n_cpus > 0 && !bundle->kernel)
                return (ptd_window){
                        .start = KERNEL_START,
                        .size = KERNEL_START,
                        .cause = "kernel code is decoded only in a kernel bundle",
                };

        narrow_by_neighbours(process, address, from_ns, until_ns, &near);
        for (size_t i = near.first_mapping; i < near.end_mapping; i++) {
                const ptd_mapping *m = &process->mappings[i];

                if (holds(m, address) && lasted(m, from_ns, until_ns) &&
                    (!lasting || m->from_ns >= lasting->from_ns))
                        lasting = m;
        }

        /* A mapping that was there all the time hides the older ones, but not those made meanwhile. */
        found = lasting;
        for (size_t i = near.first_mapping; i < near.end_mapping; i++) {
                const ptd_mapping *m = &process->mappings[i];

                if (!holds(m, address) || !existed(m, from_ns, until_ns) ||
                    (lasting && m->from_ns <= lasting->from_ns))
                        continue;
                window.ambiguous |= found && !same_code(found, m);
                found = m;
        }

        window.start = near.first;
        window.size = near.last - near.first + 1;
        if (window.ambiguous)
                window.cause = "the code at this address was replaced at about this time";
        else if (found && found->file < bundle->n_files)
                fill_window(&window, spaces, found, address);
        return window;
}

static size_t epoch_at(const history *h, uint64_t time_ns) {
        return PTD_BISECT(i, 0, h->n_changes, h->changes_ns[i] <= time_ns);
}

void ptd_view_set(ptd_view *view, const ptd_process *process, uint64_t from_ns, uint64_t until_ns) {
        const history *h = &view->spaces->histories[process - view->spaces->bundle->processes];
        size_t first = epoch_at(h, from_ns), last = epoch_at(h, until_ns);

        if (first == last)
                view->tag = h->first_tag + first;
        else if (process != view->process || first != view->first_epoch || last != view->last_epoch)
                view->tag = SPARE_TAG | view->spare_tags++;

        view->process = process;
        view->from_ns = from_ns;
        view->until_ns = until_ns;
        view->first_epoch = first;
        view->last_epoch = last;
}

static bool serves(const ptd_view *view, const ptd_window *window, uint64_t address) {
        return window->tag == view->tag && address - window->start < window->size;
}

const ptd_window *ptd_view_find(ptd_view *view, uint64_t address) {
        ptd_window *window = &view->windows[view->last_used];

        if (serves(view, window, address))
                return window;

        for (unsigned i = 0; i < PTD_ELEMENTS(view->windows); i++)
                if (serves(view, &view->windows[i], address)) {
                        view->last_used = i;
                        return &view->windows[i];
                }

        view->last_used = view->next_free++ % PTD_ELEMENTS(view->windows);
        window = &view->windows[view->last_used];
        *window = ptd_spaces_find(view->spaces, view->process, address, view->from_ns, view->until_ns);
        window->tag = view->tag;
        return window;
}
