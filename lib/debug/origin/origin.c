#include "lib/debug/origin/origin.h"

#include <inttypes.h>

#include "lib/analysis/history/time-zero.h"
#include "lib/debug/origin/trail.h"
#include "lib/debug/variables/arguments.h"

typedef struct origin_report {
        ptd_why_values *values;
        ptd_past *past;
        ptd_phrase *text;
} origin_report;

static void say_subject(const origin_report *r, const ptd_subject *subject) {
        ptd_phrase_append(r->text, "%s was %s%s", subject->name.text,
                          subject->value.text[0] ? subject->value.text : "a value that is not known",
                          subject->value.text[0] && !subject->value.proven ? " (assumed)" : "");
}

/* "expire at route.c:7 stored that 2.1 ms earlier, on thread 41" */
static void say_deed(const origin_report *r, const ptd_origin *origin, const char *deed) {
        uint64_t zero_ns = ptd_time_zero_ns(r->past->model.dump->debuggee->analysis->trace);

        ptd_phrase_append(r->text, "%s", ptd_context_who(&origin->context).text);
        if (origin->caller.address != 0)
                ptd_phrase_append(r->text, ", under %s,", ptd_context_who(&origin->caller).text);
        ptd_phrase_append(r->text, " %s", deed);
        if (origin->via.text[0] && origin->action < PTD_ORIGIN_ALLOCATED)
                ptd_phrase_append(r->text, " %s %s",
                                  origin->action == PTD_ORIGIN_RETURNED ? "from" : "through",
                                  origin->via.text);
        if (origin->time_ns != 0 && origin->time_ns < zero_ns)
                ptd_phrase_append(r->text, " %s earlier",
                                  ptd_format_duration(zero_ns - origin->time_ns).text);
        if (origin->thread != r->values->thread)
                ptd_phrase_append(r->text, ", on thread %" PRId64, ptd_thread_tid(origin->thread));
        ptd_phrase_append(r->text, "%s", origin->proven ? "" : " (assumed)");
}

static const char *deed_of(const ptd_origin *origin) {
        static const char *const deeds[] = {
                [PTD_ORIGIN_STORED] = "stored that",
                [PTD_ORIGIN_COMPUTED] = "computed that",
                [PTD_ORIGIN_SET] = "produced that",
                [PTD_ORIGIN_RETURNED] = "got that",
                [PTD_ORIGIN_RECEIVED] = "received that from the kernel",
                [PTD_ORIGIN_LOADED] = "loaded that",
                [PTD_ORIGIN_LEFT] = "left that on the stack",
                [PTD_ORIGIN_ALLOCATED] = "allocated its memory",
                [PTD_ORIGIN_FREED] = "freed its memory",
        };

        return deeds[origin->action];
}

static void say_free(const origin_report *r, const ptd_trail *trail) {
        r->values->finding = trail->freed_twice ? "double-free" : "use-after-free";
        if (trail->stale_store) {
                ptd_phrase_append(r->text, "; ");
                say_deed(r, trail->cause, "stored that through a stale pointer");
        }
        ptd_phrase_append(r->text,
                          ". That is a %s: ", trail->freed_twice ? "double free" : "use after free");
        say_deed(r, trail->freed, trail->freed_twice ? "had freed it" : "freed the memory");
        if (trail->stale_store || !trail->cause || trail->cause >= trail->freed)
                return;
        ptd_phrase_append(r->text, ", and ");
        say_deed(r, trail->cause, "reused it");
}

static void say_cause(const origin_report *r, const ptd_trail *trail) {
        ptd_origin_action action = trail->cause->action;
        bool never_set = action == PTD_ORIGIN_ALLOCATED || action == PTD_ORIGIN_LEFT;

        r->values->finding = never_set ? "uninitialised" : "traced";
        ptd_phrase_append(r->text, "%s", never_set ? ", and was never set" : "");
        if (trail->declared.text[0])
                ptd_phrase_append(r->text, " after its declaration at %s", trail->declared.text);
        ptd_phrase_append(r->text, "; ");
        say_deed(r, trail->cause, deed_of(trail->cause));
        if (trail->source) {
                ptd_phrase_append(r->text, ". Before, ");
                say_deed(r, trail->source, deed_of(trail->source));
        }
}

