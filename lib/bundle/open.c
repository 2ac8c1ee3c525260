#include <libgen.h>

#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/bundle/description.h"
#include "lib/bundle/modules.h"
#include "lib/bundle/pack.h"
#include "lib/bundle/schedule.h"
#include "lib/format/records.h"

typedef struct opener {
        const char *name; /* of the bundle, for messages */
        int dir_fd;
        ptd_error *err;
} opener;

static int cannot_read(const char *path, int code, ptd_error *err) {
        if (code == -EBADFD || code == -EISDIR)
                return ptd_error_set(err, code, "Cannot read %s: it is not a regular file", path);
        if (code == -EACCES)
                return ptd_error_set(err, code, "Cannot read %s: %m; use sudo, or join the group ptd", path);
        return ptd_error_set(err, code, "Cannot read %s: %m", path);
}

static int map_trace(ptd_blob *blob, void *userdata) {
        const opener *o = userdata;
        int r = ptd_blob_map(blob, o->dir_fd, blob->path);

        if (r < 0) {
                PTD_AUTO(ptd_freep) char *what = ptd_format("%s in %s", blob->path, o->name);

                return cannot_read(what ?: blob->path, r, o->err);
        }
        return 0;
}

typedef struct roster {
        ptd_map processes; /* by pid */
        ptd_map threads;   /* by pid and tid */
} roster;

static void roster_clear(roster *r) {
        ptd_map_clear(&r->processes);
        ptd_map_clear(&r->threads);
}

static int meet_thread(roster *r, int64_t pid, int64_t tid) {
        ptd_process *process = tid > 0 ? ptd_map_get(&r->processes, pid) : NULL;
        ptd_task *task;

        if (!process || ptd_map_find(&r->threads, ptd_thread_key(pid, tid)))
                return 0;

        task = PTD_APPEND(process->tasks, process->n_tasks);
        if (!task || !ptd_map_ensure(&r->threads, ptd_thread_key(pid, tid)))
                return -ENOMEM;
        task->tid = tid;
        return 0;
}

static int meet_threads_of_cpu(roster *known, const ptd_cpu *cpu) {
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        size_t count = 0, offset = 0;
        ptd_sample sample;
        int r = ptd_switches_parse(&cpu->switches, &switches, &count);

        PTD_FOREACH(s, switches, count)
                r = r ?: meet_thread(known, s->pid, s->tid);
        while (r == 0 && ptd_samples_next(&cpu->samples, &offset, &sample))
                r = meet_thread(known, sample.pid, sample.tid);
        return r ?: meet_thread(known, cpu->running_pid, cpu->running_tid);
}

static int add_unlisted_threads(ptd_bundle *bundle) {
        PTD_AUTO(roster_clear) roster known = { 0 };
        int r = 0;

        if (bundle->kernel)
                return 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                ptd_map_entry *entry = ptd_map_ensure(&known.processes, process->pid);

                if (!entry)
                        return -ENOMEM;
                entry->pointer = entry->pointer ?: process;
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        if (!ptd_map_ensure(&known.threads, ptd_thread_key(process->pid, task->tid)))
                                return -ENOMEM;
        }

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                r = r ?: meet_threads_of_cpu(&known, cpu);
        return r;
}

static int read_description(ptd_bundle *bundle, const char *path, const char *name, ptd_error *err) {
        ptd_error why;
        size_t size;
        char *text;
        int r = ptd_read_file(AT_FDCWD, path, PTD_DESCRIPTION_MAX_BYTES, &text, &size);

        if (r == -EFBIG)
                return ptd_error_set(err, r, "Cannot open %s: a description may have at most %s", name,
                                     ptd_format_size(PTD_DESCRIPTION_MAX_BYTES).text);
        if (r == -ENOENT)
                return ptd_error_set(err, r, "%s is not a bundle: it has no " PTD_BUNDLE_DESCRIPTION, name);
        if (r < 0)
                return cannot_read(path, r, err);

        bundle->description = (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = (uint8_t *) text, .size = size };
        if (ptd_skip_prefix(text, "PERFILE2"))
                return ptd_error_set(err, -EBADMSG, "%s is perf's data; convert it with \"ptctl import\"",
                                     name);

        r = ptd_description_read(text, bundle, &why);
        return r < 0 ? ptd_error_set(err, r, "Cannot open %s: %s", name, why.message) : 0;
}

static int open_description(const char *path, const char *name, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        PTD_AUTO(ptd_freep) char *copy = strdup(path);
        PTD_AUTO(ptd_closep) int dir_fd = -1;
        int r;

        if (!bundle || !copy || ptd_set_string(&bundle->directory, dirname(copy)) < 0)
                return ptd_error_oom(err);

        r = read_description(bundle, path, name, err);
        if (r < 0)
                return r;

        dir_fd = open(bundle->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (dir_fd < 0)
                return cannot_read(bundle->directory, ptd_errno(), err);
        r = ptd_modules_load(bundle, dir_fd);
        if (r == -E2BIG)
                return ptd_error_set(err, r, "Cannot open %s: its modules have more than %s code segments",
                                     name, ptd_format_count(PTD_MODULES_MAX_MAPPINGS).text);
        if (r < 0)
                return ptd_error_oom(err);
        r = ptd_bundle_each_trace(bundle, map_trace, &(opener){ name, dir_fd, err });
        if (r < 0)
                return r;
        if (add_unlisted_threads(bundle) < 0)
                return ptd_error_oom(err);

        *ret = PTD_STEAL(bundle);
        return 0;
}

/* The unpacked files are removed as soon as they are mapped, so no later exit can leave them behind. */
static int open_packed(int fd, const char *path, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(ptd_remove_treep) char *directory = NULL;
        PTD_AUTO(ptd_freep) char *description = NULL;
        int r = ptd_make_temporary_directory(&directory);

        if (r < 0)
                return ptd_error_set(err, r, "Cannot make a directory to unpack %s in: %m; set TMPDIR",
                                     path);

        r = ptd_bundle_unpack(fd, path, directory, &description, err)
                    ?: open_description(description, path, ret, err);
        if (r == 0)
                free(PTD_STEAL((*ret)->directory));
        return r;
}

int ptd_bundle_open(const char *path, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = ptd_open_regular(AT_FDCWD, path, NULL);

        if (fd == -EISDIR) {
                PTD_AUTO(ptd_freep) char *description = ptd_format("%s/" PTD_BUNDLE_DESCRIPTION, path);

                return description ? open_description(description, path, ret, err) : ptd_error_oom(err);
        }
        if (fd == -ENOENT)
                return ptd_error_set(err, fd, "There is no bundle at %s", path);
        if (fd < 0)
                return cannot_read(path, fd, err);

        return ptd_bundle_is_packed(fd) ? open_packed(fd, path, ret, err)
                                        : open_description(path, path, ret, err);
}
