#include "lib/debug/origin/trail.h"

#include "lib/analysis/stack/runtime.h"
#include "lib/base/bisect.h"
#include "lib/debug/values/lifter.h"

#define MAX_HOPS 4096
#define MAX_LIBRARY_STEPS 100000
#define MAX_PROLOGUE_BYTES 64

typedef struct trail_walk {
        ptd_trail *trail;
        const ptd_heap *heap;
        ptd_past *past;

        ptd_holder holder;
        ptd_variable_name name;
        ptd_scalar_kind kind;
        ptd_grade grade;     /* of the way so far */
        bool changed;        /* it was computed from, since the cause */
        bool subject_is_set; /* for good */
} trail_walk;

static size_t thread_at(const ptd_past *past, size_t step) {
        return past->model.excerpt.steps[step].thread;
}

static bool is_runtime(const ptd_past *past, size_t step) {
        return ptd_function_is_runtime(ptd_step_location(past, step).function);
}

/* The program's own call or jump that led to a library's instruction; or that instruction. */
static size_t own_step(const ptd_heap *heap, size_t step) {
        const ptd_past *past = heap->past;
        const ptd_thread_model *t = &past->model.threads[thread_at(past, step)];
        size_t end = PTD_BISECT(i, 0, t->n_steps, t->steps[i] <= step);
        ptd_decoded d;

        for (size_t k = end; k-- > 0 && end - k < MAX_LIBRARY_STEPS;) {
                size_t own = t->steps[k];

                if (is_runtime(past, own) || ptd_heap_call_at(heap, thread_at(past, own), own) ||
                    past->model.excerpt.steps[own].kind != PTD_EXCERPT_INSTRUCTION)
                        continue;
                /* After a return the library was the caller, as of qsort()'s comparison. */
                return ptd_step_decode(past, own, &d) &&
                                       (d.instruction.meta.category == ZYDIS_CATEGORY_CALL ||
                                        d.instruction.meta.category == ZYDIS_CATEGORY_UNCOND_BR)
                               ? own
                               : step;
        }
        return step;
}

static bool is_same_place(const ptd_origin *a, const ptd_origin *b) {
        return a->thread == b->thread &&
               ptd_streq(ptd_context_who(&a->context).text, ptd_context_who(&b->context).text);
}

static ptd_shown_value shown_value(trail_walk *w) {
        unsigned size = w->name.size != 0 ? PTD_MIN(w->name.size, w->holder.size) : w->holder.size;
        ptd_holder holder = w->holder;

        holder.size = size;
        return ptd_show_value(ptd_holder_value(w->past, &holder), w->name.kind ?: w->kind, size);
}

/* Where a line is listed already, that entry stands for this one too. NULL if there is no room. */
static ptd_origin *add_origin(trail_walk *w, ptd_origin_action action, size_t step) {
        const ptd_debuggee *d = w->past->model.dump->debuggee;
        const ptd_excerpt_step *at = &w->past->model.excerpt.steps[own_step(w->heap, step)];
        ptd_trail *trail = w->trail;
        ptd_origin origin = {
                .action = action,
                .thread = d->threads[at->thread].thread,
                .id = at->id,
                .time_ns = at->time_ns,
                .context = ptd_symbol_context_at(d->analysis->symbols, d->process, at->address, at->time_ns),
                .name = w->name.phrase,
                .value = shown_value(w),
                .proven = w->grade == PTD_PROVEN,
        };

        if (at != &w->past->model.excerpt.steps[step]) {
                ptd_location callee;

                ptd_symbols_locate(d->analysis->symbols, d->process, at->next, at->time_ns, &callee);
                origin.via = ptd_short_name(callee.function->name);
                *strchrnul(origin.via.text, '@') = '\0';
        }
        PTD_FOREACH(known, trail->origins, action < PTD_ORIGIN_LEFT ? trail->count : 0)
                if (is_same_place(known, &origin)) {
                        if (!known->via.text[0] && known == &trail->origins[trail->count - 1])
                                known->via = origin.via;
                        return known;
                }
        /* The end of the trail matters more than its middle. */
        if (trail->count == PTD_MAX_ORIGINS) {
                const ptd_origin *last = &trail->origins[PTD_MAX_ORIGINS - 1];

                if (last == trail->cause || last == trail->freed)
                        return NULL;
                trail->count--;
        }
        trail->origins[trail->count] = origin;
        return &trail->origins[trail->count++];
}

