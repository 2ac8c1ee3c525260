#include "daemon/capture/trigger/suspect.h"

#include <signal.h>
#include <time.h>

#include "daemon/capture/trigger/core-dump.h"
#include "daemon/capture/trigger/crash-shape.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* A thread reports as soon as it gets a CPU, unless it hangs in the kernel. */
#define DEATH_WAIT_NS (500 * PTD_NS_PER_MSEC)
/* Several threads may fault before the first has taken the process down, and each is noticed twice. */
#define SAME_CRASH_NS (2 * PTD_NS_PER_SEC)
/* Faults that a process has survived, as far as they are not replaced by their threads' later ones. */
#define MAX_FAULTS 64

/* Nothing tells that a handler has recovered, so these bound what copies that are never used can cost. */
#define MAX_COPIES 2
#define COPY_LIFE_NS (120 * PTD_NS_PER_SEC)
#define COPY_BURST 8
#define COPY_INTERVAL_NS (10 * PTD_NS_PER_SEC)

static uint64_t now(const ptd_suspect *suspect) {
        return ptd_clock_now(suspect->context->rings.clock);
}

/* The two clocks drift apart by millionths, which is nothing in the time that a report waits. */
static uint64_t from_monotonic(const ptd_clock *clock, uint64_t time_ns) {
        uint64_t offset = 0, best = UINT64_MAX;

        /* The narrowest of a few readings is the one that was not interrupted. */
        for (int i = 0; i < 3 && clock->conversion.mult != 0; i++) {
                uint64_t before = ptd_clock_now(clock), monotonic = ptd_now_ns(CLOCK_MONOTONIC);
                uint64_t width = ptd_clock_now(clock) - before;

                if (width < best) {
                        best = width;
                        offset = before + width / 2 - monotonic;
                }
        }
        return time_ns + offset;
}

static const ptd_known_process *known_process(const ptd_suspect *suspect) {
        return ptd_map_get(&suspect->context->tracker->table.by_pid, suspect->pid);
}

static void drop_history(ptd_suspect *suspect, ptd_reported_moment *moment) {
        if (!moment->history)
                return;
        suspect->context->owner->discard(PTD_STEAL(moment->history));
        (*suspect->n_copies)--;
}

static void clear_moment(ptd_suspect *suspect, ptd_reported_moment *moment) {
        drop_history(suspect, moment);
        ptd_moment_clear(moment);
}

static void clear_moments(ptd_suspect *suspect) {
        PTD_FOREACH(moment, suspect->moments.items, suspect->moments.count)
                clear_moment(suspect, moment);
        free(suspect->moments.items);
        suspect->moments = (ptd_moments){ 0 };
}

void ptd_suspect_free(ptd_suspect *suspect) {
        clear_moments(suspect);
        ptd_trigger_record_clear(&suspect->notice);
        free(suspect);
}

/* A thread that faults outside the handler of an earlier fault has recovered from that. A fault on the way
 * out after a SIGQUIT is a crash of its own. */
static bool is_replaced_by(const ptd_reported_moment *earlier, const ptd_reported_moment *fault) {
        return earlier->report.header.kind == PTD_REPORT_FAULT && earlier->state.tid == fault->state.tid &&
               ((earlier->report.signal == SIGQUIT && fault->report.signal_code > 0) ||
                !ptd_handler_runs(earlier, fault));
}

static void drop_survived(ptd_suspect *suspect, const ptd_reported_moment *fault) {
        ptd_moments *moments = &suspect->moments;
        bool full = moments->count >= MAX_FAULTS && !suspect->dying_since_ns;
        size_t kept = 0;

        PTD_FOREACH(earlier, moments->items, moments->count)
                if (PTD_EXCHANGE(full, false) || is_replaced_by(earlier, fault))
                        clear_moment(suspect, earlier);
                else
                        moments->items[kept++] = *earlier;
        moments->count = kept;
}

/* It dies, but of no crash of its own. */
static void dismiss(ptd_suspect *suspect) {
        clear_moments(suspect);
        ptd_trigger_record_clear(&suspect->notice);
        suspect->dying_since_ns = now(suspect);
        suspect->closed = true;
}

