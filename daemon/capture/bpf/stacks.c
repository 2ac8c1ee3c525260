#include "daemon/capture/bpf/stacks.h"

#include <bpf/bpf.h>

#include "daemon/capture/host/system.h"

#define FILTER_BYTES (PTD_CODE_FILTER_BITS / 8)
/* So that few words of data pass for code: they take room in the rings, though they never reach a bundle. */
#define MAX_STALE_PAGES (PTD_CODE_FILTER_BITS / 32)

PTD_BPF_EMBED(stacks_image, "stacks");

void ptd_stack_programs_clear(ptd_stack_programs *programs) {
        bpf_link__destroy(PTD_STEAL(programs->wake));
        ptd_bpf_unload(&programs->bpf);
}

int ptd_stack_programs_load(ptd_stack_programs *programs, ptd_error *err) {
        int r = programs->refusal_code;

        if (programs->bpf.object)
                return 0;
        if (r == 0)
                r = ptd_bpf_load(&stacks_image, ptd_output_index(0, 0, programs->n_cpus), &programs->bpf,
                                 &programs->refusal);
        if (r == -EOPNOTSUPP || r == -EACCES)
                programs->refusal_code = r;
        programs->rebuild_at_pages = MAX_STALE_PAGES;
        return r < 0 ? ptd_error_set(err, r, "%s", programs->refusal.message) : 0;
}

int ptd_stack_programs_take_slot(ptd_stack_programs *programs, ptd_error *err) {
        int slot = programs->slots == UINT64_MAX ? -1 : __builtin_ctzll(~programs->slots);

        if (slot < 0)
                return ptd_error_set(err, -EBUSY, "Only %d recordings at a time can keep stacks",
                                     PTD_BPF_SLOTS);
        if (!programs->wake)
                programs->wake = bpf_program__attach(
                        bpf_object__find_program_by_name(programs->bpf.object, "on_waking"));
        if (!programs->wake)
                return ptd_error_set(err, ptd_errno(), "Cannot watch for wake-ups: %m");
        programs->slots |= UINT64_C(1) << slot;
        return slot;
}

void ptd_stack_programs_free_slot(ptd_stack_programs *programs, unsigned slot) {
        int outputs = ptd_bpf_map(&programs->bpf, "outputs");

        for (unsigned cpu = 0; cpu < programs->n_cpus; cpu++)
                for (unsigned output = 0; output < PTD_N_OUTPUTS; output++)
                        bpf_map_delete_elem(outputs, &(uint32_t){ ptd_output_index(slot, output, cpu) });
        programs->slots &= ~(UINT64_C(1) << slot);
        if (programs->slots == 0)
                bpf_link__destroy(PTD_STEAL(programs->wake));
}

int ptd_stack_programs_set_output(ptd_stack_programs *programs, unsigned slot, unsigned output, int cpu,
                                  int fd) {
        return bpf_map_update_elem(ptd_bpf_map(&programs->bpf, "outputs"),
                                   &(uint32_t){ ptd_output_index(slot, output, cpu) }, &fd, BPF_ANY);
}

size_t ptd_code_filter_add(uint8_t *filter, uint64_t start, uint64_t end) {
        uint64_t first = start / PTD_PAGE_BYTES;
        uint64_t count = PTD_MIN(ptd_round_to_pages(end) / PTD_PAGE_BYTES - first, PTD_CODE_FILTER_BITS);
        size_t added = 0;

        for (uint64_t i = 0; i < count; i++) {
                uint64_t bit = (first + i) % PTD_CODE_FILTER_BITS;

                if (!(filter[bit / 8] >> bit % 8 & 1)) {
                        filter[bit / 8] |= 1 << bit % 8;
                        added++;
                }
        }
        return added;
}

void ptd_stack_programs_add_code(ptd_stack_programs *programs, uint64_t start, uint64_t end) {
        if (programs->bpf.globals)
                programs->n_code_pages += ptd_code_filter_add(programs->bpf.globals, start, end);
}

/* The kernel reads the filter meanwhile, so no bit that stays may be clear even for a moment. */
void ptd_stack_programs_refresh_filter(ptd_stack_programs *programs, ptd_code_lister list, void *userdata) {
        PTD_AUTO(ptd_freep) uint8_t *fresh = NULL;

        if (programs->n_code_pages > programs->rebuild_at_pages)
                fresh = calloc(1, FILTER_BYTES);
        if (!fresh)
                return;
        list(fresh, userdata);
        memcpy(programs->bpf.globals, fresh, FILTER_BYTES);
        programs->n_code_pages = 0;
        for (size_t i = 0; i < FILTER_BYTES; i++)
                programs->n_code_pages += __builtin_popcount(fresh[i]);
        programs->rebuild_at_pages = programs->n_code_pages + MAX_STALE_PAGES;
}

int ptd_stack_programs_threads(const ptd_stack_programs *programs) {
        return programs->bpf.object ? ptd_bpf_map(&programs->bpf, "threads") : -EBADF;
}

uint64_t ptd_thread_moved_ns(int threads, pid_t tid) {
        ptd_switched_out thread;

        return threads >= 0 && bpf_map_lookup_elem(threads, &tid, &thread) == 0 ? thread.moved_ns : 0;
}
