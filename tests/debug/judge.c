/* judge BUNDLE CORE VALUES: compares the recovered values with those that single-stepping logged.
 *
 * Every register at every instruction, and the logged word of memory, must be right if it is proven. The
 * shares count the general-purpose registers that instructions read, at the width that they read. */
#include <Zydis/Zydis.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <time.h>

#include "lib/base/units.h"
#include "lib/debug/values/past.h"
#include "lib/symbols/disassemble.h"
#include "tests/truth/tool/values.h"

#define MAX_REPORTS 10

typedef struct tally {
        uint64_t reads, proven, right, wrong;
} tally;

static const size_t distances[] = { 100, 1000, 10000 };
static tally tallies[PTD_ELEMENTS(distances)], probes;
static uint64_t n_compared, n_false_proofs;

static void count(tally *t, ptd_value value, uint64_t truth) {
        t->reads++;
        t->proven += value.grade == PTD_PROVEN;
        t->right += value.grade != PTD_UNKNOWN && value.value == truth;
        t->wrong += value.grade != PTD_UNKNOWN && value.value != truth;
}

static void check_proof(ptd_value value, uint64_t truth, const logged_values *logged, const char *what,
                        uint64_t which) {
        if (value.grade == PTD_PROVEN && value.value != truth && n_false_proofs++ < MAX_REPORTS)
                warnx("thread %" PRIu64 " at %#" PRIx64 ": %s %#" PRIx64 " was %#" PRIx64 ", but %#" PRIx64
                      " is proven",
                      logged->tid, logged->address, what, which, truth, value.value);
}

static void count_read(const ptd_past *past, size_t step, const logged_values *logged, ZydisRegister reg,
                       size_t distance) {
        static const unsigned numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };
        ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
        unsigned width = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH
                                 ? 16
                                 : ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg);
        unsigned number;
        ptd_value value;

        if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
                return;
        number = numbers[whole - ZYDIS_REGISTER_RAX];
        value = ptd_past_register(past, past->model.excerpt.steps[step].thread, step, number, width);
        check_proof(value, logged->registers[number] & ptd_low_bits(width), logged, "part of register",
                    number);
        for (size_t i = 0; i < PTD_ELEMENTS(distances); i++)
                if (distance < distances[i])
                        count(&tallies[i], value, logged->registers[number] & ptd_low_bits(width));
}

/* Padding reads nothing, and neither does clearing a register with itself. */
static bool reads_nothing(const ptd_decoded *d) {
        ZydisMnemonic mnemonic = d->instruction.mnemonic;

        return mnemonic == ZYDIS_MNEMONIC_NOP ||
               ((mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB) &&
                d->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                d->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                d->operands[0].reg.value == d->operands[1].reg.value);
}

static void count_reads(const ptd_past *past, size_t step, const logged_values *logged, size_t distance) {
        const ptd_debuggee *debuggee = past->model.dump->debuggee;
        ptd_location location;
        ptd_decoded decoded;

        ptd_symbols_locate(debuggee->analysis->symbols, debuggee->process, logged->address, 0, &location);
        if (!ptd_location_decode(&location, &decoded) || reads_nothing(&decoded))
                return;
        PTD_FOREACH(operand, decoded.operands, decoded.instruction.operand_count) {
                if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                    operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
                        count_read(past, step, logged, operand->reg.value, distance);
                /* The register behind a hidden memory operand is an operand too. */
                if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                    operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN) {
                        count_read(past, step, logged, operand->mem.base, distance);
                        count_read(past, step, logged, operand->mem.index, distance);
                }
        }
}