void ptd_suspect_add_report(ptd_suspect *suspect, const ptd_thread_report *report,
                            const ptd_page_report *pages, size_t n_pages) {
        uint64_t time_ns = from_monotonic(suspect->context->rings.clock, report->header.time_ns);
        ptd_reported_moment moment, *slot;

        if (suspect->closed)
                return;
        if (report->passed_on) {
                dismiss(suspect);
                return;
        }
        /* Short of memory, a part of the stack is missing. */
        ptd_moment_init(&moment, report, time_ns, pages, n_pages);
        /* One that was held back comes only with its thread's end. */
        moment.considered = report->repeated || ptd_moment_is_end(&moment);
        if (report->header.kind == PTD_REPORT_FAULT)
                drop_survived(suspect, &moment);
        if (moment.considered && !suspect->dying_since_ns)
                suspect->dying_since_ns = now(suspect);
        if (ptd_moment_is_end(&moment))
                suspect->died_ns = suspect->died_ns ?: time_ns;

        slot = PTD_APPEND(suspect->moments.items, suspect->moments.count);
        if (slot)
                *slot = moment;
        else
                ptd_moment_clear(&moment);
}

void ptd_suspect_add_notice(ptd_suspect *suspect, ptd_trigger_record *notice, int cpu) {
        if (suspect->closed || suspect->notice.kind != PTD_TRIGGER_NONE)
                return;
        suspect->notice = PTD_EXCHANGE(*notice, (ptd_trigger_record){ 0 });
        suspect->notice_cpu = cpu;
        suspect->died_ns = suspect->died_ns ?: suspect->notice.time_ns;
        suspect->dying_since_ns = suspect->dying_since_ns ?: now(suspect);
}

void ptd_suspect_hold(ptd_suspect *suspect) {
        const ptd_trigger_context *context = suspect->context;
        const ptd_reported_moment *event;

        if (!suspect->dying_since_ns || suspect->holds || suspect->closed)
                return;
        event = ptd_find_cause(&suspect->moments, suspect->flags, NULL);
        suspect->holds = event || suspect->notice.kind != PTD_TRIGGER_NONE;
        if (suspect->holds)
                context->owner->hold(context->recorder,
                                     event ? (int) event->report.cpu : suspect->notice_cpu,
                                     event ? event->state.tid : (pid_t) suspect->notice.tid);
}

/* Runtimes fault on purpose in the code that they have generated. */
static bool is_in_generated_code(const ptd_suspect *suspect, const ptd_reported_moment *moment) {
        const ptd_known_process *process = known_process(suspect);
        const ptd_region *region =
                process ? ptd_address_space_find(&process->space, moment->report.registers[PTD_REGISTER_IP])
                        : NULL;

        return region && ptd_streq(ptd_region_code(region)->path, "//anon");
}

/* The handler may run for longer than the rings last. */
static void copy_history(ptd_suspect *suspect, ptd_reported_moment *moment) {
        const ptd_trigger_context *context = suspect->context;

        if (is_in_generated_code(suspect, moment) ||
            (suspect->n_copies_taken >= COPY_BURST &&
             now(suspect) < suspect->last_copy_ns + COPY_INTERVAL_NS))
                return;
        PTD_FOREACH(earlier, suspect->moments.items, suspect->moments.count) {
                /* This is a fault of that one's handler. */
                if (earlier->history && earlier->state.tid == moment->state.tid &&
                    earlier->report.header.kind == PTD_REPORT_FAULT)
                        return;
                if (*suspect->n_copies >= MAX_COPIES)
                        drop_history(suspect, earlier);
        }
        if (*suspect->n_copies >= MAX_COPIES)
                return;

        suspect->n_copies_taken++;
        suspect->last_copy_ns = now(suspect);
        context->owner->hold(context->recorder, (int) moment->report.cpu, moment->state.tid);
        if (context->owner->freeze(context->recorder, &(ptd_trigger_record){ .pid = suspect->pid },
                                   &moment->history, NULL) >= 0)
                (*suspect->n_copies)++;
        context->owner->release(context->recorder);
}

