#include "daemon/capture/process/release.h"

#include <inttypes.h>
#include <sys/statvfs.h>

#include "daemon/capture/host/guarded-call.h"
#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* Long enough for a service that restarts to map its files again. */
#define DELAY_USEC 300000
#define MAX_COPIED_BYTES (2 * PTD_GIB)
/* Bundles come first. So copies stay this far above the store's floor, or a tenth of a small file system;
 * and they take no more than a tenth, or else they would gain whatever pruning frees. */
#define SPARE_BYTES (512 * PTD_MIB)

typedef struct copy_job {
        ptd_job job;
        ptd_code_release *release;
        ptd_code *code;
        ptd_blob original, copy;
        uint64_t keep_free_bytes, total_bytes; /* of all copies, with this one */
        int result;
} copy_job;

typedef struct removal_job {
        ptd_job job;
        ptd_blob copy;
} removal_job;

static void run_removal(ptd_job *job) {
        removal_job *removal = (removal_job *) job;

        unlink(removal->copy.path);
        ptd_blob_clear(&removal->copy);
}

static void finish_removal(ptd_job *job) {
        free(job);
}

/* Short of memory, the file stays until the daemon ends. */
static void remove_copy(ptd_blob *copy, void *userdata) {
        removal_job *removal = malloc(sizeof(*removal));
        ptd_code_release *release = userdata;

        release->copied_bytes -= copy->size;
        if (!removal)
                return;
        *removal = (removal_job){ .job = { .run = run_removal, .finish = finish_removal },
                                  .copy = PTD_EXCHANGE(*copy, (ptd_blob){ 0 }) };
        ptd_worker_submit(release->worker, &removal->job);
}

static int put_piece(const uint8_t *data, size_t size, void *userdata) {
        const copy_job *job = userdata;

        return __atomic_load_n(&job->release->closing, __ATOMIC_RELAXED)
                       ? -ECANCELED
                       : ptd_write_all(job->copy.fd, data, size);
}

