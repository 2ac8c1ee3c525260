#include "daemon/recording/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

/* core(5) lists the specifiers. Those whose value the daemon does not know become a shell's wildcard. */
static void expand(char specifier, const ptd_trigger_record *trigger, const char *program, FILE *file) {
        if (specifier == '%')
                fputc('%', file);
        else if (specifier == 'p' || specifier == 'P')
                fprintf(file, "%" PRIi64, trigger->pid);
        else if (specifier == 'i' || specifier == 'I')
                fprintf(file, "%" PRIi64, trigger->tid);
        else if (specifier == 's')
                fprintf(file, "%" PRIu64, trigger->signal);
        else
                fputs(specifier == 'e' && program ? program : "*", file);
}

static char *file_hint(const char *pattern, bool uses_pid, const ptd_trigger_record *trigger,
                       const char *program) {
        char *hint = NULL;
        size_t size;
        FILE *file = open_memstream(&hint, &size);

        if (!file)
                return NULL;

        fputs("the file ", file);
        for (const char *c = pattern; *c; c++)
                if (*c != '%')
                        fputc(*c, file);
                else if (c[1])
                        expand(*++c, trigger, program, file);
        if (uses_pid && !strstr(pattern, "%p"))
                fprintf(file, ".%" PRIi64, trigger->pid);
        if (pattern[0] != '/')
                fputs(" in the program's working directory", file);
        fputs(", if its core size limit allowed one", file);

        fclose(file);
        return hint;
}

char *ptd_core_dump_hint(const char *pattern, bool uses_pid, const ptd_trigger_record *trigger,
                         const char *program) {
        bool handed_over = pattern[0] == '|' || pattern[0] == '@';

        if (handed_over && strstr(pattern, "systemd"))
                return ptd_format("coredumpctl info %" PRIi64, trigger->pid);
        if (handed_over)
                return ptd_format("the kernel handed it to %.*s, as process %" PRIi64,
                                  (int) strcspn(pattern + 1, " "), pattern + 1, trigger->pid);
        if (pattern[0] == '\0' && !uses_pid)
                return strdup("none, since kernel.core_pattern is empty");
        return file_hint(pattern, uses_pid, trigger, program);
}

static const ptd_task *find_trigger_thread(const ptd_bundle *bundle) {
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        if (process->pid == bundle->trigger.pid && task->tid == bundle->trigger.tid)
                                return task;
        return NULL;
}

static char *core_dump_hint_for_host(const ptd_trigger_record *trigger, const char *program) {
        PTD_AUTO(ptd_freep) char *pattern = NULL, *uses_pid = NULL;

        if (ptd_read_file(AT_FDCWD, "/proc/sys/kernel/core_pattern", PATH_MAX, &pattern, NULL) < 0 ||
            ptd_read_file(AT_FDCWD, "/proc/sys/kernel/core_uses_pid", PATH_MAX, &uses_pid, NULL) < 0)
                return NULL;

        *strchrnul(pattern, '\n') = '\0';
        return ptd_core_dump_hint(pattern, uses_pid[0] != '0', trigger, program);
}

void ptd_bundle_complete_trigger(ptd_bundle *bundle) {
        const ptd_task *thread = find_trigger_thread(bundle);
        ptd_trigger_record *trigger = &bundle->trigger;

        if (trigger->kind == PTD_TRIGGER_PROGRAM && !thread)
                trigger->tid = 0;
        if (trigger->kind == PTD_TRIGGER_CRASH && !trigger->core_dump)
                trigger->core_dump = core_dump_hint_for_host(trigger, thread ? thread->name : NULL);
}
