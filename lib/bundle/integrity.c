#include "lib/bundle/integrity.h"

#include "lib/base/text.h"

typedef struct integrity_check {
        ptd_bundle *bundle;
        ptd_integrity *result;
} integrity_check;

/* Takes text over. */
static int add_problem(ptd_integrity *integrity, char *text) {
        char **slot = text ? PTD_APPEND(integrity->problems, integrity->n_problems) : NULL;

        if (!slot) {
                free(text);
                return -ENOMEM;
        }
        *slot = text;
        return 0;
}

static int compare_paths(const void *a, const void *b) {
        return strcmp(((const ptd_checksum *) a)->path, ((const ptd_checksum *) b)->path);
}

static int check_blob(ptd_blob *blob, void *userdata) {
        const integrity_check *c = userdata;
        const ptd_checksum *stated = bsearch(&(ptd_checksum){ .path = blob->path }, c->bundle->checksums,
                                             c->bundle->n_checksums, sizeof(*stated), compare_paths);
        uint32_t crc = 0;
        int r = stated ? ptd_blob_checksum(blob, &crc) : 0;

        if (!stated || r < 0)
                return r;
        if (blob->size != stated->size)
                return add_problem(c->result, ptd_format("%s has %zu bytes, not %zu", blob->path, blob->size,
                                                         (size_t) stated->size));
        if (crc != stated->crc32)
                return add_problem(c->result, ptd_format("%s does not match its checksum", blob->path));

        c->result->matched++;
        return 0;
}

int ptd_bundle_check(ptd_bundle *bundle, ptd_integrity *ret) {
        int r = 0;

        *ret = (ptd_integrity){ 0 };
        PTD_FOREACH(file, bundle->files, bundle->n_files)
                if (file->damaged && r == 0)
                        r = add_problem(ret, strdup(file->missing));

        if (r < 0 || bundle->n_checksums == 0)
                return r;
        PTD_SORT(bundle->checksums, bundle->n_checksums, compare_paths);
        return ptd_bundle_each_blob(bundle, check_blob, &(integrity_check){ bundle, ret });
}

void ptd_integrity_clear(ptd_integrity *integrity) {
        PTD_FOREACH(problem, integrity->problems, integrity->n_problems)
                free(*problem);
        free(integrity->problems);
        *integrity = (ptd_integrity){ 0 };
}
