/* Errands that hang on a pipe, and what becomes of a process whose /proc files hang. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "daemon/capture/host/guarded-call.h"
#include "daemon/capture/process/sideband.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

typedef struct waiter {
        pid_t pid;
        int fd, discarded_fd;
        char byte;
} waiter;

static int wait_for_byte(void *data) {
        waiter *w = data;

        return ptd_guarded_call_enter(PTD_HAZARD_PROCESS, w->pid) ? (int) read(w->fd, &w->byte, 1) : -EBUSY;
}

static void report_discard(void *data) {
        close(((waiter *) data)->discarded_fd);
}

static const ptd_guarded_call waiting = { .run = wait_for_byte,
                                          .discard = report_discard,
                                          .size = sizeof(waiter) };

TEST(a_process_that_hangs_costs_one_wait_and_is_read_later) {
        const ptd_clock monotonic = { 0 };
        ptd_code_cache cache = { 0 };
        ptd_known_process *self;
        ptd_processes table;
        int bytes[2], discarded[2];
        waiter w;

        REQUIRE(pipe2(bytes, O_CLOEXEC) == 0 && pipe2(discarded, O_CLOEXEC) == 0);
        w = (waiter){ .pid = getpid(), .fd = bytes[0], .discarded_fd = discarded[1] };
        CHECK_EQUAL(ptd_guarded_call_run(&waiting, &w), -ETIMEDOUT);
        CHECK_EQUAL(ptd_guarded_call_run(&waiting, &w), -EBUSY);
        CHECK_EQUAL(ptd_guarded_call_run(&waiting, &(waiter){ .pid = 1, .fd = -1 }), -1);

        ptd_processes_init(&table, &cache);
        REQUIRE(ptd_sideband_discover(&table, &monotonic, getpid(), 7, &self) == 0);
        CHECK(self->unread && self->space.n_live == 0 && self->n_live_threads > 0);

        REQUIRE(write(bytes[1], "ab", 2) == 2 &&
                poll(&(struct pollfd){ .fd = discarded[0] }, 1, 60000) == 1);
        CHECK_EQUAL(w.byte, 0);
        while (ptd_guarded_call_run(&waiting, &w) == -EBUSY)
                usleep(1000);
        CHECK_EQUAL(w.byte, 'b');

        REQUIRE(ptd_sideband_complete(&table, &monotonic, self) == 0 && !self->unread);
        /* With the sanitizers' libraries, this process has enough regions to put them in a shared list. */
        CHECK_EQUAL(ptd_address_space_find(&self->space, (uintptr_t) wait_for_byte)->from_ns
                            ?: self->space.shared->from_ns,
                    7);
        ptd_processes_clear(&table);
        close(bytes[0]);
        close(bytes[1]);
        close(discarded[0]);
}

TEST(the_search_for_patches_ends_with_the_file) {
        PTD_AUTO(ptd_closep) int fd = open("/bin/true", O_RDONLY | O_CLOEXEC);
        const size_t size = 4 * PTD_PAGE_BYTES;
        uint8_t *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
        ptd_code_query mapping = {
                .pid = getpid(), .tid = getpid(), .start = (uintptr_t) pages, .end = UINT64_MAX
        };

        REQUIRE(pages != MAP_FAILED);
        pages[0] = pages[PTD_PAGE_BYTES] = pages[3 * PTD_PAGE_BYTES] = pages[2 * PTD_PAGE_BYTES];
        CHECK_EQUAL(ptd_find_patched_pages(&mapping, size - 1, NULL, NULL), 2);
        mapping.offset = PTD_PAGE_BYTES;
        CHECK_EQUAL(ptd_find_patched_pages(&mapping, size, NULL, NULL), 1);
        munmap(pages, size);
}

TEST(a_thread_name_comes_back_as_it_was_set) {
        const char *odd = " a\\n\n)\tState:\tZ";
        char own[16], name[16];

        REQUIRE(prctl(PR_GET_NAME, own) == 0 && prctl(PR_SET_NAME, odd) == 0);
        CHECK_EQUAL(ptd_thread_state(getpid(), gettid(), name), 'R');
        CHECK_STRING(name, odd);
        prctl(PR_SET_NAME, own);
}
