/* Plays a thread's instructions to a PT unit, one per TSC tick, and notes which of them the trace proves. */
#include "tests/truth/tool/replay.h"

#define KERNEL_TICKS 400
#define OVERFLOW_INSTRUCTIONS 60

typedef struct run {
        machine *machine;
        cpu *cpu;
        thread *thread;
        pt_unit *unit;
        bool in_user;
        stretch stretch; /* in progress, if its unit is set */
} run;

static uint64_t clock_of(const run *r) {
        return r->cpu->tsc - r->machine->clock_lag;
}

static uint64_t next_address(const run *r) {
        return instruction_at(r->thread, r->thread->position)->address;
}

static void begin_stretch(run *r) {
        if (r->unit->in_user)
                r->stretch = (stretch){ .from = r->thread->position,
                                        .tsc = clock_of(r),
                                        .unit = r->unit,
                                        .psb_offset = r->unit->psb_offset,
                                        .cpu = r->cpu->id };
}

static void end_stretch(run *r, uint64_t position) {
        r->stretch.to = position;
        if (r->stretch.unit && r->stretch.to > r->stretch.from)
                *APPEND(r->thread->stretches, r->thread->n_stretches) = r->stretch;
        r->stretch.unit = NULL;
}

static void enter_user(run *r) {
        r->cpu->tsc += KERNEL_TICKS + random_below(&r->machine->seed, KERNEL_TICKS);
        unit_advance(r->unit, clock_of(r));
        r->unit->position = r->thread->position;
        if (unit_psb_due(r->unit))
                unit_psb(r->unit, 0);
        unit_enter_user(r->unit, next_address(r));
        r->in_user = true;
        begin_stretch(r);
}

static void interrupt(run *r) {
        if (!r->in_user)
                return;
        unit_interrupt(r->unit, next_address(r));
        end_stretch(r, r->thread->position);
        r->in_user = false;
}

static void check_arrival(const instruction *i, uint64_t target, uint64_t next) {
        if (target != next)
                errx(EXIT_FAILURE, "the log goes from %#" PRIx64 " to %#" PRIx64 ", which the code does not",
                     i->address, next);
}

static void transfer(pt_unit *u, const instruction *i, uint64_t next) {
        uint64_t after = i->address + i->length;

        switch (i->kind) {
        case KIND_OTHER:
                check_arrival(i, after, next);
                break;
        case KIND_BRANCH:
                if (next != after)
                        check_arrival(i, after + i->displacement, next);
                unit_branch(u, next != after);
                break;
        case KIND_CALL:
                /* A call to the next instruction only fetches the address, and is not remembered. */
                if (i->displacement != 0)
                        unit_call(u, after);
                __attribute__((fallthrough));
        case KIND_JUMP:
                check_arrival(i, after + i->displacement, next);
                break;
        case KIND_INDIRECT_CALL:
                unit_call(u, after);
                __attribute__((fallthrough));
        case KIND_INDIRECT_JUMP:
                unit_indirect(u, next);
                break;
        default:
                unit_return(u, next);
        }
}

static void step(run *r) {
        thread *t = r->thread;
        const instruction *i = instruction_at(t, t->position);

        if (i->kind == KIND_INTERRUPTED) {
                /* A fault on the first instruction after the kernel is still seen to begin and end. */
                if (!r->in_user && t->position > 0 &&
                    instruction_at(t, t->position - 1)->kind != KIND_SYSCALL)
                        enter_user(r);
                interrupt(r);
                t->position++;
                return;
        }

        if (!r->in_user)
                enter_user(r);
        else if (unit_psb_due(r->unit)) {
                end_stretch(r, t->position);
                unit_psb(r->unit, i->address);
                begin_stretch(r);
        }

        r->unit->position = ++t->position;
        r->cpu->tsc++;
        unit_advance(r->unit, clock_of(r));
        if (i->kind == KIND_SYSCALL) {
                unit_syscall(r->unit);
                end_stretch(r, t->position);
                r->in_user = false;
        } else
                transfer(r->unit, i, next_address(r));
}

static void run_until(run *r, uint64_t position) {
        while (r->thread->position < position)
                step(r);
}

static void overflow(run *r, uint64_t until) {
        uint64_t length = 1 + random_below(&r->machine->seed, OVERFLOW_INSTRUCTIONS);

        if (!r->unit->in_user)
                return;
        end_stretch(r, r->unit->proven);
        unit_begin_overflow(r->unit);
        run_until(r, PTD_MIN(until, r->thread->position + length));
        unit_end_overflow(r->unit, clock_of(r), r->in_user, r->in_user ? next_address(r) : 0);
        begin_stretch(r);
}

static uint64_t next_accident(run *r, uint64_t mean) {
        return mean ? r->thread->position + 1 + random_below(&r->machine->seed, 2 * mean) : UINT64_MAX;
}

void execute(machine *m, cpu *c, thread *t, pt_unit *unit, uint64_t until) {
        run r = { .machine = m, .cpu = c, .thread = t, .unit = unit };

        m->n_run += until - t->position;
        while (t->position < until) {
                uint64_t interrupt_at = next_accident(&r, settings.interrupts);
                uint64_t overflow_at = next_accident(&r, settings.overflow);

                run_until(&r, PTD_MIN(until, PTD_MIN(interrupt_at, overflow_at)));
                if (t->position == interrupt_at)
                        interrupt(&r);
                else if (t->position == overflow_at)
                        overflow(&r, until);
        }
        interrupt(&r);
}
