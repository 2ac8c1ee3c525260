#include "lib/analysis/stack/calls.h"

#include "lib/analysis/stack/call-buffer.h"
#include "lib/analysis/stack/walk.h"

int ptd_calls_list(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_call_fn fn,
                   void *userdata, ptd_error *err) {
        ptd_walk_options options = {
                .window = window, .waits = true, .older_callers = true, .fn = ptd_call_buffer_record
        };
        bool walks_again;
        int r = 0;

        if (!analysis->call_buffer)
                analysis->call_buffer = ptd_call_buffer_new(analysis->symbols, PTD_CALL_BUFFER_BYTES);
        if (!analysis->call_buffer)
                return ptd_error_oom(err);

        options.userdata = analysis->call_buffer;
        if (PTD_STEAL(analysis->buffered_thread) == thread &&
            analysis->buffered_window.since_ns == window.since_ns &&
            analysis->buffered_window.until_ns == window.until_ns) {
                walks_again = ptd_call_buffer_rewind(analysis->call_buffer, fn, userdata);
        } else {
                ptd_call_buffer_begin(analysis->call_buffer, fn, userdata);
                r = ptd_walk(analysis, thread, &options, err);
                walks_again = r == 0 && ptd_call_buffer_begin_again(analysis->call_buffer);
        }
        if (walks_again)
                r = ptd_walk(analysis, thread, &options, err);
        if (r == 0)
                r = ptd_call_buffer_play(analysis->call_buffer);
        if (r == 0) {
                analysis->buffered_thread = thread;
                analysis->buffered_window = window;
        }

        if (r == -ESTALE)
                return ptd_error_set(err, r, "The bundle changed while it was being read");
        return r == -ENOMEM ? ptd_error_oom(err) : r;
}

typedef struct open_call {
        ptd_call call;
        uint64_t position;
} open_call;

/* Adds the LEAVEs to a list of calls. */
typedef struct nesting {
        ptd_call_fn fn;
        void *userdata;
        open_call *open;
        size_t depth, room;
} nesting;

static inline int leave_to(nesting *n, size_t depth) {
        int r = 0;

        while (r == 0 && n->depth > depth) {
                const open_call *left = &n->open[--n->depth];
                ptd_call_event event = {
                        .kind = PTD_CALL_LEAVE,
                        .depth = n->depth,
                        .time_ns = left->call.end_ns,
                        .position = left->position + left->call.instructions + left->call.samples,
                        .call = &left->call,
                };

                r = n->fn(&event, n->userdata);
        }
        return r;
}

static int nest_event(const ptd_call_event *event, void *userdata) {
        nesting *n = userdata;
        int r = leave_to(n, event->depth);

        if (r != 0)
                return r;
        if (event->kind == PTD_CALL_ENTER) {
                if (n->depth == n->room && !PTD_APPEND(n->open, n->room))
                        return -ENOMEM;
                n->open[n->depth++] = (open_call){ *event->call, event->position };
        }
        return n->fn(event, n->userdata);
}

int ptd_calls_stream(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_call_fn fn,
                     void *userdata, ptd_error *err) {
        nesting n = { .fn = fn, .userdata = userdata };
        int r = ptd_calls_list(analysis, thread, window, nest_event, &n, err) ?: leave_to(&n, 0);

        free(n.open);
        return r;
}
