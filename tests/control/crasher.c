/* Faults and ends in the ways that real services do. Each argument is an action; see the table at the end.
 */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noipa))
#define BAD_ADDRESS 0x1230
#define PAGE_BYTES 4096
#define HAS_RESTORER 0x04000000

static volatile long work;
/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
static volatile long *volatile quota = (long *) BAD_ADDRESS;

KEPT_APART static long read_quota(void) {
        return *quota;
}

KEPT_APART static void fault(void) {
        work += read_quota();
}

/* Handlers */

KEPT_APART static void check_page(void) {
        work++;
}

/* For longer than a small ring lasts. */
static void write_report(void) {
        static void (*volatile check)(void) = check_page;

        for (long i = strtol(getenv("REPORT_STEPS") ?: "0", NULL, 10); i > 0; i--)
                check();
}

static void raise_again(int number) {
        write_report();
        signal(number, SIG_DFL);
        raise(number);
}

static void fault_again(int number) {
        write_report();
        signal(number, SIG_DFL);
}

static void kill_process(int number) {
        write_report();
        signal(number, SIG_DFL);
        kill(getpid(), number);
        pause();
}

static void give_up(int number) {
        write_report();
        if (number != SIGABRT)
                abort();
}

static void leave(int number) {
        write_report();
        _exit(128 + number);
}

KEPT_APART static void fault_in_handler(int number) {
        volatile int *volatile nowhere = NULL;

        *nowhere = number; /* NOLINT(clang-analyzer-core.NullDereference) */
}

/* Below a buffer that is larger than what ptd copies of a stack. */
static void fault_far_below(int number) {
        char backup[1024 * 1024];

        __asm__ volatile("" : : "r"(backup) : "memory");
        fault_in_handler(number);
        __asm__ volatile("" : : "r"(backup) : "memory");
}

static void handle(void (*handler)(int), int flags) {
        static char stack[64 * 1024];
        struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

        sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGBUS, &action, NULL);
        sigaction(SIGQUIT, &action, NULL);
}

/* Like musl's and Go's, it has no unwind table. */
void return_from_handler(void);
__asm__(".pushsection .text; int3; return_from_handler: mov $15, %rax; syscall; .popsection");

KEPT_APART static void fault_in_bare_handler(void) {
        const struct {
                void (*handler)(int);
                unsigned long flags;
                void (*restorer)(void);
                uint64_t mask;
        } action = { fault_in_handler, HAS_RESTORER, return_from_handler, 0 };

        work += syscall(SYS_rt_sigaction, SIGUSR2, &action, NULL, sizeof(action.mask));
        work += raise(SIGUSR2);
}

/* Faults on purpose */

static sigjmp_buf recovery;
static char *barrier;

static void jump_back(int number) {
        siglongjmp(recovery, number);
}

