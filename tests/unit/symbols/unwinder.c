/* Unwinds the test's own stack, and compares that with what libgcc's unwinder finds. */
#include "lib/symbols/unwinder.h"

#include <alloca.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "tests/unit/unit.h"

#define MAX_FRAMES 64
#define KEEP __attribute__((noinline))
/* Keeps the call before it from becoming a jump. */
#define AFTERWARDS() __asm__ volatile("" ::: "memory")

static struct {
        ptd_bundle *bundle;
        ptd_stack_word words[8192];
        ptd_stack_image image;
        void *truth[MAX_FRAMES];
        int n_truth;
} taken;

static int map_object(struct dl_phdr_info *info, PTD_UNUSED size_t size, PTD_UNUSED void *userdata) {
        ptd_bundle *bundle = taken.bundle;
        ptd_file *file = PTD_APPEND(bundle->files, bundle->n_files);

        file->system_path = strdup(*info->dlpi_name ? info->dlpi_name : "/proc/self/exe");
        if (ptd_blob_map(&file->content, AT_FDCWD, file->system_path) < 0)
                return 0;
        PTD_FOREACH(header, info->dlpi_phdr, info->dlpi_phnum)
                if (header->p_type == PT_LOAD && (header->p_flags & PF_X)) {
                        uint64_t start = info->dlpi_addr + header->p_vaddr;

                        *PTD_APPEND(bundle->processes->mappings, bundle->processes->n_mappings) =
                                (ptd_mapping){ start, start + header->p_memsz, header->p_offset,
                                               .file = bundle->n_files - 1 };
                }
        return 0;
}

/* Keeps what the daemon would. */
KEEP __attribute__((no_sanitize("address"))) static void take(void) {
        pthread_attr_t attributes;
        ucontext_t context;
        uint64_t low, end;
        void *stack;
        size_t size;

        taken.n_truth = backtrace(taken.truth, MAX_FRAMES);
        pthread_getattr_np(pthread_self(), &attributes);
        pthread_attr_getstack(&attributes, &stack, &size);
        pthread_attr_destroy(&attributes);
        getcontext(&context);

        low = context.uc_mcontext.gregs[REG_RSP];
        end = (uintptr_t) stack + size;
        taken.image = (ptd_stack_image){ .words = taken.words, .end = end };
        ptd_registers_set(&taken.image.registers, PTD_REGISTER_IP, context.uc_mcontext.gregs[REG_RIP]);
        ptd_registers_set(&taken.image.registers, PTD_REGISTER_SP, low);
        ptd_registers_set(&taken.image.registers, PTD_REGISTER_BP, context.uc_mcontext.gregs[REG_RBP]);

        for (uint64_t at = low; at < end && taken.image.n_words < PTD_ELEMENTS(taken.words); at += 8) {
                uint64_t value = *(const uint64_t *) ((const char *) stack + (at - (uintptr_t) stack));

                if ((value >= low && value < end) ||
                    ptd_process_find_mapping(taken.bundle->processes, value, 0))
                        taken.words[taken.image.n_words++] = (ptd_stack_word){ at, value };
        }
}

/* Its frame is found only through the frame pointer. */
KEEP static void grow(void) {
        static volatile size_t size = 200;
        volatile char *room = alloca(size);

        room[0] = 1;
        take();
        AFTERWARDS();
}

static void *run_grow(void *unused) {
        grow();
        AFTERWARDS();
        return unused;
}

static void on_signal(PTD_UNUSED int number) {
        grow();
        AFTERWARDS();
}

static void *run_handler(void *unused) {
        sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_signal }, NULL);
        raise(SIGUSR2);
        signal(SIGUSR2, SIG_DFL);
        return unused;
}

static void take_in_thread(void *(*run)(void *) ) {
        pthread_t thread;

        taken.bundle = ptd_bundle_new();
        REQUIRE(taken.bundle && PTD_APPEND(taken.bundle->processes, taken.bundle->n_processes));
        dl_iterate_phdr(map_object, NULL);
        ptd_process_sort_mappings(taken.bundle->processes);
        REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Returns the last frame. Each before it must be one of the truth's, in their order. */
static ptd_unwinder unwind(int *ret_unmatched) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = taken.bundle;
        PTD_AUTO(ptd_symbols_freep) ptd_symbols *symbols = NULL;
        ptd_unwinder u;
        int next = 1;

        REQUIRE(ptd_symbols_new(bundle, &symbols, NULL) == 0);
        ptd_unwinder_begin(&u, symbols, bundle->processes, 0, &taken.image);
        while (ptd_unwinder_next(&u)) {
                /* A sanitizer's backtrace() adds a frame of its own. */
                next += u.depth == 1 && u.registers.values[PTD_REGISTER_IP] != (uintptr_t) taken.truth[next];
                REQUIRE(next < taken.n_truth);
                CHECK_EQUAL(u.registers.values[PTD_REGISTER_IP], (uintptr_t) taken.truth[next++]);
        }
        *ret_unmatched = taken.n_truth - next;
        return u;
}

TEST(a_stack_is_unwound_through_a_signal_handler) {
        int unmatched;

        take_in_thread(run_handler);
        CHECK_EQUAL(unwind(&unmatched).end, PTD_UNWIND_WHOLE);
        CHECK(taken.n_truth >= 8 && unmatched == 0);
}

TEST(the_frame_pointer_of_a_sleeping_thread_is_recovered) {
        size_t kept = 0;
        int unmatched;

        take_in_thread(run_grow);
        taken.image.registers.known &= ~(1U << PTD_REGISTER_BP);
        for (size_t i = 0; i < taken.image.n_words; i++)
                if (ptd_process_find_mapping(taken.bundle->processes, taken.words[i].value, 0))
                        taken.words[kept++] = taken.words[i];
        taken.image.n_words = kept;

        CHECK_EQUAL(unwind(&unmatched).end, PTD_UNWIND_WHOLE);
        CHECK_EQUAL(unmatched, 0);
}

TEST(a_stack_that_was_copied_in_part_says_so) {
        int unmatched;

        take_in_thread(run_handler);
        /* Before the return to the thread's start, wherever the compiler has put that. */
        for (taken.image.n_words = 0;
             taken.words[taken.image.n_words].value != (uintptr_t) taken.truth[taken.n_truth - 2];)
                REQUIRE(++taken.image.n_words < PTD_ELEMENTS(taken.words));
        taken.image.end = taken.words[taken.image.n_words].address;
        CHECK_EQUAL(unwind(&unmatched).end, PTD_UNWIND_CUT);
        CHECK(unmatched > 0);
}
