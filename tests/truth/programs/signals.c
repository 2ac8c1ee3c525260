/* Takes a signal after a system call, a fault that is handled, and one that is not. */
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

#include "work.h"

static sigjmp_buf recovery;
static void (*volatile nowhere)(void);
static volatile int *volatile null;

static void on_user_signal(int number) {
        work(number);
}

static void on_fault(int number) {
        work(number);
        siglongjmp(recovery, 1);
}

int main(void) {
        signal(SIGUSR1, on_user_signal);
        signal(SIGSEGV, on_fault);
        for (int i = 0; i < 3; i++) {
                raise(SIGUSR1);
                if (sigsetjmp(recovery, 1) == 0)
                        *null = 1;
                work(20);
        }
        signal(SIGSEGV, SIG_DFL);
        nowhere();
        return 0;
}
