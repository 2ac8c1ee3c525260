#include "lib/convert/import/decompress.h"

#include <zstd.h>

#include "lib/base/array.h"
#include "lib/convert/spool.h"

/* perf's records shrink to a tenth, or with stack dumps to a hundredth. Made-up ones could fill the disk. */
#define MAX_RATIO 500
#define MIN_ALLOWANCE (16 * PTD_MIB)

static void stream_free(ZSTD_DStream **stream) {
        ZSTD_freeDStream(*stream);
}

static int decompress_part(ZSTD_DStream *stream, ptd_bytes part, uint64_t limit, FILE *spool) {
        ZSTD_inBuffer in = { part.data, part.size, 0 };
        uint8_t buffer[64 * PTD_KIB];
        ZSTD_outBuffer out;

        do {
                out = (ZSTD_outBuffer){ buffer, sizeof(buffer), 0 };
                if (ZSTD_isError(ZSTD_decompressStream(stream, &out, &in)))
                        return -EBADMSG;
                fwrite(buffer, 1, out.pos, spool);
                if ((uint64_t) ftello(spool) > limit)
                        return -EFBIG;
        } while (!ferror(spool) && (in.pos < in.size || out.pos == out.size));
        return 0;
}

int ptd_perf_decompress(const ptd_bytes *parts, size_t n_parts, ptd_blob *ret, const ptd_bytes **ret_damaged,
                        ptd_error *err) {
        PTD_AUTO(stream_free) ZSTD_DStream *stream = ZSTD_createDStream();
        PTD_AUTO(ptd_fclosep) FILE *spool = NULL;
        uint64_t limit = MIN_ALLOWANCE;
        int r = stream ? ptd_spool_open(&spool, err) : ptd_error_oom(err);

        if (r < 0)
                return r;
        PTD_FOREACH(part, parts, n_parts)
                limit += part->size * MAX_RATIO;

        *ret_damaged = NULL;
        for (size_t i = 0; !*ret_damaged && i < n_parts; i++) {
                r = decompress_part(stream, parts[i], limit, spool);
                if (r == -EFBIG)
                        return ptd_error_set(err, r,
                                             "The compressed records grow to over %d times their size; "
                                             "record again without -z",
                                             MAX_RATIO);
                if (r < 0)
                        *ret_damaged = parts + i;
        }
        return ptd_spool_map(spool, ret, err);
}
