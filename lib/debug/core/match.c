/* Decides whether a core dump is of a bundle's process, build and moment. */
#include <inttypes.h>
#include <stddef.h>
#include <sys/ucontext.h>

#include "lib/base/map.h"
#include "lib/debug/core/dump.h"

#define SYSCALL_BYTES 2
/* Of a stack, above the handler's frames, that is searched for the signal's frame. */
#define MAX_SEARCHED_BYTES (8 * PTD_MIB)
#define USER_CODE_SEGMENT 0x33

static const char *name_of(const ptd_loaded_file *loaded) {
        return basename(loaded->file->system_path ?: "");
}

/* A mapping's path gains " (deleted)" when the file is replaced. */
static bool maps_same_name(const ptd_core_file *mapped, const ptd_loaded_file *loaded) {
        const char *a = basename(mapped->path), *b = name_of(loaded);
        size_t length = strcspn(a, " ");

        return mapped->offset == 0 && length == strcspn(b, " ") && strncmp(a, b, length) == 0;
}

/* A dump has the first page of each binary, and so its build id. */
static bool is_other_build(const ptd_core *core, const ptd_core_file *mapped,
                           const ptd_loaded_file *loaded) {
        const ptd_blob *content = &loaded->file->content;

        PTD_FOREACH(segment, loaded->segments, loaded->n_segments) {
                size_t size = 0;
                const uint8_t *dumped = ptd_core_memory(core, mapped->start + segment->p_offset, &size);

                if ((segment->p_type == PT_NOTE || segment->p_type == PT_PHDR) && dumped &&
                    segment->p_offset < PTD_MIN(content->size, mapped->end - mapped->start) &&
                    memcmp(dumped, content->data + segment->p_offset,
                           PTD_MIN(PTD_MIN(size, segment->p_filesz), content->size - segment->p_offset)) !=
                            0)
                        return true;
        }
        return false;
}

static int check_binaries(const ptd_core *core, const ptd_image *image, ptd_error *err) {
        const ptd_core_file *program = NULL;

        PTD_FOREACH(mapped, core->files, image->program ? core->n_files : 0)
                if (maps_same_name(mapped, image->program) &&
                    (!program || mapped->start == image->program->start))
                        program = mapped;
        if (image->program && !program && core->n_files > 0)
                return ptd_error_set(err, -ESTALE, "The core dump is of another program, and not of %s",
                                     name_of(image->program));

        PTD_FOREACH(loaded, image->files, image->n_files) {
                const ptd_core_file *mapped =
                        loaded == image->program ? program : ptd_core_find_file(core, loaded->start);

                if (mapped && maps_same_name(mapped, loaded) && is_other_build(core, mapped, loaded))
                        return ptd_error_set(err, -ESTALE, "The core dump is of another build of %s",
                                             name_of(loaded));
        }
        if (program && program->start != image->program->start)
                return ptd_error_set(err, -ESTALE,
                                     "The core dump is of another process, which had %s at another address",
                                     name_of(image->program));
        return 0;
}

static uint64_t saved_stack_pointer(const ptd_debuggee *debuggee, size_t thread) {
        ptd_stack_image image;

        return ptd_debug_thread_image(debuggee, thread, &image) ? image.registers.values[PTD_REGISTER_SP]
                                                                : 0;
}

/* In a pid namespace the threads have other ids, and are known by their stacks. */
static const ptd_core_thread *find_dumped(const ptd_dump *dump, size_t thread) {
        const ptd_debuggee *debuggee = dump->debuggee;
        bool same_ids = dump->core->pid == debuggee->process->pid;
        uint64_t stack_pointer = same_ids ? 0 : saved_stack_pointer(debuggee, thread);

        if (!same_ids && thread == 0)
                return &dump->core->threads[0];
        PTD_FOREACH(dumped, dump->core->threads, dump->core->n_threads)
                if (same_ids ? dumped->tid == ptd_thread_tid(debuggee->threads[thread].thread)
                             : dumped->registers.rsp == stack_pointer)
                        return dumped;
        return NULL;
}

static bool ends_in_syscall(const ptd_neighbour *back) {
        return back->instruction.id != PTD_NO_ITEM && back->instruction.flow == PTD_FLOW_FAR_CALL &&
               !back->interrupted;
}

/* Whether the history ends with an entry into the kernel, at the place that the registers have. */
static bool ends_at(const ptd_neighbour *back, uint64_t address) {
        if (ends_in_syscall(back))
                return address == back->instruction.address ||
                       address == back->instruction.address + SYSCALL_BYTES;
        return back->interrupted && address == back->due_address;
}

