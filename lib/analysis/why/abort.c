/* Findings in which no instruction faulted: the program gave up, or another one ended it. */
#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/why/private.h"

bool ptd_why_sends_signal(const ptd_why *why) {
        return ptd_why_has_frame(why, "abort") || ptd_why_has_frame(why, "raise") ||
               ptd_why_has_frame(why, "pthread_kill") || ptd_why_has_frame(why, "kill") ||
               ptd_why_has_frame(why, "runtime.raise.abi0");
}

static bool sent_it_itself(const ptd_why *why) {
        if (why->trigger->sender.tid > 0)
                return why->trigger->sender.tid == ptd_thread_tid(why->activity.thread);
        if (why->trigger->sender.pid > 0)
                return why->trigger->sender.pid == ptd_thread_pid(why->activity.thread);
        return ptd_why_sends_signal(why);
}

static ptd_phrase name_sender(const ptd_why *why) {
        const char *name = why->trigger->sender.name;
        ptd_phrase aside = ptd_phrase_format("%s%s%s", name ? " (" : "", name ?: "", name ? ")" : "");

        if (why->trigger->sender.pid <= 0)
                return ptd_phrase_format("Another process");
        if (why->trigger->sender.pid == ptd_thread_pid(why->activity.thread))
                return ptd_phrase_format("Thread %" PRId64 "%s of the same process",
                                         why->trigger->sender.tid, aside.text);
        return ptd_phrase_format("Process %" PRId64 "%s", why->trigger->sender.pid, aside.text);
}

bool ptd_find_sender(ptd_why *why) {
        ptd_phrase where = { "" };

        if (!why->fired || !why->trigger->signal_sent || sent_it_itself(why))
                return false;
        if (why->frame_contexts)
                where = ptd_phrase_format(" The thread was in %s.",
                                          ptd_activity_place_phrase(&why->activity).text);
        return PTD_CONCLUDE(why, "signalled", "%s sent %s, so no instruction is to blame.%s",
                            name_sender(why).text, ptd_signal_phrase(why->trigger->signal).text, where.text);
}

/* The frame that the outermost signal handler interrupted, or n_frames. */
static size_t find_interrupted(const ptd_why *why) {
        for (size_t i = why->stack->n_frames; i > 1; i--)
                if (why->stack->frames[i - 2].start == PTD_START_SIGNAL)
                        return i - 1;
        return why->stack->n_frames;
}

static bool conclude_giving_up(ptd_why *why, const char *finding, size_t frame, const char *words) {
        size_t interrupted = find_interrupted(why);

        if (interrupted == why->stack->n_frames || interrupted <= frame)
                return PTD_CONCLUDE(why, finding, "%s %s.", ptd_why_blame(why, frame).text, words);
        return PTD_CONCLUDE(why, finding, "%s was interrupted by a signal, whose handler %s %s.",
                            ptd_why_blame(why, interrupted).text,
                            ptd_short_name(why->stack->frames[interrupted - 1].function->name).text, words);
}

/* The program may have called another function of the runtime than the sign's, such as std::terminate().
 * Returns NULL if not. */
static const ptd_function *find_middleman(const ptd_why *why, size_t sign_frame, size_t interrupted) {
        size_t own = ptd_why_own_frame(why, sign_frame + 1);

        return own > sign_frame + 1 && own < interrupted ? why->stack->frames[own - 1].function : NULL;
}

static ptd_phrase tell(const ptd_sign *sign, const ptd_function *middleman) {
        bool is_abort = ptd_streq(sign->function, "abort");

        if (!middleman || !(is_abort || ptd_streq(sign->function, "__assert_fail")))
                return ptd_phrase_format("%s", sign->words);
        return ptd_phrase_format("called %s, which %s", ptd_short_name(middleman->name).text,
                                 is_abort ? "led to abort()" : sign->words);
}

/* A stripped library's function may have left the stack by a tail call. Its PLT entry still has the name. */
static const ptd_sign *find_called_sign(const ptd_why *why, const ptd_sign *signs, size_t *ret_frame) {
        for (; signs->function; signs++)
                if (ptd_streq(signs->function, why->activity.callee.text)) {
                        *ret_frame = ptd_why_own_frame(why, 0) - 1;
                        return signs;
                }
        return NULL;
}

