#include "daemon/capture/host/system.h"

#include <dirent.h>
#include <sys/resource.h>
#include <time.h>

#include "lib/base/file.h"
#include "lib/base/units.h"

#define MAX_CPUS 65536
#define DESCRIPTORS_FOR_WRITING 12

int ptd_read_line(int dir_fd, const char *path, char **ret) {
        size_t size;
        int r = ptd_read_file(dir_fd, path, 64 * PTD_KIB, ret, &size);

        if (r < 0)
                return r;
        if (size > 0 && (*ret)[size - 1] == '\n')
                (*ret)[size - 1] = '\0';
        return 0;
}

int ptd_cpu_list_parse(const char *list, bool *marks, size_t n_marks) {
        unsigned long last = 0;

        for (;;) {
                char *end;
                unsigned long first = last = strtoul(list, &end, 10);

                if (end != list && *end == '-')
                        last = strtoul(end + 1, &end, 10);
                if (end == list || last < first || last >= MAX_CPUS)
                        return -EINVAL;
                for (size_t id = first; id <= last && id < n_marks; id++)
                        marks[id] = true;
                if (*end != ',')
                        return *end ? -EINVAL : (int) last + 1;
                list = end + 1;
        }
}

int ptd_cpus_parse(const char *possible, const char *online, ptd_cpus *ret) {
        PTD_AUTO(ptd_freep) bool *marks = NULL;
        int count = ptd_cpu_list_parse(possible, NULL, 0);
        size_t n_online = 0;

        if (count <= 0)
                return -EINVAL;
        marks = calloc(count, sizeof(*marks));
        if (!marks)
                return -ENOMEM;
        if (ptd_cpu_list_parse(online, marks, count) < 0)
                return -EINVAL;
        for (int id = 0; id < count; id++)
                n_online += marks[id];

        *ret = (ptd_cpus){ .online = PTD_STEAL(marks), .n_possible = count, .n_online = n_online };
        return 0;
}

int ptd_cpus_read(ptd_cpus *cpus) {
        PTD_AUTO(ptd_freep) char *possible = NULL;
        PTD_AUTO(ptd_freep) char *online = NULL;
        ptd_cpus now;
        int r;

        r = ptd_read_line(AT_FDCWD, "/sys/devices/system/cpu/possible", &possible);
        if (r >= 0)
                r = ptd_read_line(AT_FDCWD, "/sys/devices/system/cpu/online", &online);
        if (r >= 0)
                r = ptd_cpus_parse(possible, online, &now);
        if (r < 0)
                return r;

        free(cpus->online);
        *cpus = now;
        return 0;
}

void ptd_pids_clear(ptd_pids *pids) {
        free(pids->items);
        *pids = (ptd_pids){ 0 };
}

int ptd_pids_add(ptd_pids *pids, pid_t pid) {
        pid_t *slot = PTD_APPEND(pids->items, pids->count);

        if (!slot)
                return -ENOMEM;
        *slot = pid;
        return 0;
}

bool ptd_pids_contain(const ptd_pids *pids, pid_t pid) {
        PTD_FOREACH(item, pids->items, pids->count)
                if (*item == pid)
                        return true;
        return false;
}

void ptd_pids_remove(ptd_pids *pids, pid_t pid) {
        PTD_FOREACH(item, pids->items, pids->count)
                if (*item == pid) {
                        *item = pids->items[--pids->count];
                        return;
                }
}

