/* Faults beside two busy threads. Its handler lets them fill any small ring, and then has the fault repeat.
 * The last instruction that retires before the fault is at last_retired. */
#include <asm/signal.h>

#include "thread.h"
#include "work.h"

/* Each takes at least three bytes of the ring. */
#define STEPS 30000

static volatile unsigned steps;

void return_from_handler(void);
__asm__("return_from_handler: mov $15, %eax; syscall"); /* rt_sigreturn */

static NOINLINE void step(void) {
        steps++;
}

static void stay_busy(void) {
        static void (*const volatile next_step)(void) = step;

        for (;;) {
                for (int i = 0; i < 1000; i++)
                        next_step();
                yield();
        }
}

static void let_others_run(unsigned count) {
        for (unsigned until = steps + count; steps < until;)
                yield();
}

static void on_fault(int signal) {
        (void) signal;
        let_others_run(STEPS);
}

static NOINLINE void crash(void) {
        __asm__ volatile("last_retired: xor %%eax, %%eax; movl $1, (%%rax)" : : : "rax", "memory");
}

int run(int argc, char **argv) {
        static _Alignas(16) char stacks[2][STACK_BYTES];
        struct sigaction action = {
                .sa_handler = on_fault,
                .sa_flags = SA_RESTORER | SA_RESETHAND,
                .sa_restorer = return_from_handler,
        };

        system_call(SYS_rt_sigaction, SIGSEGV, (long) &action, 0, sizeof(action.sa_mask));
        start_thread(stacks[0], stay_busy);
        start_thread(stacks[1], stay_busy);
        let_others_run(1);
        work(count_argument(argc, argv, 0), 10);
        crash();
        return 0;
}
