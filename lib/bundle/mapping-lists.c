#include "lib/bundle/mapping-lists.h"

#include "lib/base/text.h"
#include "lib/bundle/schedule.h"

/* Up to this many, a bundle does without lists, and so opens in any release. */
#define MAX_PLAIN_MAPPINGS 8192

size_t ptd_process_count_mappings(const ptd_process *process) {
        size_t count = process->n_mappings;

        PTD_FOREACH(use, process->lists, process->n_lists)
                count += use->n_mappings;
        return count;
}

static size_t count_mappings(const ptd_bundle *bundle) {
        size_t count = 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                count += ptd_process_count_mappings(process);
        return count;
}

int ptd_process_spell_out_lists(const ptd_process *process, ptd_mapping **mappings, size_t *count) {
        PTD_FOREACH(use, process->lists, process->n_lists)
                PTD_FOREACH(listed, use->mappings, use->n_mappings) {
                        ptd_mapping mapping = ptd_list_use_apply(use, listed), *slot;

                        if (mapping.until_ns != 0 && mapping.until_ns <= mapping.from_ns)
                                continue;
                        slot = PTD_APPEND(*mappings, *count);
                        if (!slot)
                                return -ENOMEM;
                        *slot = mapping;
                        slot->listed = true;
                }
        return 0;
}

static void drop_lists(ptd_process *process) {
        free(PTD_STEAL(process->lists));
        process->n_lists = 0;
}

static int resolve_lists(ptd_bundle *bundle) {
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(use, process->lists, process->n_lists) {
                        if (use->list >= bundle->n_mapping_lists)
                                return -EBADMSG;
                        use->mappings = bundle->mapping_lists[use->list].mappings;
                        use->n_mappings = bundle->mapping_lists[use->list].n_mappings;
                }
        return 0;
}

int ptd_bundle_spell_out_lists(ptd_bundle *bundle) {
        if (resolve_lists(bundle) < 0)
                return -EBADMSG;
        if (bundle->n_mapping_lists > 0 && count_mappings(bundle) > PTD_MAX_MAPPINGS)
                return -E2BIG;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                if (process->n_lists == 0)
                        continue;
                if (ptd_process_spell_out_lists(process, &process->mappings, &process->n_mappings) < 0)
                        return -ENOMEM;
                PTD_FOREACH(use, process->lists, process->n_lists)
                        use->n_mappings = 0;
                ptd_process_sort_mappings(process);
        }
        return 0;
}

/* Undoes that, for an opened bundle that is written again. */
static int restore_lists(ptd_bundle *bundle) {
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                size_t kept = 0;

                if (process->n_lists == 0)
                        continue;
                PTD_FOREACH(mapping, process->mappings, process->n_mappings)
                        if (!mapping->listed)
                                process->mappings[kept++] = *mapping;
                process->n_mappings = kept;
                ptd_process_sort_mappings(process);
        }
        return resolve_lists(bundle);
}

static void drop_all_lists(ptd_bundle *bundle) {
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                drop_lists(process);
        while (bundle->n_mapping_lists > 0)
                free(bundle->mapping_lists[--bundle->n_mapping_lists].mappings);
}

typedef struct process_ranks {
        const ptd_process *first;
        uint64_t *last_ran_ns; /* by index */
} process_ranks;

static int compare_ranks(const void *left, const void *right, void *userdata) {
        const process_ranks *ranks = userdata;
        size_t a = *(ptd_process *const *) left - ranks->first,
               b = *(ptd_process *const *) right - ranks->first;

        return PTD_COMPARE(ranks->last_ran_ns[b], ranks->last_ran_ns[a]) ?: PTD_COMPARE(a, b);
}

