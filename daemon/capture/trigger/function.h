/* The function trigger: hardware breakpoints on the functions' first instructions. */
#pragma once

#include "daemon/capture/trigger/watched.h"

/* The CPU has four debug registers. */
#define PTD_MAX_BREAKPOINTS 4

/* It fires in every process of the target that runs the address, whatever that has mapped there. */
typedef struct ptd_breakpoint {
        uint64_t address; /* 0 if unused */
        ptd_event_set events;
        /* Hits in other code than the function, since a time. */
        unsigned n_strays;
        uint64_t strays_from_ns;
        sd_event_source *mute_timer; /* there while they keep it off */
} ptd_breakpoint;

typedef struct ptd_function_trigger {
        ptd_trigger_context *context;
        ptd_watched *watched;
        ptd_breakpoint *last_stray;
        ptd_breakpoint breakpoints[PTD_MAX_BREAKPOINTS];
        uint64_t holdoff_ns;
        sd_event_source *holdoff_timer; /* there while the breakpoints are off */
} ptd_function_trigger;

void ptd_function_trigger_init(ptd_function_trigger *watch, ptd_trigger_context *context,
                               ptd_watched *watched, const ptd_recorder_options *options);
void ptd_function_trigger_close(ptd_function_trigger *watch);
void ptd_function_trigger_on_hit(ptd_function_trigger *watch, const ptd_hit *hit);
/* The ring had no room for that many records. */
void ptd_function_trigger_on_loss(ptd_function_trigger *watch, uint64_t count);

struct perf_event_attr ptd_breakpoint_attr(const ptd_clock *clock, uint64_t address);
/* Sets a breakpoint wherever a live process has one of the functions. */
int ptd_function_trigger_place(ptd_function_trigger *watch, ptd_error *err);
void ptd_function_trigger_remove_breakpoints(ptd_function_trigger *watch);
size_t ptd_function_trigger_count_breakpoints(const ptd_function_trigger *watch);