/* By its name: zfree(), xmalloc(), PyObject_Free() or a destructor. */
static bool is_heap_wrapper(const ptd_symbol_context *context) {
        const ptd_source_line *source = ptd_context_own_source(context);
        const char *name = source && source->function ? source->function : context->location.function->name;

        return strcasestr(name, "free") || strcasestr(name, "alloc") || strchr(name, '~') ||
               ptd_function_is_runtime(context->location.function);
}

/* Every block goes through the same wrapper, so what tells is who called that. */
static void find_caller(trail_walk *w, size_t thread, ptd_origin *origin) {
        const ptd_dump *dump = w->past->model.dump;
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };

        if (!is_heap_wrapper(&origin->context) || ptd_dump_stack(dump, thread, origin->id, &stack, NULL) < 0)
                return;
        for (size_t i = 1; i < stack.n_frames && !origin->caller.address; i++) {
                ptd_symbol_context context =
                        ptd_symbol_context_at(dump->debuggee->analysis->symbols, dump->debuggee->process,
                                              stack.frames[i].address - 1, origin->time_ns);

                if (!is_heap_wrapper(&context))
                        origin->caller = context;
        }
}

static ptd_origin *add_heap_origin(trail_walk *w, ptd_origin_action action, const ptd_heap_call *call) {
        ptd_origin *origin = add_origin(w, action, call->step);

        if (origin) {
                origin->value = ptd_show_value(action == PTD_ORIGIN_FREED ? call->freed : call->allocated,
                                               PTD_SCALAR_POINTER, 8);
                /* That no other allocator gave the memory out, or wrote to it, is never proven. */
                origin->proven = false;
                find_caller(w, call->thread, origin);
        }
        return origin;
}

static void name_holder(trail_walk *w) {
        ptd_variable_scope scope = { w->past, w->holder.thread, w->holder.step, .entry_step = SIZE_MAX };
        ptd_trail *trail = w->trail;

        w->name = (ptd_variable_name){ 0 };
        if ((w->holder.number == PTD_IN_MEMORY || !trail->subject.name.text[0]) &&
            ptd_variable_scope_open(&scope, ptd_step_address(w->past, w->holder.step)))
                w->name = w->holder.number == PTD_IN_MEMORY
                                  ? ptd_name_memory(&scope, w->holder.address.value, w->holder.size)
                                  : ptd_name_register(&scope, w->holder.number);
        if (w->name.kind != PTD_SCALAR_NONE)
                w->kind = w->name.kind;
        if (w->subject_is_set || !w->name.phrase.text[0])
                return;

        /* A field says more than the local variable that it was copied to. */
        if (!trail->subject.name.text[0] || !w->name.local) {
                trail->subject = (ptd_subject){ w->name.phrase, shown_value(w) };
                trail->subject.value.proven &= w->grade == PTD_PROVEN;
        }
        w->subject_is_set = !w->name.local;
}

static void set_cause(trail_walk *w, const ptd_origin *origin) {
        if (w->trail->cause || !origin)
                return;
        w->trail->cause = origin;
        w->subject_is_set = true;
        /* The sentence is about the value that the cause wrote, which may since have been computed with. */
        if (PTD_EXCHANGE(w->changed, false) && !w->name.phrase.text[0])
                w->trail->subject = (ptd_subject){ { "It came from a value that" }, shown_value(w) };
}

