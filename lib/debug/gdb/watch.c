/* Watchpoints, on the recovered addresses of loads and stores. */
#include "lib/debug/gdb/target.h"

static const ptd_watchpoint *find_hit(const ptd_gdb_target *target, size_t access) {
        const ptd_memory *memory = &target->past->memories[target->least];
        uint8_t kind = target->past->model.accesses[access].kind;

        PTD_FOREACH(watchpoint, target->watchpoints, target->n_watchpoints)
                if (watchpoint->type != (kind == PTD_ACCESS_LOAD ? '2' : '3') && kind != PTD_ACCESS_MAYBE &&
                    ptd_memory_touches(memory, access, watchpoint->address, watchpoint->size) &&
                    (kind == PTD_ACCESS_LOAD ||
                     !ptd_past_masked_off(target->past, access, watchpoint->address, watchpoint->size)
                              .value))
                        return watchpoint;
        return NULL;
}

/* Looks at the accesses of the steps in [from, to), and returns the step of the first hit or SIZE_MAX. */
static size_t search(const ptd_gdb_target *target, size_t from, size_t to, ptd_direction direction,
                     ptd_watch_result *ret) {
        const ptd_model *model = &target->past->model;
        size_t first = ptd_model_first_access(model, from), end = ptd_model_first_access(model, to);

        *ret = (ptd_watch_result){ 0 };
        for (size_t i = first; i < end; i++) {
                size_t access = direction == PTD_FORWARD ? i : end - 1 - (i - first);
                const ptd_memory_access *a = &model->accesses[access];

                ret->hit = model->excerpt.steps[a->step].kind == PTD_EXCERPT_INSTRUCTION
                                   ? find_hit(target, access)
                                   : NULL;
                if (ret->hit)
                        return a->step;
                ret->n_unplaced += a->kind != PTD_ACCESS_LOAD &&
                                   !target->past->memories[target->least].placements[access].placed;
        }
        return SIZE_MAX;
}

/* As a CPU does, it stops after the access; so going backward, before it. */
static int stop_at(const ptd_gdb_target *target, size_t number, bool after, ptd_replay_stop *stop) {
        const ptd_excerpt_step *step = &target->past->model.excerpt.steps[number];
        const ptd_debug_thread *t = &target->debuggee->threads[step->thread];
        ptd_neighbour next;
        int r;

        *stop = (ptd_replay_stop){ step->thread, .reason = PTD_REPLAY_STEP, .direction = stop->direction };
        r = ptd_thread_item(t->thread, step->id, &stop->item);
        if (r > 0 && after && step->id == t->last.id)
                stop->item.id = PTD_NO_ITEM;
        else if (r > 0 && after && (r = ptd_thread_neighbour(t->thread, step->id, PTD_FORWARD, &next)) == 0)
                stop->item = next.instruction;
        return PTD_MIN(r, 0);
}

static size_t first_instruction(const ptd_excerpt *excerpt) {
        size_t step = excerpt->first;

        while (step < excerpt->n_steps && excerpt->steps[step].kind != PTD_EXCERPT_INSTRUCTION)
                step++;
        return step;
}

int ptd_gdb_target_check_watchpoints(ptd_gdb_target *target, ptd_replay_stop *stop, ptd_watch_result *ret,
                                     ptd_error *err) {
        bool forward = stop->direction == PTD_FORWARD;
        size_t now, then, hit = SIZE_MAX;
        int r = 1;

        *ret = (ptd_watch_result){ 0 };
        while (r > 0 && target->n_watchpoints > 0 && target->past) {
                size_t first = first_instruction(&target->past->model.excerpt);
                bool has_now = ptd_gdb_target_now(target, &now);
                bool has_then = ptd_gdb_target_stop_step(target, stop->thread, stop->item.id,
                                                         stop->all_ended, &then);

                if (forward ? has_then : has_now)
                        hit = forward ? search(target, has_now ? now : first, then, PTD_FORWARD, ret)
                                      : search(target, has_then ? then : first, now, PTD_BACKWARD, ret);
                if (hit != SIZE_MAX || forward || has_then || !has_now)
                        break;

                r = ptd_past_extend(&target->past, err);
                if (r == 0 && now > first) {
                        ret->out_of_values = true;
                        hit = first;
                }
        }
        if (r >= 0 && hit != SIZE_MAX && (r = stop_at(target, hit, forward, stop)) < 0)
                return ptd_cursor_failure(err, r);
        return PTD_MIN(r, 0);
}