/* The kernel put the registers of the fault on the stack before it started the handler. */
static bool find_signal_frame(const ptd_dump *dump, struct user_regs_struct *r) {
        uint64_t stack_pointer = saved_stack_pointer(dump->debuggee, 0);
        size_t size = 0;
        const uint8_t *stack = ptd_core_memory(dump->core, r->rsp & -sizeof(greg_t), &size);
        gregset_t g;

        for (size_t at = 0; stack && at + sizeof(g) <= PTD_MIN(size, MAX_SEARCHED_BYTES);
             at += sizeof(greg_t)) {
                memcpy(g, stack + at, sizeof(g));
                if ((uint64_t) g[REG_RIP] != dump->debuggee->trigger->address ||
                    (uint16_t) g[REG_CSGSFS] != USER_CODE_SEGMENT ||
                    (stack_pointer != 0 && (uint64_t) g[REG_RSP] != stack_pointer))
                        continue;
                *r = (struct user_regs_struct){
                        .rax = g[REG_RAX],
                        .rbx = g[REG_RBX],
                        .rcx = g[REG_RCX],
                        .rdx = g[REG_RDX],
                        .rsi = g[REG_RSI],
                        .rdi = g[REG_RDI],
                        .rbp = g[REG_RBP],
                        .rsp = g[REG_RSP],
                        .r8 = g[REG_R8],
                        .r9 = g[REG_R9],
                        .r10 = g[REG_R10],
                        .r11 = g[REG_R11],
                        .r12 = g[REG_R12],
                        .r13 = g[REG_R13],
                        .r14 = g[REG_R14],
                        .r15 = g[REG_R15],
                        .rip = g[REG_RIP],
                        .orig_rax = -1,
                        .fs_base = r->fs_base,
                };
                return true;
        }
        return false;
}

static bool was_fatal(const ptd_dump *dump) {
        const ptd_trigger_record *trigger = &dump->debuggee->analysis->bundle->trigger;

        return dump->core->threads[0].signal > 0 &&
               (uint64_t) dump->core->threads[0].signal == (trigger->death.signal ?: trigger->signal);
}

static int join_event_thread(ptd_dump *dump, const ptd_neighbour *back, ptd_error *err) {
        const ptd_debuggee *d = dump->debuggee;
        const ptd_core_thread *found = find_dumped(dump, 0);
        ptd_dumped_thread *dumped = &dump->threads[0];
        bool signalled = d->trigger && d->trigger->signal != 0;
        bool ends_at_event = d->threads[0].end_id == PTD_NO_ITEM && d->event.id == PTD_NO_ITEM;
        uint64_t stack_pointer = signalled ? saved_stack_pointer(d, 0) : 0;

        if (!found)
                return ptd_error_set(err, -ESTALE,
                                     "The core dump is of another moment: it has no thread %" PRId64,
                                     ptd_thread_tid(d->threads[0].thread));
        *dumped = (ptd_dumped_thread){ PTD_PROVEN, found->registers, false, PTD_NO_ITEM };

        if (!back->gap && ends_at(back, found->registers.rip) && !(signalled && ends_at_event)) {
                if (!was_fatal(dump)) {
                        dump->later = "nothing shows that the process stood still after the snapshot";
                        dumped->grade = PTD_ASSUMED;
                }
                return 0;
        }
        if (signalled) {
                bool there = found->registers.rip == d->trigger->address &&
                             (stack_pointer == 0 || stack_pointer == found->registers.rsp);

                if (there || find_signal_frame(dump, &dumped->registers)) {
                        dumped->ran_on = d->stop_id == PTD_NO_ITEM;
                        dumped->cut_id = dumped->ran_on || ends_at_event ? PTD_NO_ITEM : d->stop_id + 1;
                        if (!there || d->trigger->handled)
                                dump->later = "the program's signal handler ran before it was written";
                        return 0;
                }
        }
        return ptd_error_set(err, -ESTALE,
                             "The core dump is of another moment: thread %" PRId64
                             " is at 0x%llx in it, which is neither the event nor the end of its history",
                             ptd_thread_tid(d->threads[0].thread), found->registers.rip);
}

