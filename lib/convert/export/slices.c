#include "lib/convert/export/slices.h"

#include <inttypes.h>

#include "lib/analysis/stack/chain.h"
#include "lib/base/text.h"
#include "lib/bundle/schedule.h"

typedef struct slicing {
        ptd_slicer *slicer;
        const ptd_slice_sink *sink;
        ptd_thread *thread;
        bool lane_open;
        uint64_t lane_end, position; /* how far its slices have come */
        ptd_slice pending; /* a gap or a time off the CPU, which lasts no longer than to the next event */
        bool has_pending;
} slicing;

ptd_slicer ptd_slicer_make(ptd_export *export) {
        bool clocked = ptd_export_bundle(export)->type == PTD_BUNDLE_SAMPLE ||
                       ptd_trace_clock_resolution_ns(ptd_analysis_trace(export->analysis)) > 0;

        return (ptd_slicer){
                .export = export, .clocked = clocked, .max_depth = PTD_EXPORT_MAX_DEPTH, .first = UINT64_MAX
        };
}

void ptd_slicer_clear(ptd_slicer *slicer) {
        PTD_FOREACH(name, slicer->names, slicer->n_names) {
                free(name->text);
                free(name->module);
        }
        free(slicer->names);
        free(slicer->name_by_function);
        ptd_map_clear(&slicer->name_by_source);
}

/* text is told from others by its address. */
static int intern(ptd_slicer *slicer, ptd_slice_kind kind, const char *text, const char *module,
                  uint32_t *ret) {
        ptd_map_entry *entry = ptd_map_ensure(&slicer->name_by_source, (uintptr_t) text);

        if (!entry)
                return -ENOMEM;
        if (entry->number == 0) {
                ptd_slice_name *name = PTD_APPEND(slicer->names, slicer->n_names);

                if (!name)
                        return -ENOMEM;
                name->kind = kind;
                name->text = kind == PTD_SLICE_GAP ? ptd_format("[gap: %s]", PTD_ESCAPED(text))
                                                   : ptd_escape(text);
                name->module = ptd_escape(module);
                if (!name->text || !name->module)
                        return -ENOMEM;
                entry->number = slicer->n_names;
        }
        *ret = entry->number - 1;
        return 0;
}

static PTD_NOINLINE int add_function(ptd_slicer *slicer, const ptd_function *function) {
        uint32_t name;

        while (slicer->n_functions <= function->id)
                if (!PTD_APPEND(slicer->name_by_function, slicer->n_functions))
                        return -ENOMEM;
        if (intern(slicer, PTD_SLICE_CALL, function->name, function->module, &name) < 0)
                return -ENOMEM;
        slicer->name_by_function[function->id] = name + 1;
        return 0;
}

static bool has_name(const ptd_slicer *slicer, uint32_t function) {
        return function < slicer->n_functions && slicer->name_by_function[function] != 0;
}

static int intern_function(ptd_slicer *slicer, const ptd_function *function, uint32_t *ret) {
        if (!has_name(slicer, function->id) && add_function(slicer, function) < 0)
                return -ENOMEM;
        *ret = ptd_slicer_name(slicer, function->id);
        return 0;
}

static int begin(slicing *state, ptd_slice *slice) {
        ptd_slicer *slicer = state->slicer;

        slice->opens_lane = !PTD_EXCHANGE(state->lane_open, true);
        slicer->first = PTD_MIN(slicer->first, slice->start);
        slicer->last = PTD_MAX(slicer->last, slice->end);
        state->lane_end = PTD_MAX(state->lane_end, slice->end);
        return state->sink->begin ? state->sink->begin(slice, state->sink->userdata) : 0;
}

static int end(slicing *state, const ptd_slice *slice) {
        return state->sink->end ? state->sink->end(slice, state->sink->userdata) : 0;
}

static int release_pending(slicing *state, uint64_t now) {
        ptd_slice *slice = &state->pending;

        state->has_pending = false;
        /* A gap before the first clock reading has no time of its own. */
        if (state->slicer->clocked && slice->start == 0)
                slice->start = now;
        slice->end = PTD_MAX(slice->start, PTD_MIN(slice->end, now));
        return begin(state, slice) ?: end(state, slice);
}

static PTD_NOINLINE int hold_back(slicing *state, const ptd_call_event *event, ptd_slice slice) {
        bool gap = event->kind == PTD_CALL_GAP;
        const char *reason = event->preempted ? "[off CPU: preempted]" : "[off CPU: waiting]";

        state->slicer->export->gaps += gap;
        state->pending = slice;
        state->pending.end = gap ? UINT64_MAX : event->until_ns;
        if (!gap)
                state->pending.interval =
                        ptd_analysis_off_cpu_at(state->slicer->export->analysis, state->thread,
                                                slice.start + (event->until_ns - slice.start) / 2);
        state->has_pending = true;
        return intern(state->slicer, gap ? PTD_SLICE_GAP : PTD_SLICE_OFF_CPU,
                      gap ? event->cause ?: "cause unknown" : reason, "", &state->pending.name);
}

