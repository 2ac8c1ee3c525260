#include "daemon/recording/process.h"

static const ptd_task *find_trigger_thread(const ptd_bundle *bundle) {
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        if (process->pid == bundle->trigger.pid && task->tid == bundle->trigger.tid)
                                return task;
        return NULL;
}

void ptd_bundle_complete_trigger(ptd_bundle *bundle) {
        const ptd_task *thread = find_trigger_thread(bundle);
        ptd_trigger_record *trigger = &bundle->trigger;

        if (trigger->kind == PTD_TRIGGER_PROGRAM && !thread)
                trigger->tid = 0;
}
