/* The host's one copy of slow-calls.bpf.c, which all slow triggers share. It is loaded when first needed,
 * and stays. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/capture/bpf/object.h"
#include "daemon/capture/bpf/slow-calls-shared.h"

typedef void (*ptd_slow_handler)(const ptd_slow_message *message, void *userdata);

/* Zero all but the event loop. */
typedef struct ptd_call_timer {
        sd_event *event;

        ptd_bpf_object bpf;
        struct ring_buffer *messages;
        sd_event_source *source;
        uint64_t last_serial;
        struct {
                ptd_slow_handler handler; /* NULL while the index is free */
                void *userdata;
        } users[PTD_MAX_SLOW_TRIGGERS];
} ptd_call_timer;

void ptd_call_timer_clear(ptd_call_timer *timer);

/* Returns the index of a new trigger. */
int ptd_call_timer_add(ptd_call_timer *timer, uint64_t threshold_ns, ptd_slow_handler handler,
                       void *userdata, ptd_error *err);
void ptd_call_timer_remove(ptd_call_timer *timer, unsigned index);

/* Calls the handlers now, ahead of the event loop. */
void ptd_call_timer_read_messages(const ptd_call_timer *timer);

/* The kernel sees changes at once. */
static inline ptd_slow_settings *ptd_call_timer_settings(const ptd_call_timer *timer, unsigned index) {
        return &((ptd_slow_control *) timer->bpf.globals)->triggers[index];
}

/* Forgets the calls that are under way, for when their breakpoints have been off. */
void ptd_call_timer_forget_calls(ptd_call_timer *timer, unsigned index);
/* Whether no breakpoint has seen the call of a message end, or another take its place. */
bool ptd_call_timer_is_open(const ptd_call_timer *timer, const ptd_slow_message *message);
/* Over the calls that have returned, to within 3%. 0 if there is none, or memory is short. */
uint64_t ptd_call_timer_median_ns(const ptd_call_timer *timer, unsigned index, uint64_t *ret_count);
