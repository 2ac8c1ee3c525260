#include "daemon/capture/trigger/hit.h"

#include <stddef.h>

/* A sample with TID, TIME, RAW and the user's state. */
typedef struct hit_record {
        struct perf_event_header header;
        int32_t pid, tid;
        uint64_t time_ns;
        uint32_t raw_size;
        /* A tracepoint's own record begins with its id. A breakpoint has just these bytes, as zeros. */
        uint16_t tracepoint, flags;
} hit_record;

struct perf_event_attr ptd_hit_attr(const ptd_clock *clock, uint32_t type, uint64_t config,
                                    uint32_t stack_bytes) {
        struct perf_event_attr attr = ptd_event_attr(clock, type, config);

        attr.sample_period = 1;
        attr.sample_type |= PERF_SAMPLE_RAW;
        ptd_raw_state_request(&attr, stack_bytes);
        attr.exclude_kernel = type != PERF_TYPE_TRACEPOINT;
        return attr;
}

bool ptd_hit_parse(const struct perf_event_header *record, int cpu, ptd_hit *ret) {
        const hit_record *hit = (const hit_record *) record;
        ptd_raw_state state = { 0 };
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
                .user = (const uint8_t *) record + registers,
                .user_size = record->size - registers,
        };
        if (ptd_raw_state_parse(&state, ret->user, PTD_MIN(ret->user_size, PTD_SAMPLED_REGISTERS_BYTES)) >=
            0)
                ret->address = state.registers.values[PTD_REGISTER_IP];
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

/* Short of memory, the thread's state is read later, as the others' are. */
void ptd_hit_add_state(const ptd_hit *hit, ptd_evidence *evidence) {
        PTD_AUTO(ptd_raw_state_clear)
        ptd_raw_state state = { .pid = hit->pid, .tid = hit->tid, .time_ns = hit->time_ns };

        if (ptd_raw_state_parse(&state, hit->user, hit->user_size) >= 0)
                ptd_raw_states_take(&evidence->states, &state);
}

void ptd_hit_fire(const ptd_trigger_context *context, const ptd_hit *hit,
                  const ptd_trigger_record *trigger) {
        ptd_evidence evidence = { 0 };

        context->owner->hold(context->recorder, hit->cpu, hit->tid);
        ptd_hit_add_state(hit, &evidence);
        context->owner->fire(context->recorder, trigger, &evidence);
        ptd_raw_states_clear(&evidence.states);
}
