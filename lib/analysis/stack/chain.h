/* The call stack of a sample or a wait. */
#pragma once

#include "lib/analysis/stack/analysis.h"

#define PTD_MAX_CHAIN 512

typedef struct ptd_chain_link {
        const ptd_function *function;
        uint64_t address; /* of the instruction, or in a caller of the call's last byte */
} ptd_chain_link;

typedef struct ptd_call_chain {
        size_t count;
        bool whole;                          /* it is known to reach the thread's first function */
        ptd_chain_link links[PTD_MAX_CHAIN]; /* innermost first */
} ptd_call_chain;

/* The places must be those of the sample's process and time. */
void ptd_chain_of_sample(ptd_places *places, const ptd_sample *sample, ptd_call_chain *ret);

/* The others leave the chain empty where the bundle has no stack. */
void ptd_chain_of_stack(ptd_symbols *symbols, const ptd_process *process, uint64_t time_ns,
                        ptd_packed_stack stack, ptd_call_chain *ret);
void ptd_chain_of_state(const ptd_analysis *analysis, const ptd_thread *thread, ptd_call_chain *ret);
/* Where the thread left the CPU. */
void ptd_chain_of_wait(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_off_cpu *interval,
                       ptd_call_chain *ret);

/* The thread's state if that was taken during the interval, or NULL. */
const ptd_task_state *ptd_wait_state(const ptd_analysis *analysis, const ptd_thread *thread,
                                     const ptd_off_cpu *interval);
/* Whether the thread, which had not exited, was still waiting when the event came or the recording ended. */
bool ptd_wait_reaches_event(const ptd_analysis *analysis, const ptd_thread *thread,
                            const ptd_off_cpu *interval);
