#include "daemon/capture/trigger/hit.h"

#include <asm/perf_regs.h>
#include <stddef.h>

/* A sample with TID, TIME, RAW and the user's instruction pointer. */
typedef struct hit_record {
        struct perf_event_header header;
        int32_t pid, tid;
        uint64_t time_ns;
        uint32_t raw_size;
        /* A tracepoint's own record begins with its id. A breakpoint has just these bytes, as zeros. */
        uint16_t tracepoint, flags;
} hit_record;

struct perf_event_attr ptd_hit_attr(const ptd_clock *clock, uint32_t type, uint64_t config) {
        struct perf_event_attr attr = ptd_event_attr(clock, type, config);

        attr.sample_period = 1;
        attr.sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER;
        attr.sample_regs_user = 1 << PERF_REG_X86_IP;
        attr.exclude_kernel = type != PERF_TYPE_TRACEPOINT;
        return attr;
}

bool ptd_hit_parse(const struct perf_event_header *record, int cpu, ptd_hit *ret) {
        const hit_record *hit = (const hit_record *) record;
        size_t registers;

        if (record->type != PERF_RECORD_SAMPLE || record->size < sizeof(*hit))
                return false;
        registers = offsetof(hit_record, tracepoint) + hit->raw_size;
        if (registers > record->size)
                return false;

        *ret = (ptd_hit){
                .cpu = cpu,
                .pid = hit->pid,
                .tid = hit->tid,
                .time_ns = hit->time_ns,
                .tracepoint = hit->tracepoint,
                .raw = (const uint8_t *) record + offsetof(hit_record, tracepoint),
                .raw_size = hit->raw_size,
        };
        /* The registers follow a word that names their ABI, and a kernel thread has none. */
        if (record->size >= registers + 2 * sizeof(uint64_t))
                memcpy(&ret->address, (const uint8_t *) record + registers + sizeof(uint64_t),
                       sizeof(uint64_t));
        return true;
}

bool ptd_hit_read_field(const ptd_hit *hit, const ptd_tracepoint *tracepoint, int32_t *ret) {
        if (hit->tracepoint != tracepoint->id || tracepoint->field_offset + sizeof(*ret) > hit->raw_size)
                return false;
        memcpy(ret, hit->raw + tracepoint->field_offset, sizeof(*ret));
        return true;
}

ptd_trigger_record ptd_hit_describe(const ptd_hit *hit, ptd_trigger_kind kind) {
        return (ptd_trigger_record){
                .kind = kind,
                .pid = hit->pid,
                .tid = hit->tid,
                .address = hit->address,
                .time_ns = hit->time_ns,
        };
}
