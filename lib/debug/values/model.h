/* An excerpt as terms and relations: what each instruction did to registers, and which memory it touched.
 * Loads are not yet tied to stores; memory.h does that. */
#pragma once

#include "lib/debug/solver/solver.h"
#include "lib/debug/values/excerpt.h"

/* After DWARF's sixteen. */
#define PTD_REGISTER_FS_BASE 16
#define PTD_MODELLED_REGISTERS 17

typedef enum ptd_access_kind {
        PTD_ACCESS_LOAD,
        PTD_ACCESS_STORE,
        PTD_ACCESS_LIKELY_STORE, /* surely a store, and most likely of that value */
        PTD_ACCESS_BLOCK,        /* stores `count` elements of unknown content */
        PTD_ACCESS_MAYBE,        /* may store somewhere in such a block, or without an address anywhere */
} ptd_access_kind;

typedef struct ptd_memory_access {
        ptd_term address;
        int32_t displacement;
        union {
                ptd_term value; /* PTD_NO_TERM if it is not modelled */
                ptd_term count;
        };
        uint32_t step; /* the number of steps, for one that comes after them all */
        uint32_t thread;
        uint16_t size; /* of the value, which is at most 8 bytes, or of an element */
        uint8_t kind;
        bool stack_operation : 1; /* a push, pop, call or return */
        bool masked : 1;          /* a mask may have kept it from some or all of the bytes */
} ptd_memory_access;

typedef struct ptd_assignment {
        uint32_t step; /* the first one that finds the term in the register */
        ptd_term term;
} ptd_assignment;

typedef struct ptd_register_history {
        ptd_assignment *assignments;
        size_t count;
} ptd_register_history;

typedef struct ptd_thread_model {
        ptd_register_history registers[PTD_MODELLED_REGISTERS];
        uint32_t *steps; /* its own, but for gaps */
        size_t n_steps;
} ptd_thread_model;

typedef struct ptd_time_span {
        uint64_t from_ns, until_ns;
} ptd_time_span;

/* Two terms that are the same unless the program does something unusual. */
typedef struct ptd_assumption {
        ptd_term a, b;
} ptd_assumption;

typedef struct ptd_model {
        const ptd_dump *dump;
        ptd_excerpt excerpt;
        ptd_solver solver;
        ptd_thread_model *threads;
        /* For each step: the term that decided a branch, or gave an indirect one its target. */
        ptd_term *deciders;
        ptd_memory_access *accesses; /* in the order of the steps */
        size_t n_accesses;
        ptd_assumption *assumptions;
        size_t n_assumptions;

        ptd_time_span *blind_spans; /* in which a thread may have run unseen; sorted and apart */
        size_t n_blind_spans;
        /* Two threads' instructions that are closer in time than this may have run in either order. */
        uint64_t race_ns;
        size_t mappings_settled; /* the first step after the last one that may have changed a mapping */
} ptd_model;

void ptd_model_clear(ptd_model *model);

/* What was in a register before a step; PTD_NO_TERM if the excerpt does not say. */
ptd_term ptd_model_register(const ptd_model *model, size_t thread, size_t step, unsigned number);

/* For the end too. */
static inline uint64_t ptd_model_time_ns(const ptd_model *model, size_t step) {
        const ptd_excerpt *excerpt = &model->excerpt;

        return excerpt->n_steps > 0 ? excerpt->steps[PTD_MIN(step, excerpt->n_steps - 1)].time_ns : 0;
}

/* The first access of a step or a later one. */
size_t ptd_model_first_access(const ptd_model *model, size_t step);
