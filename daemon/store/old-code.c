#include "daemon/store/old-code.h"

#define STILL_IN_USE UINT64_MAX

typedef struct file_use {
        ptd_file *file;
        uint64_t until_ns; /* 0 if nothing maps it */
} file_use;

static uint64_t end_of(const ptd_bundle *bundle, const ptd_process *process) {
        uint64_t end_ns = 0;

        PTD_FOREACH(task, process->tasks, process->n_tasks)
                end_ns = PTD_MAX(end_ns, task->exit_ns ?: STILL_IN_USE);
        return end_ns == 0 || end_ns >= bundle->trigger.time_ns || process->pid == bundle->trigger.pid
                       ? STILL_IN_USE
                       : end_ns;
}

static void note_uses(file_use *uses, const ptd_mapping *mappings, size_t count, uint64_t end_ns) {
        PTD_FOREACH(mapping, mappings, count)
                uses[mapping->file].until_ns = PTD_MAX(uses[mapping->file].until_ns, end_ns);
}

static int compare_uses(const void *left, const void *right) {
        const file_use *a = left, *b = right;

        return PTD_COMPARE(b->until_ns, a->until_ns);
}

int ptd_limit_old_code(ptd_bundle *bundle, uint64_t limit_bytes) {
        PTD_AUTO(ptd_freep) file_use *uses = calloc(bundle->n_files + 1, sizeof(*uses));

        if (!uses)
                return -ENOMEM;
        for (size_t i = 0; i < bundle->n_files; i++)
                uses[i].file = &bundle->files[i];
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                uint64_t end_ns = end_of(bundle, process);

                note_uses(uses, process->mappings, process->n_mappings, end_ns);
                PTD_FOREACH(list, process->lists, process->n_lists)
                        note_uses(uses, list->mappings, list->n_mappings, end_ns);
        }

        PTD_SORT(uses, bundle->n_files, compare_uses);
        PTD_FOREACH(use, uses, bundle->n_files) {
                if (use->until_ns == STILL_IN_USE || !ptd_blob_present(&use->file->content))
                        continue;
                if (use->until_ns != 0 && use->file->content.size <= limit_bytes)
                        limit_bytes -= use->file->content.size;
                else if (ptd_file_set_missing(use->file,
                                              "its processes had ended, and the store is too small for it") <
                         0)
                        return -ENOMEM;
        }
        return 0;
}