static int make_copy(copy_job *job) {
        const char *directory = job->release->directory;
        uint64_t tenth_bytes;
        struct statvfs fs;

        if ((mkdir(directory, 0700) < 0 && errno != EEXIST) || statvfs(directory, &fs) < 0)
                return ptd_errno();
        tenth_bytes = (uint64_t) fs.f_blocks * fs.f_frsize / 10;
        if (job->total_bytes > tenth_bytes ||
            (uint64_t) fs.f_bavail * fs.f_frsize <
                    job->original.size + job->keep_free_bytes + PTD_MIN(SPARE_BYTES, tenth_bytes))
                return -ENOSPC;
        job->copy.fd = open(job->copy.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (job->copy.fd < 0)
                return ptd_errno();
        job->copy.storage = PTD_BLOB_FD;
        return ptd_blob_read(&job->original, put_piece, job);
}

static void run_copy(ptd_job *base) {
        copy_job *job = (copy_job *) base;

        job->result = make_copy(job);
        ptd_blob_clear(&job->original);
        if (job->result < 0) {
                unlink(job->copy.path);
                ptd_blob_drop(&job->copy);
        }
}

static void let_go(ptd_code *code) {
        ptd_guarded_close(PTD_STEAL_FD(code->file.fd));
        code->released = true;
}

static void finish_copy(ptd_job *base) {
        copy_job *job = (copy_job *) base;
        ptd_code *code = job->code;

        code->copying = false;
        if (job->result >= 0)
                code->copy = PTD_EXCHANGE(job->copy, (ptd_blob){ 0 });
        else
                job->release->copied_bytes -= code->file.size;
        /* A new process may have mapped it meanwhile. Then the copy serves it too. */
        if (code->round != job->release->round && code->file.fd >= 0)
                let_go(code);
        ptd_code_unref(code);
        ptd_blob_clear(&job->copy);
        free(job);
}

static int start_copy(ptd_code_release *release, ptd_code *code) {
        PTD_AUTO(ptd_freep) copy_job *job = NULL;
        PTD_AUTO(ptd_freep) char *path = NULL;

        if (!release->directory || release->copied_bytes + code->file.size > MAX_COPIED_BYTES)
                return -ENOSPC;
        job = calloc(1, sizeof(*job));
        path = ptd_format("%s/%" PRIu64, release->directory, ++release->n_copies);
        if (!job || !path ||
            (!release->worker && ptd_worker_new(release->event, "ptd-code", &release->worker) < 0))
                return -ENOMEM;
        if (ptd_mapped_file_check(&code->file, &job->original) < 0)
                return -ESTALE;

        job->job = (ptd_job){ .run = run_copy, .finish = finish_copy };
        job->release = release;
        job->code = ptd_code_ref(code);
        job->copy = (ptd_blob){ .size = job->original.size,
                                .version = job->original.version,
                                .path = PTD_STEAL(path) };
        job->keep_free_bytes = release->keep_free_bytes;
        code->copying = true;
        release->copied_bytes += code->file.size;
        job->total_bytes = release->copied_bytes;
        ptd_worker_submit(release->worker, &PTD_STEAL(job)->job);
        return 0;
}

static void keep_regions(const ptd_region *regions, size_t count, uint64_t round) {
        PTD_FOREACH(region, regions, count)
                ptd_region_code(region)->round = round;
}

void ptd_code_release_keep(ptd_code_release *release, const ptd_processes *table) {
        PTD_MAP_FOREACH(ptd_known_process, process, &table->by_pid) {
                const ptd_address_space *space = ptd_live_space(process);

                keep_regions(space->live, space->n_live, release->round);
                PTD_FOREACH(shared, space->shared, space->n_shared)
                        if (!shared->until_ns &&
                            PTD_EXCHANGE(shared->list->mark, release->round) != release->round)
                                keep_regions(shared->list->regions, shared->list->count, release->round);
        }
}

static int compare_sizes(const void *a, const void *b) {
        return PTD_COMPARE((*(ptd_code *const *) a)->file.size, (*(ptd_code *const *) b)->file.size);
}

static int on_due(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        PTD_AUTO(ptd_freep) ptd_code **unused = NULL;
        ptd_code_release *release = userdata;
        size_t count = 0;

        release->timer = sd_event_source_disable_unref(release->timer);
        release->round++;
        release->list_tables(release, release->userdata);
        PTD_MAP_FOREACH(ptd_code, first, &release->cache->by_path)
                for (ptd_code *code = first; code; code = code->next)
                        if (code->round != release->round && code->file.fd >= 0 && !code->copying &&
                            PTD_APPEND(unused, count))
                                unused[count - 1] = code;

        /* So that a large file holds up no others. */
        PTD_SORT(unused, count, compare_sizes);
        PTD_FOREACH(code, unused, count)
                if (ptd_blob_present(&(*code)->copy) || start_copy(release, *code) < 0)
                        let_go(*code);
        return 0;
}

void ptd_code_release_schedule(ptd_code_release *release) {
        if (!release->timer)
                sd_event_add_time_relative(release->event, &release->timer, CLOCK_MONOTONIC, DELAY_USEC,
                                           1000, on_due, release);
}

int ptd_code_release_configure(ptd_code_release *release, const char *directory, uint64_t keep_free_bytes) {
        release->keep_free_bytes = keep_free_bytes;
        if (release->directory)
                return 0;
        release->cache->remove_copy = remove_copy;
        release->cache->remover = release;
        ptd_remove_tree(AT_FDCWD, directory);
        return ptd_set_string(&release->directory, directory);
}

void ptd_code_release_close(ptd_code_release *release) {
        __atomic_store_n(&release->closing, true, __ATOMIC_RELAXED);
        sd_event_source_disable_unref(release->timer);
        if (release->worker) {
                ptd_worker_drain(release->worker);
                ptd_worker_free(release->worker);
                ptd_remove_tree(AT_FDCWD, release->directory);
        }
        free(release->directory);
}
