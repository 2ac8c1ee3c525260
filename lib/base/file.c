#include "lib/base/file.h"

#include <sys/stat.h>

static int (*open_proxy)(const char *path);

void ptd_open_set_proxy(int (*open_for_reading)(const char *path)) {
        open_proxy = open_for_reading;
}

static int check_regular(const struct stat *st) {
        if (S_ISREG(st->st_mode))
                return 0;
        return S_ISDIR(st->st_mode) ? -EISDIR : -EBADFD;
}

int ptd_open_regular(int dir_fd, const char *path, uint64_t *ret_size) {
        PTD_AUTO(ptd_closep) int fd = -1;
        struct stat st;
        int r;

        /* Opening a device can have effects, so look first; then again, in case it was swapped. */
        if (fstatat(dir_fd, path, &st, 0) < 0)
                return ptd_errno();
        r = check_regular(&st);
        if (r < 0)
                return r;

        fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        if (fd < 0 && errno == EACCES && open_proxy && dir_fd == AT_FDCWD && (fd = open_proxy(path)) < 0)
                return fd;
        if (fd < 0 || fstat(fd, &st) < 0)
                return ptd_errno();
        r = check_regular(&st);
        if (r < 0)
                return r;

        if (ret_size)
                *ret_size = st.st_size;
        return PTD_STEAL_FD(fd);
}

int ptd_read_file(int dir_fd, const char *path, size_t limit_bytes, char **ret, size_t *ret_size) {
        PTD_AUTO(ptd_freep) char *data = NULL;
        uint64_t stated = 0;
        PTD_AUTO(ptd_closep) int fd = ptd_open_regular(dir_fd, path, &stated);
        size_t size = 0, capacity = 0;
        ssize_t n;

        if (fd < 0)
                return fd;

        /* The stated size is only a hint: /proc says 0 and /sys a page. */
        if (stated > PTD_MAX(limit_bytes, 4096))
                return -EFBIG;
        do {
                if (size == capacity) {
                        char *grown;

                        capacity = PTD_MAX(stated + 1, PTD_MAX(2 * size, 4096));
                        grown = realloc(data, capacity + 1);
                        if (!grown)
                                return -ENOMEM;
                        data = grown;
                }
                n = TEMP_FAILURE_RETRY(read(fd, data + size, capacity - size));
                if (n < 0)
                        return ptd_errno();
                size += n;
                if (size > limit_bytes)
                        return -EFBIG;
        } while (n > 0);

        data[size] = '\0';
        *ret = PTD_STEAL(data);
        if (ret_size)
                *ret_size = size;
        return 0;
}

DIR *ptd_open_directory(int dir_fd, const char *name) {
        PTD_AUTO(ptd_closep) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        DIR *dir = fd < 0 ? NULL : fdopendir(fd);

        if (dir)
                (void) PTD_STEAL_FD(fd);
        return dir;
}

int ptd_write_all(int fd, const void *data, size_t size) {
        for (size_t done = 0; done < size;) {
                ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *) data + done, size - done));

                if (n < 0)
                        return ptd_errno();
                done += n;
        }
        return 0;
}

int ptd_make_parents(int dir_fd, const char *path, mode_t mode) {
        PTD_AUTO(ptd_freep) char *copy = strdup(path);

        if (!copy)
                return -ENOMEM;

        for (char *slash = copy; (slash = strchr(slash + strspn(slash, "/"), '/'));) {
                if (!slash[strspn(slash, "/")])
                        break;
                *slash = '\0';
                if (mkdirat(dir_fd, copy, mode) < 0 && errno != EEXIST)
                        return ptd_errno();
                *slash = '/';
        }
        return 0;
}

/* readdir() would allocate. */
static int remove_children(int parent_fd, const char *path) {
        PTD_AUTO(ptd_closep) int fd = openat(parent_fd, path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        _Alignas(struct dirent64) char entries[1024];
        ssize_t size;
        int r = 0;

        if (fd < 0)
                return ptd_errno();

        while ((size = getdents64(fd, entries, sizeof(entries))) > 0)
                for (ssize_t at = 0; at < size;) {
                        const struct dirent64 *entry = (const void *) (entries + at);

                        if (!ptd_streq(entry->d_name, ".") && !ptd_streq(entry->d_name, ".."))
                                r = ptd_remove_tree(fd, entry->d_name) ?: r;
                        at += entry->d_reclen;
                }
        return r;
}

int ptd_remove_tree(int dir_fd, const char *path) {
        int r;

        if (unlinkat(dir_fd, path, 0) == 0)
                return 0;
        if (errno != EISDIR)
                return ptd_errno();

        r = remove_children(dir_fd, path);
        if (unlinkat(dir_fd, path, AT_REMOVEDIR) < 0)
                return r ?: ptd_errno();
        return 0;
}
