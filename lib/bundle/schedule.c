#include "lib/decode/owners/track.h"

#include "lib/decode/timeline/model.h"

/* LLDB's ring of switch records, whose bundles do not say whether it wrapped. */
#define LLDB_SWITCH_RING_BYTES (32 * PTD_KIB)

typedef struct task_id {
        int32_t pid, tid;
} task_id;

typedef struct builder {
        ptd_track *track;
        ptd_trace *trace;
        uint64_t since_ns; /* the time of the last record */
        bool running;      /* which was the switch-in of current */
        task_id current;
} builder;

static int add_stay(builder *b, task_id id, uint64_t until_ns, bool uncertain) {
        ptd_stay *stay;

        /* The idle task runs no user code. */
        if (id.tid != 0) {
                stay = PTD_APPEND(b->track->stays, b->track->n_stays);
                if (!stay)
                        return -ENOMEM;
                *stay = (ptd_stay){
                        .from_ns = b->since_ns,
                        .until_ns = until_ns,
                        .thread = ptd_trace_lookup_thread(b->trace, id.pid, id.tid),
                        .track = b->track,
                        .inferred = !b->running,
                        .uncertain = uncertain || id.tid < 0,
                };
        }
        b->since_ns = until_ns;
        b->running = false;
        return 0;
}

/* The middle of the only pause between two times, or 0. */
static uint64_t only_pause(const builder *b, uint64_t until_ns) {
        ptd_pauses near = ptd_pauses_around(&b->trace->pauses, b->since_ns, until_ns);
        uint64_t middle_ns = 0;

        PTD_FOREACH(item, near.items, near.count) {
                const ptd_pause *pause = item->pause;
                uint64_t from = PTD_MAX(pause->from_ns, b->since_ns),
                         to = PTD_MIN(pause->until_ns, until_ns);

                if (from >= to || (pause->one_cpu && pause->cpu != b->track->cpu->id))
                        continue;
                if (middle_ns != 0)
                        return 0;
                middle_ns = from + (to - from) / 2;
        }
        return middle_ns;
}

/* Accounts for the time up to when a task is known to have been on the CPU. */
static int run_until(builder *b, task_id last, uint64_t until_ns) {
        uint64_t change_ns;
        bool uncertain;

        if (!b->running || b->current.tid == last.tid || last.tid < 0)
                return add_stay(b, b->running ? b->current : last, until_ns, false);

        /* One came and another went, so records are missing. A pause explains that. */
        change_ns = only_pause(b, until_ns);
        uncertain = change_ns == 0;
        if (uncertain)
                change_ns = b->since_ns + (until_ns - b->since_ns) / 2;
        if (add_stay(b, b->current, change_ns, uncertain) < 0)
                return -ENOMEM;
        return add_stay(b, last, until_ns, uncertain);
}

static int read_switch(builder *b, const ptd_switch *record, uint64_t time_ns) {
        task_id id = { record->pid, record->tid };
        int r = 0;

        if (record->out)
                return run_until(b, id, time_ns);

        /* A thread that is moved out of the cgroup leaves no switch-out. */
        if (b->running)
                r = run_until(b,
                              only_pause(b, time_ns) ? (task_id){ record->other_pid, record->other_tid }
                                                     : b->current,
                              time_ns);
        b->since_ns = time_ns;
        b->current = id;
        b->running = id.tid >= 0;
        return r;
}

static bool switches_wrapped(const ptd_bundle *bundle, const ptd_cpu *cpu) {
        return cpu->switches_wrapped ||
               (bundle->recording.end_ns == 0 && cpu->switches.size == LLDB_SWITCH_RING_BYTES);
}

static int finish(builder *b) {
        const ptd_cpu *cpu = b->track->cpu;
        task_id last = { cpu->running_pid, cpu->running_tid };

        if (b->running)
                return run_until(b, last.tid > 0 && only_pause(b, PTD_NEVER) ? last : b->current, PTD_NEVER);
        return last.tid > 0 ? run_until(b, last, PTD_NEVER) : 0;
}

void ptd_track_note_repeat(ptd_track *track, uint64_t from_ns, uint64_t until_ns) {
        if (track->repeated_until_ns == 0 || from_ns < track->repeated_from_ns)
                track->repeated_from_ns = from_ns;
        track->repeated_until_ns = PTD_MAX(track->repeated_until_ns, until_ns);
}

int ptd_track_read_switches(ptd_track *track, ptd_trace *trace, const ptd_switch *switches, size_t count) {
        PTD_AUTO(ptd_freep) uint64_t *times_ns = calloc(count + 1, sizeof(*times_ns));
        builder b = { .track = track, .trace = trace };

        if (!times_ns)
                return -ENOMEM;

        /* As in the index, what came before a jump back gives way. */
        times_ns[count] = PTD_NEVER;
        for (size_t i = count; i-- > 0;) {
                times_ns[i] = PTD_MIN(switches[i].time_ns, times_ns[i + 1]);
                if (times_ns[i] < switches[i].time_ns)
                        ptd_track_note_repeat(track, times_ns[i], switches[i].time_ns);
        }

        if (count > 0 && switches_wrapped(trace->bundle, track->cpu)) {
                track->known_from_ns = times_ns[0];
                if (add_stay(&b, (task_id){ -1, -1 }, times_ns[0], true) < 0)
                        return -ENOMEM;
        }

        for (size_t i = 0; i < count; i++)
                if (read_switch(&b, &switches[i], times_ns[i]) < 0)
                        return -ENOMEM;
        return finish(&b);
}

static int compare_stays(const void *a, const void *b) {
        const ptd_stay *x = *(ptd_stay *const *) a, *y = *(ptd_stay *const *) b;
        uint64_t x_ns = x->inferred ? x->until_ns : x->from_ns,
                 y_ns = y->inferred ? y->until_ns : y->from_ns;

        if (x_ns != y_ns)
                return PTD_COMPARE(x_ns, y_ns);
        return x->track != y->track ? PTD_COMPARE(x->track, y->track) : PTD_COMPARE(x, y);
}

void ptd_stays_order(ptd_stay **stays, size_t count) {
        PTD_SORT(stays, count, compare_stays);

        for (size_t i = 1; i < count; i++) {
                ptd_stay *before = stays[i - 1], *stay = stays[i];

                before->until_ns =
                        PTD_MIN(before->until_ns, stay->inferred ? stay->until_ns : stay->from_ns);
                stay->from_ns = PTD_MAX(stay->from_ns, before->until_ns);
                stay->visit = before->visit + (stay->track != before->track);
        }
}
