#include "lib/bundle/code-view.h"

#include "lib/base/bisect.h"
#include "lib/base/text.h"

#define KERNEL_START (UINT64_C(1) << 63)
#define SPARE_TAG (UINT32_C(1) << 31)

/* The times between two changes are an epoch. */
typedef struct ptd_mapping_history {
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

int ptd_code_index_init(ptd_code_index *code_index, const ptd_bundle *bundle) {
        uint32_t tag = 1;

        *code_index = (ptd_code_index){
                .bundle = bundle,
                .histories = calloc(bundle->n_processes + 1, sizeof(*code_index->histories)),
                .missing = calloc(bundle->n_files + 1, sizeof(*code_index->missing)),
        };
        if (!code_index->histories || !code_index->missing)
                return -ENOMEM;

        for (size_t i = 0; i < bundle->n_processes; i++) {
                if (build_history(&code_index->histories[i], &bundle->processes[i]) < 0)
                        return -ENOMEM;
                code_index->histories[i].first_tag = tag;
                tag += code_index->histories[i].n_changes + 1;
        }

        for (size_t i = 0; i < bundle->n_files; i++) {
                const ptd_file *file = &bundle->files[i];

                if (file->content.data)
                        continue;
                code_index->missing[i] =
                        ptd_format("the code of %s is missing: %s", file->system_path ?: "a module",
                                   file->missing ?: "the bundle does not hold it");
                if (!code_index->missing[i])
                        return -ENOMEM;
        }
        return 0;
}

void ptd_code_index_clear(ptd_code_index *code_index) {
        for (size_t i = 0; code_index->histories && i < code_index->bundle->n_processes; i++)
                free(code_index->histories[i].changes_ns);
        for (size_t i = 0; code_index->missing && i < code_index->bundle->n_files; i++)
                free(code_index->missing[i]);
        free(code_index->histories);
        free(code_index->missing);
        *code_index = (ptd_code_index){};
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

static void fill_range(ptd_code_range *w, const ptd_code_index *code_index, const ptd_mapping *m,
                       uint64_t address) {
        const ptd_file *file = &code_index->bundle->files[m->file];
        uint64_t in_file = m->offset < file->content.size ? file->content.size - m->offset : 0;

        w->file = file;
        w->bias = m->start - m->offset;
        if (!file->content.data)
                w->cause = code_index->missing[m->file];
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

ptd_code_range ptd_code_index_find(const ptd_code_index *code_index, const ptd_process *process,
                                   uint64_t address, uint64_t from_ns, uint64_t until_ns) {
        const ptd_bundle *bundle = code_index->bundle;
        neighbourhood near = { .first = address & KERNEL_START, .last = address | (KERNEL_START - 1) };
        const ptd_mapping *found = NULL, *lasting = NULL;
        ptd_code_range range = { .cause = "no code is mapped at this address" };

        /* In the kernel, threads switch without a mark in the trace. */
        if (address >= KERNEL_START && bundle->n_cpus > 0 && !bundle->kernel)
                return (ptd_code_range){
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
                range.ambiguous |= found && !same_code(found, m);
                found = m;
        }

        range.start = near.first;
        range.size = near.last - near.first + 1;
        if (range.ambiguous)
                range.cause = "the code at this address was replaced at about this time";
        else if (found && found->file < bundle->n_files)
                fill_range(&range, code_index, found, address);
        return range;
}

static size_t epoch_at(const history *h, uint64_t time_ns) {
        return PTD_BISECT(i, 0, h->n_changes, h->changes_ns[i] <= time_ns);
}

void ptd_code_view_set(ptd_code_view *view, const ptd_process *process, uint64_t from_ns,
                       uint64_t until_ns) {
        const history *h = &view->code_index->histories[process - view->code_index->bundle->processes];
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

static bool serves(const ptd_code_view *view, const ptd_code_range *range, uint64_t address) {
        return range->tag == view->tag && address - range->start < range->size;
}

const ptd_code_range *ptd_code_view_find(ptd_code_view *view, uint64_t address) {
        ptd_code_range *range = &view->ranges[view->last_used];

        if (serves(view, range, address))
                return range;

        for (unsigned i = 0; i < PTD_ELEMENTS(view->ranges); i++)
                if (serves(view, &view->ranges[i], address)) {
                        view->last_used = i;
                        return &view->ranges[i];
                }

        view->last_used = view->next_free++ % PTD_ELEMENTS(view->ranges);
        range = &view->ranges[view->last_used];
        *range =
                ptd_code_index_find(view->code_index, view->process, address, view->from_ns, view->until_ns);
        range->tag = view->tag;
        return range;
}
