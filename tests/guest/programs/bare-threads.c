/*
 * bare-threads GATE: starts a thread, and both wait until GATE can be opened (a FIFO, say). Then it starts
 * another, and all three do different work and exit.
 */
#include <linux/sched.h>

#include "bare.h"
#include "work.h"

enum {
        STACK_BYTES = 1 << 16
};

static const char *gate;

/* The new thread pops its function off its stack. */
static void start_thread(char *stack, void (*function)(void)) {
        const long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
        void (**top)(void) = (void (**)(void))(stack + STACK_BYTES) - 2;
        long result = SYS_clone;

        *top = function;
        __asm__ volatile("syscall; test %%eax, %%eax; jnz 1f; pop %%rax; jmp *%%rax; 1:"
                         : "+a"(result)
                         : "D"(flags), "S"(top)
                         : "rcx", "r11", "memory");
}

static void work_and_exit(uint32_t seed) {
        for (uint32_t round = 0; round < 5; round++) {
                work(seed + round, 2);
                yield();
        }
        system_call(SYS_exit, 0, 0, 0, 0);
}

static void early_thread(void) {
        system_call(SYS_open, (long) gate, 0, 0, 0);
        work_and_exit(100);
}

static void late_thread(void) {
        work_and_exit(200);
}

int run(int argc, char **argv) {
        static _Alignas(16) char stacks[2][STACK_BYTES];

        gate = argv[argc - 1];
        start_thread(stacks[0], early_thread);
        system_call(SYS_open, (long) gate, 0, 0, 0);
        start_thread(stacks[1], late_thread);
        work_and_exit(300);
        return 0;
}