/* The free() that a step's access of memory came too late for, or NULL. */
static const ptd_heap_call *freed_before(trail_walk *w, size_t thread, size_t step, uint64_t address) {
        const ZydisDecodedOperand *operand;
        ptd_holder pointer;
        ptd_decoded d;

        if (ptd_heap_call_at(w->heap, thread, step) || !ptd_step_decode(w->past, step, &d) ||
            !(operand = ptd_memory_operand(&d)) ||
            !ptd_register_holder(thread, step, operand->mem.base, &pointer))
                return NULL;
        return ptd_heap_earlier_free(w->heap, &pointer, address);
}

static bool is_in_frame(const ptd_past *past, size_t step) {
        const ZydisDecodedOperand *operand;
        ptd_decoded d;

        return ptd_step_decode(past, step, &d) && (operand = ptd_memory_operand(&d)) &&
               ptd_step_frames_by(past, step, operand->mem.base);
}

/* Whether a store to one of a function's variables is older than the call of that function. */
static bool is_left_over(trail_walk *w, const ptd_hop *hop) {
        const ptd_excerpt *excerpt = &w->past->model.excerpt;
        const ptd_dump *dump = w->past->model.dump;
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };
        size_t step = w->holder.step;

        return w->name.local && !w->name.parameter && thread_at(w->past, hop->step) == w->holder.thread &&
               ptd_dump_stack(dump, w->holder.thread,
                              step < excerpt->n_steps ? excerpt->steps[step].id : PTD_NO_ITEM, &stack,
                              NULL) == 0 &&
               excerpt->steps[hop->step].id < stack.frames[0].from_id &&
               ptd_step_location(w->past, hop->step).function != ptd_step_location(w->past, step).function;
}

/* Returns whether the heap's history is the end of the trail. */
static bool take_heap(trail_walk *w, const ptd_hop *hop) {
        uint64_t address = w->holder.address.value;
        bool stored = hop->kind <= PTD_HOP_KERNEL;
        const ptd_heap_call *call;

        if (ptd_heap_call_at(w->heap, w->holder.thread, w->holder.step))
                return false;
        call = w->trail->freed ? NULL : freed_before(w, w->holder.thread, w->holder.step, address);
        if (call) {
                /* Whoever has the memory now has written over it. */
                if (stored && hop->step >= call->end_step &&
                    !ptd_heap_call_at(w->heap, thread_at(w->past, hop->step), hop->step))
                        set_cause(w, add_origin(w, PTD_ORIGIN_STORED, hop->step));
                w->trail->freed = add_heap_origin(w, PTD_ORIGIN_FREED, call);
                set_cause(w, w->trail->freed);
                return true;
        }

        call = ptd_heap_allocation(w->heap, w->holder.step, address);
        if (!call || call->fills || hop->kind == PTD_HOP_LOST || (stored && hop->step >= call->end_step))
                return false;
        set_cause(w, add_heap_origin(w, PTD_ORIGIN_ALLOCATED, call));
        return true;
}

/* Each of these returns whether the trail goes on. */
static bool take_store(trail_walk *w, const ptd_hop *hop) {
        size_t thread = thread_at(w->past, hop->step);
        ptd_location store = ptd_step_location(w->past, hop->step);
        bool local = is_in_frame(w->past, hop->step) && is_in_frame(w->past, w->holder.step) &&
                     store.function == ptd_step_location(w->past, w->holder.step).function &&
                     (w->name.local || !w->name.phrase.text[0]);
        const ptd_heap_call *call;
        ptd_origin *origin;

        if (is_left_over(w, hop)) {
                const ptd_source_line *sources;
                ptd_location load = ptd_step_location(w->past, w->holder.step);

                if (!w->trail->cause && w->name.line > 0 && ptd_location_source(&load, &sources) > 0)
                        w->trail->declared = ptd_source_phrase(
                                &(ptd_source_line){ .path = sources->path, .line = w->name.line });
                set_cause(w, add_origin(w, PTD_ORIGIN_LEFT, hop->step));
                return false;
        }
        /* Saving a register or an argument is the compiler's doing. */
        if (hop->kind == PTD_HOP_COPIED &&
            (hop->stack_operation || (local && (!w->name.phrase.text[0] ||
                                                (w->name.parameter && store.offset < MAX_PROLOGUE_BYTES)))))
                return true;

        origin = add_origin(w, hop->kind == PTD_HOP_KERNEL ? PTD_ORIGIN_RECEIVED : PTD_ORIGIN_STORED,
                            hop->step);
        if (local && hop->kind == PTD_HOP_COPIED)
                return true;
        if (!w->trail->cause && (call = freed_before(w, thread, hop->step, w->holder.address.value))) {
                set_cause(w, origin);
                w->trail->freed = add_heap_origin(w, PTD_ORIGIN_FREED, call);
                w->trail->stale_store = true;
                return false;
        }
        if (hop->kind > PTD_HOP_COMPUTED && w->trail->cause && origin != w->trail->cause && !w->changed)
                w->trail->source = origin;
        set_cause(w, origin);
        return true;
}

