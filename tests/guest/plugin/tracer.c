#include "tracer.h"

#include "machine.h"

enum {
        BLOCKS_LOST_IN_OVERFLOW = 50,
        HABITUAL_OVERFLOW_PERIOD = 1000,
};

static bool traces_branches(const struct tracer *tracer) {
        return tracer->stream.doorbell->config & CONFIG_BIT_BRANCH;
}

static void write_psb(struct tracer *tracer, const uint64_t *ip) {
        tracer->returns_depth = 0;
        stream_psb(&tracer->stream, ip);
}

void tracer_start(struct tracer *tracer, struct doorbell *doorbell) {
        tracer->enabled = true;
        tracer->returns_depth = 0;
        machine_follow_tsc();
        stream_start(&tracer->stream, doorbell, machine_tsc());

        if (doorbell->begin_with_psb)
                write_psb(tracer, NULL);
        else
                stream_timestamp(&tracer->stream);
}

void tracer_stop(struct tracer *tracer) {
        if (tracer->enabled)
                stream_tick_once(&tracer->stream, machine_tsc());
        tracer->enabled = false;
}

static void push_return(struct tracer *tracer, uint64_t address) {
        tracer->returns[tracer->returns_top++ % RETURN_STACK_SIZE] = address;
        if (tracer->returns_depth < RETURN_STACK_SIZE)
                tracer->returns_depth++;
}

static void write_return(struct tracer *tracer, uint64_t target) {
        bool may_compress =
                tracer->returns_depth > 0 && !(tracer->stream.doorbell->config & CONFIG_BIT_NORETCOMP);

        if (may_compress && tracer->returns[--tracer->returns_top % RETURN_STACK_SIZE] == target) {
                tracer->returns_depth--;
                stream_branch(&tracer->stream, true);
                return;
        }

        /* The manual has such a return use up its call. libipt, and so LLDB, keep the call, and are right
         * only if no older one is relied on. */
        tracer->returns_depth = may_compress && stream_has_habit(&tracer->stream, HABIT_POPPED_RETURN)
                                        ? tracer->returns_depth - 1
                                        : 0;
        stream_ip(&tracer->stream, PACKET_TIP, target);
}

static uint64_t last_instruction(const struct tracer *tracer) {
        return tracer->block_address + tracer->block.last_offset;
}

/* QEMU sometimes leaves a block early and goes on inside it; then the branch has not run yet. */
static void finish_block(struct tracer *tracer, uint64_t destination) {
        uint64_t next = last_instruction(tracer) + tracer->block.last_size;
        uint64_t direct_target = next + (uint64_t) tracer->block.displacement;

        switch ((enum block_end) tracer->block.end) {
        case END_CONDITIONAL:
                if (destination == next || destination == direct_target)
                        stream_branch(&tracer->stream, destination != next);
                break;
        case END_CALL:
                /* A call of the next instruction only reads the IP, and hardware does not stack it. */
                if (destination == direct_target && destination != next)
                        push_return(tracer, next);
                break;
        case END_INDIRECT_CALL:
                push_return(tracer, next);
                stream_target(&tracer->stream, destination);
                break;
        case END_INDIRECT_JUMP:
                stream_target(&tracer->stream, destination);
                break;
        case END_RETURN:
                write_return(tracer, destination);
                break;
        case END_PLAIN:
        case END_SOFTWARE_INTERRUPT:
                break;
        }
}

static void end_overflow(struct tracer *tracer) {
        tracer->blocks_to_lose = 0;
        tracer->returns_depth = 0;
        stream_overflow(&tracer->stream);
}

/* Returns whether the branch that led to this address is lost. */
static bool play_overflow(struct tracer *tracer, uint64_t address) {
        uint64_t period = tracer->stream.doorbell->overflow_period;

        if (period == 0 && stream_has_habit(&tracer->stream, HABIT_OVERFLOW))
                period = HABITUAL_OVERFLOW_PERIOD;
        if (tracer->blocks_to_lose == 0) {
                if (period == 0 || ++tracer->blocks_since_overflow < period)
                        return false;
                tracer->blocks_since_overflow = 0;
                tracer->blocks_to_lose = BLOCKS_LOST_IN_OVERFLOW;
        }

        if (--tracer->blocks_to_lose == 0) {
                end_overflow(tracer);
                stream_ip(&tracer->stream, PACKET_FUP, address);
        }
        return true;
}

static void write_timing(struct tracer *tracer, const uint64_t *ip) {
        stream_advance(&tracer->stream, machine_tsc());
        if (stream_psb_is_due(&tracer->stream))
                write_psb(tracer, ip);
}

void tracer_run_block(struct tracer *tracer, struct block block, uint64_t address) {
        if (!traces_branches(tracer)) {
                write_timing(tracer, NULL);
                return;
        }

        if (!tracer->in_user) {
                write_timing(tracer, NULL);
                if (tracer->stream.doorbell->tsc_on_pge)
                        stream_timestamp(&tracer->stream);
                stream_enter_user(&tracer->stream, address);
        } else if (!play_overflow(tracer, address)) {
                finish_block(tracer, address);
                write_timing(tracer, &address);
        }

        tracer->in_user = true;
        tracer->block = block;
        tracer->block_address = address;
}

/* Returns whether the way into the kernel is traced. An overflow that ends there has no FUP. */
static bool leave_user(struct tracer *tracer) {
        tracer->in_user = false;
        if (tracer->blocks_to_lose == 0)
                return true;

        end_overflow(tracer);
        return false;
}

void tracer_syscall(struct tracer *tracer) {
        if (!leave_user(tracer))
                return;

        stream_advance(&tracer->stream, machine_tsc());
        stream_leave_user(&tracer->stream);
}

static bool is_canonical(uint64_t address) {
        return address >> 47 == 0 || address >> 47 == 0x1ffff;
}

void tracer_interrupt(struct tracer *tracer, uint64_t return_address, bool is_fault) {
        uint64_t last = last_instruction(tracer);
        bool block_faulted = is_fault && return_address >= tracer->block_address && return_address <= last;
        bool is_software = !is_fault && tracer->block.end == END_SOFTWARE_INTERRUPT;
        uint64_t stopped_at = return_address;

        if (!leave_user(tracer))
                return;

        /* Hardware faults on a branch to a non-canonical address; QEMU takes it and faults there. */
        if (is_software || !is_canonical(return_address))
                stopped_at = last;
        else if (!block_faulted)
                finish_block(tracer, return_address);

        stream_advance(&tracer->stream, machine_tsc());
        stream_ip(&tracer->stream, PACKET_FUP, stopped_at);
        stream_leave_user(&tracer->stream);
}
