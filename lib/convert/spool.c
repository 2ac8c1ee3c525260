#include "lib/convert/spool.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/base/text.h"

static const char *directory(void) {
        return secure_getenv("TMPDIR") ?: P_tmpdir;
}

static int explain(int code, ptd_error *err) {
        return ptd_error_set(
                err, code,
                "Cannot write a temporary file in %s: %m; set $TMPDIR to a writable directory with room",
                directory());
}

int ptd_spool_open(FILE **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s/ptd-XXXXXX", directory());
        int fd = path ? mkostemp(path, O_CLOEXEC) : -1;
        FILE *spool = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w") : NULL;

        if (!spool) {
                ptd_closep(&fd);
                return explain(ptd_errno(), err);
        }
        *ret = spool;
        return 0;
}

int ptd_spool_write(FILE *spool, const void *data, size_t size, ptd_error *err) {
        return fwrite(data, 1, size, spool) == size ? 0 : explain(ptd_errno(), err);
}

int ptd_spool_map(FILE *spool, ptd_blob *blob, ptd_error *err) {
        off_t size = ftello(spool);
        void *data;

        if (fflush(spool) != 0 || ferror(spool))
                return explain(ptd_errno(), err);
        if (size <= 0) {
                *blob = (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = (const uint8_t *) "" };
                return 0;
        }
        data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(spool), 0);
        if (data == MAP_FAILED)
                return ptd_error_set(err, ptd_errno(), "Cannot map a temporary file: %m");
        *blob = (ptd_blob){ .storage = PTD_BLOB_MAPPED, .data = data, .size = size };
        return 0;
}
