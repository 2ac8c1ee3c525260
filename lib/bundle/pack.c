#include "lib/bundle/pack.h"

#include <time.h>

#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/bundle/libarchive.h"
#include "lib/bundle/path.h"

typedef struct packer {
        ptd_libarchive lib;
        struct archive *archive;
        struct archive_entry *entry;
        char *top; /* the directory that tar would unpack into */
} packer;

static void packer_clear(packer *p) {
        if (p->entry)
                p->lib.entry_free(p->entry);
        if (p->archive)
                p->lib.free(p->archive);
        free(p->top);
}

static int add_piece(const uint8_t *data, size_t size, void *userdata) {
        packer *p = userdata;

        while (size > 0) {
                la_ssize_t n = p->lib.write_data(p->archive, data, PTD_MIN(size, 64 * PTD_MIB));

                if (n <= 0)
                        return ptd_errno();
                data += n;
                size -= n;
        }
        return 0;
}

static int add_file(packer *p, const char *path, const ptd_blob *blob) {
        PTD_AUTO(ptd_freep) char *name = ptd_format("%s/%s", p->top, path);

        if (!name)
                return -ENOMEM;

        p->lib.entry_clear(p->entry);
        p->lib.entry_set_pathname(p->entry, name);
        p->lib.entry_set_mode(p->entry, S_IFREG | 0600);
        p->lib.entry_set_size(p->entry, blob->size);
        p->lib.entry_set_mtime(p->entry, time(NULL), 0);
        if (p->lib.write_header(p->archive, p->entry) < ARCHIVE_WARN)
                return ptd_errno();
        return ptd_blob_read(blob, add_piece, p);
}

static int add_blob(ptd_blob *blob, void *userdata) {
        return add_file(userdata, blob->path, blob);
}

static int write_archive(packer *p, ptd_bundle *bundle, const ptd_blob *extra, int fd) {
        int r;

        p->archive = p->lib.write_new();
        p->entry = p->lib.entry_new();
        if (!p->archive || !p->entry || !p->top)
                return -ENOMEM;

        if (p->lib.write_add_filter_zstd(p->archive) != ARCHIVE_OK ||
            p->lib.write_set_format_pax_restricted(p->archive) != ARCHIVE_OK ||
            p->lib.write_open_fd(p->archive, fd) != ARCHIVE_OK)
                return -EOPNOTSUPP;

        r = extra ? add_file(p, extra->path, extra) : 0;
        if (r == 0 && bundle)
                r = add_file(p, PTD_BUNDLE_DESCRIPTION, &bundle->description)
                            ?: ptd_bundle_each_blob(bundle, add_blob, p);
        if (r == 0 && p->lib.write_close(p->archive) != ARCHIVE_OK)
                return ptd_errno();
        return r;
}

static char *top_directory(const char *path) {
        const char *name = basename(path);
        size_t length = strcspn(name, ".");

        return length > 0 ? strndup(name, length) : strdup("bundle");
}

static int count_bytes(ptd_blob *blob, void *total) {
        *(uint64_t *) total += blob->size;
        return 0;
}

int ptd_bundle_pack_whole(ptd_bundle *bundle, const ptd_blob *extra, const char *path, ptd_error *err) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = NULL;
        PTD_AUTO(packer_clear) packer p = { .top = top_directory(path) };
        uint64_t total = bundle ? bundle->description.size : 0;
        int r;

        if (bundle)
                ptd_bundle_each_blob(bundle, count_bytes, &total);
        if (total > PTD_UNPACKED_MAX_BYTES)
                return ptd_error_set(err, -EFBIG,
                                     "A packed bundle may hold at most %s; copy the directory instead",
                                     ptd_format_size(PTD_UNPACKED_MAX_BYTES).text);

        r = ptd_libarchive_load(&p.lib, err) ?: ptd_stage_new(AT_FDCWD, path, 0600, false, &stage, err);
        if (r < 0)
                return r;

        r = write_archive(&p, bundle, extra, ptd_stage_fd(stage));
        return r < 0 ? ptd_stage_explain(path, r, err) : ptd_stage_commit(stage, err);
}

static int lies_outside(ptd_blob *blob, void *userdata PTD_UNUSED) {
        return !ptd_path_is_inside(blob->path);
}

typedef struct inspection {
        const ptd_bundle *bundle;
        ptd_error *err;
} inspection;

/* A packed bundle gets passed on, so a foreign one must not draw its reader's own files into it. */
static int refuse_outside_trace(ptd_blob *blob, void *userdata) {
        const inspection *i = userdata;

        if (ptd_bundle_holds(i->bundle, blob))
                return 0;
        return ptd_error_set(i->err, -EXDEV,
                             "The bundle's trace %s lies outside it; move that in if it belongs there",
                             blob->path);
}

int ptd_bundle_pack(ptd_bundle *bundle, const ptd_blob *extra, const char *path, ptd_error *err) {
        PTD_AUTO(ptd_remove_treep) char *scratch = NULL;
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *whole = NULL;
        PTD_AUTO(ptd_freep) char *copy = NULL;
        int r = ptd_bundle_each_trace(bundle, refuse_outside_trace, &(inspection){ bundle, err });

        if (r < 0)
                return r;
        if (!ptd_bundle_each_blob(bundle, lies_outside, NULL))
                return ptd_bundle_pack_whole(bundle, extra, path, err);

        r = ptd_make_temporary_directory(&scratch);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot make a temporary directory: %m; set TMPDIR");
        copy = ptd_format("%s/bundle", scratch);
        if (!copy)
                return ptd_error_oom(err);

        r = ptd_bundle_write(bundle, AT_FDCWD, copy, NULL, err) ?: ptd_bundle_open(copy, &whole, err);
        return r ?: ptd_bundle_pack_whole(whole, extra, path, err);
}
