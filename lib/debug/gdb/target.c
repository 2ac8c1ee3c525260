#include "lib/debug/gdb/target.h"

#include <inttypes.h>

int ptd_gdb_target_start(ptd_gdb_target *target, size_t thread, uint64_t id, ptd_error *err) {
        const ptd_debuggee *d = target->debuggee;
        ptd_replay_stop start = { .thread = thread };
        int r;

        target->least = PTD_PROVEN;
        if (ptd_replay_init(&target->replay, d) < 0)
                return ptd_error_oom(err);
        r = target->dump ? ptd_past_new(target->dump, PTD_PAST_FIRST_STEPS, &target->past, err) : 0;
        if (r < 0)
                return r;

        if (id == PTD_NO_ITEM) {
                start = (ptd_replay_stop){ .item = d->event,
                                           .reason = PTD_REPLAY_EVENT,
                                           .all_ended = target->replay.now_ns == UINT64_MAX };
                start.item.time_ns = target->replay.now_ns;
        } else if ((r = ptd_thread_item(d->threads[thread].thread, id, &start.item)) < 0) {
                return ptd_cursor_failure(err, r);
        } else if (r == 0 || start.item.kind != PTD_ITEM_INSTRUCTION || id >= d->threads[thread].end_id ||
                   start.item.time_ns < d->since_ns) {
                return ptd_error_set(err, -ENOENT,
                                     "Thread %" PRId64 " has no instruction with the id %" PRIu64
                                     " between its last exec and its crash",
                                     ptd_thread_tid(d->threads[thread].thread), id);
        }
        return ptd_gdb_target_move(target, start, err);
}

void ptd_gdb_target_clear(ptd_gdb_target *target) {
        ptd_replay_clear(&target->replay);
        ptd_past_free(target->past);
        ptd_map_clear(&target->overlay.words);
        free(target->breakpoints);
        free(target->watchpoints);
        *target = (ptd_gdb_target){ 0 };
}

bool ptd_gdb_target_step(const ptd_gdb_target *target, size_t thread, uint64_t id, size_t *ret) {
        return target->past && ptd_past_find(target->past, thread,
                                             PTD_MIN(id, target->debuggee->threads[thread].end_id), ret);
}

/* Whether the longest excerpt is likely to reach back to a time. */
static bool is_in_reach(const ptd_past *past, uint64_t time_ns) {
        const ptd_model *model = &past->model;
        uint64_t last_ns = ptd_model_time_ns(model, model->excerpt.n_steps);
        uint64_t span_ns = last_ns - ptd_model_time_ns(model, model->excerpt.first);

        return time_ns >= last_ns ||
               (last_ns - time_ns) / (PTD_PAST_MAX_STEPS / past->n_wanted) / 4 <= span_ns;
}

int ptd_gdb_target_move(ptd_gdb_target *target, ptd_replay_stop stop, ptd_error *err) {
        size_t step;
        int r = 1;

        /* The dump shows where the other threads were when the process died. */
        if (target->dump && stop.thread == 0 && stop.item.id == PTD_NO_ITEM &&
            target->debuggee->threads[0].end_id == PTD_NO_ITEM)
                stop.all_ended = true;
        ptd_replay_move(&target->replay, &stop);
        target->overlay.ready = false;

        while (r > 0 && target->past && !ptd_gdb_target_step(target, stop.thread, stop.item.id, &step) &&
               is_in_reach(target->past, stop.item.time_ns))
                r = ptd_past_extend(&target->past, err);
        return PTD_MIN(r, 0);
}

bool ptd_gdb_target_register(const ptd_gdb_target *target, size_t thread, uint64_t id, unsigned number,
                             uint64_t *ret) {
        ptd_value value;
        size_t step;

        if (!ptd_gdb_target_step(target, thread, id, &step))
                return false;
        value = ptd_past_register(target->past, thread, step, number, 64);
        *ret = value.value;
        return value.grade >= target->least;
}

static bool read_constant(const ptd_image *image, uint64_t address, unsigned size, uint64_t *ret) {
        const ptd_loaded_file *loaded = ptd_image_find(image, address);
        size_t available = 0;
        const uint8_t *bytes = loaded ? ptd_loaded_file_constants(loaded, address, &available) : NULL;

        *ret = 0;
        if (bytes && available >= size)
                memcpy(ret, bytes, size);
        return bytes && available >= size;
}

bool ptd_gdb_target_memory(ptd_gdb_target *target, uint64_t address, unsigned size, uint64_t *ret) {
        size_t step;
        ptd_value value;

        if (read_constant(&target->debuggee->image, address, size, ret))
                return true;
        if (!ptd_gdb_target_now(target, &step))
                return false;
        value = ptd_past_memory(target->past, target->replay.leader, step, address, size);
        *ret = value.value;
        return value.grade >= target->least;
}

bool ptd_gdb_target_stop_step(const ptd_gdb_target *target, size_t thread, uint64_t id, bool all_ended,
                              size_t *ret) {
        const ptd_debug_thread *t = &target->debuggee->threads[thread];

        if (target->past && all_ended && target->debuggee->threads[0].end_id == PTD_NO_ITEM) {
                *ret = target->past->model.excerpt.n_steps;
                return true;
        }
        if (all_ended)
                return ptd_gdb_target_step(target, 0, PTD_NO_ITEM, ret);
        if (id != PTD_NO_ITEM || t->end_id != PTD_NO_ITEM || thread == 0)
                return ptd_gdb_target_step(target, thread, id, ret);
        /* The others go on after this thread's last instruction. */
        if (t->last.id == PTD_NO_ITEM || !ptd_gdb_target_step(target, thread, t->last.id, ret))
                return false;
        ++*ret;
        return true;
}

bool ptd_gdb_target_now(const ptd_gdb_target *target, size_t *ret) {
        const ptd_replay *replay = &target->replay;

        return ptd_gdb_target_stop_step(target, replay->leader, replay->positions[replay->leader].item.id,
                                        replay->now_ns == UINT64_MAX, ret);
}
