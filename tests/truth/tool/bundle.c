/* Sets the machine up, and makes a bundle of what its units wrote. */
#include <fcntl.h>

#include "lib/base/text.h"
#include "tests/truth/tool/replay.h"

#define IDS_PER_LOG 100
#define UPTIME_NS (1000 * PTD_NS_PER_SEC)
#define WALL_CLOCK_NS (1700000000 * PTD_NS_PER_SEC)

static void describe_host(ptd_bundle *b) {
        b->cpu_info.vendor = "GenuineIntel";
        b->cpu_info.family = 6;
        b->cpu_info.model = settings.model;
        b->cpu_info.stepping = 4;

        /* The TSC was running before the kernel was, so zero is just below 2^64, as on real machines. */
        b->conversion = (ptd_tsc_conversion){ .mult = (UINT64_C(10) << 31) / NOMINAL_RATIO, .shift = 31 };
        b->conversion.zero = UPTIME_NS - ptd_tsc_to_ns(&b->conversion, settings.tsc);
        b->timing.nominal_ratio = NOMINAL_RATIO;
        if (!settings.no_mtc) {
                b->timing.mtc_period = settings.mtc_period;
                b->timing.tsc_ctc_numerator = 2 * TSC_PER_CRYSTAL_TICK;
                b->timing.tsc_ctc_denominator = 2;
        }

        b->host.name = "simulated";
        b->recording.name = "truth";
        b->recording.no_return_compression = settings.no_return_compression;
        b->recording.shared = settings.hidden;
        b->recording.start_ns = UPTIME_NS;
        b->trigger.kind = PTD_TRIGGER_MANUAL;
}

static void add_processes(program *p) {
        PTD_FOREACH(t, p->threads, p->n_threads) {
                thread *leader = p->threads;

                while (leader->tid != t->pid)
                        leader++;
                if (t == leader) {
                        t->process = MUST(calloc(1, sizeof(*t->process)));
                        t->process->pid = t->pid;
                        t->process->tasks = MUST(calloc(p->n_threads, sizeof(ptd_task)));
                }
                t->process = MUST(leader->process);
                t->task = &t->process->tasks[t->process->n_tasks++];
                t->task->tid = t->tid;
                if (settings.per_thread)
                        t->unit = MUST(calloc(1, sizeof(*t->unit)));
        }
}

static void load_programs(machine *m, char **paths) {
        int32_t id = IDS_PER_LOG;

        m->programs = MUST(calloc(m->n_programs, sizeof(*m->programs)));
        PTD_FOREACH(p, m->programs, m->n_programs) {
                program_load(p, *paths++, id, m->bundle);
                add_processes(p);
                id += (p->n_threads / IDS_PER_LOG + 1) * IDS_PER_LOG;
        }
}

static ptd_blob borrow(const void *data, size_t offset, size_t size) {
        return (ptd_blob){ .storage = PTD_BLOB_BORROWED,
                           .data = data ? (const uint8_t *) data + offset : NULL,
                           .size = size - offset };
}

static ptd_stream stream_of(pt_unit *u, uint64_t ring_size) {
        if (ring_size && u->size > ring_size)
                u->ring_start = u->size - ring_size;
        return (ptd_stream){ .packets = borrow(u->data, u->ring_start, u->size),
                             .wrapped = u->ring_start > 0 };
}

static void add_cpu(ptd_bundle *b, cpu *c) {
        size_t kept = PTD_MIN(c->n_switches, settings.switch_ring ?: SIZE_MAX);

        *APPEND(b->cpus, b->n_cpus) = (ptd_cpu){
                .id = c->id,
                .stream = stream_of(&c->unit,
                                    c->id == 0 && settings.first_ring ? settings.first_ring : settings.ring),
                .switches = borrow(c->switches, (c->n_switches - kept) * sizeof(switch_record),
                                   c->n_switches * sizeof(switch_record)),
                .switches_wrapped = kept < c->n_switches,
                .running_pid = c->current ? c->current->pid : 0,
                .running_tid = c->current ? c->current->tid : 0,
        };
}

static void take_snapshot(machine *m) {
        ptd_bundle *b = m->bundle;

        PTD_FOREACH(c, m->cpus, settings.cpus) {
                b->timing.reference_tsc = PTD_MAX(b->timing.reference_tsc, c->tsc);
                if (!settings.per_thread)
                        add_cpu(b, c);
        }
        b->recording.end_ns = ptd_tsc_to_ns(&b->conversion, b->timing.reference_tsc);
        b->recording.end_realtime_ns = WALL_CLOCK_NS;
        b->trigger.time_ns = b->trigger.time_ns ?: b->recording.end_ns;

        PTD_FOREACH(p, m->programs, m->n_programs)
                PTD_FOREACH(t, p->threads, p->hidden ? 0 : p->n_threads) {
                        if (t->unit)
                                t->task->stream = stream_of(t->unit, settings.ring);
                        if (t->pid == t->tid)
                                *APPEND(b->processes, b->n_processes) = *t->process;
                }
}

int command_bundle(int argc, char **argv) {
        ptd_error error;

        settings_parse(argc, argv);

        machine m = { .bundle = MUST(ptd_bundle_new()),
                      .n_programs = argc - optind,
                      .cpus = MUST(calloc(settings.cpus, sizeof(cpu))),
                      .seed = settings.seed };

        for (uint32_t i = 0; i < settings.cpus; i++)
                m.cpus[i] = (cpu){ .id = i, .tsc = settings.tsc + 1000 + i };
        describe_host(m.bundle);
        load_programs(&m, argv + optind);
        machine_run(&m);
        take_snapshot(&m);

        if (ptd_bundle_write(m.bundle, AT_FDCWD, settings.output, NULL, &error) < 0)
                errx(EXIT_FAILURE, "%s", error.message);
        truth_write(&m, MUST(ptd_format("%s.truth", settings.output)));
        return 0;
}
