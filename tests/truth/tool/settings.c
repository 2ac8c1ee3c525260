#include "tests/truth/tool/settings.h"

#include <getopt.h>

#define DEFAULT_MODEL 85

bundle_settings settings = {
        .cpus = 1,
        .slice = 2000,
        .seed = 1,
        .mtc_period = 3,
        .tsc = UINT64_C(0x123456789abc),
        .model = DEFAULT_MODEL,
        .repeat = 1,
        .threads = 1,
};

static const struct setting {
        const char *name, *argument;
        uint64_t *number;
        const char *help;
        const char **text;
} table[] = {
#define NUMBER(name, argument, field, help) \
        { name, argument, &settings.field, help, NULL }
#define FLAG(name, field, help) NUMBER(name, NULL, field, help)
#define TEXT(name, argument, field, help) \
        { name, argument, NULL, help, &settings.field }
        TEXT("output", "DIR", output, "the bundle; the truth goes in DIR.truth"),
        NUMBER("cpus", "N", cpus, "simulated CPUs (1)"),
        FLAG("per-thread", per_thread, "one stream for each thread, not for each CPU"),
        FLAG("pinned", pinned, "each thread has a CPU to itself, and no switch record"),
        NUMBER("slice", "N", slice, "mean instructions between context switches (2000)"),
        NUMBER("interrupts", "N", interrupts, "mean instructions between interrupts"),
        NUMBER("seed", "N", seed, "of the schedule"),
        NUMBER("psb-period", "N", psb_period, "a PSB every 2^(N+11) bytes (0)"),
        FLAG("no-tsc", no_tsc, "no timing packets at all"),
        FLAG("no-mtc", no_mtc, "no MTC packets, as LLDB records"),
        NUMBER("mtc-period", "N", mtc_period, "an MTC every 2^N crystal ticks of 100 TSC ticks (3)"),
        FLAG("cyc", cyc, "CYC packets"),
        FLAG("no-return-compression", no_return_compression, "a TIP for every return"),
        FLAG("long-tnt", long_tnt, "up to 47 branches in a packet"),
        FLAG("deferred-tip", deferred_tip, "TIPs wait until the TNT in progress is full"),
        NUMBER("early-tnt", "N", early_tnt,
               "one branch in N writes the TNT in progress, though it is not full"),
        FLAG("pop-returns", pop_returns, "older calls still compress after a return that missed its own"),
        NUMBER("tsc-slip", "N", tsc_slip, "a TSC packet is up to N ticks behind the last MTC"),
        NUMBER("drop-mtc", "N", drop_mtc, "one MTC in N is dropped"),
        NUMBER("tsc-offset", "N", tsc_offset, "packets are N ticks ahead of the kernel, modulo 2^64"),
        NUMBER("habits", "SEED", habits,
               "its low bits choose among eight of these options, and the rest their values"),
        FLAG("pad", pad, "PAD packets here and there"),
        NUMBER("tsc", "N", tsc, "the TSC at the start"),
        NUMBER("model", "N", model, "of the CPU, in family 6 (85)"),
        NUMBER("ring", "BYTES", ring, "keep only the end of each stream"),
        NUMBER("first-ring", "BYTES", first_ring, "the same for CPU 0 alone, as if it were busier"),
        NUMBER("switch-ring", "N", switch_ring, "keep only the last switch records of each CPU"),
        NUMBER("overflow", "N", overflow, "mean instructions between overflows"),
        NUMBER("pause", "N", pause, "recording stands still for a slice, after N instructions"),
        NUMBER("clock-back", "N", clock_back, "the TSC jumps back, after N instructions"),
        TEXT("missing", "TEXT", missing, "leave out the files with TEXT in their path"),
        TEXT("hidden", "TEXT", hidden, "do not name the processes of the logs with TEXT in their path"),
        NUMBER("limit", "N", limit, "use only the first N instructions of each thread"),
        NUMBER("repeat", "N", repeat, "run each log N times over; only for logs of one thread"),
        NUMBER("threads", "N", threads, "cut each log into N threads; only for logs of one thread"),
        NUMBER("shift", "N", shift, "add N to all addresses"),
        FLAG("counts-only", counts_only, "write no lists of addresses"),
};

static _Noreturn void usage(void) {
        fputs("Usage: ptd-truth bundle -o DIR [OPTION...] LOG...\n", stderr);
        PTD_FOREACH(s, table, PTD_ELEMENTS(table))
                fprintf(stderr, "  --%s %-*s%s\n", s->name, 23 - (int) strlen(s->name), s->argument ?: "",
                        s->help);
        exit(2);
}

/* The bits are those of the guest's parameter "habits". */
static void choose_habits(void) {
        uint64_t bits = settings.habits, seed = settings.habits;

        settings.seed = settings.habits;
        settings.model = settings.model != DEFAULT_MODEL ? settings.model : random_below(&seed, 256);
        settings.deferred_tip |= bits & 1;
        settings.early_tnt = 2 * random_below(&seed, 3);
        settings.pop_returns |= bits & 2;
        settings.long_tnt |= bits & 4;
        settings.pad |= bits & 8;
        if (bits & 16)
                settings.tsc_slip = UINT64_C(0x100) << random_below(&seed, 9);
        if (bits & 32)
                settings.drop_mtc = 2 + random_below(&seed, 8);
        if (bits & 64)
                settings.overflow = 300 + random_below(&seed, 3000);
        if (bits & 128)
                settings.tsc_offset = (random_below(&seed, 2000) - 1000) << (10 + random_below(&seed, 24));
}

void settings_parse(int argc, char **argv) {
        struct option options[PTD_ELEMENTS(table) + 1] = { 0 };
        int c, i;

        for (size_t k = 0; k < PTD_ELEMENTS(table); k++)
                options[k] = (struct option){ .name = table[k].name, .has_arg = !!table[k].argument };

        while ((c = getopt_long(argc, argv, "o:", options, &i)) >= 0) {
                if (c == 'o')
                        settings.output = optarg;
                else if (c != 0)
                        usage();
                else if (table[i].text)
                        *table[i].text = optarg;
                else
                        *table[i].number = table[i].argument ? parse_number(optarg) : 1;
        }
        if (!settings.output || optind == argc || !settings.cpus || !settings.slice)
                usage();
        settings.no_mtc |= settings.no_tsc;
        if (settings.habits)
                choose_habits();
}
