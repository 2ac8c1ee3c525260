/* The summary's first two lines: what fired, and what the trace says of the cause. */
#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/why/private.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* The kernel maps nothing below vm.mmap_min_addr, which is at least this. */
#define NULL_PAGE_END 4096
/* A stray return that the thread outlives by more instructions was not what killed it. */
#define STRAY_AFTERMATH 1000
#define OVERFLOW_DEPTH 10000

ptd_phrase ptd_signal_phrase(uint64_t signal) {
        const char *name = signal < NSIG ? sigabbrev_np(signal) : NULL;
        ptd_phrase phrase;

        if (name)
                snprintf(phrase.text, sizeof(phrase.text), "SIG%s", name);
        else
                snprintf(phrase.text, sizeof(phrase.text), "signal %" PRIu64, signal);
        return phrase;
}

static char *make_headline(const ptd_why *why) {
        const ptd_trigger_record *trigger = why->trigger;
        const char *headline = ptd_trigger_classes[trigger->kind].headline, *reason = trigger->reason ?: "";
        const char *colon = *reason ? ": " : "";

        if (trigger->kind == PTD_TRIGGER_CRASH && trigger->signal != 0)
                return ptd_format("Crash: %s", ptd_signal_phrase(trigger->signal).text);
        if (trigger->kind == PTD_TRIGGER_OOM)
                return strdup(headline);
        if (headline)
                return ptd_format("%s%s%s", headline, colon, reason);
        return ptd_format("Triggered by %s%s%s", ptd_trigger_record_kind_name(trigger), colon, reason);
}

/* "dispatch at server.c:41" */
static ptd_phrase who(const ptd_symbol_context *context) {
        const char *inlined = context->n_sources > 1 ? context->sources->function : NULL;
        ptd_phrase phrase;

        snprintf(phrase.text, sizeof(phrase.text), "%.150s at %.100s",
                 inlined ?: context->location.function->name, ptd_context_phrase(context).text);
        return phrase;
}

#define CONCLUDE(why, name, ...) \
        ((why)->finding = (name), (why)->explanation = ptd_format(__VA_ARGS__), true)

static bool is_memory_fault(const ptd_why *why) {
        return ptd_why_crashed(why) && (why->trigger->signal == SIGSEGV || why->trigger->signal == SIGBUS);
}

bool ptd_why_stray_was_fatal(const ptd_why *why) {
        const ptd_stray_return *stray = &why->backtrace.stray;
        const ptd_tail *tail = &why->tail;

        if (stray->address == 0 || stray->target == stray->expected)
                return false;
        if (ptd_why_crashed(why))
                return stray->at.id >= tail->items[PTD_MIN(tail->count, STRAY_AFTERMATH) - 1].id;
        return stray->at.id == tail->items->id && stray->expected != 0 &&
               !ptd_why_context(why, stray->target, stray->at.time_ns).location.file;
}

static bool find_smashed_return(ptd_why *why) {
        const ptd_stray_return *stray = &why->backtrace.stray;
        ptd_symbol_context from, to;

        if (!ptd_why_stray_was_fatal(why))
                return false;
        from = ptd_why_context(why, stray->address, stray->at.time_ns);
        to = ptd_why_context(why, stray->target, stray->at.time_ns);
        return CONCLUDE(why, "smashed-return",
                        "%s returned to %s instead of %s: its return address was overwritten.",
                        who(&from).text, to.location.file ? who(&to).text : ptd_context_phrase(&to).text,
                        why->stack->n_frames > 1 ? why->stack->frames[1].function->name : "its caller");
}

static bool conclude_bad_jump(ptd_why *why, const ptd_symbol_context *from, uint64_t target) {
        if (target < NULL_PAGE_END)
                return CONCLUDE(why, "null-call", "%s called a null function pointer.", who(from).text);
        return CONCLUDE(why, "wild-call",
                        "%s called 0x%" PRIx64 ", where there is no code: a bad function pointer.",
                        who(from).text, target);
}

static bool find_bad_call(ptd_why *why) {
        const ptd_item *last = why->tail.items;
        const ptd_backtrace_frame *frames = why->stack->frames;

        if ((last->flow == PTD_FLOW_CALL || last->flow == PTD_FLOW_JUMP) && last->indirect &&
            (is_memory_fault(why) || (last->target < NULL_PAGE_END && why->tail.interrupted)) &&
            !ptd_why_context(why, last->target, last->time_ns).location.file) {
                ptd_symbol_context from = ptd_why_context(why, last->address, last->time_ns);

                return conclude_bad_jump(why, &from, last->target);
        }

        /* The program's own handler may have run since. */
        for (size_t i = 1; ptd_why_crashed(why) && i + 1 < why->stack->n_frames; i++)
                if (frames[i - 1].start == PTD_START_SIGNAL && !why->frame_contexts[i].location.file)
                        return conclude_bad_jump(why, &why->frame_contexts[i + 1], frames[i].address);
        return false;
}