static bool take_assignment(trail_walk *w, const ptd_hop *hop) {
        bool in_library =
                is_runtime(w->past, hop->step) || ptd_heap_call_at(w->heap, w->holder.thread, hop->step);
        bool returned = in_library && w->holder.number == PTD_RAX && !is_runtime(w->past, w->holder.step);
        ptd_origin *origin;

        if (!returned && hop->kind <= PTD_HOP_COMPUTED) {
                if (hop->kind == PTD_HOP_COMPUTED && !in_library)
                        add_origin(w, PTD_ORIGIN_COMPUTED, hop->step);
                return true;
        }
        origin = add_origin(w,
                            returned                      ? PTD_ORIGIN_RETURNED
                            : hop->kind == PTD_HOP_KERNEL ? PTD_ORIGIN_RECEIVED
                                                          : PTD_ORIGIN_SET,
                            hop->step);
        if (w->trail->cause && origin != w->trail->cause && !w->changed)
                w->trail->source = origin;
        set_cause(w, origin);
        return false;
}

void ptd_trail_follow(ptd_trail *trail, const ptd_heap *heap, const ptd_bad_value *suspect) {
        trail_walk w = {
                trail, heap, heap->past, suspect->holder, .kind = suspect->kind, .grade = PTD_PROVEN
        };
        const ptd_heap_call *call =
                suspect->accessed.grade == PTD_UNKNOWN
                        ? NULL
                        : ptd_heap_earlier_free(heap, &suspect->holder, suspect->accessed.value);
        ptd_shown_value first_value = shown_value(&w);

        *trail = (ptd_trail){ .end = PTD_HOP_LOST };
        if (call) {
                trail->freed = add_heap_origin(&w, PTD_ORIGIN_FREED, call);
                trail->freed_twice = ptd_heap_call_at(heap, 0, suspect->holder.step);
        }

        for (size_t n_hops = 0; n_hops < MAX_HOPS; n_hops++) {
                ptd_hop hop = ptd_flow_back(w.past, &w.holder);
                bool in_memory = w.holder.number == PTD_IN_MEMORY;

                name_holder(&w);
                trail->last = w.holder;
                trail->end = PTD_HOP_MADE;
                if (in_memory && take_heap(&w, &hop))
                        break;
                if (hop.kind > PTD_HOP_KERNEL) {
                        trail->end = hop.kind;
                        if (in_memory && !is_in_frame(w.past, w.holder.step) &&
                            w.holder.step < w.past->model.excerpt.n_steps)
                                add_origin(&w, PTD_ORIGIN_LOADED, w.holder.step);
                        break;
                }
                w.grade = PTD_MIN(w.grade, hop.grade);
                if (!(in_memory ? take_store(&w, &hop) : take_assignment(&w, &hop)) ||
                    hop.kind > PTD_HOP_COMPUTED)
                        break;
                w.changed |= hop.kind == PTD_HOP_COMPUTED;
                w.holder = hop.source;
                trail->end = PTD_HOP_LOST;
        }
        if (!trail->subject.name.text[0])
                trail->subject = (ptd_subject){ ptd_phrase_format("%s", suspect->role), first_value };
}
