/* The simulated kernel: it moves threads over the CPUs, and drives the PT units as Linux's driver does. */
#include <linux/perf_event.h>

#include "tests/truth/tool/replay.h"

/* From user mode to the switch, and again back: each about half a microsecond. */
#define SWITCH_TICKS 1000
#define RECORD_TICKS 60
#define CLOCK_JUMP_TICKS 50000

static uint64_t machine_time_ns(const machine *m, uint64_t tsc) {
        return ptd_tsc_to_ns(&m->bundle->conversion, tsc - m->clock_lag);
}

static bool is_runnable(const thread *t) {
        return t->position < t->allowed;
}

static pt_unit *unit_of(cpu *c, thread *t) {
        return t->unit ?: &c->unit;
}

static void spend(machine *m, cpu *c, uint64_t ticks) {
        c->tsc += ticks;
        if (c->current)
                unit_advance(unit_of(c, c->current), c->tsc - m->clock_lag);
}

static void add_mapping(thread *t, const event *e, uint64_t time_ns) {
        *APPEND(t->process->mappings, t->process->n_mappings) = (ptd_mapping){
                .start = e->record->values[0] + settings.shift,
                .end = e->record->values[1] + settings.shift,
                .offset = e->record->values[2],
                .file = e->file,
                .from_ns = time_ns,
        };
}

/* As for the daemon, which hears of no munmap(), only an exec ends a mapping. */
static void apply_event(machine *m, thread *t, const event *e, uint64_t time_ns) {
        const log_record *record = e->record;
        ptd_process *process = t->process;

        switch (record->type) {
        case LOG_NAME:
                t->task->name = (char *) (record + 1);
                if (t->pid == t->tid)
                        process->name = t->task->name;
                break;
        case LOG_MAP:
                add_mapping(t, e, time_ns);
                break;
        case LOG_EXEC:
                PTD_FOREACH(mapping, process->mappings, process->n_mappings)
                        mapping->until_ns = mapping->until_ns ?: time_ns;
                *APPEND(process->execs_ns, process->n_execs) = time_ns;
                break;
        case LOG_SLEEP:
                t->ready_tsc += record->values[0] * NOMINAL_RATIO / 10;
                break;
        case LOG_CRASH:
                m->bundle->trigger = (ptd_trigger_record){ .kind = PTD_TRIGGER_CRASH,
                                                           .pid = t->pid,
                                                           .tid = t->tid,
                                                           .signal = record->values[0],
                                                           .address = record->values[1] + settings.shift,
                                                           .time_ns = time_ns };
                break;
        case LOG_EXIT:
                if (t->exits)
                        t->task->exit_ns = time_ns;
                break;
        }
}

static void allow_until_next_event(program *p) {
        const event *e = p->next_event < p->n_events ? &p->events[p->next_event] : NULL;

        p->n_runnable = 0;
        for (size_t i = 0; i < p->n_threads; i++) {
                thread *t = &p->threads[i];

                t->allowed = t->end;
                if (e && p->timeless)
                        t->allowed = 0;
                else if (e)
                        t->allowed = i < e->n_positions ? PTD_MIN(e->positions[i], t->end) : 0;
                p->n_runnable += is_runnable(t);
        }
}

/* Code changes only while no thread of the program runs, with a margin for the coarse clock. */
static uint64_t stop_the_world(program *p) {
        uint64_t tsc = 0;

        PTD_FOREACH(t, p->threads, p->n_threads)
                tsc = PTD_MAX(tsc, t->ready_tsc);
        if (tsc == 0)
                return 0;
        PTD_FOREACH(t, p->threads, p->n_threads)
                t->ready_tsc = tsc + 2 * SWITCH_TICKS;
        return tsc + SWITCH_TICKS;
}

static void apply_due_events(machine *m, program *p) {
        uint64_t tsc = 0;

        for (allow_until_next_event(p); p->n_runnable == 0 && p->next_event < p->n_events;
             allow_until_next_event(p)) {
                const event *e = &p->events[p->next_event++];
                thread *t = &p->threads[e->thread];
                bool stops_all = e->record->type == LOG_MAP || e->record->type == LOG_EXEC ||
                                 e->record->type == LOG_MEET;

                if (t->position == t->end && t->end < t->n_steps - 1)
                        continue; /* after the --limit */
                if (stops_all && tsc == 0)
                        tsc = stop_the_world(p);
                uint64_t when = stops_all ? tsc : t->ready_tsc;
                apply_event(m, t, e, when ? machine_time_ns(m, when) : 0);
        }
}

static void record_switch(machine *m, cpu *c, const thread *t, const thread *other, bool out) {
        bool dead = out && t->exits && t->position == t->end;
        bool blocked = dead || (t->position > 0 && instruction_at(t, t->position - 1)->kind == KIND_SYSCALL);
        uint16_t preempted = blocked ? 0 : PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;

        spend(m, c, RECORD_TICKS);
        if (settings.pinned)
                return;
        *APPEND(c->switches, c->n_switches) = (switch_record){
                .type = PERF_RECORD_SWITCH_CPU_WIDE,
                .misc = out ? PERF_RECORD_MISC_SWITCH_OUT | preempted : 0,
                .size = sizeof(switch_record),
                .other_pid = other ? other->pid : 0,
                .other_tid = other ? other->tid : 0,
                .pid = dead && t->pid == t->tid ? -1 : t->pid,
                .tid = dead ? -1 : t->tid,
                .time_ns = machine_time_ns(m, c->tsc),
        };
}

