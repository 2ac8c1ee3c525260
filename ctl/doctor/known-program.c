#include "ctl/doctor/known-program.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "ctl/control/command.h"
#include "lib/base/array.h"

#define NOINLINE __attribute__((noinline))

#define OPERATIONS_PER_ROUND 150
/* Deeper than the hardware's stack of 64 return addresses. */
#define RECURSION_DEPTH 80
#define ROUNDS_BETWEEN_SLEEPS 25
#define STEP_LIMIT 1000000

static volatile uint64_t sink;

/* A round makes every kind of packet: branches, compressed and plain returns, indirect calls, and system
 * calls. It calls no library, whose first call would differ from the rest. */

static NOINLINE uint64_t count_collatz_steps(uint64_t value) {
        uint64_t steps = 0;

        for (value = value % 16 + 1; value > 1; steps++)
                value = value % 2 ? 3 * value + 1 : value / 2;
        return steps;
}

static NOINLINE uint64_t descend(uint64_t depth) {
        if (depth > 0)
                sink += descend(depth - 1);
        return sink;
}

static NOINLINE uint64_t descend_a_little(uint64_t value) {
        return descend(value % 4);
}

static NOINLINE uint64_t enter_kernel(uint64_t value) {
        long result = SYS_getppid;

        if (value % 8 == 0)
                __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
        return value;
}

static NOINLINE void end_round(void) {
        sink = 0;
}

static NOINLINE void run_round(void) {
        static uint64_t (*const volatile operations[])(uint64_t) = { count_collatz_steps, descend_a_little,
                                                                     enter_kernel };
        uint64_t state = 1;

        for (int i = 0; i < OPERATIONS_PER_ROUND; i++) {
                state = state * 6364136223846793005 + 1442695040888963407;
                sink += operations[(state >> 33) % PTD_ELEMENTS(operations)](state >> 40);
        }
        descend(RECURSION_DEPTH);
        end_round();
}

static _Noreturn void run_child(unsigned rounds, bool stepped) {
        /* Through a pointer, so that the compiler cannot call a copy at another address. */
        void (*volatile round)(void) = run_round;

        if (stepped && ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
                _exit(EXIT_FAILURE);
        raise(SIGSTOP);

        for (unsigned i = 1; i <= rounds; i++) {
                round();
                /* Leaves the CPU, so that context switches are tested too. */
                if (i % ROUNDS_BETWEEN_SLEEPS == 0)
                        usleep(1);
        }
        _exit(EXIT_SUCCESS);
}

static int await_stop(pid_t *child) {
        int status;

        if (waitpid(*child, &status, WUNTRACED) < 0)
                return ptd_errno();
        if (WIFSTOPPED(status))
                return 0;

        *child = 0;
        return -EPERM;
}

static int spawn(unsigned rounds, bool stepped, pid_t *child) {
        signal(SIGCHLD, SIG_DFL);
        *child = fork();
        if (*child < 0)
                return ptd_errno();
        if (*child == 0)
                run_child(rounds, stepped);
        return await_stop(child);
}

int ctl_known_program_spawn(unsigned rounds, pid_t *ret, ptd_error *err) {
        PTD_AUTO(ctl_command_abandon) pid_t child = 0;
        int r;

        r = spawn(rounds, false, &child);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot start the test program: %m");

        *ret = PTD_EXCHANGE(child, 0);
        return 0;
}

static int step(pid_t *child, uint64_t *ret_address) {
        struct user_regs_struct registers;
        int r;

        if (ptrace(PTRACE_SINGLESTEP, *child, NULL, NULL) < 0)
                return ptd_errno();
        r = await_stop(child);
        if (r < 0)
                return r;
        if (ptrace(PTRACE_GETREGS, *child, NULL, &registers) < 0)
                return ptd_errno();

        *ret_address = registers.rip;
        return 0;
}

static int step_through_round(pid_t *child, uint64_t **addresses, size_t *count) {
        uint64_t address = 0, *slot;

        for (int i = 0; i < STEP_LIMIT; i++) {
                uint64_t previous = address;
                int r = step(child, &address);

                if (r < 0)
                        return r;
                /* An instruction with a REP prefix traps once per repetition, but retires once. */
                if (address == previous || (*count == 0 && address != (uintptr_t) run_round))
                        continue;

                slot = PTD_APPEND(*addresses, *count);
                if (!slot)
                        return -ENOMEM;
                *slot = address;
                if (address == (uintptr_t) end_round)
                        return 0;
        }
        return -ELOOP;
}

/* On one CPU, a step need not wait for another to wake up. The child inherits this. */
static void stay_on_this_cpu(void) {
        cpu_set_t cpus;

        CPU_ZERO(&cpus);
        CPU_SET(sched_getcpu(), &cpus);
        sched_setaffinity(0, sizeof(cpus), &cpus);
}

int ctl_known_program_step(uint64_t **ret, size_t *ret_count, ptd_error *err) {
        PTD_AUTO(ctl_command_abandon) pid_t child = 0;
        PTD_AUTO(ptd_freep) uint64_t *addresses = NULL;
        size_t count = 0;
        int r;

        stay_on_this_cpu();
        r = spawn(1, true, &child);
        if (r >= 0)
                r = step_through_round(&child, &addresses, &count);
        if (r < 0)
                return ptd_error_set(
                        err, r,
                        "Cannot single-step the test program: %m; run doctor outside a debugger, "
                        "with kernel.yama.ptrace_scope under 2");

        *ret = PTD_STEAL(addresses);
        *ret_count = count;
        return 0;
}
