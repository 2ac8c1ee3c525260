#include "daemon/capture/process/mapped-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <zlib.h>

#include "daemon/capture/host/guarded-call.h"
#include "daemon/capture/host/system.h"
#include "lib/format/elf-excerpt.h"
#include "lib/format/elf.h"

bool ptd_mapped_file_same(const ptd_mapped_file *file, const struct stat *other) {
        const struct stat *own = &file->opened;

        return own->st_dev == other->st_dev && own->st_ino == other->st_ino &&
               own->st_size == other->st_size && own->st_mtim.tv_sec == other->st_mtim.tv_sec &&
               own->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

/* Devices are not compared, as overlayfs and btrfs report others to stat() than to perf. */
bool ptd_mapped_file_answers(const ptd_mapped_file *file, const ptd_code_query *query) {
        if (query->build_id)
                return file->build_id && ptd_streq(file->build_id, query->build_id);
        return query->inode == (file->backing_inode ?: file->opened.st_ino);
}

void ptd_mapped_file_clear(ptd_mapped_file *file) {
        ptd_guarded_close(PTD_STEAL_FD(file->fd));
        free(PTD_STEAL(file->build_id));
}

/* Finding it */

typedef struct file_search {
        ptd_code_query query; /* its strings are the two below, wherever the search is copied to */
        char path[PATH_MAX];
        char build_id[64];
        ptd_known_files known;
        ptd_mapped_file found;
} file_search;
_Static_assert(sizeof(file_search) <= PTD_GUARDED_CALL_MAX_BYTES, "a guarded call's data is copied");

static void forget_found(void *data) {
        file_search *s = data;

        ptd_closep(&s->found.fd);
        free(s->found.build_id);
        s->found = (ptd_mapped_file){ .fd = -1 };
}

static int inspect(ptd_mapped_file *file) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        const ptd_blob whole = { .storage = PTD_BLOB_FD, .fd = file->fd, .size = file->opened.st_size };
        int r = ptd_elf_inspect(&whole, &elf);

        file->size = whole.size;
        if (r == -ENOMEM)
                return r;
        if (r < 0) {
                file->missing = "it is no ELF file, so probably a JIT wrote it";
                return 0;
        }
        file->build_id = PTD_STEAL(elf.build_id);
        if (file->size <= PTD_MAX_CODE_BYTES)
                return 0;

        r = ptd_elf_excerpt_size(&whole, PTD_MAX_CODE_BYTES, &file->size);
        if (r == -ENOMEM)
                return r;
        if (r < 0)
                file->missing = "the file loads more than 1 GiB";
        return 0;
}

int ptd_handle_open(int handle) {
        char path[32];
        int fd;

        snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
        fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        return ptd_descriptor_admit(fd < 0 ? ptd_errno() : fd, PTD_FD_MAPPED_FILE);
}

static int open_found(file_search *s, int handle) {
        int fd = S_ISREG(s->found.opened.st_mode) ? ptd_handle_open(handle) : -ESTALE;
        struct statfs fs;

        if (fd < 0)
                return fd;

        s->found.fd = fd;
        if (inspect(&s->found) < 0)
                return -ENOMEM;
        /* Linux 6.1 reports the inode in an overlay's layer, whereas stat() keeps one through a copy-up. */
        if (fstatfs(fd, &fs) == 0 && fs.f_type == OVERLAYFS_SUPER_MAGIC)
                s->found.backing_inode = ptd_maps_inode_of(fd);
        if (s->found.missing)
                ptd_closep(&s->found.fd);
        return ptd_mapped_file_answers(&s->found, &s->query) ? 0 : -ESTALE;
}

static int try_place(file_search *s, const char *place) {
        PTD_AUTO(ptd_closep) int handle = open(place, O_PATH | O_CLOEXEC);
        int r = handle < 0 ? ptd_errno() : ptd_guarded_call_enter_device(handle);

        if (r < 0)
                return r;
        if (fstat(handle, &s->found.opened) < 0)
                return ptd_errno();
        PTD_FOREACH(known, s->known.items, s->known.count)
                if (ptd_mapped_file_same(&s->found, known))
                        return 0;

        r = open_found(s, handle);
        if (r < 0)
                forget_found(s);
        return r;
}

static bool is_final(int r) {
        return r >= 0 || r == -ENOMEM || r == -EMFILE || r == -ETIMEDOUT;
}

static int run_search(void *data) {
        file_search *s = data;
        ptd_code_query *query = &s->query;
        const pid_t roots[] = { query->tid, query->parent, 1, getpid() };
        uint64_t directory = crc32_z(0, (const uint8_t *) s->path, strrchr(s->path, '/') - s->path);
        char place[PATH_MAX + 32];
        int r = -ENOENT;

        query->path = s->path;
        query->build_id = query->build_id ? s->build_id : NULL;
        snprintf(place, sizeof(place), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, query->tid, query->start,
                 query->end);
        if (ptd_guarded_call_enter(PTD_HAZARD_PROCESS, query->pid))
                r = try_place(s, place);

        for (size_t i = 0; i < PTD_ELEMENTS(roots) && !is_final(r); i++) {
                snprintf(place, sizeof(place), "/proc/%d/root%s", roots[i], s->path);
                r = ptd_guarded_call_enter(PTD_HAZARD_DIRECTORY, directory) ? try_place(s, place)
                                                                            : -ETIMEDOUT;
        }
        return r;
}

