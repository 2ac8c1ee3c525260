#include "lib/format/perf-record.h"

#include <string.h>

const void *ptd_perf_body(const struct perf_event_header *record, size_t size) {
        return record->size >= sizeof(*record) + size ? record + 1 : NULL;
}

bool ptd_perf_read_sample_id(const struct perf_event_header *record, ptd_perf_sample_id *ret) {
        if (!ptd_perf_body(record, sizeof(*ret)))
                return false;
        memcpy(ret, (const uint8_t *) record + record->size - sizeof(*ret), sizeof(*ret));
        return true;
}

const void *ptd_perf_body_before_id(const struct perf_event_header *record, size_t size) {
        return ptd_perf_body(record, size + sizeof(ptd_perf_sample_id));
}

const char *ptd_perf_string(const struct perf_event_header *record, size_t size) {
        const char *body = ptd_perf_body_before_id(record, size);

        if (!body ||
            !memchr(body + size, 0, record->size - sizeof(*record) - size - sizeof(ptd_perf_sample_id)))
                return NULL;
        return body + size;
}
