#include "daemon/capture/trigger/core-dump.h"

#include <fcntl.h>
#include <inttypes.h>

#include "daemon/capture/host/system.h"
#include "lib/base/text.h"

/* The path is a pattern for glob(). The kernel writes ! for a slash in a name. */
static void put_text(const char *text, bool is_name, FILE *file) {
        for (const char *c = text; *c; c++) {
                if (strchr("*?[\\", *c))
                        fputc('\\', file);
                fputc(is_name && *c == '/' ? '!' : *c, file);
        }
}

static int64_t number_for(char specifier, const ptd_core_facts *facts, const ptd_trigger_record *trigger) {
        switch (specifier) {
        case 'p':
                return facts->own_pid ?: trigger->pid;
        case 'P':
                return trigger->pid;
        case 'i':
                return facts->own_tid ?: facts->tid;
        case 'I':
                return facts->tid;
        case 's':
                return (int64_t) trigger->death.signal;
        default:
                return 0;
        }
}

/* core(5) lists the specifiers. Those whose value the daemon does not know become a wildcard. */
static void expand(char specifier, const ptd_core_facts *facts, const ptd_trigger_record *trigger,
                   FILE *file) {
        int64_t number = number_for(specifier, facts, trigger);

        if (number)
                fprintf(file, "%" PRIi64, number);
        else if (specifier == 'e' && facts->name)
                put_text(facts->name, true, file);
        else if ((specifier == 'E' || specifier == 'f') && facts->executable)
                put_text(specifier == 'E' ? facts->executable : basename(facts->executable), true, file);
        else
                fputc(specifier == '%' ? '%' : '*', file);
}

static char *make_path(const char *pattern, bool uses_pid, const ptd_core_facts *facts,
                       const ptd_trigger_record *trigger) {
        char *path = NULL;
        size_t size;
        FILE *file = open_memstream(&path, &size);

        if (!file)
                return NULL;
        if (pattern[0] != '/' && facts->directory) {
                put_text(facts->directory, false, file);
                fputs(ptd_streq(facts->directory, "/") ? "" : "/", file);
        }
        for (const char *c = pattern; *c; c++)
                if (*c != '%')
                        put_text((char[]){ *c, '\0' }, false, file);
                else if (c[1])
                        expand(*++c, facts, trigger, file);
        if (uses_pid && !strstr(pattern, "%p"))
                fprintf(file, ".%" PRIi64, number_for('p', facts, trigger));

        fclose(file);
        return path;
}

void ptd_core_dump_describe(const char *pattern, bool uses_pid, const ptd_core_facts *facts,
                            ptd_trigger_record *trigger) {
        char *path;

        trigger->core.pid = facts->own_pid;
        ptd_set_string(&trigger->core.executable, facts->executable);
        if (pattern[0] == '|' || pattern[0] == '@') {
                trigger->core.handler = strndup(pattern + 1, strcspn(pattern + 1, " "));
                trigger->core_dump =
                        strstr(pattern, "systemd")
                                ? ptd_format("coredumpctl info %" PRIi64, trigger->pid)
                                : ptd_format("the kernel handed it to %s, as process %" PRIi64,
                                             trigger->core.handler ?: "a program", trigger->pid);
        } else if (pattern[0] == '\0' && !uses_pid) {
                trigger->core_dump = strdup("none, since kernel.core_pattern is empty");
        } else if (facts->limited) {
                trigger->core_dump =
                        strdup("none, since the program's core size limit (ulimit -c, LimitCORE=) was 0");
        } else if ((path = make_path(pattern, uses_pid, facts, trigger))) {
                trigger->core.path = path;
                trigger->core_dump = ptd_format(
                        "the file %s%s%s", path, path[0] == '/' ? "" : " in the program's working directory",
                        facts->own_pid ? "" : ", if its core size limit allowed one");
        }
}

void ptd_core_dump_find(const ptd_core_facts *facts, ptd_trigger_record *trigger) {
        PTD_AUTO(ptd_freep) char *pattern = NULL, *uses_pid = NULL;
        char *boot_id, *kept;

        if (ptd_read_line(AT_FDCWD, "/proc/sys/kernel/core_pattern", &pattern) < 0 ||
            ptd_read_line(AT_FDCWD, "/proc/sys/kernel/core_uses_pid", &uses_pid) < 0)
                return;
        ptd_core_dump_describe(pattern, uses_pid[0] != '0', facts, trigger);

        /* As the journal spells it. */
        if (ptd_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id) < 0)
                return;
        trigger->core.boot_id = kept = boot_id;
        for (const char *c = boot_id; *c; c++)
                if (*c != '-')
                        *kept++ = *c;
        *kept = '\0';
}
