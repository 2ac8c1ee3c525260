/* Writes code into anonymous memory at 0x10000000 and runs it, then does so again with other code. */
#include <linux/mman.h>
#include <linux/time.h>

#include "bare.h"
#include "work.h"

enum {
        CODE_ADDRESS = 0x10000000,
        PAGE_BYTES = 4096
};

static void compile_and_run(const char *code) {
        volatile char *memory = (char *) CODE_ADDRESS;

        while (*code)
                *memory++ = *code++;
        ((void (*)(void)) CODE_ADDRESS)();
        yield();
}

int run(int argc, char **argv) {
        (void) argc;
        (void) argv;

        if (system_call(SYS_mmap, CODE_ADDRESS, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED) != CODE_ADDRESS)
                return 1;

        /* The daemon finds a JIT's names through /proc, so the process must outlast its wake-up. */
        system_call(SYS_nanosleep, (long) &(struct timespec){ .tv_sec = 1 }, 0, 0, 0);
        work(5, 3);
        compile_and_run("\x90\x90\x90\xc3"); /* nop; nop; nop; ret */
        work(6, 3);
        compile_and_run("\x48\x31\xc0\xc3"); /* xor %rax, %rax; ret */
        work(7, 3);
        return 0;
}