int ptd_mapped_file_find(const ptd_code_query *query, const ptd_known_files *known, ptd_mapped_file *ret) {
        static const ptd_guarded_call call = { .run = run_search,
                                               .discard = forget_found,
                                               .size = sizeof(file_search) };
        file_search s = { .query = *query, .known = *known, .found.fd = -1 };
        int r;

        snprintf(s.path, sizeof(s.path), "%s", query->path);
        snprintf(s.build_id, sizeof(s.build_id), "%s", query->build_id ?: "");
        r = ptd_guarded_call_run(&call, &s);
        /* If it was the process that hung, this goes by the path. Otherwise it fails at once. */
        if (r == -ETIMEDOUT)
                r = ptd_guarded_call_run(&call, &s);
        if (r >= 0)
                *ret = s.found;
        return r;
}

/* Reading it */

typedef struct file_read {
        int fd;
        uint64_t device, mtime_ns, offset;
        bool growing; /* it is taken as it is, and may change */
        size_t size;
        uint8_t *bytes;
} file_read;

static uint64_t ns_of(struct timespec time) {
        return time.tv_sec * PTD_NS_PER_SEC + time.tv_nsec;
}

static ssize_t read_kept_part(const file_read *p, uint64_t file_size) {
        ssize_t n;

        if (file_size > PTD_MAX_CODE_BYTES && !p->growing)
                return ptd_elf_excerpt_read(
                        &(ptd_blob){ .storage = PTD_BLOB_FD, .fd = p->fd, .size = file_size },
                        PTD_MAX_CODE_BYTES, p->bytes, p->size, p->offset);
        n = pread(p->fd, p->bytes, p->size, p->offset);
        return n < 0 ? ptd_errno() : n;
}

/* A write changes the file's time before its bytes, so bytes that were read before the check are the old
 * ones. */
static int run_read(void *data) {
        file_read *p = data;
        struct stat now;
        ssize_t n;

        if (!ptd_guarded_call_enter(PTD_HAZARD_DEVICE, p->device))
                return -ETIMEDOUT;
        p->bytes = malloc(p->size);
        if (!p->bytes || fstat(p->fd, &now) < 0)
                return ptd_errno();
        n = read_kept_part(p, now.st_size);
        if (n < 0 || fstat(p->fd, &now) < 0)
                return n < 0 ? (int) n : ptd_errno();
        return p->growing || ns_of(now.st_mtim) == p->mtime_ns ? (int) n : -ESTALE;
}

static void forget_read(void *data) {
        free(((file_read *) data)->bytes);
}

static ssize_t read_guarded(const ptd_blob *blob, void *buffer, size_t size, uint64_t offset) {
        static const ptd_guarded_call call = {
                .run = run_read, .discard = forget_read, .size = sizeof(file_read), .patient = true
        };
        file_read p = { .fd = blob->fd,
                        .device = blob->device,
                        .mtime_ns = blob->version.mtime_ns,
                        .offset = offset,
                        .growing = blob->version.device == 0,
                        .size = size };
        int n = ptd_guarded_call_run(&call, &p);

        if (n > 0)
                memcpy(buffer, p.bytes, n);
        forget_read(&p);
        return n;
}

static const ptd_blob_guard guard = { .read = read_guarded, .close = ptd_guarded_close };

ptd_blob ptd_mapped_file_take_growing(ptd_mapped_file *file) {
        return (ptd_blob){
                .storage = PTD_BLOB_FD,
                .fd = PTD_STEAL_FD(file->fd),
                .size = file->size,
                .guard = &guard,
                .device = file->opened.st_dev,
        };
}

/* Checking it */

typedef struct file_check {
        ptd_mapped_file file; /* without its build id */
        bool duplicate;
        int copy_fd;
        ptd_file_version version;
} file_check;

static int run_check(void *data) {
        file_check *c = data;
        struct stat now;

        if (!ptd_guarded_call_enter(PTD_HAZARD_DEVICE, c->file.opened.st_dev))
                return -ETIMEDOUT;
        if (fstat(c->file.fd, &now) < 0 || !ptd_mapped_file_same(&c->file, &now))
                return -ESTALE;
        if (!c->duplicate)
                return 0;
        c->version = (ptd_file_version){ now.st_dev, now.st_ino, ns_of(now.st_mtim), ns_of(now.st_ctim) };
        c->copy_fd = ptd_descriptor_admit(fcntl(c->file.fd, F_DUPFD_CLOEXEC, 0), PTD_FD_SNAPSHOT);
        return c->copy_fd < 0 ? -EMFILE : 0;
}

static void forget_copy(void *data) {
        ptd_closep(&((file_check *) data)->copy_fd);
}

int ptd_mapped_file_check(const ptd_mapped_file *file, ptd_blob *ret) {
        static const ptd_guarded_call call = { .run = run_check,
                                               .discard = forget_copy,
                                               .size = sizeof(file_check) };
        file_check c = { .file = { .fd = file->fd, .opened = file->opened },
                         .duplicate = ret,
                         .copy_fd = -1 };
        int r = ptd_guarded_call_run(&call, &c);

        if (r >= 0 && ret)
                *ret = (ptd_blob){
                        .storage = PTD_BLOB_FD,
                        .fd = c.copy_fd,
                        .size = file->size,
                        .guard = &guard,
                        .device = file->opened.st_dev,
                        .version = c.version,
                };
        return r;
}