static int offer_block(slicing *state, const ptd_call_block *block) {
        ptd_slicer *slicer = state->slicer;

        if (!state->sink->block || !slicer->clocked || !ptd_call_block_stays_above(block, slicer->max_depth))
                return PTD_BLOCK_DECLINED;
        for (const ptd_brief_call *call = block->calls; call < block->calls + block->count; call++)
                if (PTD_UNLIKELY(!has_name(slicer, call->function)) &&
                    add_function(slicer, ptd_symbols_function(block->symbols, call->function)) < 0)
                        return -ENOMEM;
        return state->sink->block(block, state->sink->userdata);
}

static int add_event(const ptd_call_event *event, void *userdata) {
        slicing *state = userdata;
        ptd_slicer *slicer = state->slicer;
        bool clocked = slicer->clocked;
        uint64_t now = clocked ? event->time_ns : event->position;
        ptd_slice slice = { .thread = state->thread,
                            .start = now,
                            .end = now,
                            .position = event->position,
                            .depth = event->depth };
        const ptd_call *call = event->call;
        int r = PTD_UNLIKELY(state->has_pending) ? release_pending(state, now) : 0;

        if (r < 0)
                return r;
        state->position = event->position;
        if (event->kind == PTD_CALL_BLOCK) {
                r = offer_block(state, event->block);
                return r != PTD_BLOCK_DECLINED
                               ? r
                               : ptd_call_block_play(event->block, state->sink->end, add_event, state);
        }
        if (event->kind == PTD_CALL_GAP || event->kind == PTD_CALL_OFF_CPU) {
                slice.depth = PTD_MIN(slice.depth, slicer->max_depth + 1);
                return hold_back(state, event, slice);
        }

        slicer->export->deep_calls += event->kind == PTD_CALL_ENTER && slice.depth >= slicer->max_depth;
        if (slice.depth > slicer->max_depth)
                return 0;
        slice.call = call;
        if (event->kind == PTD_CALL_LEAVE)
                return end(state, &slice);
        slice.end = clocked ? PTD_MAX(now, call->end_ns) : now + call->instructions;
        r = slice.depth == slicer->max_depth
                    ? intern(slicer, PTD_SLICE_CALL, "[deeper calls]", "", &slice.name)
                    : intern_function(slicer, call->function, &slice.name);
        return r < 0 ? r : begin(state, &slice);
}

/* For a thread of which nothing is left but a gap. At time 0 it would stretch the axis back to boot. */
static uint64_t some_time_in_trace(const ptd_slicer *slicer) {
        ptd_trace *trace = ptd_analysis_trace(slicer->export->analysis);
        const ptd_window *window = &slicer->export->window;
        uint64_t time_ns = 0;

        if (slicer->first != UINT64_MAX)
                return slicer->first;
        for (size_t i = 0; time_ns == 0 && i < ptd_trace_thread_count(trace); i++)
                time_ns = ptd_thread_last_ns(ptd_trace_thread(trace, i));
        return PTD_MAX(window->since_ns, PTD_MIN(time_ns, window->until_ns ?: UINT64_MAX));
}

static int release_last(slicing *state) {
        if (!state->has_pending)
                return 0;
        if (state->slicer->clocked && state->pending.start == 0)
                state->pending.start = some_time_in_trace(state->slicer);
        /* Nothing says how long a gap at the end lasted. */
        return release_pending(state, state->pending.end == UINT64_MAX ? state->pending.start : UINT64_MAX);
}

/* The calls hold a wait only if its stack is known. One that reaches the event must not leave a blank lane.
 */
static int add_last_waits(slicing *state) {
        const ptd_export *export = state->slicer->export;
        const ptd_off_cpu *intervals;
        size_t count = ptd_analysis_off_cpu(export->analysis, state->thread, &intervals);
        int r = 0;

        for (size_t i = 0; r >= 0 && i < count; i++) {
                ptd_call_event event = {
                        .kind = PTD_CALL_OFF_CPU,
                        .time_ns = PTD_MAX(intervals[i].from_ns,
                                           PTD_MAX(state->lane_end, export->window.since_ns)),
                        .position = state->position,
                        .until_ns = PTD_MIN(ptd_off_cpu_end_ns(intervals + i, ptd_export_bundle(export)),
                                            export->window.until_ns ?: UINT64_MAX),
                        .preempted = intervals[i].preempted,
                };

                if (event.time_ns < event.until_ns &&
                    ptd_wait_reaches_event(export->analysis, state->thread, intervals + i))
                        r = add_event(&event, state) ?: release_last(state);
        }
        return r;
}