ptd_process **ptd_bundle_rank_processes(const ptd_bundle *bundle) {
        PTD_AUTO(ptd_freep) ptd_process **order = calloc(bundle->n_processes + 1, sizeof(ptd_process *));
        PTD_AUTO(ptd_freep) uint64_t *times = calloc(bundle->n_processes + 1, sizeof(*times));
        PTD_AUTO(ptd_schedule_clear) ptd_schedule schedule = { 0 };

        if (!order || !times || ptd_schedule_init(&schedule, bundle) < 0)
                return NULL;
        PTD_FOREACH(thread, schedule.threads, schedule.n_threads) {
                uint64_t *time = &times[thread->process - bundle->processes];

                if (thread->n_slices > 0)
                        *time = PTD_MAX(*time, PTD_MIN(thread->slices[thread->n_slices - 1]->until_ns,
                                                       PTD_NEVER - 1));
        }
        for (size_t i = 0; i < bundle->n_processes; i++) {
                order[i] = &bundle->processes[i];
                if (order[i]->pid == bundle->trigger.pid)
                        times[i] = PTD_NEVER;
        }
        qsort_r(order, bundle->n_processes, sizeof(ptd_process *), compare_ranks,
                &(process_ranks){ bundle->processes, times });
        return PTD_STEAL(order);
}

static int add_stand_in(ptd_bundle *bundle) {
        ptd_file *file = PTD_APPEND(bundle->files, bundle->n_files);

        if (!file || ptd_set_string(&file->system_path, "[unknown]") < 0)
                return -ENOMEM;
        return ptd_set_string(&file->missing, "the bundle had no room for this process's mappings");
}

/* How many mappings keeping the process would add to the description. */
static size_t count_stated(const ptd_process *process, const bool *stated_lists) {
        size_t count = process->n_mappings + process->n_lists;

        PTD_FOREACH(use, process->lists, process->n_lists)
                count += stated_lists[use->list] ? 0 : use->n_mappings;
        return count;
}

static int shed(ptd_bundle *bundle, size_t max_stated) {
        PTD_AUTO(ptd_freep) bool *stated_lists = calloc(bundle->n_mapping_lists + 1, sizeof(*stated_lists));
        PTD_AUTO(ptd_freep) ptd_process **order = ptd_bundle_rank_processes(bundle);
        /* Each process that is left out still has one. */
        size_t n_stated = 0, n_spelled = bundle->n_processes, stand_in = bundle->n_files;

        if (!stated_lists || !order)
                return -ENOMEM;
        for (size_t i = 0; i < bundle->n_processes; i++) {
                ptd_process *process = order[i];
                size_t stated = count_stated(process, stated_lists),
                       spelled = ptd_process_count_mappings(process);

                if (spelled <= 1 ||
                    (n_stated + stated <= max_stated && n_spelled + spelled <= PTD_MAX_MAPPINGS)) {
                        n_stated += stated;
                        n_spelled += spelled;
                        PTD_FOREACH(use, process->lists, process->n_lists)
                                stated_lists[use->list] = true;
                        continue;
                }

                drop_lists(process);
                free(PTD_STEAL(process->mappings));
                process->n_mappings = 0;
                if ((bundle->n_files == stand_in && add_stand_in(bundle) < 0) ||
                    !PTD_APPEND(process->mappings, process->n_mappings))
                        return -ENOMEM;
                *process->mappings =
                        (ptd_mapping){ .end = UINT64_MAX, .file = stand_in, .reach = UINT64_MAX };
        }

        for (size_t i = 0; i < bundle->n_mapping_lists; i++)
                if (!stated_lists[i])
                        bundle->mapping_lists[i].n_mappings = 0;
        return 0;
}

int ptd_bundle_fit_mappings(ptd_bundle *bundle, size_t max_stated) {
        int r = restore_lists(bundle);

        if (r == 0 && count_mappings(bundle) > PTD_MIN(MAX_PLAIN_MAPPINGS, max_stated))
                r = shed(bundle, max_stated);
        if (r < 0 || count_mappings(bundle) > MAX_PLAIN_MAPPINGS)
                return r;
        r = ptd_bundle_spell_out_lists(bundle);
        if (r == 0)
                drop_all_lists(bundle);
        return r;
}