static void open_barrier(int number) {
        work += number + mprotect(barrier, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

KEPT_APART static void probe_and_jump(void) {
        handle(jump_back, 0);
        if (sigsetjmp(recovery, true) == 0)
                fault();
}

KEPT_APART static void pass_barrier(void) {
        barrier = barrier ?: mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(barrier, PAGE_BYTES, PROT_NONE);
        *(volatile char *) barrier = 1;
}

static void survive(void) {
        for (int i = 0; i < 1000; i++)
                probe_and_jump();
        handle(open_barrier, 0);
        for (int i = 0; i < 1000; i++)
                pass_barrier();
}

/* The frame of the last handler is still there, in a buffer that is never filled. */
KEPT_APART static void abort_below_buffer(void) {
        char buffer[16 * 1024];

        __asm__ volatile("" : : "r"(buffer) : "memory");
        abort();
}

/* Threads */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile pid_t waiter;
static volatile bool spinning;
static int idle_pipe[2];

KEPT_APART static void *wait_for_lock(void *unused) {
        pthread_setname_np(pthread_self(), "locker");
        waiter = gettid();
        pthread_mutex_lock(&lock);
        return unused;
}

KEPT_APART static void *wait_for_input(void *unused) {
        pthread_setname_np(pthread_self(), "reader");
        waiter = gettid();
        work += read(idle_pipe[0], &(char){ 0 }, 1);
        return unused;
}

KEPT_APART static void *spin(void *unused) {
        pthread_setname_np(pthread_self(), "spinner");
        for (spinning = true; spinning;)
                work++;
        return unused;
}

static bool is_in_call(pid_t tid, long number) {
        char path[64], line[16] = "", *end;
        FILE *file;

        snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", tid);
        file = fopen(path, "re");
        if (!file)
                return false;
        work += fread(line, 1, sizeof(line) - 1, file);
        fclose(file);
        return strtol(line, &end, 10) == number && end != line;
}

static void start_waiter(void *(*function)(void *), long call) {
        waiter = 0;
        pthread_create(&(pthread_t){ 0 }, NULL, function, NULL);
        while (!waiter || !is_in_call(waiter, call))
                usleep(1000);
}

static void start_threads(void) {
        pthread_mutex_lock(&lock);
        work += pipe(idle_pipe);
        start_waiter(wait_for_lock, SYS_futex);
        start_waiter(wait_for_input, SYS_read);
        pthread_create(&(pthread_t){ 0 }, NULL, spin, NULL);
        while (!spinning)
                usleep(1000);
}

static void *fault_in_thread(void *unused) {
        fault();
        return unused;
}

static void fault_elsewhere(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, fault_in_thread, NULL);
        pthread_join(thread, NULL);
}

/* Secrets */

static void run(char **actions);

/* Runs the rest with $SECRET all over the stack and in the registers that calls preserve. Its first six
 * bytes also pass for an address. */
KEPT_APART static void with_secret(char **actions) {
        uint64_t secret = 0, copies[512];

        strncpy((char *) &secret, getenv("SECRET") ?: "", sizeof(secret) - 1);
        for (size_t i = 0; i < sizeof(copies) / sizeof(*copies); i++)
                copies[i] = i % 2 ? secret : secret & 0xffffffffffff;
        {
                register uint64_t r12 __asm__("r12") = secret, r13 __asm__("r13") = secret & 0xffffffffffff;

                __asm__ volatile("" : : "r"(copies), "r"(r12), "r"(r13) : "memory");
                if (strcmp(*actions, "fault") == 0)
                        fault();
                run(actions);
                __asm__ volatile("" : : "r"(copies), "r"(r12), "r"(r13) : "memory");
        }
}

/* Others */

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT_APART static long descend(long depth) {
        volatile char frame[200];

        frame[0] = (char) depth;
        return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void overflow(void) {
        work += descend(0);
}

KEPT_APART static void use_much_stack(void) {
        volatile char frame[8192];

        frame[0] = 0;
        work += frame[0];
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT_APART static void descend_to_leaf(void) {
        use_much_stack();
        if (work >= 0)
                descend_to_leaf();
        work++;
}

static void ready(void) {
        sigset_t go;

        sigemptyset(&go);
        sigaddset(&go, SIGUSR1);
        fclose(fopen("ready", "we"));
        sigwait(&go, &(int){ 0 });
}

KEPT_APART static void read_forever(void) {
        int ends[2];

        work += pipe(ends);
        work += read(ends[0], &(char){ 0 }, 1);
}

KEPT_APART static void refuse_to_start(void) {
        exit(3);
}

/* Four workers that all go on at once. */
static void fork_workers(void) {
        int start[2];

        work += pipe(start);
        for (int i = 0; i < 4; i++)
                if (fork() == 0) {
                        close(start[1]);
                        work += read(start[0], &(char){ 0 }, 1);
                        return;
                }
        close(start[1]);
        while (wait(NULL) > 0)
                continue;
        exit(0);
}

/* A child does the rest, and then its parent does the same. */
static void fork_twin(void) {
        if (fork() != 0)
                wait(NULL);
}

static const struct {
        const char *name;
        void (*act)(void);
        void (*handler)(int);
        int flags;
} table[] = {
        { "fault", .act = fault },
        { "fault-elsewhere", .act = fault_elsewhere },
        { "bare-handler", .act = fault_in_bare_handler },
        { "overflow", .act = overflow },
        { "overflow-in-leaf", .act = descend_to_leaf },
        { "abort", .act = abort_below_buffer },
        { "exit", .act = refuse_to_start },
        { "survive", .act = survive },
        { "threads", .act = start_threads },
        { "workers", .act = fork_workers },
        { "twin", .act = fork_twin },
        { "ready", .act = ready }, /* makes that file, and waits for SIGUSR1 */
        { "read", .act = read_forever },
        { "raise-again", .handler = raise_again, .flags = SA_RESTART },
        { "raise-at-once", .handler = raise_again, .flags = SA_NODEFER | SA_ONSTACK },
        { "fault-again", .handler = fault_again },
        { "kill-process", .handler = kill_process, .flags = SA_NODEFER },
        { "give-up", .handler = give_up, .flags = SA_ONSTACK },
        { "leave", .handler = leave, .flags = SA_RESTART },
        { "fault-in-handler", .handler = fault_in_handler },
        { "fault-far-below", .handler = fault_far_below, .flags = SA_NODEFER | (int) SA_RESETHAND },
};

/* NOLINTNEXTLINE(misc-no-recursion) */
static void run(char **actions) {
        for (; *actions; actions++) {
                size_t i = 0;

                if (strcmp(*actions, "secret") == 0 && actions[1]) {
                        with_secret(actions + 1);
                        return;
                }
                while (strcmp(*actions, table[i].name) != 0)
                        if (++i == sizeof(table) / sizeof(*table))
                                exit(99);
                if (table[i].act)
                        table[i].act();
                else
                        handle(table[i].handler, table[i].flags);
        }
}

int main(int argc, char **argv) {
        sigset_t go;

        sigemptyset(&go);
        sigaddset(&go, SIGUSR1);
        sigprocmask(SIG_BLOCK, &go, NULL);
        run(argv + 1);
        return argc < 2;
}