static void say_dead_end(const origin_report *r, const ptd_trail *trail) {
        const ptd_excerpt *excerpt = &r->past->model.excerpt;

        r->values->finding = trail->end == PTD_HOP_CONSTANT ? "constant" : "untraced";
        if (trail->end == PTD_HOP_CONSTANT)
                ptd_phrase_append(r->text, ", which comes from the program's constants");
        else if (ptd_trace_is_sampled(r->past->model.dump->debuggee->analysis->trace))
                ptd_phrase_append(r->text, "; samples do not show where that came from");
        else if (trail->end == PTD_HOP_LOST)
                ptd_phrase_append(r->text,
                                  "; its trail is lost in a gap, or at an address that is not known");
        else
                ptd_phrase_append(r->text, "; no store of it was found in the last %s instructions",
                                  ptd_format_count(excerpt->n_steps - excerpt->first).text);
}

static int compare_origins(const void *a, const void *b) {
        const ptd_origin *x = a, *y = b;

        return PTD_COMPARE(x->of_address, y->of_address)
                       ?: x->thread == y->thread ? PTD_COMPARE(y->id, x->id)
                                                 : PTD_COMPARE(y->time_ns, x->time_ns);
}

static void list_origins(ptd_why_values *values, const ptd_trail *trail, bool of_address) {
        PTD_FOREACH(origin, trail->origins, PTD_MIN(trail->count, PTD_MAX_ORIGINS - values->n_origins)) {
                values->origins[values->n_origins] = *origin;
                values->origins[values->n_origins++].of_address = of_address;
        }
        PTD_SORT(values->origins, values->n_origins, compare_origins);
}

/* Where nothing stored the value, the fault may be that it was loaded from the wrong place. */
static void follow_address(const origin_report *r, const ptd_heap *heap, const ptd_holder *loaded) {
        const ptd_debuggee *debuggee = r->past->model.dump->debuggee;
        ptd_symbol_context context = ptd_symbol_context_at(debuggee->analysis->symbols, debuggee->process,
                                                           ptd_step_address(r->past, loaded->step), 0);
        ptd_phrase load = ptd_context_who(&context);
        const ZydisDecodedOperand *operand;
        ptd_bad_value suspect;
        ptd_trail trail;
        ptd_decoded d;

        if (loaded->number != PTD_IN_MEMORY || !ptd_step_decode(r->past, loaded->step, &d) ||
            !(operand = ptd_memory_operand(&d)) ||
            !ptd_address_holder(r->past, loaded->thread, loaded->step, operand, &suspect))
                return;
        suspect.holder.by_index = true;
        ptd_trail_follow(&trail, heap, &suspect);
        list_origins(r->values, &trail, true);

        PTD_FOREACH(origin, trail.origins, trail.count)
                if (origin->action != PTD_ORIGIN_LOADED &&
                    !ptd_streq(ptd_context_who(&origin->context).text, load.text)) {
                        ptd_phrase_append(r->text, ". ");
                        say_deed(r, origin, "chose the address");
                        break;
                }
}

/* Returns 1 if older instructions might say more. */
static int explain(const origin_report *r, ptd_error *err) {
        PTD_AUTO(ptd_heap_clear) ptd_heap heap = { 0 };
        ptd_bad_value suspect;
        ptd_trail trail;
        int found = ptd_heap_init(&heap, r->past, err) ?: ptd_bad_value_find(&heap, &suspect, err);

        *r->text =
                ptd_phrase_format("%s", found > 0 ? "" : "The core dump shows no value that is to blame.");
        r->values->n_origins = 0;
        if (found <= 0)
                return found;

        ptd_trail_follow(&trail, &heap, &suspect);
        list_origins(r->values, &trail, false);
        say_subject(r, &trail.subject);
        if (trail.freed) {
                say_free(r, &trail);
        } else if (trail.cause) {
                say_cause(r, &trail);
        } else {
                say_dead_end(r, &trail);
                if (trail.end != PTD_HOP_LOST)
                        follow_address(r, &heap, &trail.last);
        }
        ptd_phrase_append(r->text, ".");
        return !trail.freed && !trail.cause && trail.end == PTD_HOP_OLDER;
}

int ptd_explain_values(const ptd_dump *dump, ptd_why_values *ret, ptd_error *err) {
        PTD_AUTO(ptd_past_freep) ptd_past *past = NULL;
        int r = ptd_past_new(dump, PTD_PAST_FIRST_STEPS, &past, err);

        if (r < 0)
                return r;
        ret->thread = dump->debuggee->threads[0].thread;
        do
                r = explain(&(origin_report){ ret, past, &ret->explanation }, err);
        while (r > 0 && (r = ptd_past_extend(&past, err)) > 0);
        if (r < 0)
                return r;

        ret->n_recovered = past->model.excerpt.n_steps - past->model.excerpt.first;
        ret->caveat = past->unsound ? "something outside the process changed some of it" : dump->later;
        return ptd_add_arguments(past, ret, err);
}
