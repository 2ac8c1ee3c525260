#include "ctl/doctor/single-step.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "ctl/control/command.h"
#include "lib/base/array.h"

#define STEP_LIMIT 1000000

static _Noreturn void run_child(ctl_workload workload) {
        /* Whatever is set up on the first call is not worth stepping through. */
        ctl_known_round_run(workload);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
                _exit(EXIT_FAILURE);
        raise(SIGSTOP);
        ctl_known_round_run(workload);
        _exit(EXIT_SUCCESS);
}

/* Returns the signal that stopped it. */
static int await_stop(pid_t *child) {
        int status;

        if (waitpid(*child, &status, WUNTRACED) < 0)
                return ptd_errno();
        if (WIFSTOPPED(status))
                return WSTOPSIG(status);

        *child = 0;
        return -EPERM;
}

static int step(pid_t *child, long signal_to_deliver, uint64_t *ret_address) {
        struct user_regs_struct registers;
        int r;

        if (ptrace(PTRACE_SINGLESTEP, *child, NULL, signal_to_deliver) < 0)
                return ptd_errno();
        r = await_stop(child);
        if (r < 0)
                return r;
        if (ptrace(PTRACE_GETREGS, *child, NULL, &registers) < 0)
                return ptd_errno();

        *ret_address = registers.rip;
        return r;
}

static int step_through_round(pid_t *child, uint64_t start, uint64_t **addresses, size_t *count) {
        uint64_t address = 0, *slot;
        int stop = SIGTRAP;

        for (int i = 0; i < STEP_LIMIT; i++) {
                uint64_t previous = address;

                stop = step(child, stop == SIGUSR1 ? stop : 0, &address);
                if (stop < 0)
                        return stop;
                /* The instruction that was due runs only after the handler. */
                if (stop == SIGUSR1 && address == previous && *count > 0)
                        --*count;
                /* An instruction with a REP prefix traps once per repetition, but retires once. */
                if (stop != SIGTRAP || address == previous || (*count == 0 && address != start))
                        continue;

                slot = PTD_APPEND(*addresses, *count);
                if (!slot)
                        return -ENOMEM;
                *slot = address;
                if (address == ctl_known_round_end())
                        return 0;
        }
        return -ELOOP;
}

static int step_child(ctl_workload workload, uint64_t **addresses, size_t *count) {
        PTD_AUTO(ctl_command_abandon) pid_t child = fork();
        int r;

        if (child < 0)
                return ptd_errno();
        if (child == 0)
                run_child(workload);
        r = await_stop(&child);
        return r < 0 ? r : step_through_round(&child, ctl_known_round_start(workload), addresses, count);
}

int ctl_single_step_round(ctl_workload workload, ctl_stepped_round *round, ptd_error *err) {
        PTD_AUTO(ptd_freep) uint64_t *addresses = NULL;
        cpu_set_t allowed, here;
        size_t count = 0;
        int r;

        if (round->addresses)
                return 0;

        /* On one CPU, a step need not wait for another to wake up. The child inherits this. */
        CPU_ZERO(&here);
        CPU_SET(sched_getcpu(), &here);
        sched_getaffinity(0, sizeof(allowed), &allowed);
        sched_setaffinity(0, sizeof(here), &here);
        r = step_child(workload, &addresses, &count);
        sched_setaffinity(0, sizeof(allowed), &allowed);
        if (r < 0)
                return ptd_error_set(
                        err, r,
                        "Cannot single-step the test program: %m; run doctor outside a debugger, "
                        "with kernel.yama.ptrace_scope under 2");

        *round = (ctl_stepped_round){ PTD_STEAL(addresses), count };
        return 0;
}
