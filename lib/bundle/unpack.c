#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/bundle/libarchive.h"
#include "lib/bundle/pack.h"
#include "lib/bundle/path.h"

typedef struct unpacker {
        ptd_libarchive lib;
        struct archive *archive;
        int dir_fd;
        uint64_t bytes, entries;
        char *description; /* the one nearest the top */
} unpacker;

static void unpacker_clear(unpacker *u) {
        if (u->archive)
                u->lib.free(u->archive);
        ptd_closep(&u->dir_fd);
        free(u->description);
}

bool ptd_bundle_is_packed(int fd) {
        static const uint8_t zstd_magic[] = { 0x28, 0xb5, 0x2f, 0xfd };
        uint8_t start[sizeof(zstd_magic)];

        return pread(fd, start, sizeof(start), 0) == sizeof(start) &&
               memcmp(start, zstd_magic, sizeof(start)) == 0;
}

static int damaged(const unpacker *u, ptd_error *err) {
        return ptd_error_set(err, -EBADMSG, "%s", u->lib.error_string(u->archive) ?: "it is damaged");
}

static int create_file(const unpacker *u, const char *path, const char *link_target, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;
        int r = ptd_make_parents(u->dir_fd, path, 0700);

        /* A later entry of the same name wins, as with tar. */
        unlinkat(u->dir_fd, path, 0);
        if (r == 0 && link_target)
                r = linkat(u->dir_fd, link_target, u->dir_fd, path, 0) < 0 ? ptd_errno() : 0;
        else if (r == 0 && (fd = openat(u->dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
                r = ptd_errno();
        if (r < 0)
                return ptd_error_set(err, r, "%s: %m", path);

        if (fd < 0 || u->lib.read_data_into_fd(u->archive, fd) == ARCHIVE_OK)
                return 0;
        if (errno == ENOSPC)
                return ptd_error_set(err, -ENOSPC, "%m; set TMPDIR to a larger file system");
        return damaged(u, err);
}

/* Makes nothing but regular files and their directories, so no path can lead through a symbolic link. */
static int unpack_entry(unpacker *u, struct archive_entry *entry, ptd_error *err) {
        const char *path = u->lib.entry_pathname(entry) ?: "", *link_target = u->lib.entry_hardlink(entry);
        uint64_t size = u->lib.entry_size(entry);

        if (++u->entries > PTD_UNPACKED_MAX_ENTRIES)
                return ptd_error_set(err, -EFBIG, "it has more than %d entries", PTD_UNPACKED_MAX_ENTRIES);
        if (size > PTD_UNPACKED_MAX_BYTES - u->bytes)
                return ptd_error_set(err, -EFBIG, "it holds more than %s",
                                     ptd_format_size(PTD_UNPACKED_MAX_BYTES).text);
        u->bytes += size;

        if (!ptd_path_is_inside(path) || (link_target && !ptd_path_is_inside(link_target)))
                return ptd_error_set(err, -EBADMSG, "its entry %s leads outside the bundle, or too deep",
                                     path);
        if (u->lib.entry_filetype(entry) == AE_IFDIR)
                return 0;
        if (u->lib.entry_filetype(entry) != AE_IFREG && !link_target)
                return ptd_error_set(err, -EBADMSG, "its entry %s is not a regular file", path);

        if (ptd_streq(basename(path), PTD_BUNDLE_DESCRIPTION) &&
            (!u->description || strlen(path) < strlen(u->description)) &&
            ptd_set_string(&u->description, path) < 0)
                return ptd_error_oom(err);
        return create_file(u, path, link_target, err);
}

static int open_archive(unpacker *u, int fd, size_t block_bytes, ptd_error *err) {
        u->archive = u->lib.read_new();
        if (!u->archive)
                return ptd_error_oom(err);
        if (u->lib.read_support_filter_zstd(u->archive) != ARCHIVE_OK ||
            u->lib.read_support_format_tar(u->archive) != ARCHIVE_OK ||
            u->lib.read_open_fd(u->archive, fd, block_bytes) != ARCHIVE_OK)
                return damaged(u, err);
        return 0;
}

int ptd_bundle_read_extra(int fd, const char *name, size_t limit_bytes, char **ret) {
        PTD_AUTO(unpacker_clear) unpacker u = { .dir_fd = -1 };
        PTD_AUTO(ptd_freep) char *text = NULL;
        struct archive_entry *entry;
        uint64_t size;
        int r = ptd_libarchive_load(&u.lib, NULL) ?: open_archive(&u, fd, 16 * PTD_KIB, NULL);

        if (r < 0)
                return r;
        if (u.lib.read_next_header(u.archive, &entry) != ARCHIVE_OK ||
            !ptd_streq(basename(u.lib.entry_pathname(entry) ?: ""), name))
                return -ENOENT;

        size = u.lib.entry_size(entry);
        if (size > limit_bytes)
                return -EFBIG;
        text = calloc(1, size + 1);
        if (!text)
                return -ENOMEM;
        if (u.lib.read_data(u.archive, text, size) != (la_ssize_t) size)
                return -EBADMSG;
        *ret = PTD_STEAL(text);
        return 0;
}

static int unpack_all(unpacker *u, int fd, ptd_error *err) {
        struct archive_entry *entry;
        int status, r = open_archive(u, fd, PTD_MIB, err);

        while (r == 0 && (status = u->lib.read_next_header(u->archive, &entry)) != ARCHIVE_EOF)
                r = status == ARCHIVE_OK || status == ARCHIVE_WARN ? unpack_entry(u, entry, err)
                                                                   : damaged(u, err);
        if (r == 0 && !u->description)
                return ptd_error_set(err, -ENOENT, "it has no " PTD_BUNDLE_DESCRIPTION);
        return r;
}

int ptd_bundle_unpack(int fd, const char *name, const char *directory, char **ret_description,
                      ptd_error *err) {
        PTD_AUTO(unpacker_clear)
        unpacker u = { .dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC) };
        ptd_error why;
        char *description;
        int r;

        if (u.dir_fd < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot open %s: %m", directory);
        r = ptd_libarchive_load(&u.lib, err);
        if (r < 0)
                return r;

        r = unpack_all(&u, fd, &why);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot unpack %s: %s", name, why.message);

        description = ptd_format("%s/%s", directory, u.description);
        if (!description)
                return ptd_error_oom(err);
        *ret_description = description;
        return 0;
}
