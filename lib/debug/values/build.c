#include "lib/debug/values/build.h"

#include <inttypes.h>

#include "lib/base/bisect.h"
#include "lib/debug/values/lifter.h"

/* A store may wait this long in the CPU before other threads see it. */
#define STORE_DELAY_NS 1000
#define FOREVER (UINT64_MAX / 2)

typedef struct model_builder {
        ptd_lifter lifter;
        ptd_thread_cpu *cpus;
        ZydisDecoder decoder;
        ptd_map operations; /* by where their bytes are in memory */
} model_builder;

static ptd_operation *decode(model_builder *b, const uint8_t *code, size_t size) {
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        ZydisDecodedInstruction decoded;
        ptd_operation *operation;
        const ZydisAccessedFlags *flags;

        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&b->decoder, code, size, &decoded, operands)) ||
            decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
            decoded.meta.category == ZYDIS_CATEGORY_INTERRUPT || decoded.mnemonic == ZYDIS_MNEMONIC_SYSENTER)
                return NULL;
        operation = malloc(sizeof(*operation) + decoded.operand_count * sizeof(*operands));
        b->lifter.solver->failed |= !operation;
        if (!operation)
                return NULL;

        flags = decoded.cpu_flags;
        *operation = (ptd_operation){
                .mnemonic = decoded.mnemonic,
                .category = decoded.meta.category,
                .length = decoded.length,
                .opcode = decoded.opcode,
                .operand_width = decoded.operand_width,
                .address_width = decoded.address_width,
                .n_operands = decoded.operand_count,
                .n_visible = decoded.operand_count_visible,
                .legacy = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY,
                .repeats = decoded.meta.category == ZYDIS_CATEGORY_STRINGOP &&
                           decoded.attributes &
                                   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
                .masked = decoded.avx.mask.reg > ZYDIS_REGISTER_K0,
                .zeroing = decoded.avx.mask.mode == ZYDIS_MASK_MODE_ZEROING,
                .changes_flags = flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined),
        };
        memcpy(operation->operands, operands, decoded.operand_count * sizeof(*operands));
        return operation;
}

/* NULL if the instruction may do anything. */
static const ptd_operation *find_operation(model_builder *b, uint64_t address, uint64_t time_ns) {
        const ptd_debuggee *debuggee = b->lifter.model->dump->debuggee;
        const ptd_bundle *bundle = debuggee->analysis->bundle;
        const ptd_mapping *mapping = ptd_symbols_find_mapping(debuggee->process, address, time_ns);
        const ptd_blob *content;
        ptd_map_entry *entry;
        uint64_t offset;

        if (!mapping || mapping->file >= bundle->n_files)
                return NULL;
        content = &bundle->files[mapping->file].content;
        offset = mapping->offset + (address - mapping->start);
        if (!content->data || offset >= content->size)
                return NULL;

        entry = ptd_map_ensure(&b->operations, (uintptr_t) (content->data + offset));
        b->lifter.solver->failed |= !entry;
        if (entry && !entry->pointer)
                entry->pointer = decode(b, content->data + offset, content->size - offset);
        return entry ? entry->pointer : NULL;
}

static void add_blind_span(ptd_model *model, uint64_t from_ns, uint64_t until_ns) {
        ptd_time_span *span = PTD_APPEND(model->blind_spans, model->n_blind_spans);

        model->solver.failed |= !span;
        if (span)
                *span = (ptd_time_span){ from_ns, until_ns };
}

/* A thread stores nothing while it is off the CPU. */
static void add_gap(ptd_lifter *l, uint64_t from_ns, uint64_t until_ns) {
        const ptd_debuggee *debuggee = l->model->dump->debuggee;
        const ptd_off_cpu *off;
        size_t count = ptd_analysis_off_cpu(debuggee->analysis, debuggee->threads[l->thread].thread, &off);

        for (size_t k = PTD_BISECT(i, 0, count, off[i].from_ns < from_ns);
             k < count && off[k].until_ns != 0 && off[k].until_ns <= until_ns; k++) {
                add_blind_span(l->model, from_ns, off[k].from_ns);
                from_ns = off[k].until_ns;
        }
        add_blind_span(l->model, from_ns, until_ns);
}

static void lose_track(ptd_lifter *l) {
        ptd_lift_forget_registers(l);
        ptd_lift_store_anywhere(l);
        l->cpu->n_calls = 0;
        l->cpu->next_address = l->cpu->syscall_address = 0;
        l->cpu->returning = false;
}