/* Whether a thread slept from before the event until the kernel woke it to die. */
static bool slept_until_death(const ptd_debuggee *d, size_t thread, const ptd_neighbour *back) {
        const ptd_trigger_record *trigger = &d->analysis->bundle->trigger;
        const ptd_off_cpu *off;
        size_t count = ptd_analysis_off_cpu(d->analysis, d->threads[thread].thread, &off);

        PTD_FOREACH(interval, off, count)
                if (interval->until_ns == 0 || interval->until_ns >= trigger->time_ns)
                        return interval->from_ns <= trigger->time_ns && back->gap_ns >= trigger->time_ns &&
                               (interval->until_ns == 0 || interval->until_ns >= trigger->death.time_ns);
        return false;
}

static void join_other_thread(ptd_dump *dump, size_t thread, const ptd_neighbour *back) {
        const ptd_debuggee *d = dump->debuggee;
        const ptd_core_thread *found = find_dumped(dump, thread);
        ptd_dumped_thread *dumped = &dump->threads[thread];
        bool idle = back->instruction.id == PTD_NO_ITEM && !ptd_trace_is_sampled(d->analysis->trace);

        dumped->cut_id = PTD_NO_ITEM;
        if (!found) {
                dumped->ran_on = back->gap || !(idle || ends_in_syscall(back)) ||
                                 ptd_thread_task(d->threads[thread].thread)->exit_ns == 0;
                return;
        }
        dumped->registers = found->registers;
        dumped->ran_on = !(idle || ends_at(back, found->registers.rip)) ||
                         (back->gap && !slept_until_death(d, thread, back));
        if (back->gap && !dumped->ran_on)
                dumped->cut_id = back->gap_id;

        if (!dump->later)
                dumped->grade = PTD_PROVEN;
        else if (!dumped->ran_on)
                dumped->grade = PTD_ASSUMED;
}

/* A thread that has the dump's registers at its end is where they say. */
static void move_end(ptd_debug_thread *t, const ptd_dumped_thread *dumped) {
        if (dumped->grade != PTD_PROVEN || t->end_id != PTD_NO_ITEM)
                return;
        if (!dumped->ran_on)
                t->end_gap = NULL;
        else if (t->last.id != PTD_NO_ITEM)
                t->end_gap = t->end_gap ?: "the thread ran on until the core dump was written";
        t->end_address = dumped->registers.rip;
        t->end_known = true;
}

static int compare_addresses(const void *a, const void *b) {
        return PTD_COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

int ptd_dump_new(const ptd_core *core, ptd_debuggee *debuggee, ptd_dump **ret, ptd_error *err) {
        PTD_AUTO(ptd_dump_freep) ptd_dump *dump = calloc(1, sizeof(*dump));
        const ptd_bundle *bundle = debuggee->analysis->bundle;
        size_t n_found = 0;
        int r = check_binaries(core, &debuggee->image, err);

        if (r < 0)
                return r;
        if (core->pid != debuggee->process->pid &&
            !(debuggee->trigger && core->pid == debuggee->trigger->core.pid))
                return ptd_error_set(err, -ESTALE,
                                     "The core dump is of another process: of %" PRId32
                                     ", and not of %" PRId64,
                                     core->pid, debuggee->process->pid);
        if (!dump)
                return ptd_error_oom(err);
        *dump = (ptd_dump){ core, debuggee, calloc(debuggee->n_threads, sizeof(*dump->threads)),
                            .thread_pointers = calloc(core->n_threads, sizeof(uint64_t)) };
        if (!dump->threads || !dump->thread_pointers)
                return ptd_error_oom(err);
        for (size_t i = 0; i < core->n_threads; i++)
                dump->thread_pointers[i] = core->threads[i].registers.fs_base;
        PTD_SORT(dump->thread_pointers, core->n_threads, compare_addresses);

        for (size_t i = 0; i < debuggee->n_threads; i++) {
                ptd_neighbour back;

                r = ptd_thread_neighbour(debuggee->threads[i].thread, PTD_NO_ITEM, PTD_BACKWARD, &back);
                if (r < 0)
                        return ptd_cursor_failure(err, r);
                if (i > 0)
                        join_other_thread(dump, i, &back);
                else if ((r = join_event_thread(dump, &back, err)) < 0)
                        return r;
                if (dump->threads[i].ran_on && dump->threads[0].grade < PTD_PROVEN)
                        return ptd_error_set(err, -ESTALE,
                                             "The core dump is of another moment: thread %" PRId64
                                             " ran on after the snapshot",
                                             ptd_thread_tid(debuggee->threads[i].thread));
                move_end(&debuggee->threads[i], &dump->threads[i]);
                n_found += find_dumped(dump, i) != NULL;
        }
        dump->has_strangers = bundle->n_cpus == 0 && n_found < core->n_threads;
        *ret = PTD_STEAL(dump);
        return 0;
}
