#include "daemon/capture/snapshot/switches.h"

#include "daemon/capture/perf/ring.h"
#include "lib/format/stack-records.h"

typedef struct switch_reader {
        ptd_switch_list list;
        bool occupied;
        int32_t pid, tid; /* of who is on the CPU */
        uint64_t last_ns;

        /* Switches may have been missed from doubt_from_ns until doubt_until_ns, which is 0 if not known. */
        bool in_doubt;
        uint64_t doubt_from_ns, doubt_until_ns;
} switch_reader;

static int add(switch_reader *r, ptd_switch item) {
        item.time_ns = r->last_ns = PTD_MAX(item.time_ns, r->last_ns);
        r->occupied = !item.out;
        r->pid = item.pid;
        r->tid = item.tid;
        return ptd_switch_list_add(&r->list, item);
}

/* found is who has been on the CPU since the ring ran again, or NULL for nobody. */
static int resolve_doubt(switch_reader *r, const ptd_perf_sample_id *found) {
        /* The kernel no longer knows the ids of a thread that has exited. */
        bool same = r->occupied && found && (found->tid == r->tid || found->tid == -1);

        if (!PTD_EXCHANGE(r->in_doubt, false) || same)
                return 0;
        if (r->occupied && add(r, ptd_switch_implied(r->doubt_from_ns, r->pid, r->tid, true)) < 0)
                return -ENOMEM;
        if (!found || found->tid < 0 || r->doubt_until_ns == 0)
                return 0;
        return add(r, ptd_switch_implied(r->doubt_until_ns, found->pid, found->tid, false));
}

static int read_record(switch_reader *r, const struct perf_event_header *record,
                       const ptd_perf_sample_id *id) {
        bool sample = record->type == PERF_RECORD_SAMPLE;
        const ptd_perf_ids *other = record->type == PERF_RECORD_SWITCH_CPU_WIDE
                                            ? ptd_perf_body_before_id(record, sizeof(*other))
                                            : NULL;
        ptd_switch item = ptd_switch_from_perf(record->misc, *id, other);

        if (sample && r->in_doubt && r->doubt_until_ns == 0)
                r->doubt_until_ns = id->time_ns;
        if (resolve_doubt(r, sample || item.out ? id : NULL) < 0)
                return -ENOMEM;
        return sample ? 0 : add(r, item);
}

/* Takes in the pauses up to a time. *next is the first that has not been. */
static void pass_pauses(switch_reader *r, const ptd_pauses *pauses, size_t *next, uint64_t cpu,
                        uint64_t time_ns, bool complete) {
        for (; *next < pauses->count; ++*next) {
                const ptd_pause_entry *pause = &pauses->entries[*next];

                if (!pause->no_switches_until_ns ||
                    (pause->cpu != PTD_ANY_CPU && (uint64_t) pause->cpu != cpu))
                        continue;
                if (pause->no_switches_until_ns > time_ns)
                        return;
                if (!r->in_doubt)
                        r->doubt_from_ns = pause->from_ns;
                r->in_doubt = true;
                if (complete)
                        r->doubt_until_ns = PTD_MAX(r->doubt_until_ns, pause->no_switches_until_ns);
        }
}

int ptd_switches_from_ring(ptd_cpu *cpu, const ptd_pauses *pauses, uint64_t start_ns, uint64_t end_ns,
                           ptd_switch_list *ret) {
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        /* Whether no record is missing between the start, or a pause, and the one that is being read. */
        bool complete = !cpu->switches_wrapped;
        switch_reader r = { .in_doubt = true, .doubt_until_ns = complete ? start_ns : 0 };
        size_t count, next_pause = 0;
        int result;

        result = ptd_records_index(&cpu->switches, &records, &count);
        for (size_t i = 0; result >= 0 && i < count; i++) {
                uint32_t type = records[i]->type;
                ptd_perf_sample_id id;
                ptd_wait_record wait;

                if ((type != PERF_RECORD_SWITCH && type != PERF_RECORD_SWITCH_CPU_WIDE &&
                     type != PERF_RECORD_SAMPLE) ||
                    ptd_wait_read(records[i], &wait) || !ptd_perf_read_sample_id(records[i], &id) ||
                    id.time_ns > end_ns)
                        continue;
                if (id.time_ns < start_ns) {
                        /* From before this recording joined shared rings, so none of its own are
                         * overwritten. */
                        cpu->switches_wrapped = false;
                        r.doubt_until_ns = start_ns;
                } else {
                        pass_pauses(&r, pauses, &next_pause, cpu->id, id.time_ns, complete);
                        result = read_record(&r, records[i], &id);
                }
                complete = true;
        }

        pass_pauses(&r, pauses, &next_pause, cpu->id, end_ns, complete);
        if (result < 0 || resolve_doubt(&r, NULL) < 0) {
                ptd_switch_list_clear(&r.list);
                return -ENOMEM;
        }
        if (r.occupied && r.tid > 0) {
                cpu->running_pid = r.pid;
                cpu->running_tid = r.tid;
        }
        *ret = r.list;
        return 0;
}
