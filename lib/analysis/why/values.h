/* What a core dump adds to a summary: where the bad value came from, and the frames' arguments. lib/debug
 * works them out, and values.c shows them. Whatever is here and not proven is assumed. */
#pragma once

#include "lib/analysis/stack/backtrace.h"
#include "lib/analysis/why/symbol-context.h"

#define PTD_MAX_ORIGINS 8

typedef struct ptd_shown_value {
        char text[24]; /* empty if it is unknown */
        bool proven;
} ptd_shown_value;

typedef enum ptd_origin_action {
        PTD_ORIGIN_STORED,
        PTD_ORIGIN_COMPUTED,  /* from another value */
        PTD_ORIGIN_SET,       /* in a register, as "return NULL" does */
        PTD_ORIGIN_RETURNED,  /* by a library's function */
        PTD_ORIGIN_RECEIVED,  /* from the kernel */
        PTD_ORIGIN_LOADED,    /* from memory to which no store was found */
        PTD_ORIGIN_LEFT,      /* on the stack, by an earlier call */
        PTD_ORIGIN_ALLOCATED, /* and not written since */
        PTD_ORIGIN_FREED,
} ptd_origin_action;

/* A place that the bad value came through. */
typedef struct ptd_origin {
        ptd_origin_action action;
        ptd_thread *thread;
        uint64_t id, time_ns;
        ptd_symbol_context context; /* in the program's own code, where that called a library */
        ptd_symbol_context caller;  /* of a wrapper around free() or malloc(); zeroed for all others */
        ptd_phrase via;             /* the function that it called then, or empty */
        ptd_phrase name;            /* of what held the value, or empty */
        ptd_shown_value value;
        bool proven;     /* the way from here to the crash */
        bool of_address; /* it is not the bad value, but what chose the address that it was loaded from */
} ptd_origin;

typedef struct ptd_argument {
        const char *name;
        ptd_shown_value value;
        bool at_entry; /* the function has not kept it, and this is what it was called with */
} ptd_argument;

typedef struct ptd_frame_arguments {
        const ptd_function *function;
        ptd_argument *arguments;
        size_t count;
} ptd_frame_arguments;

/* A zeroed one is empty. */
typedef struct ptd_why_values {
        ptd_thread *thread; /* the event's */
        ptd_phrase explanation;
        const char *finding;                 /* a stable name, or NULL if no value is to blame */
        ptd_origin origins[PTD_MAX_ORIGINS]; /* newest first */
        size_t n_origins;
        ptd_frame_arguments *frames; /* innermost first */
        size_t n_frames;
        uint64_t n_recovered; /* instructions */
        const char *caveat;   /* why less than usual is proven, as a clause; or NULL */
} ptd_why_values;

void ptd_why_values_clear(ptd_why_values *values);

/* Each of these does nothing if values is NULL. zero_ns is what times count from. */
void ptd_why_values_print(const ptd_why_values *values, uint64_t zero_ns, const char *heading,
                          const char *plain, FILE *file);
/* Adds members to the open object. */
void ptd_why_values_json(const ptd_why_values *values, uint64_t zero_ns, ptd_json *json);
/* The same for one frame of the event's stack. */
void ptd_why_arguments_append(const ptd_why_values *values, const ptd_frame_list *stack, size_t frame,
                              ptd_phrase *note);
void ptd_why_arguments_json(const ptd_why_values *values, const ptd_frame_list *stack, size_t frame,
                            ptd_json *json);
