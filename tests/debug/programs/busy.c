/* busy SEED THREADS: does a seeded mix of what makes past values hard to prove, until it is killed. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SLOTS 16

typedef struct node {
        struct node *next;
        uint64_t key;
        char name[20];
} node;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t first;
static node *list;
static volatile uint64_t raced[SLOTS];
static volatile uint64_t *volatile aimed = raced;
static uint64_t counted;
static int ends[2];
static __thread uint64_t state;

static uint64_t below(uint64_t bound) {
        state = state * 6364136223846793005 + 1442695040888963407;
        return (state >> 33) % bound;
}

static void handle(int signal) {
        *aimed += signal;
}

static int compare(const void *a, const void *b) {
        return *(const short *) a - *(const short *) b;
}

static void change_list(void) {
        node *n = malloc(sizeof(*n));

        *n = (node){ .key = below(1000) };
        snprintf(n->name, sizeof(n->name), "%x", (unsigned) n->key);
        pthread_mutex_lock(&lock);
        n->next = list;
        list = n;
        if (n->next && below(2)) {
                node *dropped = n->next;

                n->next = dropped->next;
                free(dropped);
        }
        pthread_mutex_unlock(&lock);
}

static void sort_some(void) {
        short numbers[2 + below(6)];

        for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
                numbers[i] = (short) (below(600) - 300);
        qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare);
        raced[0] =
                numbers[0] / ((int) below(7) + 1) + (numbers[1] >> below(5)) + __builtin_ctzll(state | 256);
}

/* It stores through a pointer that it then forgets, perhaps into its caller's frame. */
__attribute__((noinline)) static void store_blindly(volatile uint64_t *volatile *where) {
        **where = below(4);
        *where = &raced[below(SLOTS)];
}

static void alias_a_local(void) {
        volatile uint64_t local = below(100), *volatile where = below(2) ? &local : aimed;

        store_blindly(&where);
        raced[1] = local;
}

static void go_through_kernel(void) {
        uint64_t sent = state, received = 0;
        struct timespec now;
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        page[7] = (char) sent;
        madvise(page, 100, MADV_DONTNEED);
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (write(ends[1], &sent, sizeof(sent)) > 0 && read(ends[0], &received, sizeof(received)) > 0)
                raced[2] = received + page[7] + now.tv_nsec;
        munmap(page, 4096);
}

static void search_text(void) {
        static char shared[96] = "a shared line of text that threads search, and write over";
        char copy[96] = "";
        size_t length = below(70);

        memcpy(copy + below(8), shared + below(8), length);
        memset(shared + below(40), (int) ('a' + below(3)), below(20));
        raced[4] = strlen(copy + 8) + (uintptr_t) strchr(shared, (int) ('a' + below(9))) +
                   (strcmp(copy + 8, shared) < 0) + (memcmp(copy, shared, length) < 0) +
                   (uintptr_t) memchr(copy, ' ', length);
}

static void *leave(void *result) {
        return result;
}

static void join_another(void) {
        pthread_t thread;
        void *result;

        if (below(4) == 0 && pthread_create(&thread, NULL, leave, &thread) == 0 &&
            pthread_join(thread, &result) == 0)
                raced[5] = (uintptr_t) result;
}

static void jump_back(void) {
        jmp_buf place;

        if (_setjmp(place) == 0)
                _longjmp(place, 1);
}

static void *work(void *seed) {
        for (state = (uintptr_t) seed;;)
                switch (below(15)) {
                case 0:
                        change_list();
                        break;
                case 1:
                        sort_some();
                        break;
                case 2:
                case 3:
                        alias_a_local();
                        break;
                case 4:
                        go_through_kernel();
                        break;
                case 5:
                        pthread_kill(first, below(2) ? SIGUSR1 : SIGUSR2);
                        break;
                case 6:
                        jump_back();
                        break;
                case 7:
                        raced[3] = __atomic_fetch_add(&counted, below(9), __ATOMIC_RELAXED);
                        break;
                case 8:
                        aimed = &raced[below(SLOTS)];
                        break;
                case 9:
                case 10:
                        search_text();
                        break;
                case 11:
                        join_another();
                        break;
                default:
                        raced[below(SLOTS)] += *aimed ^ below(256);
                }
}

int main(int argc, char **argv) {
        uintptr_t seed = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
        pthread_t thread;

        if (argc != 3 || pipe(ends) < 0)
                return 2;
        first = pthread_self();
        signal(SIGUSR1, handle);
        signal(SIGUSR2, handle);
        for (unsigned long i = 1; i < strtoul(argv[2], NULL, 10); i++)
                pthread_create(&thread, NULL, work, (void *) (seed * 100 + i));
        work((void *) seed);
}