static bool is_function_start(const ptd_lifter *l, uint64_t address, uint64_t time_ns) {
        const ptd_debuggee *debuggee = l->model->dump->debuggee;
        ptd_location location;

        ptd_symbols_locate(debuggee->analysis->symbols, debuggee->process, address, time_ns, &location);
        return location.entry;
}

/* An instruction that is interrupted has done nothing, unless it repeats or takes many steps. */
static void lift_unfinished(model_builder *b, uint64_t time_ns, bool abandoned) {
        ptd_lifter *l = &b->lifter;

        l->operation = find_operation(b, l->cpu->next_address, time_ns);
        if (!l->operation)
                return;
        if (l->operation->repeats)
                ptd_lift_string_stores(l);
        if (l->operation->category == ZYDIS_CATEGORY_SCATTER)
                ptd_lift_store_anywhere(l);
        if (abandoned && l->operation->repeats) {
                ptd_lift_set(l, PTD_RCX, ptd_lift_unknown(l));
                ptd_lift_set(l, PTD_RSI, ptd_lift_unknown(l));
                ptd_lift_set(l, PTD_RDI, ptd_lift_unknown(l));
                if (!(l->operation->operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) ||
                    l->operation->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
                        ptd_lift_set(l, PTD_RAX, ptd_lift_unknown(l));
        }
}

/* Accounts for what the kernel did between a thread's last step and this one. A thread that turns up at the
 * start of a function, and not where it was due, has been given a signal. */
static void arrive(model_builder *b, const ptd_excerpt_step *step) {
        ptd_lifter *l = &b->lifter;
        ptd_thread_cpu *cpu = l->cpu;
        bool restarted = cpu->syscall_address != 0 && step->address == cpu->syscall_address;
        bool as_due = step->address == cpu->next_address || restarted;

        if (cpu->in_gap) {
                add_gap(l, cpu->last_ns, step->time_ns);
                l->model->mappings_settled = l->step;
        }
        if (PTD_EXCHANGE(cpu->in_gap, false) || !PTD_EXCHANGE(cpu->started, true)) {
                cpu->started = true;
                lose_track(l);
                return;
        }
        if (cpu->syscall_address != 0)
                ptd_lift_syscall_stores(l);

        if (!as_due) {
                bool signalled = is_function_start(l, step->address, step->time_ns);

                if (cpu->returning ? signalled || cpu->syscall < 0 : !signalled) {
                        lose_track(l);
                } else if (signalled) {
                        if (cpu->syscall_address == 0)
                                lift_unfinished(b, step->time_ns, true);
                        ptd_lift_signal(l);
                } else {
                        ptd_lift_signal_end(l, step->address);
                }
        }
        cpu->returning = false;
        if (!restarted)
                cpu->syscall_address = 0;
}

static void lift_instruction(model_builder *b, const ptd_excerpt_step *step) {
        ptd_lifter *l = &b->lifter;

        l->visible_from = l->step + 1;
        l->address = step->address;
        l->next_address = l->cpu->next_address = step->next;
        l->addressed = NULL;
        l->operation = find_operation(b, step->address, step->time_ns);

        if (!l->operation) {
                lose_track(l);
        } else if (l->operation->mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
                ptd_lift_syscall(l);
        } else if (!ptd_lift_move(l) && !ptd_lift_arithmetic(l) && !ptd_lift_vector(l)) {
                ptd_lift_unmodelled(l);
                if (l->operation->changes_flags)
                        l->cpu->flags.kind = PTD_FLAGS_UNKNOWN;
        }
}

static void turn_to(model_builder *b, uint32_t thread, uint32_t step) {
        ptd_lifter *l = &b->lifter;

        l->thread = thread;
        l->cpu = &b->cpus[thread];
        l->step = l->visible_from = step;
        if (l->cpu->registers[PTD_REGISTER_FS_BASE] == PTD_NO_TERM) {
                ptd_lift_set(l, PTD_REGISTER_FS_BASE, ptd_lift_unknown(l));
                ptd_lift_forget_registers(l);
        }
}

static void lift_step(model_builder *b, uint32_t number) {
        ptd_lifter *l = &b->lifter;
        const ptd_excerpt_step *step = &l->model->excerpt.steps[number];
        ptd_thread_model *thread = &l->model->threads[step->thread];

        turn_to(b, step->thread, number);
        if (step->kind == PTD_EXCERPT_GAP) {
                l->cpu->in_gap = true;
                return;
        }
        if (PTD_APPEND(thread->steps, thread->n_steps))
                thread->steps[thread->n_steps - 1] = number;
        else
                l->solver->failed = true;

        arrive(b, step);
        l->cpu->last_ns = step->time_ns;
        if (step->kind == PTD_EXCERPT_INSTRUCTION) {
                lift_instruction(b, step);
        } else {
                l->cpu->next_address = step->address;
                lift_unfinished(b, step->time_ns, false);
        }
}

/* Brings a thread to where it has the dump's registers. */
static void finish_thread(model_builder *b, uint32_t thread) {
        ptd_lifter *l = &b->lifter;
        const ptd_dumped_thread *dumped = &l->model->dump->threads[thread];
        size_t end = l->model->excerpt.n_steps;

        turn_to(b, thread, end);
        if (l->cpu->in_gap || dumped->ran_on) {
                add_blind_span(l->model, l->cpu->last_ns, FOREVER);
                ptd_lift_forget_registers(l);
        } else if (!l->cpu->started) {
                l->cpu->syscall = (int64_t) dumped->registers.orig_rax;
                if (dumped->grade != PTD_UNKNOWN && ptd_syscall_is_modelled(l->cpu->syscall))
                        ptd_lift_syscall_stores(l);
        } else if (l->cpu->syscall_address != 0) {
                ptd_lift_syscall_stores(l);
        } else {
                lift_unfinished(b, ptd_model_time_ns(l->model, end), true);
        }
}

static int compare_spans(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_time_span *) a)->from_ns, ((const ptd_time_span *) b)->from_ns);
}

