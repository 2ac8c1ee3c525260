#include "lib/debug/origin/flow.h"

#include "lib/base/bisect.h"
#include "lib/debug/history/frame-rule.h"
#include "lib/debug/values/lifter.h"

#define WORD 8
#define MAX_SOURCES 4
#define MAX_BLAMED_DISTANCE 64
#define NULL_PAGES_END 0x10000

uint64_t ptd_step_address(const ptd_past *past, size_t step) {
        const ptd_excerpt *excerpt = &past->model.excerpt;

        return step < excerpt->n_steps ? excerpt->steps[step].address
                                       : past->model.dump->debuggee->threads[0].end_address;
}

ptd_location ptd_step_location(const ptd_past *past, size_t step) {
        const ptd_debuggee *d = past->model.dump->debuggee;
        ptd_location location;

        ptd_symbols_locate(d->analysis->symbols, d->process, ptd_step_address(past, step),
                           ptd_model_time_ns(&past->model, step), &location);
        return location;
}

bool ptd_step_decode(const ptd_past *past, size_t step, ptd_decoded *ret) {
        ptd_location location = ptd_step_location(past, step);

        return ptd_location_decode(&location, ret);
}

bool ptd_step_frames_by(const ptd_past *past, size_t step, ZydisRegister reg) {
        const ptd_debuggee *d = past->model.dump->debuggee;
        ptd_frame_rule rule;

        if (reg != ZYDIS_REGISTER_RBP)
                return reg == ZYDIS_REGISTER_RSP;
        ptd_frame_rule_at(d->analysis->symbols, d->process, ptd_step_address(past, step), &rule);
        return rule.base == PTD_REGISTER_BP;
}

bool ptd_is_mapped(const ptd_past *past, ptd_value value) {
        return value.grade != PTD_UNKNOWN && ptd_core_find_segment(past->model.dump->core, value.value);
}

static ptd_value access_address(const ptd_past *past, size_t access) {
        const ptd_memory_access *a = &past->model.accesses[access];
        ptd_value address = ptd_past_term(past, a->address, 64);

        address.value += a->displacement;
        return address;
}

/* SIZE_MAX if the step's first access is no load. */
static size_t first_load(const ptd_model *model, size_t step) {
        size_t access = ptd_model_first_access(model, step);

        return access < model->n_accesses && model->accesses[access].step == step &&
                               model->accesses[access].kind == PTD_ACCESS_LOAD
                       ? access
                       : SIZE_MAX;
}

ptd_value ptd_holder_value(ptd_past *past, const ptd_holder *h) {
        size_t load = first_load(&past->model, h->step);
        ptd_value value;

        if (h->number != PTD_IN_MEMORY)
                return ptd_past_register(past, h->thread, h->step, h->number, 8 * h->size);

        /* What a load got may be proven where what the memory held is not, as in a race. */
        if (load != SIZE_MAX && access_address(past, load).value == h->address.value &&
            past->model.accesses[load].size >= h->size && past->model.accesses[load].thread == h->thread)
                return ptd_past_term(past, past->model.accesses[load].value, 8 * h->size);
        value = ptd_past_memory(past, h->thread, h->step, h->address.value, h->size);
        value.grade = PTD_MIN(value.grade, h->address.grade);
        return value;
}

bool ptd_register_holder(size_t thread, size_t step, ZydisRegister reg, ptd_holder *ret) {
        *ret = (ptd_holder){ thread, step, ptd_register_number(reg),
                             .size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8 };
        return ret->number >= 0 && (reg < ZYDIS_REGISTER_AH || reg > ZYDIS_REGISTER_BH);
}

const ZydisDecodedOperand *ptd_memory_operand(const ptd_decoded *decoded) {
        PTD_FOREACH(operand, decoded->operands, decoded->instruction.operand_count)
                if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type == ZYDIS_MEMOP_TYPE_MEM)
                        return operand;
        return NULL;
}

static void add_register(const ptd_past *past, ptd_holder *holder, int number, unsigned scale) {
        ptd_value part = number < 0 ? (ptd_value){ 0, PTD_PROVEN }
                                    : ptd_past_register(past, holder->thread, holder->step, number, 64);

        holder->address.value += part.value * scale;
        holder->address.grade = PTD_MIN(holder->address.grade, part.grade);
}

