#include "lib/decode/schedule.h"

#include "lib/decode/model.h"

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
        const ptd_bundle *bundle = b->trace->bundle;
        uint64_t middle_ns = 0;

        PTD_FOREACH(pause, bundle->pauses, bundle->n_pauses) {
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

int ptd_track_read_switches(ptd_track *track, ptd_trace *trace, const ptd_switch *switches, size_t count) {
        PTD_AUTO(ptd_freep) uint64_t *times_ns = calloc(count + 1, sizeof(*times_ns));
        builder b = { .track = track, .trace = trace };

        if (!times_ns)
                return -ENOMEM;

        /* As in the index, what came before a jump back gives way. */
        times_ns[count] = PTD_NEVER;
        for (size_t i = count; i-- > 0;)
                times_ns[i] = PTD_MIN(switches[i].time_ns, times_ns[i + 1]);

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

/* The first stay that ends after a time. */
static uint32_t first_ending_after(const ptd_track *track, uint64_t time_ns) {
        size_t low = 0, high = track->n_stays;

        while (low < high) {
                size_t middle = low + (high - low) / 2;

                if (track->stays[middle].until_ns <= time_ns && track->stays[middle].until_ns != PTD_NEVER)
                        low = middle + 1;
                else
                        high = middle;
        }
        return low;
}

static uint32_t first_starting_after(const ptd_track *track, uint64_t time_ns) {
        size_t low = 0, high = track->n_stays;

        while (low < high) {
                size_t middle = low + (high - low) / 2;

                if (track->stays[middle].from_ns <= time_ns)
                        low = middle + 1;
                else
                        high = middle;
        }
        return low;
}

/* For each stay, the first timestamp since the stay before, if tracing was off then. */
#define UNMARKED PTD_NEVER

static void note_timestamp(const ptd_track *track, uint64_t *marks_ns, uint64_t tsc, bool tracing) {
        uint64_t time_ns = ptd_timing_ns(track->index.timing, tsc);
        uint32_t stay = first_ending_after(track, time_ns);

        if (tsc != 0 && stay < track->n_stays && marks_ns[stay] == 0)
                marks_ns[stay] = tracing ? UNMARKED : time_ns;
}

static bool all_marked(const ptd_track *track, const uint64_t *marks_ns) {
        size_t marked = 0, silent = 0;

        for (size_t i = 0; i < track->n_stays; i++) {
                if (!track->stays[i].thread || track->stays[i].from_ns < track->head.time_ns)
                        continue;
                if (marks_ns[i] == UNMARKED)
                        return false;
                marked += marks_ns[i] != 0;
                silent += marks_ns[i] == 0;
        }
        /* A stay without any timestamp may have been spent in the kernel, but few are. */
        return silent * 4 <= marked;
}

int ptd_track_tighten(ptd_track *track, const ptd_survey_options *options, ptd_survey *scratch) {
        PTD_AUTO(ptd_freep) uint64_t *marks_ns = calloc(track->n_stays + 1, sizeof(*marks_ns));
        ptd_index *index = &track->index;
        int r;

        if (!marks_ns || ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        for (size_t i = index->n_segments; i-- > 0;) {
                r = ptd_survey_read(scratch, options, index->stream->packets.data, &index->segments[i]);
                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, scratch->stretches, scratch->n_stretches) {
                        note_timestamp(track, marks_ns, stretch->restart_tsc, false);
                        note_timestamp(track, marks_ns, stretch->began.from, stretch->from_psb);
                }
        }

        /* One timestamp alone could have come in the middle of a stay. That every stay has one before any
         * other shows that tracing was restarted for each. */
        if (!all_marked(track, marks_ns))
                return 0;
        for (size_t i = 0; i < track->n_stays; i++)
                if (marks_ns[i] != UNMARKED && !track->stays[i].uncertain && track->stays[i].from_ns != 0)
                        track->stays[i].from_ns = PTD_MAX(track->stays[i].from_ns, marks_ns[i]);
        return 0;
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

/* The stays in [from_ns, until_ns), or at that moment if the two are equal. */
static ptd_stay_range stays_between(const ptd_track *track, uint64_t from_ns, uint64_t until_ns) {
        ptd_stay_range range = {
                .first = first_ending_after(track, from_ns),
                .end = first_starting_after(track, until_ns > from_ns ? until_ns - 1 : from_ns),
        };

        if (range.first >= range.end && range.first > 0 && track->stays[range.first - 1].until_ns == from_ns)
                return (ptd_stay_range){ range.first - 1, range.first };
        range.end = PTD_MAX(range.first, range.end);
        return range;
}

static uint64_t within(const ptd_segment *segment, uint64_t time_ns) {
        return PTD_MIN(PTD_MAX(time_ns, segment->from_ns), segment->until_ns);
}

ptd_stay_range ptd_track_stays_during(const ptd_track *track, const ptd_segment *segment, ptd_interval tsc) {
        const ptd_timing *timing = track->index.timing;

        if (track->exclusive || track->untimed)
                return (ptd_stay_range){ 0, track->exclusive };
        return stays_between(track, within(segment, ptd_timing_ns(timing, tsc.from)),
                             within(segment, ptd_timing_ns(timing, tsc.until)));
}

/* Whether the mappings prove that a stay's thread did not run a stretch. */
static bool lacks_code(const ptd_stay *stay, const ptd_trace *trace, const ptd_stretch *stretch) {
        ptd_window window;

        if (!stay->thread || trace->bundle->recording.lost_records > 0)
                return false;
        window = ptd_spaces_find(&trace->spaces, stay->thread->process, stretch->address, stay->from_ns,
                                 stay->until_ns);
        return !window.file && !window.ambiguous;
}

/* With by_code, passes over those who had nothing mapped at the stretch's address. */
static ptd_ownership sole_owner(const ptd_track *track, const ptd_trace *trace, const ptd_stretch *stretch,
                                bool by_code, ptd_stay_range *range) {
        const ptd_stay *owner = NULL;

        for (uint32_t i = range->first; i < range->end; i++) {
                const ptd_stay *stay = &track->stays[i];

                if (stay->uncertain)
                        return PTD_OWNER_UNKNOWN;
                if (by_code && lacks_code(stay, trace, stretch))
                        continue;
                if (owner && (owner->thread != stay->thread || owner->visit != stay->visit))
                        return PTD_OWNER_UNKNOWN;
                if (!owner)
                        owner = stay;
        }

        if (!owner)
                return PTD_OWNER_UNKNOWN;
        range->first = owner - track->stays;
        range->end = range->first + 1;
        return owner->thread ? PTD_OWNER_NAMED : PTD_OWNER_FOREIGN;
}

/* Where the clock jumped back, a stretch has two possible times, and both must name the same thread. */
static bool is_contested(const ptd_track *track, const ptd_segment *segment, uint64_t tsc,
                         const ptd_stay *owner) {
        uint64_t read_ns = ptd_timing_ns(track->index.timing, tsc), placed_ns = within(segment, read_ns);
        ptd_stay_range range;

        if (read_ns == placed_ns)
                return false;

        range = stays_between(track, PTD_MIN(read_ns, placed_ns), PTD_MAX(read_ns, placed_ns));
        for (uint32_t i = range.first; i < range.end; i++)
                if (track->stays[i].thread != owner->thread)
                        return true;
        return false;
}

ptd_ownership ptd_track_attribute(const ptd_track *track, const ptd_trace *trace, const ptd_segment *segment,
                                  const ptd_stretch *stretch, ptd_stay_range *ret) {
        ptd_interval when = stretch->began;
        ptd_ownership ownership;

        if (stretch->running_tsc != 0)
                when = (ptd_interval){ stretch->running_tsc, stretch->running_tsc };

        *ret = ptd_track_stays_during(track, segment, when);
        /* The first PSB after a switch is older than the switch's record. */
        if (ret->first == ret->end)
                *ret = ptd_track_stays_during(track, segment,
                                              (ptd_interval){ stretch->began.from, stretch->ended.until });

        ownership = sole_owner(track, trace, stretch, false, ret);
        if (ownership == PTD_OWNER_UNKNOWN)
                ownership = sole_owner(track, trace, stretch, true, ret);
        if (ownership == PTD_OWNER_NAMED && !track->exclusive &&
            is_contested(track, segment, when.from, &track->stays[ret->first]))
                return PTD_OWNER_UNKNOWN;
        return ownership;
}
