/* mishaps NAME: comes to grief in the way of that name. The tests find lines by their comments. */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "probe.h"

static void (*volatile callback)(void);

static inline __attribute__((always_inline)) void notify(void) {
        callback(); /* null call */
}

KEEP static void null(void) {
        probe();
        notify();
        NO_TAIL_CALL();
}

/* Overwrites its saved frame pointer and its return address. */
KEEP static void overrun(uintptr_t value) {
        volatile uintptr_t *frame = __builtin_frame_address(0);

        frame[0] = frame[1] = value;
}

KEEP static void smash(void) {
        overrun(0x41414141); /* smashed call */
        NO_TAIL_CALL();
}

KEEP static void smash_wide(void) {
        overrun(0x4141414141414141);
        NO_TAIL_CALL();
}

KEEP static void store(void) {
        static int *volatile nowhere;

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the crash is what it is for. */
        *nowhere = 7; /* bad store */
}

KEEP static void smash_into_code(void) {
        overrun((uintptr_t) store);
        NO_TAIL_CALL();
}

KEEP static void give_up(void) {
        while (sink < 3)
                probe();
        abort(); /* abort */
}

KEEP static void insist(void) {
        assert(sink == 42);
}

KEEP static void overfill(void) {
        static volatile size_t size = 32;
        char buffer[16];

        memset(buffer, 'A', size);
        sink = (unsigned char) buffer[1];
}

KEEP static void on_fault(int number) {
        sink = number;
        abort();
}

KEEP static void handled(void) {
        signal(SIGSEGV, on_fault);
        null();
        NO_TAIL_CALL();
}

KEEP static void stuck(void) {
        for (;;)
                ;
}

KEEP static void sink_deep(void) {
        if (++sink < 10000)
                sink_deep();
        else
                store();
        NO_TAIL_CALL();
}

KEEP static void *wait_for_ever(void *unused) {
        prctl(PR_SET_NAME, "\033[2Jnap\xff");
        pause(); /* pause */
        return unused;
}

KEEP static void *spin_on_flag(void *unused) {
        while (!sink) /* spin */
                ;
        return unused;
}

KEEP static void spin(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, wait_for_ever, NULL);
        pthread_create(&thread, NULL, spin_on_flag, NULL);
        pthread_join(thread, NULL);
        NO_TAIL_CALL();
}

KEEP static void copy(void) {
        static volatile char bytes[1 << 20];

        for (size_t i = 0; i < sizeof(bytes); i++)
                bytes[i] = 1;
}

KEEP static void hostile(void) __asm__("\"</script>\033[31m\xff\"");
KEEP static void hostile(void) {
        store();
        NO_TAIL_CALL();
}

int main(int argc, char **argv) {
        static const struct {
                const char *name;
                void (*run)(void);
        } ways[] = {
                { "null", null },       { "smash", smash },         { "smash_wide", smash_wide },
                { "store", store },     { "give_up", give_up },     { "smash_into_code", smash_into_code },
                { "insist", insist },   { "spin", spin },           { "copy", copy },
                { "hostile", hostile }, { "sink_deep", sink_deep }, { "overfill", overfill },
                { "handled", handled }, { "stuck", stuck },
        };

        for (size_t i = 0; argc > 1 && i < sizeof(ways) / sizeof(*ways); i++)
                if (strcmp(argv[1], ways[i].name) == 0)
                        ways[i].run();
        return 0;
}
