#include "lib/convert/spool.h"

#include <sys/mman.h>

int ptd_spool_open(FILE **ret, ptd_error *err) {
        FILE *spool = tmpfile();

        if (!spool)
                return ptd_error_set(err, ptd_errno(), "Cannot make a temporary file in " P_tmpdir ": %m");
        *ret = spool;
        return 0;
}

int ptd_spool_map(FILE *spool, ptd_blob *blob, ptd_error *err) {
        off_t size = ftello(spool);
        void *data;

        if (fflush(spool) != 0 || ferror(spool))
                return ptd_error_set(err, ptd_errno(), "Cannot write a temporary file in " P_tmpdir ": %m");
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
