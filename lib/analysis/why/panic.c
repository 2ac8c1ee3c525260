/* The panics of Go and Rust. */
#include <signal.h>

#include "lib/analysis/why/private.h"
#include "lib/symbols/module.h"

/* The message is the program's data, but the function through which a runtime panics says nearly as much. */
static const char *panic_cause(const ptd_why *why) {
        static const ptd_sign causes[] = {
                { "runtime.panicmem", .words = "a nil pointer" },
                { "runtime.panicmemAddr", .words = "a bad pointer" },
                { "runtime.panicdivide", .words = "a division by zero" },
                { "runtime.goPanicIndex", .words = "an index out of range" },
                { "runtime.goPanicIndexU", .words = "an index out of range" },
                { "runtime.panicBounds64", .words = "an index or slice bounds out of range" }, /* Go 1.26 */
                { "runtime.panicdottypeE", .words = "a failed type assertion" },
                { "runtime.panicdottypeI", .words = "a failed type assertion" },
                { "core::option::unwrap_failed", .words = "unwrap() of None" },
                { "core::option::expect_failed", .words = "expect() of None" },
                { "core::result::unwrap_failed", .words = "unwrap() or expect() of an Err" },
                { "core::panicking::panic_bounds_check", .words = "an index out of range" },
                { "core::slice::index::slice_index_fail", .words = "slice bounds out of range" },
                { "core::panicking::panic_const::panic_const_div_by_zero", .words = "a division by zero" },
                { "core::panicking::assert_failed_inner", .words = "a failed assertion" },
                { 0 },
        };
        size_t frame;
        const ptd_sign *found = ptd_why_find_sign(why, causes, &frame);

        if (found)
                return found->words;
        PTD_FOREACH(one, why->stack->frames, why->stack->n_frames)
                if (ptd_skip_prefix(one->function->name, "runtime.goPanicSlice") &&
                    !strstr(one->function->name, "Convert"))
                        return "slice bounds out of range";
        return NULL;
}

static bool is_frame_of(const ptd_why *why, size_t frame, const char *name) {
        return frame < why->stack->n_frames &&
               ptd_function_matches(why->stack->frames[frame].function, name);
}

/* Newer runtimes clear the frame pointer on their way to grow a stack, and nothing else in a bundle leads
 * back to the goroutine. */
static bool conclude_goroutine_overflow(ptd_why *why, size_t first) {
        const ptd_symbol_context *last = why->n_lines > 0 ? &why->lines[why->n_lines - 1].context : NULL;

        if (ptd_why_own_frame(why, first) < why->stack->n_frames)
                return ptd_conclude_stack_overflow(why);
        if (!last || ptd_function_is_runtime(last->location.function))
                return PTD_CONCLUDE(
                        why, "stack-overflow",
                        "A goroutine overflowed its stack, but the saved state does not show where.");
        return PTD_CONCLUDE(why, "stack-overflow",
                            "A goroutine overflowed its stack, and its thread was last seen in %s.",
                            ptd_context_who(last).text);
}

static bool catches(const ptd_why *why, size_t frame) {
        const ptd_location *call = &why->frame_contexts[frame].location;

        return call->module && ptd_module_landing_pad(call->module, call->link_address).catches;
}

/* ptd sees only the first time that a Rust program unwinds, and a thread's runtime catches every panic. But
 * if the main thread's own code does, the program went on. Returns the frame, or n_frames. */
static size_t find_catcher(const ptd_why *why, size_t first) {
        size_t count = why->stack->n_frames, end = ptd_why_find_frame(why, "main");

        if (end == count || !why->trigger->death.exited || why->trigger->signal != 0)
                return count;
        while (first < end && !catches(why, first))
                first++;
        return first < end && ptd_why_own_frame(why, first) < end ? first : count;
}

bool ptd_find_panic(ptd_why *why) {
        /* Hooks and deferred calls run inside these, and may panic again. The first panic is the outermost.
         */
        static const ptd_sign beginnings[] = {
                { .function = "runtime.gopanic" },
                { .function = "runtime.throw" },
                { .function = "runtime.fatal" },
                { .function = "std::panicking::panic_with_hook" },
                { .function = "std::panicking::rust_panic_with_hook" },
                { .function = "core::panicking::panic_fmt" },
                { 0 },
        };
        size_t frame = 0, count = why->stack->n_frames, own, catcher;
        bool begun = ptd_why_find_sign(why, beginnings, &frame);
        const char *cause = panic_cause(why);
        const ptd_function *callee;

        if (!why->fired || !(why->trigger->panic ||
                             (begun && (why->trigger->signal == SIGABRT || why->trigger->death.exited))))
                return false;
        /* cargo, for one, ends with a panic's status after any error. */
        if (!begun && ptd_why_has_frame(why, "std::process::exit"))
                return false;
        /* Both runtimes report this as they do a panic. */
        if (ptd_find_stack_overflow(why))
                return true;
        if (begun && is_frame_of(why, frame + 1, "runtime.newstack"))
                return conclude_goroutine_overflow(why, frame);
        if (is_frame_of(why, frame, "runtime.fatal") && is_frame_of(why, frame + 1, "runtime.checkdead"))
                return PTD_CONCLUDE(why, "panic",
                                    "The runtime gave up, since no goroutine could ever run again.");

        own = ptd_why_own_frame(why, frame);
        if (!begun && why->trigger->signal != 0)
                return PTD_CONCLUDE(why, "panic", "%s panicked on a fault%s.", ptd_why_blame(why, 0).text,
                                    ptd_why_fault_detail(why).text);
        /* As with the closure of a Rust thread, without debug info. */
        if (own == count && begun && !ptd_skip_prefix(why->stack->frames[frame].function->name, "runtime."))
                return PTD_CONCLUDE(
                        why, "panic",
                        "The program panicked%s%s. Its stack has only library functions, into which "
                        "its own may have been inlined.",
                        cause ? " on " : "", cause ?: "");
        if (own == count && begun && frame + 1 < count)
                return PTD_CONCLUDE(why, "panic", "The runtime gave up in %s.",
                                    ptd_why_blame(why, frame + 1).text);
        /* Without names, the runtime's frames cannot be told from the program's. A Rust program's stack may
         * also be that of a backtrace, or of its exit. */
        if (own == count || !why->stack->frames[own].function->symbol ||
            (!begun && ptd_streq(why->trigger->panic, "rust") &&
             !ptd_why_has_frame(why, "_Unwind_RaiseException")))
                return PTD_CONCLUDE(why, "panic",
                                    "The program panicked, but the saved stack does not show where.");
        catcher = find_catcher(why, frame);
        if (catcher < count)
                return PTD_CONCLUDE(
                        why, "panic",
                        "The program panicked, but ptd saw only its first panic: that of %s, which %s caught.",
                        ptd_context_who(&why->frame_contexts[own]).text,
                        ptd_context_who(&why->frame_contexts[ptd_why_own_frame(why, catcher)]).text);
        if (cause)
                return PTD_CONCLUDE(why, "panic", "%s panicked on %s.", ptd_why_blame(why, frame).text,
                                    cause);

        /* Such as runtime.mapassign_faststr. */
        callee = own > 0 ? why->stack->frames[own - 1].function : NULL;
        if (callee && callee->symbol && !strstr(callee->name, "panic"))
                return PTD_CONCLUDE(why, "panic", "%s panicked in %s.", ptd_why_blame(why, frame).text,
                                    ptd_short_name(callee->name).text);
        return PTD_CONCLUDE(why, "panic", "%s panicked.", ptd_why_blame(why, frame).text);
}
