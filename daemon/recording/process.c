#include "daemon/recording/process.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define PROC_FILE_LIMIT_BYTES (64 * PTD_KIB)

/* The id in the thread's own namespace, which ends the NSpid line. 0 if there is no such thread. */
static long own_tid_of(int tasks_fd, long tid) {
        PTD_AUTO(ptd_freep) char *status = NULL;
        char path[64], *line;

        snprintf(path, sizeof(path), "%ld/status", tid);
        if (ptd_read_file(tasks_fd, path, PROC_FILE_LIMIT_BYTES, &status, NULL) < 0)
                return 0;

        line = strstr(status, "\nNSpid:\t");
        if (!line)
                return tid;

        *strchrnul(line + 1, '\n') = '\0';
        return strtol(strrchr(line, '\t'), NULL, 10);
}

long ptd_process_find_thread(pid_t pid, long own_tid) {
        PTD_AUTO(closedirp) DIR *tasks = NULL;
        const struct dirent *task;
        char path[64];

        snprintf(path, sizeof(path), "/proc/%d/task", pid);
        tasks = ptd_open_directory(AT_FDCWD, path);
        if (!tasks || own_tid <= 0 || own_tid_of(dirfd(tasks), pid) == pid)
                return own_tid;

        while ((task = readdir(tasks))) {
                long tid = strtol(task->d_name, NULL, 10);

                if (tid > 0 && own_tid_of(dirfd(tasks), tid) == own_tid)
                        return tid;
        }
        return own_tid;
}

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
