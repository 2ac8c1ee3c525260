#include "lib/debug/core/dump.h"

#include <stddef.h>

#include "lib/base/bisect.h"

/* Where glibc has the kernel keep a thread's CPU number, from the thread pointer. */
#define RSEQ_OFFSET 0x8e0
#define RSEQ_BYTES 64
/* Of a stack, for finding the callers that are older than the history. */
#define MAX_UNWOUND_BYTES PTD_MIB

const char *ptd_grade_name(ptd_grade grade) {
        return grade == PTD_PROVEN ? "proven" : grade == PTD_ASSUMED ? "assumed" : "unknown";
}

void ptd_dump_free(ptd_dump *dump) {
        if (!dump)
                return;
        free(dump->threads);
        free(dump->thread_pointers);
        free(dump);
}

uint64_t ptd_dumped_register(const struct user_regs_struct *r, unsigned number) {
        const uint64_t values[PTD_REGISTERS] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                                 r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                                                 r->r12, r->r13, r->r14, r->r15, r->rip };

        return values[number];
}

static bool is_written_by_kernel(const ptd_dump *dump, uint64_t address) {
        size_t after =
                PTD_BISECT(i, 0, dump->core->n_threads, dump->thread_pointers[i] + RSEQ_OFFSET <= address);

        return after > 0 && address - dump->thread_pointers[after - 1] < RSEQ_OFFSET + RSEQ_BYTES;
}

/* A core does not say which mappings are shared, but all that are have a file, if only /dev/zero. Read-only
 * memory without one may be the kernel's page of clock data. */
static ptd_memory_kind kind_of(const ptd_dump *dump, const ptd_core_segment *segment, bool in_binary,
                               uint64_t address) {
        if (in_binary)
                return segment->writable ? PTD_MEMORY_PRIVATE : PTD_MEMORY_PROTECTED;
        if (ptd_core_find_file(dump->core, address))
                return PTD_MEMORY_SHARED;
        return segment->writable && !is_written_by_kernel(dump, address) ? PTD_MEMORY_PRIVATE
                                                                         : PTD_MEMORY_VOLATILE;
}

ptd_dumped_word ptd_dump_word(const ptd_dump *dump, uint64_t address) {
        const ptd_loaded_file *loaded = ptd_image_find(&dump->debuggee->image, address);
        const ptd_core_segment *segment = ptd_core_find_segment(dump->core, address);
        ptd_dumped_word word = { PTD_MEMORY_UNMAPPED, .from_ns = loaded ? loaded->from_ns : 0 };
        size_t size = 0;
        const uint8_t *bytes = loaded && !(segment && segment->writable)
                                       ? ptd_loaded_file_constants(loaded, address, &size)
                                       : NULL;

        /* gcore leaves out the segments that it takes from files. */
        if (bytes && ptd_core_find_file(dump->core, address)) {
                word.kind = PTD_MEMORY_CONSTANT;
        } else if (segment) {
                word.kind = kind_of(dump, segment, loaded, address);
                bytes = ptd_core_memory(dump->core, address, &size);
        } else
                bytes = NULL;

        if (bytes) {
                size = PTD_MIN(size, sizeof(word.value));
                memcpy(&word.value, bytes, size);
                word.present = (1U << size) - 1;
        }
        return word;
}

int ptd_dump_image(const ptd_dump *dump, size_t thread, ptd_stack_image *ret, ptd_stack_word **ret_words) {
        const ptd_dumped_thread *dumped = &dump->threads[thread];
        ptd_stack_word *words;
        uint64_t start = dumped->registers.rsp & -sizeof(uint64_t);
        ptd_stack_image image = { 0 };
        size_t size = 0;
        const uint8_t *bytes = ptd_core_memory(dump->core, start, &size);

        image.n_words = bytes ? PTD_MIN(size, MAX_UNWOUND_BYTES) / sizeof(uint64_t) : 0;
        image.words = words = calloc(image.n_words + 1, sizeof(*words));
        if (!words)
                return -ENOMEM;
        for (size_t i = 0; i < image.n_words; i++) {
                words[i].address = start + i * sizeof(uint64_t);
                memcpy(&words[i].value, bytes + i * sizeof(uint64_t), sizeof(uint64_t));
        }
        for (unsigned number = 0; number < PTD_REGISTERS; number++)
                ptd_registers_set(&image.registers, number, ptd_dumped_register(&dumped->registers, number));
        *ret = image;
        *ret_words = words;
        return 0;
}

static int unwind_dumped_stack(const ptd_dump *dump, size_t thread) {
        const ptd_dumped_thread *dumped = &dump->threads[thread];
        ptd_debug_thread *t = &dump->debuggee->threads[thread];
        PTD_AUTO(ptd_freep) ptd_stack_word *words = NULL;
        ptd_stack_image image;

        return ptd_dump_image(dump, thread, &image, &words) ?: ptd_call_tree_add_image(&t->calls, &image, 0)
                       ?: dumped->ran_on ? 0
                                         : ptd_call_tree_join_image(&t->calls, dumped->cut_id);
}

int ptd_dump_stack(const ptd_dump *dump, size_t thread, uint64_t id, ptd_tree_stack *ret, ptd_error *err) {
        int r = 0;

        while (dump->threads[thread].grade != PTD_UNKNOWN &&
               (r = ptd_debuggee_grow_calls(dump->debuggee, thread, id, err)) > 0)
                if ((r = unwind_dumped_stack(dump, thread)) < 0)
                        return ptd_cursor_failure(err, r);
        return r ?: ptd_debuggee_stack(dump->debuggee, thread, id, ret, err);
}