/* The index of the outermost frame of that function, or 0 if there is none. */
static size_t find_frame(const ptd_why *why, const char *name) {
        for (size_t i = why->stack->n_frames; i > 1; i--) {
                const ptd_backtrace_frame *frame = &why->stack->frames[i - 1];

                if (ptd_function_matches(frame->function, name) ||
                    (frame->origin && ptd_function_matches(frame->origin, name)))
                        return i - 1;
        }
        return 0;
}

static bool find_abort(ptd_why *why) {
        static const struct {
                const char *function, *finding, *words;
        } signs[] = {
                { "__stack_chk_fail", "smashed-stack",
                  "overran a buffer on its stack; the stack protector saw it" },
                { "__chk_fail", "overflow-caught", "overran a buffer; a fortified function saw it" },
                { "__assert_fail", "assertion", "failed an assertion" },
                { "__cxa_throw", "uncaught-exception", "threw an exception that nothing caught" },
                { "free", "heap-corruption", "called free(), which found a double free or a corrupt heap" },
                { "realloc", "heap-corruption", "called realloc(), which found a corrupt heap" },
                { "malloc", "heap-corruption", "called malloc(), which found a corrupt heap" },
                { "abort", "abort", "called abort()" },
        };
        size_t last = why->stack->n_frames - 1;

        if (find_frame(why, "abort") == 0)
                return false;
        for (size_t i = 0; i < PTD_ELEMENTS(signs); i++) {
                size_t frame = find_frame(why, signs[i].function), caller = frame + 1;

                if (frame == 0 || frame == last)
                        continue;
                while (caller < last && ptd_function_is_runtime(why->stack->frames[caller].function))
                        caller++;
                return CONCLUDE(why, signs[i].finding, "%s %s.", who(&why->frame_contexts[caller]).text,
                                signs[i].words);
        }
        return CONCLUDE(why, "abort", "abort() was called, from before the recorded history.");
}

static bool is_synchronous(uint64_t signal) {
        return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
}

static bool find_fault(ptd_why *why) {
        uint64_t address = why->tail.interrupted ? why->tail.due_address : why->trigger->address;
        ptd_symbol_context context = ptd_why_context(why, address, why->activity.last_ns);
        ptd_instruction instruction;

        if (!ptd_why_crashed(why) || !is_synchronous(why->trigger->signal) ||
            why->tail.items->flow == PTD_FLOW_FAR_CALL ||
            !ptd_location_instruction(&context.location, address, &instruction))
                return false;

        /* A branch to an address that is not canonical faults without running. */
        if (is_memory_fault(why) && ptd_streq(instruction.mnemonic, "ret"))
                return CONCLUDE(why, "smashed-return",
                                "%s could not return: its return address was overwritten.",
                                who(&context).text);
        if (is_memory_fault(why) && why->stack->depth >= OVERFLOW_DEPTH)
                return CONCLUDE(why, "stack-overflow",
                                "%s faulted %s calls deep: the stack has probably overflowed.",
                                who(&context).text, ptd_format_count(why->stack->depth).text);
        if (why->activity.callee)
                return CONCLUDE(why, "fault", "%s called %s, which faulted on: %s",
                                who(&why->activity.context).text, why->activity.callee->name,
                                instruction.text);
        return CONCLUDE(why, "fault", "%s faulted on: %s", who(&context).text, instruction.text);
}

/* Samples end before the crash does, but the trigger knows where that was. */
static bool find_stop_address(ptd_why *why) {
        ptd_symbol_context context;

        if (!ptd_why_crashed(why))
                return false;
        context = ptd_why_context(why, why->trigger->address, why->trigger->time_ns);
        if (context.location.file)
                return CONCLUDE(why, "stopped", "The thread stopped in %s.", who(&context).text);
        if (context.address == 0)
                return false;
        return CONCLUDE(why, "stopped", "The thread stopped at 0x%" PRIx64 ", where there is no code.",
                        context.address);
}

static bool find_cause(ptd_why *why) {
        if (why->sampled || !why->frame_contexts)
                return find_stop_address(why);
        return find_smashed_return(why) || find_bad_call(why) || find_abort(why) || find_fault(why);
}

int ptd_why_add_finding(ptd_why *why, ptd_error *err) {
        why->headline = make_headline(why);

        if (!why->activity.thread) {
                why->finding = "nothing";
                why->explanation = strdup("The bundle has no threads.");
        } else if (!find_cause(why)) {
                PTD_AUTO(ptd_freep) char *state = ptd_activity_describe(&why->activity, why->sampled);
                bool verb = why->activity.state >= PTD_STATE_EXITED;

                why->finding = ptd_state_name(why->activity.state);
                why->explanation = state ? ptd_format("The thread %s%s.", verb ? "" : "was ", state) : NULL;
        }
        return why->headline && why->explanation ? 0 : ptd_error_oom(err);
}
