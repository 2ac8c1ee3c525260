/* The host's one copy of stacks.bpf.c, which all recordings share. It is loaded when first needed, and
 * stays. */
#pragma once

#include "daemon/capture/bpf/object.h"
#include "daemon/capture/bpf/stacks-shared.h"

/* Zero all but n_cpus. */
typedef struct ptd_stack_programs {
        size_t n_cpus; /* possible */

        ptd_bpf_object bpf;
        ptd_error refusal; /* why the host does not allow them, once that is known */
        int refusal_code;
        uint64_t slots;        /* in use, as bits */
        struct bpf_link *wake; /* only while a slot is, since every wake-up on the host passes it */
        size_t n_code_pages, rebuild_at_pages;
} ptd_stack_programs;

void ptd_stack_programs_clear(ptd_stack_programs *programs);
/* -EOPNOTSUPP or -EACCES mean that recordings have to do without. */
int ptd_stack_programs_load(ptd_stack_programs *programs, ptd_error *err);

/* Returns its number; -EBUSY if all are taken. */
int ptd_stack_programs_take_slot(ptd_stack_programs *programs, ptd_error *err);
void ptd_stack_programs_free_slot(ptd_stack_programs *programs, unsigned slot);
/* Gives the programs a PERF_COUNT_SW_BPF_OUTPUT event to write to. They hold it until the slot is freed. */
int ptd_stack_programs_set_output(ptd_stack_programs *programs, unsigned slot, unsigned output, int cpu,
                                  int fd);

/* For ptd_thread_moved_ns(), which any thread may call; negative if the programs are not loaded. */
int ptd_stack_programs_threads(const ptd_stack_programs *programs);
/* Since when, on CLOCK_MONOTONIC, a thread has blocked only where it last did. 0 if it has not been seen to
 * block. */
uint64_t ptd_thread_moved_ns(int threads, pid_t tid);

/* Says that a recorded process has code there. */
void ptd_stack_programs_add_code(ptd_stack_programs *programs, uint64_t start, uint64_t end);

/* Once much has gathered in the filter, this starts it anew. list is to call ptd_code_filter_add() for all
 * code that is still mapped. */
typedef void (*ptd_code_lister)(uint8_t *filter, void *userdata);
void ptd_stack_programs_refresh_filter(ptd_stack_programs *programs, ptd_code_lister list, void *userdata);
/* Returns how many pages were new to it. */
size_t ptd_code_filter_add(uint8_t *filter, uint64_t start, uint64_t end);