bool ptd_operand_holder(const ptd_past *past, size_t thread, size_t step, const ptd_decoded *decoded,
                        const ZydisDecodedOperand *operand, ptd_holder *ret) {
        const ZydisDecodedOperandMem *memory = &operand->mem;
        size_t load = first_load(&past->model, step);

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
                return ptd_register_holder(thread, step, operand->reg.value, ret);
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || memory->type != ZYDIS_MEMOP_TYPE_MEM ||
            decoded->instruction.address_width != 64 || memory->segment == ZYDIS_REGISTER_GS)
                return false;

        *ret = (ptd_holder){ thread, step, PTD_IN_MEMORY, PTD_MAX(PTD_MIN(operand->size / 8, WORD), 1),
                             .address = { memory->disp.value, PTD_PROVEN } };
        if (memory->base == ZYDIS_REGISTER_RIP)
                ret->address.value += ptd_step_address(past, step) + decoded->instruction.length;
        add_register(past, ret, ptd_register_number(memory->base), 1);
        add_register(past, ret, ptd_register_number(memory->index), memory->scale);
        add_register(past, ret, memory->segment == ZYDIS_REGISTER_FS ? PTD_REGISTER_FS_BASE : -1, 1);

        /* A sum may be known without its parts. */
        if (ret->address.grade == PTD_UNKNOWN && load != SIZE_MAX && operand == ptd_memory_operand(decoded))
                ret->address = access_address(past, load);
        return ret->address.grade != PTD_UNKNOWN;
}

typedef struct source_list {
        ptd_holder holders[MAX_SOURCES];
        size_t count;
        bool incomplete; /* it loads from an address that is not known */
} source_list;

static void offer_register(const ptd_past *past, size_t step, ZydisRegister reg, source_list *list) {
        if (list->count < MAX_SOURCES && !ptd_step_frames_by(past, step, reg))
                list->count += ptd_register_holder(past->model.excerpt.steps[step].thread, step, reg,
                                                   &list->holders[list->count]);
}

static source_list list_sources(const ptd_past *past, size_t step, const ptd_decoded *d) {
        bool only_loads = d->instruction.meta.category == ZYDIS_CATEGORY_POP ||
                          d->instruction.mnemonic == ZYDIS_MNEMONIC_LEAVE;
        bool may_keep = d->instruction.meta.category == ZYDIS_CATEGORY_CMOV;
        source_list list = { .count = 0 };

        PTD_FOREACH(operand, d->operands, d->instruction.operand_count) {
                bool read = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ || may_keep;

                if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                    operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
                        offer_register(past, step, operand->mem.base, &list);
                        offer_register(past, step, operand->mem.index, &list);
                } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && read && list.count < MAX_SOURCES) {
                        bool known = ptd_operand_holder(past, past->model.excerpt.steps[step].thread, step,
                                                        d, operand, &list.holders[list.count]);

                        list.count += known;
                        list.incomplete |= !known;
                } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && read && !only_loads)
                        offer_register(past, step, operand->reg.value, &list);
        }
        return list;
}

static bool only_moves(const ptd_decoded *d) {
        ZydisInstructionCategory category = d->instruction.meta.category;

        return (category == ZYDIS_CATEGORY_DATAXFER && d->instruction.mnemonic != ZYDIS_MNEMONIC_XCHG) ||
               category == ZYDIS_CATEGORY_POP || category == ZYDIS_CATEGORY_PUSH ||
               category == ZYDIS_CATEGORY_CONVERT || d->instruction.mnemonic == ZYDIS_MNEMONIC_LEAVE;
}

static bool clears_itself(const ptd_decoded *d) {
        return (d->instruction.mnemonic == ZYDIS_MNEMONIC_XOR ||
                d->instruction.mnemonic == ZYDIS_MNEMONIC_SUB) &&
               d->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               d->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               d->operands[0].reg.value == d->operands[1].reg.value;
}

/* Of a sum's parts, a good pointer comes from the good pointer, a bad one from the part that is none, and a
 * nearly null one from the null. */
static unsigned likeness(const ptd_past *past, ptd_value result, ptd_value source, bool by_index) {
        if (result.grade == PTD_UNKNOWN || source.grade == PTD_UNKNOWN)
                return 1;
        if (by_index && !ptd_is_mapped(past, source) && result.value != source.value)
                return 3;
        if (result.value == source.value)
                return 4;
        if (source.value == 0)
                return result.value < NULL_PAGES_END ? 3 : 0;
        return ptd_is_mapped(past, result) == ptd_is_mapped(past, source) ? 2 : 0;
}

static void choose_source(ptd_past *past, const ptd_decoded *d, ptd_value result, bool by_index,
                          ptd_hop *hop) {
        source_list list = list_sources(past, hop->step, d);
        bool selects = d->instruction.meta.category == ZYDIS_CATEGORY_CMOV ||
                       d->instruction.mnemonic == ZYDIS_MNEMONIC_XCHG ||
                       d->instruction.mnemonic == ZYDIS_MNEMONIC_CMPXCHG;
        unsigned best = 0, n_equal = 0;

        hop->kind = PTD_HOP_MADE;
        if (list.count == 0 || clears_itself(d) || d->instruction.meta.category == ZYDIS_CATEGORY_CALL)
                return;
        PTD_FOREACH(source, list.holders, list.count) {
                ptd_value value = ptd_holder_value(past, source);
                unsigned score = likeness(past, result, value, by_index);

                n_equal += score == 4 || value.grade == PTD_UNKNOWN;
                if (source == list.holders || score > best) {
                        hop->source = *source;
                        best = score;
                }
        }
        if (selects && best < 4)
                return;
        if (selects && (n_equal > 1 || list.incomplete || result.grade < PTD_PROVEN))
                hop->grade = PTD_ASSUMED;
        hop->kind = best == 4 || only_moves(d) ? PTD_HOP_COPIED : PTD_HOP_COMPUTED;
}

