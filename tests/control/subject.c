/* A program to record. It carries out its arguments in order: see actions[]. */
#include <ptd/trigger.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

#include "lib/base/units.h"

#define WORK_NS (30 * PTD_NS_PER_MSEC)

static volatile uint64_t sink;
static int *volatile nowhere;
static sigjmp_buf recovery;

/* LeakSanitizer would start a second process at exit, which a recording would then list. */
PTD_PUBLIC int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void) {
        return 1;
}

static void work(void) {
        uint64_t end_ns = ptd_now_ns(CLOCK_THREAD_CPUTIME_ID) + WORK_NS;

        while (ptd_now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
                for (int i = 0; i < 10000; i++)
                        sink += i;
}

static void *work_for_ever(void *unused) {
        for (;;) {
                work();
                usleep(30000);
        }
        return unused;
}

static void start_thread(void) {
        pthread_t thread;

        if (pthread_create(&thread, NULL, work_for_ever, NULL) != 0)
                exit(EXIT_FAILURE);
}

static void say_ready(void) {
        fclose(fopen("ready", "we"));
}

static void await_signal(void) {
        sigset_t set;

        sigemptyset(&set);
        sigaddset(&set, SIGUSR1);
        while (sigwaitinfo(&set, NULL) < 0)
                continue;
}

__attribute__((no_sanitize("undefined"))) static void fault(void) {
        *nowhere = 1;
}

static void crash(void) {
        signal(SIGSEGV, SIG_DFL);
        fault();
}

static void recover(int signal_number) {
        siglongjmp(recovery, signal_number);
}

static void survive_fault(void) {
        signal(SIGSEGV, recover);
        if (sigsetjmp(recovery, 1) == 0)
                fault();
}

static void handle_request(void) {
        sink++;
}

static void call_library(void) {
        sink += getppid();
}

static void trigger(void) {
        ptd_trigger(getenv("REASON"));
}

static const struct {
        const char *name;
        void (*run)(void);
} actions[] = {
        { "work", work },              /* for 30 ms */
        { "thread", start_thread },    /* which works half the time */
        { "ready", say_ready },        /* makes a file of that name */
        { "wait", await_signal },      /* for SIGUSR1 */
        { "crash", crash },            /* with SIGSEGV */
        { "abort", abort },            /* with SIGABRT */
        { "survive", survive_fault },  /* a handled SIGSEGV */
        { "request", handle_request }, /* a function of its own */
        { "getppid", call_library },   /* a function of libc */
        { "trigger", trigger },        /* ptd_trigger($REASON) */
};

int main(int argc, char **argv) {
        sigset_t set;

        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        sigemptyset(&set);
        sigaddset(&set, SIGUSR1);
        sigprocmask(SIG_BLOCK, &set, NULL);

        for (int i = 1; i < argc; i++) {
                size_t a = 0;

                while (a < PTD_ELEMENTS(actions) && !ptd_streq(argv[i], actions[a].name))
                        a++;
                if (a == PTD_ELEMENTS(actions))
                        return 2;
                actions[a].run();
        }
        return EXIT_SUCCESS;
}