int ptd_slicer_run(ptd_slicer *slicer, ptd_thread *thread, const ptd_slice_sink *sink, ptd_error *err) {
        slicing state = { .slicer = slicer, .sink = sink, .thread = thread };
        int r = ptd_calls_read(slicer->export->analysis, thread, slicer->export->window,
                               PTD_CALLS_BLOCKS | (sink->end ? PTD_CALLS_LEAVES : 0), add_event, &state,
                               err);

        if (r >= 0)
                r = release_last(&state);
        return r >= 0 && slicer->clocked ? add_last_waits(&state) : r;
}

static int run_thread(ptd_thread *thread, void *userdata, ptd_error *err) {
        const slicing *state = userdata;

        return ptd_slicer_run(state->slicer, thread, state->sink, err);
}

int ptd_slicer_run_all(ptd_slicer *slicer, const ptd_slice_sink *sink, ptd_error *err) {
        return ptd_export_each_thread(slicer->export, run_thread,
                                      &(slicing){ .slicer = slicer, .sink = sink }, err);
}

int ptd_slicer_measure(ptd_slicer *slicer, const ptd_slice_sink *sink, ptd_error *err) {
        int r = ptd_slicer_run_all(slicer, sink, err);

        slicer->export->gaps = slicer->export->deep_calls = 0;
        slicer->first = PTD_MIN(slicer->first, slicer->last);
        return r;
}

ptd_remark ptd_slice_remark(const ptd_call *call) {
        bool began_earlier = call->start == PTD_START_EARLIER || call->start == PTD_START_RESUMED;
        bool went_on = call->end >= PTD_END_SUSPENDED && call->end != PTD_END_SAMPLED;

        if (began_earlier)
                return went_on ? PTD_REMARK_NO_START_OR_END : PTD_REMARK_NO_START;
        if (went_on)
                return PTD_REMARK_NO_END;
        if (call->end == PTD_END_UNWOUND)
                return PTD_REMARK_UNWOUND;
        return call->start == PTD_START_SIGNAL ? PTD_REMARK_SIGNAL : PTD_REMARK_NONE;
}

const char *ptd_remark_text(ptd_remark remark) {
        static const char *const texts[PTD_REMARK_COUNT] = {
                [PTD_REMARK_NO_START] = "began earlier",
                [PTD_REMARK_NO_END] = "had not returned",
                [PTD_REMARK_NO_START_OR_END] = "began earlier and had not returned",
                [PTD_REMARK_UNWOUND] = "was unwound",
                [PTD_REMARK_SIGNAL] = "handled a signal",
        };

        return texts[remark];
}

static int each_slice_of(const ptd_slicer *slicer, const ptd_lane *lane, ptd_cpu_slice_fn fn,
                         void *userdata) {
        bool first = true;
        int r = 0;

        for (const ptd_time_slice *ran = lane->slices; r >= 0 && ran < lane->slices + lane->n_slices;
             ran++) {
                ptd_cpu_slice slice = {
                        .cpu = lane->cpu->id,
                        .start = PTD_MAX(ran->from_ns, slicer->first),
                        .end = PTD_MIN(ran->until_ns, slicer->last),
                        .thread = ptd_export_find_thread(slicer->export, ran->pid, ran->tid),
                };

                /* Only a thread that was there when recording began is known to have had no switch-in. */
                if (!ran->thread || !slice.thread || ran->uncertain ||
                    (ran->inferred && ran != lane->slices))
                        continue;
                if (ran->until_ns == PTD_NEVER && ptd_thread_task(slice.thread)->exit_ns != 0)
                        slice.end = PTD_MIN(slice.end, ptd_thread_task(slice.thread)->exit_ns);
                if (slice.start < slice.end) {
                        slice.opens_lane = PTD_EXCHANGE(first, false);
                        r = fn(&slice, userdata);
                }
        }
        return r;
}

int ptd_slicer_each_cpu_slice(const ptd_slicer *slicer, ptd_cpu_slice_fn fn, void *userdata) {
        const ptd_bundle *bundle = ptd_export_bundle(slicer->export);
        PTD_AUTO(ptd_schedule_clear) ptd_schedule schedule = { 0 };
        int r;

        /* A kernel trace's threads are its CPUs. */
        if (!slicer->clocked || bundle->kernel)
                return 0;
        r = ptd_schedule_init(&schedule, bundle);
        for (size_t i = 0; r >= 0 && i < bundle->n_cpus; i++)
                r = each_slice_of(slicer, schedule.lanes + i, fn, userdata);
        return r;
}

ptd_label ptd_cpu_slice_label(const ptd_cpu_slice *slice) {
        ptd_label label;
        char name[96];

        snprintf(label.text, sizeof(label.text), "%s %" PRIi64,
                 ptd_escape_into(name, sizeof(name), ptd_export_thread_name(slice->thread)),
                 ptd_thread_tid(slice->thread));
        return label;
}

ptd_label ptd_cpu_lane_label(const ptd_cpu_slice *slice) {
        ptd_label label;

        snprintf(label.text, sizeof(label.text), "CPU %" PRIu64, slice->cpu);
        return label;
}
