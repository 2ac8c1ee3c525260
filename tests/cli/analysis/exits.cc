// exits HOW: calls serve() in ways that make it hard to time, once a file "go" exists, and makes "done"
// afterwards. Only with "tail" and "recursion" is a call slow.
#include <csetjmp>
#include <cstdio>
#include <ctime>
#include <string>
#include <unistd.h>

#define STEP __attribute__((noinline, noclone))

static std::string how;
static jmp_buf way_out;
static volatile long work;

extern "C" STEP void serve(int depth, int sleep_ms) {
        if (how == "throw")
                throw depth;
        if (how == "longjmp")
                longjmp(way_out, 1);
        if (depth > 0) {
                serve(depth - 1, sleep_ms);
                usleep(sleep_ms * 100);
                work = work + 1;
        } else if (sleep_ms > 0 && how == "tail") {
                usleep(sleep_ms * 1000);
        }
}

// Its frame keeps serve()'s return address out of the way of what main() calls next.
STEP static void dispatch(int depth, int sleep_ms) {
        volatile char room[16384];

        room[0] = 0;
        serve(depth, sleep_ms);
        work = work + room[0];
}

int main(int argc, char **argv) {
        how = argc > 1 ? argv[1] : "";
        while (access("go", F_OK) < 0)
                usleep(10000);

        while (how == "hot")
                dispatch(0, 0);
        for (volatile int i = 0; i <= 20; i = i + 1) {
                try {
                        if (setjmp(way_out) == 0)
                                dispatch(how == "recursion" ? 10 : 0, i == 20 ? 1200 : 0);
                } catch (int) {
                        work = work + 1;
                }
                usleep(5000);
        }
        // For longer than the threshold, first on the CPU and then asleep.
        for (clock_t until = clock() + CLOCKS_PER_SEC * 7 / 10; how == "longjmp" && clock() < until;)
                work = work + 1;
        usleep(1500000);
        fclose(fopen("done", "w"));
        pause();
}