static const ptd_sign *find_sign(const ptd_why *why, const ptd_sign *signs, size_t *ret_frame) {
        const ptd_sign *framed = ptd_why_find_sign(why, signs, ret_frame);
        size_t frame;
        const ptd_sign *called = find_called_sign(why, signs, &frame);

        if (!called || (framed && framed <= called))
                return framed;
        *ret_frame = frame;
        return called;
}

static bool is_in_dotnet_runtime(const ptd_why *why, size_t frame) {
        return frame < why->stack->n_frames &&
               ptd_streq(why->stack->frames[frame].function->module, "libcoreclr.so");
}

/* It aborts for an exception that nothing caught, a stack overflow and FailFast() alike. */
static bool conclude_dotnet(ptd_why *why, size_t frame) {
        static const char words[] = ".NET runtime gave up and called abort(); its log says why";

        while (is_in_dotnet_runtime(why, frame))
                frame = ptd_why_own_frame(why, frame + 1);
        if (frame == why->stack->n_frames)
                return PTD_CONCLUDE(why, "abort", "The %s.", words);
        return PTD_CONCLUDE(why, "abort", "%s was running when the %s.", ptd_why_blame(why, frame).text,
                            words);
}

bool ptd_conclude_abort(ptd_why *why) {
        static const ptd_sign signs[] = {
                { "__stack_chk_fail", "smashed-stack",
                  "overran a buffer on its stack; the stack protector saw it" },
                { "__chk_fail", "overflow-caught", "overran a buffer; a fortified function saw it" },
                { "__assert_fail", "assertion", "failed an assertion" },
                { "std::__glibcxx_assert_fail", "assertion", "failed an assertion of the C++ library" },
                { "google::LogMessage::Fail", "assertion", "failed a CHECK, or logged a FATAL message" },
                { "__cxa_throw", "uncaught-exception", "threw an exception that nothing caught" },
                { "__cxa_rethrow", "uncaught-exception", "rethrew an exception that nothing caught" },
                { "std::rethrow_exception", "uncaught-exception",
                  "rethrew an exception that nothing caught" },
                { "__cxa_pure_virtual", "abort", "called a pure virtual function" },
                { "free", "heap-corruption", "called free(), which found a double free or a corrupt heap" },
                { "realloc", "heap-corruption", "called realloc(), which found a corrupt heap" },
                { "malloc", "heap-corruption", "called malloc(), which found a corrupt heap" },
                { "calloc", "heap-corruption", "called calloc(), which found a corrupt heap" },
                { "abort", "abort", "called abort()" },
                { 0 },
        };
        size_t frame = 0, interrupted = find_interrupted(why);
        const ptd_sign *found = find_sign(why, signs, &frame);

        if (!found || why->stack->time_ns != 0)
                return false;
        if (ptd_why_find_frame(why, "v8::internal::V8::FatalProcessOutOfMemory") < interrupted)
                return PTD_CONCLUDE(why, "abort",
                                    "The JavaScript engine ran out of memory, and called abort().");
        /* What a handler interrupted is not what gave up. */
        if (!ptd_why_has_frame(why, "abort") && (frame >= interrupted || frame + 1 == why->stack->n_frames))
                return false;
        if (frame >= interrupted && ptd_why_find_frame(why, "abort") < interrupted) {
                found = &signs[PTD_ELEMENTS(signs) - 2];
                frame = ptd_why_find_frame(why, "abort");
        }
        if (frame + 1 == why->stack->n_frames)
                return PTD_CONCLUDE(why, "abort", "abort() was called, from before the recorded history.");
        if (ptd_streq(found->function, "abort") && is_in_dotnet_runtime(why, frame + 1))
                return conclude_dotnet(why, frame + 1);
        return conclude_giving_up(why, found->finding, frame + 1,
                                  tell(found, find_middleman(why, frame, interrupted)).text);
}

bool ptd_find_abort(ptd_why *why) {
        return ptd_why_has_frame(why, "abort") && ptd_conclude_abort(why);
}

bool ptd_find_raise(ptd_why *why) {
        if (!why->fired || why->trigger->signal == 0 || !why->frame_contexts || !sent_it_itself(why))
                return false;
        return conclude_giving_up(
                why, "raised", 0,
                ptd_phrase_format("raised %s", ptd_signal_phrase(why->trigger->signal).text).text);
}
