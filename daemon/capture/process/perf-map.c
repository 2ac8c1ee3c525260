#include "daemon/capture/process/perf-map.h"

#include <fcntl.h>

#include "daemon/capture/host/guarded-call.h"
#include "daemon/capture/host/system.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define HANDLE_FLAGS (O_PATH | O_NOFOLLOW | O_CLOEXEC)

void ptd_perf_map_watch_clear(ptd_perf_map_watch *watch) {
        if (watch->located)
                ptd_guarded_close(watch->directory);
        ptd_code_unrefp(&watch->kept);
        *watch = (ptd_perf_map_watch){ 0 };
}

typedef struct map_search {
        pid_t pid, tid;
        ptd_perf_map_watch watch; /* without a file that it keeps */
        ptd_mapped_file found;
} map_search;

static int run_locate(void *data) {
        PTD_AUTO(ptd_freep) char *status = NULL;
        map_search *s = data;
        char path[64];
        int fd;

        if (!ptd_guarded_call_enter(PTD_HAZARD_PROCESS, s->pid) ||
            ptd_status_read(s->pid, s->tid, &status) < 0)
                return -ESRCH;
        s->watch.own_pid = (pid_t) ptd_status_last_number(status, "\nNStgid:\t", s->pid);
        s->watch.uid = ptd_status_last_number(status, "\nUid:\t", 0);
        s->watch.started = ptd_process_start_time(s->pid);

        snprintf(path, sizeof(path), "/proc/%d/task/%d/root/tmp", s->pid, s->tid);
        fd = ptd_descriptor_admit(open(path, HANDLE_FLAGS | O_DIRECTORY), PTD_FD_MAPPED_FILE);
        s->watch.directory = fd;
        s->watch.located = fd >= 0;
        return 0;
}

static void forget_directory(void *data) {
        map_search *s = data;

        if (s->watch.located)
                close(s->watch.directory);
}

void ptd_perf_map_watch_locate(ptd_perf_map_watch *watch, pid_t pid, pid_t tid) {
        static const ptd_guarded_call call = { .run = run_locate,
                                               .discard = forget_directory,
                                               .size = sizeof(map_search) };
        map_search s = { .pid = pid, .tid = tid };

        if (watch->sought)
                return;
        ptd_guarded_call_run(&call, &s);
        ptd_perf_map_watch_clear(watch);
        *watch = s.watch;
        watch->sought = true;
}

/* Anybody may put a file of that name in a shared /tmp, and nobody removes those of earlier processes. */
static const char *why_refused(const ptd_perf_map_watch *watch, const struct stat *file) {
        if (!S_ISREG(file->st_mode))
                return "it is a link or no regular file";
        if (file->st_uid != watch->uid && file->st_uid != 0)
                return "it belongs to another user";
        /* The start is rounded down, but a file's time may be a tick early. */
        if (file->st_mtime + 1 < watch->started)
                return "it is older than the process";
        return NULL;
}

static int run_open(void *data) {
        PTD_AUTO(ptd_closep) int handle = -1;
        map_search *s = data;
        char name[32];
        int r = ptd_guarded_call_enter_device(s->watch.directory);

        if (r < 0)
                return r;
        snprintf(name, sizeof(name), "perf-%d.map", s->watch.own_pid);
        handle = openat(s->watch.directory, name, HANDLE_FLAGS);
        if (handle < 0 || fstat(handle, &s->found.opened) < 0)
                return ptd_errno();

        s->found.size = s->found.opened.st_size;
        s->found.missing = why_refused(&s->watch, &s->found.opened);
        if (s->found.missing)
                return 0;
        s->found.fd = ptd_handle_open(handle);
        return PTD_MIN(s->found.fd, 0);
}

static void forget_file(void *data) {
        ptd_closep(&((map_search *) data)->found.fd);
}

/* The result has a descriptor, a reason for having none, or neither. */
static ptd_mapped_file open_map(const ptd_perf_map_watch *watch) {
        static const ptd_guarded_call call = { .run = run_open,
                                               .discard = forget_file,
                                               .size = sizeof(map_search) };
        map_search s = { .watch = *watch, .found.fd = -1 };
        int r = watch->located ? ptd_guarded_call_run(&call, &s) : -ENOENT;

        if (r >= 0 || r == -ENOENT)
                return s.found;
        return (ptd_mapped_file){
                .fd = -1,
                .missing =
                        r == -ETIMEDOUT ? "its file system did not answer in time" : "ptd could not open it",
        };
}

void ptd_perf_map_watch_end(ptd_perf_map_watch *watch, ptd_code_cache *cache) {
        PTD_AUTO(ptd_mapped_file_clear) ptd_mapped_file file = open_map(watch);
        char path[32];

        snprintf(path, sizeof(path), "/tmp/perf-%d.map", watch->own_pid);
        ptd_perf_map_watch_clear(watch);
        if (file.fd >= 0 && file.size > PTD_MAX_CODE_BYTES)
                watch->refusal = "its process has exited, and it has more than 1 GiB";
        else if (file.fd >= 0)
                watch->kept = ptd_code_adopt(cache, path, &file);
        else
                watch->refusal = file.missing;
}

static int export_kept(const ptd_code *kept, ptd_perf_map *ret) {
        PTD_AUTO(ptd_file_clear) ptd_file file = { 0 };

        if (ptd_code_export(kept, &file) < 0)
                return -ENOMEM;
        ret->modified_realtime_ns = file.modified_realtime_ns;
        ret->text = PTD_EXCHANGE(file.content, (ptd_blob){ 0 });
        return ptd_set_string(&ret->missing,
                              file.missing ? "it changed or went away after its process had exited" : NULL);
}

int ptd_perf_map_watch_export(const ptd_perf_map_watch *watch, ptd_perf_map *ret) {
        ptd_mapped_file file;

        if (watch->kept)
                return export_kept(watch->kept, ret);
        file = open_map(watch);
        if (file.fd >= 0) {
                ret->modified_realtime_ns =
                        file.opened.st_mtim.tv_sec * PTD_NS_PER_SEC + file.opened.st_mtim.tv_nsec;
                ret->text = ptd_mapped_file_take_growing(&file);
        }
        return ptd_set_string(&ret->missing, file.missing ?: watch->refusal);
}
