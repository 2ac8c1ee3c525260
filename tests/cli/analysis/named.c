/* Runs generated code at a fixed address, for which a test writes perf-PID.map.
 * Usage: named [spin|crash]. With an argument it waits for the FIFO "gate" in between. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "probe.h"

typedef void generated(void (*callback)(void));

#define CODE ((char *) 0x70000000)

static const char *action = "";

KEEP static void work(void) {
        for (volatile int i = 0; action[0] == 's' && i < 1000000; i++)
                continue;
        probe();
}

KEEP static void evaluate(void) {
        ((generated *) (CODE + 0x40))(work);
        __asm__ volatile("");
}

int main(int argc, char **argv) {
        /* Calls the next one directly, and then the callback. */
        static const char outer[] = "\x55\x48\x89\xe5\x57\x57\xe8\x15\0\0\0\x5f\x5f\xff\xd7\x5d\xc3";
        /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
        static const char inner[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
        /* Without a frame pointer, as Python's. */
        static const char trampoline[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3";
        static const char fault[] = "\x55\x48\x89\xe5\xc6\x04\x25\0\0\0\0\0";

        if (mmap(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != CODE)
                return 1;
        memcpy(CODE, outer, sizeof(outer));
        memcpy(CODE + 0x20, inner, sizeof(inner));
        memcpy(CODE + 0x40, trampoline, sizeof(trampoline));
        memcpy(CODE + 0x60, fault, sizeof(fault));
        if (argc > 1) {
                action = argv[1];
                fclose(fopen("ready", "w"));
                fgetc(fopen("gate", "r"));
        }
        if (action[0] == 'c')
                ((generated *) (CODE + 0x60))(NULL);
        for (int i = 0; i < 3 || action[0] == 's'; i++)
                ((generated *) CODE)(evaluate);
        return 0;
}