static bool writes_register(const ptd_decoded *d, int number) {
        PTD_FOREACH(operand, d->operands, d->instruction.operand_count)
                if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                    operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
                    ptd_register_number(operand->reg.value) == number)
                        return true;
        return false;
}

static ptd_hop register_back(ptd_past *past, const ptd_holder *h) {
        const ptd_excerpt *excerpt = &past->model.excerpt;
        const ptd_register_history *history = &past->model.threads[h->thread].registers[h->number];
        const ptd_assignment *all = history->assignments;
        size_t count = PTD_BISECT(i, 0, history->count, all[i].step <= h->step);
        ptd_hop hop = { PTD_HOP_OLDER, .grade = PTD_PROVEN };
        ptd_decoded d;

        if (count == 0 || all[count - 1].step <= excerpt->first || all[count - 1].step == all[0].step)
                return hop;

        /* The kernel's doing, and a gap's, is dated to the step that follows, as an instruction's is. */
        hop.kind = PTD_HOP_LOST;
        hop.step = all[count - 1].step - 1;
        if (all[count - 2].step == all[count - 1].step || excerpt->steps[hop.step].thread != h->thread ||
            excerpt->steps[hop.step].kind != PTD_EXCERPT_INSTRUCTION || !ptd_step_decode(past, hop.step, &d))
                return hop;
        if (d.instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL && h->number == PTD_RAX)
                hop.kind = PTD_HOP_KERNEL;
        else if (writes_register(&d, h->number))
                choose_source(past, &d, ptd_holder_value(past, h), h->by_index, &hop);
        return hop;
}

/* The model keeps no history of vector registers, but their words' terms tell where they were loaded. */
static void follow_vector(ptd_past *past, const ptd_holder *h, size_t store, ptd_hop *hop) {
        const ptd_memory_access *a = &past->model.accesses[store];
        const ptd_solver *solver = &past->model.solver;
        uint32_t definition = solver->terms[a->value].definition;
        uint64_t stored_at = past->memories[PTD_ASSUMED].placements[store].address;
        uint64_t skipped = h->address.value > stored_at ? h->address.value - stored_at : 0;

        while (!(definition & PTD_LOADED) && a->masked &&
               solver->relations[definition].kind == PTD_RELATION_BYTES_SELECT)
                definition = solver->terms[solver->relations[definition].a].definition;
        if (definition & PTD_LOADED) {
                const ptd_memory_access *load = &past->model.accesses[definition & ~PTD_LOADED];

                hop->source = (ptd_holder){ load->thread, load->step, PTD_IN_MEMORY,
                                            PTD_MIN(h->size, WORD - skipped),
                                            .address = access_address(past, definition & ~PTD_LOADED) };
                hop->source.address.value += skipped;
                if (hop->source.address.grade != PTD_UNKNOWN)
                        hop->kind = PTD_HOP_COPIED;
        }
}

static void follow_block(ptd_past *past, const ptd_holder *h, size_t store, ptd_hop *hop) {
        const ptd_memory_access *a = &past->model.accesses[store];
        ptd_decoded d;

        hop->kind = PTD_HOP_KERNEL;
        if (!ptd_step_decode(past, hop->step, &d) || d.instruction.meta.category != ZYDIS_CATEGORY_STRINGOP)
                return;
        hop->kind = PTD_HOP_MADE;
        if (ptd_operand_holder(past, a->thread, a->step, &d, &d.operands[1], &hop->source) &&
            hop->source.number == PTD_IN_MEMORY) {
                hop->source.address.value +=
                        h->address.value - past->memories[PTD_ASSUMED].placements[store].address;
                hop->source.size = h->size;
                hop->kind = PTD_HOP_COPIED;
        }
}

/* If an earlier access had other bytes there, a store that could not be placed came after it. */
static bool was_overwritten(ptd_past *past, const ptd_holder *h, size_t access) {
        const ptd_memory_access *a = &past->model.accesses[access];
        uint64_t stored_at = past->memories[PTD_ASSUMED].placements[access].address;
        ptd_value stored = ptd_past_term(past, a->value, 8 * a->size), found = ptd_holder_value(past, h);

        for (unsigned i = 0; stored.grade != PTD_UNKNOWN && found.grade != PTD_UNKNOWN && i < h->size; i++) {
                uint64_t at = h->address.value + i - stored_at;

                if (at < a->size && (uint8_t) (stored.value >> 8 * at) != (uint8_t) (found.value >> 8 * i))
                        return true;
        }
        return false;
}

