/* Random programs, run by a simple model of the hardware. */
#pragma once

#include "tests/unit/decode/made.h"

#define MACHINE_BASE UINT64_C(0x7f1200400000)
#define N_INSTRUCTIONS 300
#define N_STEPS 4000

typedef enum operation {
        OP_PLAIN,
        OP_BRANCH,
        OP_JUMP,
        OP_CALL,
        OP_RETURN,
        OP_INDIRECT_JUMP,
        OP_INDIRECT_CALL,
        OP_SYSCALL,
} operation;

typedef struct machine {
        uint64_t seed;
        struct {
                operation operation;
                unsigned offset, target;
        } program[N_INSTRUCTIONS + 1];
        uint8_t code[N_INSTRUCTIONS * 10];

        made_stream stream;
        unsigned at, calls[64], n_calls;
        uint64_t bits, last_address, time_ns;
        unsigned n_bits;
        bool defers, counts_cycles;
        uint64_t deferred[N_STEPS]; /* targets that wait for the TNT in progress */
        unsigned n_deferred;

        bool is_shared;
        int32_t tid;
        ptd_switch switches[2 * N_STEPS + 1];
        size_t n_switches;

        uint64_t ran[N_STEPS];
        int32_t ran_by[N_STEPS];
        size_t n_ran;
} machine;

/* A number below count. */
unsigned machine_pick(machine *m, unsigned count);
/* How many seeds to try; PTD_TEST_ROUNDS asks for more. */
unsigned machine_rounds(void);

/* Thread 10, with a stream of its own. With an even seed, targets are deferred. */
ptd_bundle *machine_run_alone(machine *m, uint64_t seed);
/* Threads 10 to 12 take turns on a CPU, and return from each other's calls. */
ptd_bundle *machine_run_shared(machine *m, uint64_t seed, bool defers_targets);
/* Checks that the threads' instructions are the ones that they ran. */
void machine_check_exact(const machine *m, const ptd_bundle *bundle);

/* Checks that what lies between two gaps of the only thread ran so, and in that order. Returns how much
 * there is. */
size_t machine_check_nothing_invented(const machine *m, const ptd_bundle *bundle);

/* Changes that many bytes. */
void machine_damage(machine *m, ptd_blob *blob, unsigned count);