static void compare(ptd_past *past, size_t step, const logged_values *logged) {
        size_t thread = past->model.excerpt.steps[step].thread;

        if (past->model.excerpt.steps[step].address != logged->address)
                errx(EXIT_FAILURE, "the history and the log part at %#" PRIx64, logged->address);
        for (unsigned number = 0; number < PTD_ELEMENTS(logged->registers); number++)
                check_proof(ptd_past_register(past, thread, step, number, 64), logged->registers[number],
                            logged, "register", number);
        if (logged->probe_address != 0) {
                ptd_value value = ptd_past_memory(past, thread, step, logged->probe_address, 8);

                check_proof(value, logged->probe_value, logged, "memory at", logged->probe_address);
                count(&probes, value, logged->probe_value);
        }
        count_reads(past, step, logged, n_compared++);
}

/* The history and the log both end at the dump, so each thread's are lined up from there. */
static void compare_all(ptd_past *past, const ptd_blob *file) {
        const ptd_debuggee *debuggee = past->model.dump->debuggee;
        const logged_values *log = (const void *) file->data;
        PTD_AUTO(ptd_freep) size_t *passed = calloc(debuggee->n_threads, sizeof(*passed));
        size_t n_logged = file->size / sizeof(*log);

        for (size_t step = past->model.excerpt.n_steps; passed && step-- > past->model.excerpt.first;) {
                size_t thread = past->model.excerpt.steps[step].thread;
                uint64_t tid = ptd_thread_tid(debuggee->threads[thread].thread);

                if (past->model.excerpt.steps[step].kind != PTD_EXCERPT_INSTRUCTION)
                        continue;
                while (++passed[thread] <= n_logged && log[n_logged - passed[thread]].tid != tid)
                        ;
                if (passed[thread] > n_logged)
                        errx(EXIT_FAILURE, "the log of thread %" PRIu64 " is too short", tid);
                compare(past, step, &log[n_logged - passed[thread]]);
        }
}

static void print_tally(const char *name, const tally *t) {
        printf("%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", name, t->reads, t->proven, t->right,
               t->wrong);
}

int main(int argc, char **argv) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        PTD_AUTO(ptd_analysis_freep) ptd_analysis *analysis = NULL;
        PTD_AUTO(ptd_debuggee_freep) ptd_debuggee *debuggee = NULL;
        PTD_AUTO(ptd_core_freep) ptd_core *core = NULL;
        PTD_AUTO(ptd_dump_freep) ptd_dump *dump = NULL;
        PTD_AUTO(ptd_past_freep) ptd_past *past = NULL;
        PTD_AUTO(ptd_blob_clear) ptd_blob content = { 0 }, values = { 0 };
        uint64_t start_ns;
        ptd_error error;

        if (argc != 4 || ptd_blob_map(&content, AT_FDCWD, argv[2]) < 0 ||
            ptd_blob_map(&values, AT_FDCWD, argv[3]) < 0)
                errx(2, "usage: judge BUNDLE CORE VALUES");
        if (ptd_trace_open(argv[1], NULL, &trace, &error) < 0 ||
            ptd_analysis_new(trace, &analysis, &error) < 0 ||
            ptd_debuggee_new(analysis, NULL, &debuggee, &error) < 0 ||
            ptd_core_new(&content, argv[2], &core, &error) < 0 ||
            ptd_dump_new(core, debuggee, &dump, &error) < 0)
                errx(EXIT_FAILURE, "%s", error.message);

        start_ns = ptd_now_ns(CLOCK_PROCESS_CPUTIME_ID);
        if (ptd_past_new(dump, PTD_PAST_FIRST_STEPS, &past, &error) < 0)
                errx(EXIT_FAILURE, "%s", error.message);
        printf("recovered %zu %" PRIu64 "\n", past->model.excerpt.n_steps,
               ptd_now_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns);

        compare_all(past, &values);
        for (size_t i = 0; i < PTD_ELEMENTS(distances); i++)
                print_tally(i == 0 ? "100" : i == 1 ? "1000" : "10000", &tallies[i]);
        print_tally("memory", &probes);
        if (past->unsound)
                warnx("the proofs contradict each other");
        return n_false_proofs > 0 || past->unsound || n_compared == 0;
}
