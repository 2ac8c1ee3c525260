#include "lib/analysis/stack/calls.h"

#include "lib/analysis/stack/call-block.h"
#include "lib/analysis/stack/call-buffer.h"
#include "lib/analysis/stack/walk.h"

typedef struct open_call {
        ptd_call call;
        uint64_t position;
} open_call;

/* Turns the buffer's events into those that the reader takes. */
typedef struct reader {
        ptd_calls_flags flags;
        ptd_call_fn fn;
        void *userdata;
        open_call *open;
        size_t depth, room;
} reader;

static int leave_to(reader *to, size_t depth) {
        int r = 0;

        while (r == 0 && to->depth > depth) {
                const open_call *left = &to->open[--to->depth];
                ptd_call_event event = {
                        .kind = PTD_CALL_LEAVE,
                        .depth = to->depth,
                        .time_ns = left->call.end_ns,
                        .position = left->position + left->call.instructions + left->call.samples,
                        .call = &left->call,
                };

                r = to->fn(&event, to->userdata);
        }
        return r;
}

static int pass_on(const ptd_call_event *event, void *userdata) {
        reader *to = userdata;
        int r = leave_to(to, event->depth);

        if (r != 0)
                return r;
        if (event->kind == PTD_CALL_BLOCK && !(to->flags & PTD_CALLS_BLOCKS))
                return ptd_call_block_play(event->block, to->flags & PTD_CALLS_LEAVES, to->fn, to->userdata);
        if (event->kind == PTD_CALL_ENTER && (to->flags & PTD_CALLS_LEAVES)) {
                if (to->depth == to->room && !PTD_APPEND(to->open, to->room))
                        return -ENOMEM;
                to->open[to->depth++] = (open_call){ *event->call, event->position };
        }
        return to->fn(event, to->userdata);
}

static int record_walk(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_error *err) {
        const ptd_walk_options options = { .window = window,
                                           .waits = true,
                                           .older_callers = true,
                                           .blocks = true,
                                           .fn = ptd_call_buffer_record,
                                           .userdata = analysis->call_buffer };

        return ptd_walk(analysis, thread, &options, err);
}

int ptd_calls_read(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_calls_flags flags,
                   ptd_call_fn fn, void *userdata, ptd_error *err) {
        reader to = { .flags = flags, .fn = fn, .userdata = userdata };
        int r = 0;

        if (!analysis->call_buffer)
                analysis->call_buffer = ptd_call_buffer_new(PTD_CALL_BUFFER_BYTES);
        if (!analysis->call_buffer)
                return ptd_error_oom(err);

        if (PTD_STEAL(analysis->buffered_thread) != thread ||
            analysis->buffered_window.since_ns != window.since_ns ||
            analysis->buffered_window.until_ns != window.until_ns) {
                ptd_call_buffer_begin(analysis->call_buffer);
                r = record_walk(analysis, thread, window, err);
        }
        if (r == 0 && ptd_call_buffer_rewind(analysis->call_buffer, pass_on, &to))
                r = record_walk(analysis, thread, window, err);
        r = r ?: ptd_call_buffer_play(analysis->call_buffer) ?: leave_to(&to, 0);
        free(to.open);
        if (r == 0) {
                analysis->buffered_thread = thread;
                analysis->buffered_window = window;
        }

        if (r == -ESTALE)
                return ptd_error_set(err, r, "The bundle changed while it was being read");
        return r == -ENOMEM ? ptd_error_oom(err) : r;
}
