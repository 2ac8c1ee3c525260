#include "lib/debug/variables/arguments.h"

#include <dwarf.h>

#include "lib/symbols/unwinder.h"

#define MAX_FRAMES 256

/* The moments at which a frame's variables can be read, best first. Those that are not there have no past.
 */
enum {
        WHEN_CALLING,
        WHEN_DUMPED,
        WHEN_ENTERED,
        N_MOMENTS
};

static ptd_value read_argument(const ptd_variable_scope *scope, Dwarf_Die *parameter, unsigned size,
                               bool at_entry) {
        ptd_variable_place place =
                scope->past ? ptd_variable_scope_locate(scope, parameter) : (ptd_variable_place){ 0 };

        /* Unoptimised code gives the slot that its prologue has yet to fill. */
        return at_entry && place.home != PTD_HOME_REGISTER ? (ptd_value){ 0 }
                                                           : ptd_variable_scope_read(scope, place, size);
}

static int add_argument(const ptd_variable_scope *scopes, Dwarf_Die *parameter, ptd_frame_arguments *frame) {
        const char *name = ptd_die_name(parameter);
        ptd_scalar_kind kind;
        Dwarf_Die type;
        unsigned size;

        if (!name || !ptd_die_type(parameter, &type) ||
            (kind = ptd_type_scalar(&type, &size)) == PTD_SCALAR_NONE)
                return 0;
        for (size_t moment = 0; moment < N_MOMENTS; moment++) {
                ptd_value value = read_argument(&scopes[moment], parameter, size, moment == WHEN_ENTERED);

                if (value.grade == PTD_UNKNOWN)
                        continue;
                if (!PTD_APPEND(frame->arguments, frame->count))
                        return -ENOMEM;
                frame->arguments[frame->count - 1] =
                        (ptd_argument){ name, ptd_show_value(value, kind, size), moment == WHEN_ENTERED };
                break;
        }
        return 0;
}

/* The step at which the function of a frame began, unless it was reached by a tail call. */
static size_t find_entry(const ptd_past *past, const ptd_tree_frame *frame, const ptd_function *function) {
        const ptd_debuggee *d = past->model.dump->debuggee;
        const ptd_excerpt_step *step =
                frame->from_id != 0 ? ptd_past_nearest(past, 0, frame->from_id, PTD_FORWARD) : NULL;
        ptd_location location;

        if (!step)
                return SIZE_MAX;
        ptd_symbols_locate(d->analysis->symbols, d->process, step->address, 0, &location);
        return location.entry && location.function == function ? (size_t) (step - past->model.excerpt.steps)
                                                               : SIZE_MAX;
}

static void open_at(ptd_variable_scope *scope, ptd_past *past, size_t step, uint64_t address) {
        scope->past = past;
        scope->step = step;
        if (!ptd_variable_scope_open(scope, address))
                scope->past = NULL;
}

/* unwound may be NULL. */
static int add_frame(ptd_past *past, const ptd_tree_frame *tree, bool innermost,
                     const ptd_registers *unwound, ptd_frame_arguments *frame) {
        const ptd_debuggee *d = past->model.dump->debuggee;
        const ptd_excerpt_step *steps = past->model.excerpt.steps;
        size_t call = innermost ? SIZE_MAX : ptd_past_call(past, 0, tree - 1);
        uint64_t address = tree->address - !(innermost || tree->interrupted);
        ptd_variable_scope scopes[N_MOMENTS] = { [WHEN_DUMPED].unwound = unwound };
        size_t entry, end = ptd_past_event(past);
        Dwarf_Die parameter;
        ptd_location location;
        int r = 0;

        ptd_symbols_locate(d->analysis->symbols, d->process, address, 0, &location);
        frame->function = location.function;
        entry = find_entry(past, tree, location.function);
        PTD_FOREACH(scope, scopes, N_MOMENTS)
                scope->entry_step = entry;

        if (innermost && !location.entry)
                open_at(&scopes[WHEN_CALLING], past, end, address);
        else if (call != SIZE_MAX)
                open_at(&scopes[WHEN_CALLING], past, call, steps[call].address);
        if (unwound && !innermost)
                open_at(&scopes[WHEN_DUMPED], past, end, address);
        if (entry != SIZE_MAX)
                open_at(&scopes[WHEN_ENTERED], past, entry, steps[entry].address);

        PTD_FOREACH(scope, scopes, N_MOMENTS) {
                if (!scope->past)
                        continue;
                for (int more = dwarf_child(&scope->function, &parameter); more == 0 && r == 0;
                     more = dwarf_siblingof(&parameter, &parameter))
                        if (dwarf_tag(&parameter) == DW_TAG_formal_parameter)
                                r = add_argument(scopes, &parameter, frame);
                break;
        }
        return r;
}

static bool unwind_to_caller(ptd_unwinder *u) {
        return ptd_unwinder_next(u) && (!u->trampoline || ptd_unwinder_next(u));
}

int ptd_add_arguments(ptd_past *past, ptd_why_values *values, ptd_error *err) {
        const ptd_dump *dump = past->model.dump;
        const ptd_debuggee *d = dump->debuggee;
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };
        PTD_AUTO(ptd_freep) ptd_stack_word *words = NULL;
        bool in_step = true;
        ptd_stack_image image;
        ptd_unwinder u;
        int r = ptd_dump_stack(dump, 0, d->event.id, &stack, err);

        if (r < 0 || ptd_past_event(past) == SIZE_MAX)
                return r;
        if (ptd_dump_image(dump, 0, &image, &words) < 0)
                return ptd_error_oom(err);
        ptd_unwinder_begin(&u, d->analysis->symbols, d->process, 0, &image);
        stack.frames[0].address = d->event.id != PTD_NO_ITEM ? d->event.address : d->threads[0].end_address;

        for (size_t i = 0; i < PTD_MIN(stack.n_frames, MAX_FRAMES); i++) {
                ptd_frame_arguments *frame = PTD_APPEND(values->frames, values->n_frames);

                in_step = in_step && (i == 0 || unwind_to_caller(&u)) &&
                          (i == 0 || u.registers.values[PTD_REGISTER_IP] == stack.frames[i].address);
                if (!frame ||
                    add_frame(past, &stack.frames[i], i == 0, in_step ? &u.registers : NULL, frame) < 0)
                        return ptd_error_oom(err);
        }
        return 0;
}
