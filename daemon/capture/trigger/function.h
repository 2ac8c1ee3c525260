/* The function trigger: hardware breakpoints on the functions' first instructions. */
#pragma once

#include "daemon/capture/trigger/hit.h"

/* The CPU has four debug registers. */
#define PTD_MAX_BREAKPOINTS 4

typedef struct ptd_watched_function {
        char *name, *path, *build_id;
        uint64_t offset;
} ptd_watched_function;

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
        ptd_watched_function *functions;
        size_t n_functions;
        ptd_breakpoint breakpoints[PTD_MAX_BREAKPOINTS];
        uint64_t holdoff_ns;
        sd_event_source *holdoff_timer; /* there while the breakpoints are off */
} ptd_function_trigger;

int ptd_function_trigger_init(ptd_function_trigger *watch, ptd_trigger_context *context,
                              const ptd_recorder_options *options, ptd_error *err);
void ptd_function_trigger_close(ptd_function_trigger *watch);
void ptd_function_trigger_on_hit(ptd_function_trigger *watch, const ptd_hit *hit);

struct perf_event_attr ptd_breakpoint_attr(const ptd_clock *clock, uint64_t address);
/* Sets a breakpoint wherever a live process has one of the functions. */
int ptd_function_trigger_place(ptd_function_trigger *watch, ptd_error *err);
void ptd_function_trigger_remove_breakpoints(ptd_function_trigger *watch);
size_t ptd_function_trigger_count_breakpoints(const ptd_function_trigger *watch);
