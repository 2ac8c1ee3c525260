/* Handles signals that it sends itself, and a fault that the handler repairs. */
#include <asm/signal.h>
#include <linux/mman.h>

#include "bare.h"
#include "work.h"

enum {
        PAGE_BYTES = 4096
};

static _Alignas(PAGE_BYTES) volatile char page[PAGE_BYTES];

void return_from_handler(void);
__asm__("return_from_handler: mov $15, %eax; syscall"); /* rt_sigreturn */

static void on_signal(int signal) {
        work((uint32_t) signal, 2);
        system_call(SYS_mprotect, (long) page, PAGE_BYTES, PROT_READ | PROT_WRITE, 0);
}

static void handle(int signal) {
        struct sigaction action = {
                .sa_handler = on_signal,
                .sa_flags = SA_RESTORER,
                .sa_restorer = return_from_handler,
        };

        system_call(SYS_rt_sigaction, signal, (long) &action, 0, sizeof(action.sa_mask));
}

int run(int argc, char **argv) {
        (void) argc;
        (void) argv;

        handle(SIGUSR1);
        handle(SIGSEGV);
        for (unsigned round = 0; round < 3; round++) {
                system_call(SYS_kill, system_call(SYS_getpid, 0, 0, 0, 0), SIGUSR1, 0, 0);
                work(round, 2);
                system_call(SYS_mprotect, (long) page, PAGE_BYTES, PROT_NONE, 0);
                page[0] = 1;
        }
        return 0;
}
