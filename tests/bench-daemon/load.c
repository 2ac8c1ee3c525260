/* The programs of the daemon's benchmark. See usage(). */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <time.h>

#include "lib/base/array.h"
#include "lib/base/units.h"

#define COPIES 11

static volatile uint64_t sink;

static int usage(void) {
        fputs("load switch MS    prints the nanoseconds that two threads on one CPU take to swap a byte\n"
              "load edge MS DIR  the same for two processes, of which one is in that cgroup\n"
              "load busy         computes and switches on every CPU, for ever\n"
              "load copy BYTES   prints the nanoseconds of a memcpy\n"
              "load crash        prints its thread and the last instruction that it will retire; faults\n",
              stderr);
        return 2;
}

static void pin(int cpu) {
        cpu_set_t set;

        CPU_ZERO(&set);
        CPU_SET(cpu, &set);
        sched_setaffinity(0, sizeof(set), &set);
}

static void compute(int steps) {
        for (int i = 0; i < steps; i++)
                sink += i;
}

typedef struct pair {
        int there[2], back[2];
} pair;

static void *echo(void *userdata) {
        const pair *p = userdata;
        char byte;

        while (read(p->there[0], &byte, 1) == 1 && write(p->back[1], &byte, 1) == 1)
                continue;
        return NULL;
}

/* The other thread inherits the caller's CPU, and lives as long as the process. */
static pair *pair_new(void) {
        pair *p = malloc(sizeof(*p));
        pthread_t thread;

        if (!p || pipe(p->there) < 0 || pipe(p->back) < 0 || pthread_create(&thread, NULL, echo, p) != 0)
                err(EXIT_FAILURE, "Cannot start a pair of threads");
        return p;
}

static void swap_byte(const pair *p) {
        char byte = 0;

        if (write(p->there[1], &byte, 1) != 1 || read(p->back[0], &byte, 1) != 1)
                err(EXIT_FAILURE, "Cannot swap a byte");
}

static uint64_t cpu_time_ns(pid_t other) {
        clockid_t clock;

        return ptd_now_ns(CLOCK_PROCESS_CPUTIME_ID) +
               (other && clock_getcpuclockid(other, &clock) == 0 ? ptd_now_ns(clock) : 0);
}

/* In CPU time, which includes the kernel's work at each switch but not other programs' turns. */
static void time_swaps(const pair *p, pid_t other, uint64_t duration_ms) {
        uint64_t start_ns = cpu_time_ns(other), spent_ns, swaps = 0;

        do {
                for (int i = 0; i < 100; i++, swaps++)
                        swap_byte(p);
                spent_ns = cpu_time_ns(other) - start_ns;
        } while (spent_ns < duration_ms * PTD_NS_PER_MSEC);
        printf("%" PRIu64 "\n", spent_ns / swaps);
}

static void time_switches(uint64_t duration_ms) {
        pin(sched_getcpu());
        time_swaps(pair_new(), 0, duration_ms);
}

/* Every switch then starts or stops the cgroup's events. */
static void time_crossings(uint64_t duration_ms, const char *cgroup) {
        PTD_AUTO(ptd_closep)
        int directory = open(cgroup, O_PATH | O_CLOEXEC),
            procs = openat(directory, "cgroup.procs", O_WRONLY | O_CLOEXEC);
        pid_t child;
        pair p;

        pin(sched_getcpu());
        if (procs < 0 || pipe(p.there) < 0 || pipe(p.back) < 0 || (child = fork()) < 0)
                err(EXIT_FAILURE, "Cannot start a pair of processes");
        if (child == 0) {
                close(p.there[1]);
                if (write(procs, "0", 1) == 1)
                        echo(&p);
                _exit(EXIT_SUCCESS);
        }
        close(p.back[1]);
        /* The recorder hears of the move meanwhile. */
        swap_byte(&p);
        usleep(200000);
        time_swaps(&p, child, duration_ms);
}

static void *keep_busy(void *cpu) {
        const pair *p;

        pin(*(const int *) cpu);
        for (p = pair_new();; swap_byte(p))
                compute(50000);
        return NULL;
}

static void occupy_cpus(void) {
        static int cpus[CPU_SETSIZE];
        pthread_t thread;

        for (int i = 0; i < sysconf(_SC_NPROCESSORS_ONLN) && i < CPU_SETSIZE; i++) {
                cpus[i] = i;
                if (pthread_create(&thread, NULL, keep_busy, &cpus[i]) != 0)
                        errx(EXIT_FAILURE, "Cannot start a thread");
        }
        pause();
}

static int compare_numbers(const void *a, const void *b) {
        return PTD_COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

/* Both buffers are touched before, so no page fault is timed. The pause between copies leaves the caches as
 * they are between snapshots. */
static void time_copy(size_t size) {
        PTD_AUTO(ptd_freep) uint8_t *from = malloc(size), *to = malloc(size);
        uint64_t times_ns[COPIES];

        if (!from || !to)
                errx(EXIT_FAILURE, "Out of memory");

        memset(from, 1, size);
        memset(to, 2, size);
        for (int i = 0; i < COPIES; i++) {
                uint64_t start_ns;

                usleep(50000);
                start_ns = ptd_now_ns(CLOCK_MONOTONIC);
                memcpy(to, from, size);
                __asm__ volatile("" : : "r"(to) : "memory");
                times_ns[i] = ptd_now_ns(CLOCK_MONOTONIC) - start_ns;
        }
        PTD_SORT(times_ns, COPIES, compare_numbers);
        printf("%" PRIu64 "\n", times_ns[COPIES / 2]);
}

extern const char last_retired[];

static __attribute__((noinline)) void crash(void) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        printf("%d 0x%016" PRIxPTR "\n", gettid(), (uintptr_t) last_retired);
        fflush(stdout);
        compute(10000);
        __asm__ volatile("last_retired: xor %%eax, %%eax; movl $1, (%%rax)" : : : "rax", "memory");
}

int main(int argc, char **argv) {
        uint64_t number = 0;

        if (argc < 2 || (argc > 2 && ptd_parse_u64(argv[2], &number) < 0))
                return usage();

        if (ptd_streq(argv[1], "switch") && number > 0)
                time_switches(number);
        else if (ptd_streq(argv[1], "edge") && number > 0 && argc > 3)
                time_crossings(number, argv[3]);
        else if (ptd_streq(argv[1], "copy") && number > 0)
                time_copy(number);
        else if (ptd_streq(argv[1], "busy"))
                occupy_cpus();
        else if (ptd_streq(argv[1], "crash"))
                crash();
        else
                return usage();
        return EXIT_SUCCESS;
}