/* The kernel's stores are also noted where the thread comes back from it. */
static size_t step_of_store(const ptd_past *past, const ptd_memory_access *store) {
        const ptd_thread_model *t = &past->model.threads[store->thread];
        size_t k = PTD_BISECT(i, 0, t->n_steps, t->steps[i] <= store->step);

        return k > 0 ? t->steps[k - 1] : SIZE_MAX;
}

/* The memory changed between an access and a step. If the stores there whose addresses are not known are all
 * in one function, as the tail of a memcpy() is, that one did it. */
static ptd_hop blame_unplaced(const ptd_past *past, size_t access, size_t step) {
        const ptd_model *model = &past->model;
        ptd_hop hop = { PTD_HOP_LOST, .grade = PTD_ASSUMED };
        const ptd_function *culprit = NULL;

        while (++access < model->n_accesses && model->accesses[access].step < step) {
                const ptd_memory_access *a = &model->accesses[access];

                if (a->kind == PTD_ACCESS_LOAD || past->memories[PTD_ASSUMED].placements[access].placed)
                        continue;
                if (a->kind == PTD_ACCESS_MAYBE ||
                    (culprit && ptd_step_location(past, a->step).function != culprit) ||
                    (culprit && a->step - hop.step > MAX_BLAMED_DISTANCE))
                        return (ptd_hop){ PTD_HOP_LOST, .grade = PTD_ASSUMED };
                culprit = ptd_step_location(past, a->step).function;
                hop.kind = PTD_HOP_MADE;
                hop.step = a->step;
        }
        return hop;
}

static ptd_hop memory_back(ptd_past *past, const ptd_holder *h) {
        const ptd_model *model = &past->model;
        ptd_hop hop = { PTD_HOP_OLDER, .grade = PTD_ASSUMED };
        size_t store, step = h->step;
        bool masks_proven = true;
        const ptd_memory_access *a;
        ptd_decoded d;

        /* Loads on the way show whether the value was there already. */
        while ((store = ptd_memory_last_access(&past->memories[PTD_ASSUMED], step, h->address.value,
                                               h->size)) != SIZE_MAX) {
                a = &model->accesses[store];
                if (a->kind < PTD_ACCESS_BLOCK && was_overwritten(past, h, store))
                        return blame_unplaced(past, store, step);
                if (a->kind != PTD_ACCESS_LOAD) {
                        ptd_value off = ptd_past_masked_off(past, store, h->address.value, h->size);

                        masks_proven &= off.grade == PTD_PROVEN;
                        if (!off.value)
                                break;
                }
                step = a->step;
        }
        if (store == SIZE_MAX) {
                if (ptd_dump_word(model->dump, h->address.value & -WORD).kind >= PTD_MEMORY_PROTECTED)
                        hop = (ptd_hop){ PTD_HOP_CONSTANT, .grade = h->address.grade };
                return hop;
        }
        a = &model->accesses[store];
        if (!past->unsound && masks_proven && h->address.grade == PTD_PROVEN &&
            a->kind != PTD_ACCESS_BLOCK && past->memories[PTD_PROVEN].placements[store].placed &&
            ptd_memory_undisturbed(&past->memories[PTD_PROVEN], store, h->thread, h->step, h->address.value,
                                   h->size))
                hop.grade = PTD_PROVEN;

        hop.kind = PTD_HOP_LOST;
        hop.step = step_of_store(past, a);
        hop.stack_operation = a->stack_operation;
        if (hop.step == SIZE_MAX)
                return hop;
        if (a->kind >= PTD_ACCESS_BLOCK) {
                follow_block(past, h, store, &hop);
        } else if (ptd_step_decode(past, hop.step, &d)) {
                hop.kind = PTD_HOP_MADE;
                if (!a->masked)
                        choose_source(past, &d, ptd_past_term(past, a->value, 8 * a->size), h->by_index,
                                      &hop);
                if (hop.kind == PTD_HOP_MADE)
                        follow_vector(past, h, store, &hop);
        }
        return hop;
}

ptd_hop ptd_flow_back(ptd_past *past, const ptd_holder *holder) {
        ptd_hop hop =
                holder->number == PTD_IN_MEMORY ? memory_back(past, holder) : register_back(past, holder);

        /* A 32-bit register's value may be read as 64 bits, and the other way round. */
        if (hop.kind == PTD_HOP_COPIED && hop.source.size > holder->size &&
            hop.source.number == PTD_IN_MEMORY)
                hop.source.size = holder->size;
        hop.source.by_index = holder->by_index;
        return hop;
}
