#include "daemon/capture/trigger/trigger-set.h"

#include "daemon/capture/source/sizing.h"
#include "lib/format/perf-record.h"

static void on_record(ptd_trigger_set *triggers, const struct perf_event_header *record, int cpu) {
        const ptd_perf_lost *lost =
                record->type == PERF_RECORD_LOST ? ptd_perf_body(record, sizeof(*lost)) : NULL;
        ptd_hit hit;

        if (lost)
                ptd_function_trigger_on_loss(&triggers->functions, lost->count);
        if (!ptd_hit_parse(record, cpu, &hit))
                return;
        PTD_FOREACH(slow, triggers->slow, hit.tracepoint == 0 ? triggers->n_slow : 0)
                if (ptd_slow_trigger_on_hit(slow, &hit))
                        return;
        if (hit.tracepoint == 0)
                ptd_function_trigger_on_hit(&triggers->functions, &hit);
        else
                ptd_crash_trigger_on_hit(&triggers->crash, &hit);
}

static int on_records(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                      void *userdata) {
        uint64_t buffer[PTD_RECORD_MAX_BYTES / sizeof(uint64_t)];
        struct perf_event_header *record = (void *) buffer;
        ptd_trigger_set *triggers = userdata;
        ptd_rings *rings = &triggers->context.rings;

        PTD_FOREACH(ring, rings->by_cpu, rings->count) {
                size_t pending = ptd_ring_pending_bytes(ring);

                for (size_t taken = 0; taken < pending && ptd_ring_peek(ring, 0, record);
                     taken += record->size) {
                        ptd_ring_consume(ring, record->size);
                        on_record(triggers, record, (int) (ring - rings->by_cpu));
                }
        }
        return 0;
}

static int init_slow(ptd_trigger_set *triggers, ptd_call_timer *timer, ptd_error *err) {
        ptd_watched *watched = &triggers->watched;
        int r = 0;

        PTD_FOREACH(function, watched->functions, watched->n_functions) {
                if (r < 0 || !function->spec.slow_ns)
                        continue;
                triggers->slow = triggers->slow ?: calloc(watched->n_functions, sizeof(*triggers->slow));
                r = triggers->slow
                            ? ptd_slow_trigger_init(&triggers->slow[triggers->n_slow++], watched, function,
                                                    timer, triggers->functions.holdoff_ns, err)
                            : ptd_error_oom(err);
        }
        return r;
}

int ptd_trigger_set_init(ptd_trigger_set *triggers, const ptd_recorder_options *options,
                         const ptd_tracepoints *tracepoints, ptd_crash_feed *feed, ptd_call_timer *timer,
                         ptd_error *err) {
        ptd_trigger_context *context = &triggers->context;
        int r = 0;

        if (ptd_trigger_ring_bytes(options) == 0)
                return 0;

        context->rings.kind = "triggers";
        context->rings.size = ptd_trigger_ring_bytes(options);
        context->rings.handler = on_records;
        context->rings.userdata = triggers;
        context->rings.priority = SD_EVENT_PRIORITY_IMPORTANT - 10;

        if (options->on_crash || options->on_exit)
                r = ptd_crash_trigger_init(&triggers->crash, context, options, tracepoints, feed, err);
        ptd_function_trigger_init(&triggers->functions, context, &triggers->watched, options);
        if (r >= 0 && options->n_functions > 0 && ptd_watched_init(&triggers->watched, context, options) < 0)
                return ptd_error_oom(err);
        return r < 0 ? r : init_slow(triggers, timer, err);
}

int ptd_trigger_set_attach(ptd_trigger_set *triggers, const ptd_scope *scope, int cpu, ptd_error *err) {
        int r;

        if (!triggers->context.rings.handler)
                return 0;
        /* There may be no debug register for a new event beside the old, so they are placed afresh. */
        ptd_function_trigger_remove_breakpoints(&triggers->functions);
        PTD_FOREACH(slow, triggers->slow, triggers->n_slow)
                ptd_slow_breakpoints_remove(&slow->breakpoints);

        r = ptd_rings_open(&triggers->context.rings, triggers->context.cpus, err);
        return r < 0 ? r : ptd_crash_trigger_attach(&triggers->crash, scope, cpu, err);
}

int ptd_trigger_set_update(ptd_trigger_set *triggers, ptd_error *err) {
        int r;

        ptd_crash_trigger_on_change(&triggers->crash);
        if (ptd_watched_update(&triggers->watched) < 0)
                return ptd_error_oom(err);
        r = ptd_function_trigger_place(&triggers->functions, err);
        PTD_FOREACH(slow, triggers->slow, triggers->n_slow)
                r = ptd_slow_trigger_place(slow, err) ?: r;
        return r;
}

size_t ptd_trigger_set_count_breakpoints(const ptd_trigger_set *triggers) {
        size_t count = ptd_function_trigger_count_breakpoints(&triggers->functions);

        PTD_FOREACH(slow, triggers->slow, triggers->n_slow)
                count += ptd_slow_breakpoints_count(&slow->breakpoints);
        return count;
}

void ptd_trigger_set_close(ptd_trigger_set *triggers) {
        PTD_FOREACH(slow, triggers->slow, triggers->n_slow)
                ptd_slow_trigger_close(slow);
        free(triggers->slow);
        ptd_function_trigger_close(&triggers->functions);
        ptd_watched_clear(&triggers->watched);
        ptd_crash_trigger_close(&triggers->crash);
        ptd_rings_close(&triggers->context.rings);
}
