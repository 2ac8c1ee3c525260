#include "ctl/doctor/known-program.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "ctl/control/command.h"
#include "lib/base/array.h"

#define NOINLINE __attribute__((noinline))

#define OPERATIONS_PER_ROUND 150
/* Single-stepping is slow, and these rounds are about what happens around them. */
#define OPERATIONS_PER_SHORT_ROUND 20
/* Deeper than the hardware's stack of 64 return addresses. */
#define RECURSION_DEPTH 80
#define ROUNDS_BETWEEN_SLEEPS 25
#define TIDS_BYTES (CTL_N_WORKLOADS * sizeof(pid_t))

typedef uint64_t (*operation)(uint64_t value);

typedef struct worker {
        ctl_workload workload;
        unsigned rounds;
        pid_t *tid;
        cpu_set_t allowed;
        pthread_t thread;
} worker;

/* Jumps to a function by returning to it, as code does that is hardened against Spectre. */
uint64_t ctl_retpoline(uint64_t value, operation function);
__asm__(".pushsection .text\n"
        "ctl_retpoline: call 2f\n"
        "1: pause; lfence; jmp 1b\n"
        "2: mov %rsi, (%rsp); ret\n"
        "ctl_known_crash: ud2\n"
        ".globl ctl_retpoline, ctl_known_crash\n"
        ".hidden ctl_retpoline, ctl_known_crash\n"
        ".popsection");

static _Thread_local pid_t own_pid, own_tid;
static _Thread_local volatile uint64_t sink;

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

static NOINLINE void operate(uint64_t state, unsigned count, bool by_retpoline) {
        static const volatile operation operations[] = { count_collatz_steps, descend_a_little,
                                                         enter_kernel };

        for (unsigned i = 0; i < count; i++) {
                operation next;

                state = state * 6364136223846793005 + 1442695040888963407;
                next = operations[(state >> 33) % PTD_ELEMENTS(operations)];
                sink += by_retpoline ? ctl_retpoline(state >> 40, next) : next(state >> 40);
        }
}

static void run_plain(void) {
        operate(1, OPERATIONS_PER_ROUND, false);
        descend(RECURSION_DEPTH);
        end_round();
}

static void run_sharing(void) {
        operate(2, OPERATIONS_PER_SHORT_ROUND, false);
        end_round();
}

static void run_sharing_too(void) {
        operate(3, OPERATIONS_PER_SHORT_ROUND, false);
        end_round();
}

static void run_migrating(void) {
        operate(4, OPERATIONS_PER_SHORT_ROUND, false);
        end_round();
}

static void run_retpolines(void) {
        operate(5, OPERATIONS_PER_SHORT_ROUND, true);
        end_round();
}

static void on_signal(PTD_UNUSED int number) {
        operate(6, OPERATIONS_PER_SHORT_ROUND / 2, false);
}

static void run_signals(void) {
        long result = SYS_tgkill;

        __asm__ volatile("syscall"
                         : "+a"(result)
                         : "D"(own_pid), "S"(own_tid), "d"(SIGUSR1)
                         : "rcx", "r11", "memory");
        operate(7, OPERATIONS_PER_SHORT_ROUND / 2, false);
        end_round();
}

/* Volatile, so that the compiler cannot call a copy at another address. */
static void (*const volatile rounds[CTL_N_WORKLOADS])(void) = {
        run_plain, run_sharing, run_sharing_too, run_migrating, run_retpolines, run_signals,
};

uint64_t ctl_known_round_start(ctl_workload workload) {
        return (uintptr_t) rounds[workload];
}

uint64_t ctl_known_round_end(void) {
        return (uintptr_t) end_round;
}

void ctl_known_round_run(ctl_workload workload) {
        if (own_tid == 0 && workload == CTL_WORK_SIGNALS) {
                own_pid = getpid();
                own_tid = gettid();
                sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
        }
        rounds[workload]();
}

/* Counts round and round among those that are allowed. */
static void move_to_cpu(const cpu_set_t *allowed, unsigned number) {
        cpu_set_t one;
        int cpu = 0;

        for (number %= CPU_COUNT(allowed); !CPU_ISSET(cpu, allowed) || number-- > 0;)
                cpu++;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof(one), &one);
}

static void *work(void *userdata) {
        worker *self = userdata;
        bool shares = self->workload == CTL_WORK_SHARING || self->workload == CTL_WORK_SHARING_TOO;

        *self->tid = gettid();
        if (shares)
                move_to_cpu(&self->allowed, 0);
        for (unsigned i = 1; i <= self->rounds; i++) {
                ctl_known_round_run(self->workload);
                if (self->workload == CTL_WORK_MIGRATING)
                        move_to_cpu(&self->allowed, i);
                else if (shares && i > 1)
                        sched_yield();
                /* Leaves the CPU, so that context switches are tested too, and a late thread catches up. */
                else if (shares || i % ROUNDS_BETWEEN_SLEEPS == 0)
                        usleep(shares ? 1000 : 1);
        }
        return NULL;
}

static _Noreturn void run_child(const ctl_plan *plan, pid_t *tids) {
        worker workers[CTL_N_WORKLOADS];

        for (ctl_workload i = 0; i < CTL_N_WORKLOADS; i++) {
                workers[i] = (worker){ .workload = i, .rounds = plan->rounds[i], .tid = tids + i };
                if (sched_getaffinity(0, sizeof(workers[i].allowed), &workers[i].allowed) < 0)
                        _exit(EXIT_FAILURE);
        }
        raise(SIGSTOP);

        for (worker *other = workers + 1; other < workers + CTL_N_WORKLOADS; other++)
                if (other->rounds > 0 && pthread_create(&other->thread, NULL, work, other) != 0)
                        _exit(EXIT_FAILURE);
        for (worker *other = workers + 1; other < workers + CTL_N_WORKLOADS; other++)
                if (other->rounds > 0)
                        pthread_join(other->thread, NULL);
        work(workers + CTL_WORK_PLAIN);

        if (plan->crashes) {
                signal(SIGILL, SIG_DFL);
                prctl(PR_SET_DUMPABLE, 0);
                ctl_known_crash();
        }
        _exit(EXIT_SUCCESS);
}

static int spawn(ctl_known_program *program, const ctl_plan *plan) {
        void *shared = mmap(NULL, TIDS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        int status;

        if (shared == MAP_FAILED)
                return ptd_errno();
        program->tids = shared;

        signal(SIGCHLD, SIG_DFL);
        program->pid = fork();
        if (program->pid == 0)
                run_child(plan, program->tids);
        if (program->pid < 0 || waitpid(program->pid, &status, WUNTRACED) < 0)
                return ptd_errno();
        if (WIFSTOPPED(status))
                return 0;
        program->pid = 0;
        return -ECHILD;
}

int ctl_known_program_spawn(ctl_known_program *program, const ctl_plan *plan, ptd_error *err) {
        int r = spawn(program, plan);

        return r < 0 ? ptd_error_set(err, r, "Cannot start the test program: %m") : 0;
}

void ctl_known_program_clear(ctl_known_program *program) {
        ctl_command_abandon(&program->pid);
        if (program->tids)
                munmap(PTD_STEAL(program->tids), TIDS_BYTES);
}