static void merge_blind_spans(ptd_model *model) {
        size_t count = 0;

        PTD_SORT(model->blind_spans, model->n_blind_spans, compare_spans);
        PTD_FOREACH(span, model->blind_spans, model->n_blind_spans) {
                ptd_time_span *last = count > 0 ? &model->blind_spans[count - 1] : NULL;

                if (last && span->from_ns <= last->until_ns)
                        last->until_ns = PTD_MAX(last->until_ns, span->until_ns);
                else
                        model->blind_spans[count++] = *span;
        }
        model->n_blind_spans = count;
}

static void build(model_builder *b) {
        ptd_model *model = b->lifter.model;
        const ptd_dump *dump = model->dump;
        const ptd_analysis *analysis = dump->debuggee->analysis;
        uint64_t resolution_ns = ptd_clock_resolution_ns(analysis);

        /* Without MTC packets, nothing bounds the time from one tick to the next. */
        model->race_ns = resolution_ns != 0 && analysis->bundle->timing.tsc_ctc_numerator != 0
                                 ? 2 * resolution_ns + STORE_DELAY_NS
                                 : FOREVER / 2;

        for (size_t i = 0; i < model->excerpt.n_steps && !model->solver.failed; i++)
                lift_step(b, i);
        for (size_t i = 0; i < dump->debuggee->n_threads; i++)
                finish_thread(b, i);
        if (dump->has_strangers)
                add_blind_span(model, 0, FOREVER);
        merge_blind_spans(model);
}

int ptd_model_build(ptd_model *model, const ptd_dump *dump, size_t n_steps, ptd_error *err) {
        size_t n_threads = dump->debuggee->n_threads;
        model_builder b = { .lifter = { .model = model, .solver = &model->solver } };
        int r = ptd_excerpt_read(&model->excerpt, dump, n_steps, err);

        if (r < 0)
                return r;
        model->dump = dump;
        model->threads = calloc(n_threads, sizeof(*model->threads));
        model->deciders = calloc(model->excerpt.n_steps + 1, sizeof(*model->deciders));
        if (!model->threads || !model->deciders || ptd_solver_init(&model->solver) < 0)
                return ptd_error_oom(err);
        b.cpus = calloc(n_threads, sizeof(*b.cpus));
        if (!b.cpus)
                return ptd_error_oom(err);

        ZydisDecoderInit(&b.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        build(&b);

        PTD_MAP_FOREACH(ptd_operation, operation, &b.operations)
                free(operation);
        ptd_map_clear(&b.operations);
        PTD_FOREACH(cpu, b.cpus, n_threads) {
                free(cpu->calls);
                free(cpu->signals);
        }
        free(b.cpus);
        return model->solver.failed ? ptd_error_oom(err) : 0;
}