static int list_numbered(const char *path, ptd_pids *pids) {
        PTD_AUTO(closedirp) DIR *dir = opendir(path);
        struct dirent *entry;

        if (!dir)
                return errno == ENOENT ? -ESRCH : ptd_errno();
        while ((entry = readdir(dir))) {
                pid_t pid = (pid_t) strtol(entry->d_name, NULL, 10);

                if (pid > 0 && ptd_pids_add(pids, pid) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int ptd_list_processes(ptd_pids *pids) {
        return list_numbered("/proc", pids);
}

int ptd_list_threads(pid_t pid, ptd_pids *tids) {
        char path[32];

        snprintf(path, sizeof(path), "/proc/%d/task", pid);
        return list_numbered(path, tids);
}

/* Unlike "stat", this file does not wait for a process that hangs in exec. */
int ptd_status_read(pid_t pid, pid_t tid, char **ret) {
        char path[48];
        int r;

        snprintf(path, sizeof(path), "/proc/%d/task/%d/status", pid, tid);
        r = ptd_read_file(AT_FDCWD, path, PTD_MIB, ret, NULL);
        return r == -ENOENT ? -ESRCH : r;
}

static const char *status_field(const char *status, const char *label) {
        const char *at = strstr(status, label);

        return at ? at + strlen(label) : "";
}

unsigned long ptd_status_last_number(const char *status, const char *label, unsigned long fallback) {
        const char *line = strstr(status, label);

        return line ? strtoul(memrchr(line, '\t', strchrnul(line + 1, '\n') - line), NULL, 10) : fallback;
}

pid_t ptd_process_of(pid_t tid) {
        PTD_AUTO(ptd_freep) char *status = NULL;
        int r = ptd_status_read(tid, tid, &status);

        return r < 0 ? r : (pid_t) ptd_status_last_number(status, "\nTgid:\t", 0) ?: -ESRCH;
}

/* The kernel escapes backslashes and newlines. */
static void unescape_name(const char *text, char ret[16]) {
        size_t length = 0;

        for (; *text && *text != '\n' && length < 15; text++)
                if (*text == '\\' && text[1])
                        ret[length++] = *++text == 'n' ? '\n' : '\\';
                else
                        ret[length++] = *text;
        ret[length] = '\0';
}

int ptd_thread_state(pid_t pid, pid_t tid, char ret_name[16]) {
        PTD_AUTO(ptd_freep) char *status = NULL;
        int r = ptd_status_read(pid, tid, &status);
        char state;

        if (r < 0)
                return r;
        state = *status_field(status, "\nState:\t");
        if (!state || state == 'Z' || state == 'X')
                return -ESRCH;
        unescape_name(status_field(status, "Name:\t"), ret_name);
        return state;
}

/* A number of /proc/PID/stat, counted from 1 after the name. */
static int read_stat_field(pid_t pid, int number, uint64_t *ret) {
        PTD_AUTO(ptd_freep) char *line = NULL;
        const char *field;
        char path[32];

        snprintf(path, sizeof(path), "/proc/%d/stat", pid);
        if (ptd_read_line(AT_FDCWD, path, &line) < 0)
                return -ESRCH;
        field = strrchr(line, ')');
        for (int i = 0; field && i < number; i++)
                field = strchr(field + 1, ' ');
        if (!field)
                return -ESRCH;
        *ret = strtoull(field, NULL, 10);
        return 0;
}

time_t ptd_process_start_time(pid_t pid) {
        uint64_t ticks_since_boot;

        if (read_stat_field(pid, 20, &ticks_since_boot) < 0)
                return 0;
        return (time_t) ((ptd_now_ns(CLOCK_REALTIME) - ptd_now_ns(CLOCK_BOOTTIME)) / PTD_NS_PER_SEC +
                         ticks_since_boot / sysconf(_SC_CLK_TCK));
}

bool ptd_process_is_exiting(pid_t pid) {
        const uint64_t pf_exiting = 4;
        uint64_t flags;

        return read_stat_field(pid, 7, &flags) >= 0 && (flags & pf_exiting);
}

int ptd_descriptor_admit(int fd, ptd_descriptor_use use) {
        struct rlimit limit;
        rlim_t spare = DESCRIPTORS_FOR_WRITING;

        if (fd < 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0)
                return fd;
        if (use == PTD_FD_MAPPED_FILE)
                spare = limit.rlim_cur / 2;
        else if (use == PTD_FD_EVENT)
                spare = limit.rlim_cur / 4;

        /* The kernel hands out the lowest free number, so all those below fd are taken. */
        if (fd + spare < limit.rlim_cur)
                return fd;
        close(fd);
        return -EMFILE;
}
