#include "daemon/capture/snapshot/switches.h"

#include "daemon/capture/perf/ring.h"
#include "daemon/capture/process/sideband.h"

typedef struct reader {
        ptd_switch_list list;
        bool occupied;
        int32_t pid, tid; /* of who is on the CPU */
        uint64_t last_ns;

        /* Switches may have been missed from doubt_from_ns until doubt_until_ns, which is 0 if not known. */
        bool in_doubt;
        uint64_t doubt_from_ns, doubt_until_ns;
} reader;

static int add(reader *r, ptd_switch item) {
        ptd_switch *slot = PTD_APPEND(r->list.items, r->list.count);

        if (!slot)
                return -ENOMEM;
        item.time_ns = r->last_ns = PTD_MAX(item.time_ns, r->last_ns);
        *slot = item;
        r->occupied = !item.out;
        r->pid = item.pid;
        r->tid = item.tid;
        return 0;
}

static int add_implied(reader *r, int32_t pid, int32_t tid, bool out, uint64_t time_ns) {
        return add(r, (ptd_switch){ .time_ns = time_ns,
                                    .pid = pid,
                                    .tid = tid,
                                    .other_pid = -1,
                                    .other_tid = -1,
                                    .out = out });
}

/* found is who has been on the CPU since the ring ran again, or NULL for nobody. */
static int settle_doubt(reader *r, const ptd_record_id *found) {
        /* The kernel no longer knows the ids of a thread that has exited. */
        bool same = r->occupied && found && (found->tid == r->tid || found->tid == -1);

        if (!PTD_EXCHANGE(r->in_doubt, false) || same)
                return 0;
        if (r->occupied && add_implied(r, r->pid, r->tid, true, r->doubt_from_ns) < 0)
                return -ENOMEM;
        if (!found || found->tid < 0 || r->doubt_until_ns == 0)
                return 0;
        return add_implied(r, found->pid, found->tid, false, r->doubt_until_ns);
}

static int read_record(reader *r, const struct perf_event_header *record, const ptd_record_id *id) {
        bool witness = record->type == PERF_RECORD_SAMPLE;
        ptd_switch item = {
                .time_ns = id->time_ns,
                .pid = id->pid,
                .tid = id->tid,
                .other_pid = -1,
                .other_tid = -1,
                .out = record->misc & PERF_RECORD_MISC_SWITCH_OUT,
                .preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
        };

        if (witness && r->in_doubt && r->doubt_until_ns == 0)
                r->doubt_until_ns = id->time_ns;
        if (settle_doubt(r, witness || item.out ? id : NULL) < 0)
                return -ENOMEM;
        if (witness)
                return 0;

        if (record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
                const int32_t *other = (const int32_t *) (record + 1);

                item.other_pid = other[0];
                item.other_tid = other[1];
        }
        return add(r, item);
}

/* Takes in the pauses up to a time. *next is the first that has not been. */
static void pass_pauses(reader *r, const ptd_pauses *pauses, size_t *next, uint64_t cpu, uint64_t time_ns,
                        bool complete) {
        for (; *next < pauses->count; ++*next) {
                const ptd_pause_entry *pause = &pauses->entries[*next];

                if (!pause->blind_until_ns || (pause->cpu != PTD_ANY_CPU && (uint64_t) pause->cpu != cpu))
                        continue;
                if (pause->blind_until_ns > time_ns)
                        return;
                if (!r->in_doubt)
                        r->doubt_from_ns = pause->from_ns;
                r->in_doubt = true;
                if (complete)
                        r->doubt_until_ns = PTD_MAX(r->doubt_until_ns, pause->blind_until_ns);
        }
}

int ptd_switches_from_ring(ptd_cpu *cpu, const ptd_pauses *pauses, uint64_t start_ns, uint64_t end_ns,
                           ptd_switch_list *ret) {
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        /* Whether no record is missing between the start, or a pause, and the one that is being read. */
        bool complete = !cpu->switches_wrapped;
        reader r = { .in_doubt = true, .doubt_until_ns = complete ? start_ns : 0 };
        size_t count, next_pause = 0;
        int result;

        result = ptd_records_index(&cpu->switches, &records, &count);
        for (size_t i = 0; result >= 0 && i < count; i++) {
                uint32_t type = records[i]->type;
                ptd_record_id id;

                if ((type != PERF_RECORD_SWITCH && type != PERF_RECORD_SWITCH_CPU_WIDE &&
                     type != PERF_RECORD_SAMPLE) ||
                    !ptd_sideband_id(records[i], &id) || id.time_ns > end_ns)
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
        if (result < 0 || settle_doubt(&r, NULL) < 0) {
                free(r.list.items);
                return -ENOMEM;
        }
        if (r.occupied && r.tid > 0) {
                cpu->running_pid = r.pid;
                cpu->running_tid = r.tid;
        }
        *ret = r.list;
        return 0;
}