static uint64_t watch_survivor(ptd_suspect *suspect) {
        const ptd_known_process *process = known_process(suspect);
        uint64_t due_ns = UINT64_MAX;

        PTD_FOREACH(moment, suspect->moments.items, suspect->moments.count) {
                if (!PTD_EXCHANGE(moment->considered, true)) {
                        copy_history(suspect, moment);
                        /* Later faults would overwrite it. */
                        suspect->context->owner->find_tail(suspect->context->recorder,
                                                           (int) moment->report.cpu, moment->state.tid,
                                                           moment->state.time_ns, &moment->tail);
                }
                if (moment->state.time_ns + COPY_LIFE_NS <= now(suspect))
                        drop_history(suspect, moment);
                if (moment->history)
                        due_ns = PTD_MIN(due_ns, moment->state.time_ns + COPY_LIFE_NS);
        }
        /* It has left the target, or ended in a way that is not reported. */
        if (process && process->exit_ns)
                suspect->dying_since_ns = now(suspect);
        return suspect->dying_since_ns ? suspect->dying_since_ns + DEATH_WAIT_NS : due_ns;
}

static bool all_have_reported(const ptd_suspect *suspect) {
        const ptd_known_process *process = known_process(suspect);
        PTD_AUTO(ptd_map_clear) ptd_map ended = { 0 };
        const ptd_known_thread *thread;

        if (!suspect->has_reports)
                return true;
        PTD_FOREACH(moment, suspect->moments.items, suspect->moments.count)
                if (ptd_moment_is_end(moment) && !ptd_map_ensure(&ended, moment->state.tid))
                        return false;
        if (!process)
                return ended.count > 0;
        TAILQ_FOREACH(thread, &process->threads, siblings)
                if (!thread->exit_ns && !ptd_map_find(&ended, thread->tid))
                        return false;
        return true;
}

static void fire(ptd_suspect *suspect) {
        PTD_AUTO(ptd_trigger_record_clear) ptd_trigger_record trigger = { 0 };
        const ptd_trigger_context *context = suspect->context;
        ptd_evidence evidence = { 0 };
        ptd_reported_moment *event = NULL;
        ptd_crash_shape shape;

        if (suspect->notice.kind != PTD_TRIGGER_OOM)
                event = ptd_find_cause(&suspect->moments, suspect->flags, &trigger);
        if (!event)
                trigger = PTD_EXCHANGE(suspect->notice, (ptd_trigger_record){ 0 });
        /* Later reports have cleared it. */
        if (trigger.kind == PTD_TRIGGER_NONE) {
                context->owner->release(context->recorder);
                return;
        }
        if (!event && trigger.kind == PTD_TRIGGER_CRASH)
                ptd_core_dump_find(&(ptd_core_facts){ .tid = (pid_t) trigger.tid }, &trigger);
        /* A short-lived process may have mapped its code since the last look. */
        ptd_tracker_drain(context->tracker);
        ptd_crash_shape_init(&shape, &trigger, known_process(suspect), event ? &event->state : NULL);
        trigger.shape = &shape;

        evidence.tail_cpu = event ? (int) event->report.cpu : suspect->notice_cpu;
        if (event)
                evidence.tail = PTD_EXCHANGE(event->tail, (ptd_blob){ 0 });
        if (!ptd_blob_present(&evidence.tail) && trigger.signal)
                context->owner->find_tail(context->recorder, evidence.tail_cpu, (pid_t) trigger.tid,
                                          trigger.time_ns, &evidence.tail);
        if (event && event->history) {
                evidence.history = PTD_STEAL(event->history);
                (*suspect->n_copies)--;
        }
        PTD_FOREACH(moment, suspect->moments.items, suspect->moments.count)
                if (moment == event || ptd_moment_is_end(moment))
                        ptd_raw_states_take(&evidence.states, &moment->state);
        context->owner->fire(context->recorder, &trigger, &evidence);
        context->owner->discard(evidence.history);
        ptd_blob_clear(&evidence.tail);
        ptd_raw_states_clear(&evidence.states);
}

uint64_t ptd_suspect_advance(ptd_suspect *suspect) {
        uint64_t since_ns = suspect->dying_since_ns;

        if (!since_ns)
                return watch_survivor(suspect);

        /* Without a cause it waits, since the OOM killer tells of its victim only after the signal. */
        if (!suspect->closed && now(suspect) < since_ns + DEATH_WAIT_NS &&
            !(suspect->holds && all_have_reported(suspect)))
                return since_ns + DEATH_WAIT_NS;
        if (PTD_EXCHANGE(suspect->holds, false)) {
                suspect->closed = true;
                fire(suspect);
                clear_moments(suspect);
        }
        return suspect->closed && now(suspect) < since_ns + SAME_CRASH_NS ? since_ns + SAME_CRASH_NS : 0;
}
