/* timed plain|uprobe: prints the median nanoseconds of a call of fast_call(), once a file "go" exists. With
 * "uprobe" it first puts one on the function, which only counts. */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <time.h>

#include "lib/base/array.h"
#include "lib/base/file.h"
#include "lib/base/units.h"

#define CALLS 5000

static volatile uint64_t sink;

__attribute__((noinline)) static void fast_call(void) {
        sink++;
}

static int find_offset(struct dl_phdr_info *program, PTD_UNUSED size_t size, void *ret) {
        uint64_t address = (uintptr_t) fast_call - program->dlpi_addr;

        PTD_FOREACH(segment, program->dlpi_phdr, program->dlpi_phnum)
                if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
                        *(uint64_t *) ret = address - segment->p_vaddr + segment->p_offset;
        return 1;
}

static void set_uprobe(void) {
        struct perf_event_attr attr = { .size = sizeof(attr), .uprobe_path = (uintptr_t) "/proc/self/exe" };
        PTD_AUTO(ptd_freep) char *type = NULL;

        if (ptd_read_file(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 64, &type, NULL) < 0)
                errx(EXIT_FAILURE, "The kernel has no uprobes");
        attr.type = strtol(type, NULL, 10);
        dl_iterate_phdr(find_offset, &attr.probe_offset);
        if (syscall(SYS_perf_event_open, &attr, getpid(), -1, -1, 0) < 0)
                err(EXIT_FAILURE, "Cannot set a uprobe");
}

static int compare_times(const void *a, const void *b) {
        return PTD_COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

int main(int argc, char **argv) {
        static uint64_t times_ns[CALLS];

        if (argc > 1 && ptd_streq(argv[1], "uprobe"))
                set_uprobe();
        while (access("go", F_OK) < 0)
                usleep(10000);

        /* With pauses, or the function would be too hot. */
        PTD_FOREACH(time_ns, times_ns, CALLS) {
                uint64_t start_ns = ptd_now_ns(CLOCK_MONOTONIC);

                fast_call();
                *time_ns = ptd_now_ns(CLOCK_MONOTONIC) - start_ns;
                if ((time_ns - times_ns) % 10 == 0)
                        usleep(1000);
        }
        PTD_SORT(times_ns, CALLS, compare_times);
        printf("%" PRIu64 "\n", times_ns[CALLS / 2]);
        return EXIT_SUCCESS;
}