/* A CPU's unit runs on through a switch between two traced threads, so no PSB or TSC parts them. */
static void switch_to(machine *m, cpu *c, thread *next) {
        thread *previous = c->current;

        if (previous) {
                spend(m, c, SWITCH_TICKS);
                record_switch(m, c, previous, next, true);
                previous->ready_tsc = PTD_MAX(previous->ready_tsc, c->tsc + RECORD_TICKS);
                if (!next || settings.per_thread)
                        unit_stop(unit_of(c, previous));
        }

        c->current = next;
        if (!next)
                return;
        c->tsc = PTD_MAX(c->tsc, next->ready_tsc);
        if (!unit_of(c, next)->on)
                unit_start(unit_of(c, next), c->tsc - m->clock_lag);
        record_switch(m, c, next, previous, false);
        spend(m, c, SWITCH_TICKS);
}

static uint64_t slice_end(machine *m, const thread *t) {
        uint64_t end = t->position + 1 + random_below(&m->seed, 2 * settings.slice);

        return PTD_MIN(end, t->allowed);
}

/* A snapshot stops and starts the unit from an interrupt, while the thread runs on in between. */
static void run_paused(machine *m, cpu *c, thread *t) {
        ptd_pause *pause = APPEND(m->bundle->pauses, m->bundle->n_pauses);

        spend(m, c, SWITCH_TICKS);
        *pause = (ptd_pause){ .from_ns = machine_time_ns(m, c->tsc),
                              .cause = "a snapshot was taken",
                              .one_cpu = settings.cpus > 1,
                              .cpu = c->id };
        unit_stop(unit_of(c, t));
        execute(m, c, t, unit_of(c, t), slice_end(m, t));
        spend(m, c, SWITCH_TICKS);
        pause->until_ns = machine_time_ns(m, c->tsc);
        unit_start(unit_of(c, t), c->tsc - m->clock_lag);
}

static void run_slice(machine *m, cpu *c, thread *t) {
        if (settings.clock_back && m->n_run >= settings.clock_back && m->clock_lag == 0) {
                m->clock_lag = CLOCK_JUMP_TICKS;
                unit_start(unit_of(c, t), c->tsc - m->clock_lag);
        }
        if (settings.pause && m->n_run >= settings.pause && m->bundle->n_pauses == 0)
                run_paused(m, c, t);
        execute(m, c, t, unit_of(c, t), slice_end(m, t));

        t->ready_tsc = c->tsc;
        if (!is_runnable(t) && --t->program->n_runnable == 0)
                apply_due_events(m, t->program);
}

static cpu *cpu_of(const machine *m, const thread *t) {
        PTD_FOREACH(c, m->cpus, settings.cpus)
                if (c->current == t)
                        return c;
        return NULL;
}

static cpu *earliest_cpu(const machine *m) {
        cpu *earliest = m->cpus;

        PTD_FOREACH(c, m->cpus, settings.cpus)
                if (c->tsc < earliest->tsc)
                        earliest = c;
        return earliest;
}

static void dispatch(machine *m, thread *t, size_t index) {
        cpu *before = cpu_of(m, t);
        cpu *c = settings.pinned ? &m->cpus[index] : earliest_cpu(m);

        /* A thread with a CPU to itself mostly keeps it. */
        if (before && !settings.pinned && random_below(&m->seed, 4) > 0)
                c = before;
        if (before && before != c)
                switch_to(m, before, NULL);
        if (t->ready_tsc > c->tsc + 2 * SWITCH_TICKS && !settings.pinned)
                switch_to(m, c, NULL);

        if (c->current != t)
                switch_to(m, c, t);
        else if (t->ready_tsc > c->tsc)
                spend(m, c, t->ready_tsc - c->tsc);
        run_slice(m, c, t);
}

/* Gives each thread that can run a slice. False once there is none. */
static bool run_round(machine *m) {
        bool ran = false;
        size_t index = 0;

        PTD_FOREACH(p, m->programs, m->n_programs)
                for (thread *t = p->threads; t < p->threads + p->n_threads; t++, index++) {
                        if (settings.pinned && index >= settings.cpus)
                                errx(EXIT_FAILURE, "--pinned needs a CPU for each thread");
                        if (!is_runnable(t))
                                continue;
                        dispatch(m, t, index);
                        ran = true;
                }
        return ran;
}

/* A thread that has crashed, or that the log leaves running, is still on its CPU at the snapshot. */
void machine_run(machine *m) {
        PTD_FOREACH(p, m->programs, m->n_programs)
                apply_due_events(m, p);
        while (run_round(m))
                ;
        PTD_FOREACH(c, m->cpus, settings.cpus) {
                const thread *t = c->current;

                if (t && t->exits && t->tid != m->bundle->trigger.tid && !settings.pinned)
                        switch_to(m, c, NULL);
                spend(m, c, SWITCH_TICKS);
        }
}
