/* One CPU's PT unit. It learns how a block ended from the address at which the CPU goes on. */
#pragma once

#include "block.h"
#include "stream.h"

enum {
        RETURN_STACK_SIZE = 64
};

struct tracer {
        struct stream stream;
        bool enabled;

        bool in_user;
        struct block block; /* The one that is running. */
        uint64_t block_address;

        uint64_t returns[RETURN_STACK_SIZE];
        unsigned returns_top;
        unsigned returns_depth;

        uint64_t blocks_since_overflow;
        unsigned blocks_to_lose;
};

void tracer_start(struct tracer *tracer, struct doorbell *doorbell);
void tracer_stop(struct tracer *tracer);

/* A block of user code is about to run. Only for an enabled tracer. */
void tracer_run_block(struct tracer *tracer, struct block block, uint64_t address);

/* User code has entered the kernel. Only while in_user is set. */
void tracer_syscall(struct tracer *tracer);
void tracer_interrupt(struct tracer *tracer, uint64_t return_address, bool is_fault);
