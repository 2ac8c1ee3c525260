#include "lib/debug/values/lifter.h"

/* The most that XSAVE writes on any CPU so far, rounded up. */
#define MAX_STATE_BYTES 16384

ptd_term ptd_lift_define(ptd_lifter *l, unsigned width, ptd_relation relation) {
        relation.out = ptd_solver_term(l->solver, width);
        l->solver->terms[relation.out].definition = l->solver->n_relations;
        if (!ptd_solver_relate(l->solver, relation))
                l->solver->terms[relation.out].definition = 0;
        return relation.out;
}

ptd_term ptd_lift_binary(ptd_lifter *l, ptd_relation_kind kind, unsigned width, ptd_term a, ptd_term b) {
        return ptd_lift_define(l, width, (ptd_relation){ .kind = kind, .width = width, .a = a, .b = b });
}

ptd_term ptd_lift_narrow(ptd_lifter *l, ptd_term term, unsigned width) {
        ptd_bits bits = ptd_solver_bits(l->solver, term);

        if (ptd_bits_max(bits, 64) <= ptd_low_bits(width))
                return term;
        return ptd_lift_binary(l, PTD_RELATION_FIELD, width, term, PTD_NO_TERM);
}

ptd_term ptd_lift_offset(ptd_lifter *l, ptd_term term, int64_t offset) {
        return offset == 0 ? term
                           : ptd_lift_binary(l, PTD_RELATION_ADD, 64, term, ptd_lift_constant(l, offset));
}

void ptd_lift_equate(ptd_lifter *l, ptd_term out, unsigned to, ptd_term a, unsigned from, unsigned width) {
        ptd_solver_relate(l->solver,
                          (ptd_relation){ PTD_RELATION_FIELD, width, from, to, .out = out, .a = a });
}

static bool is_high_byte(ZydisRegister reg) {
        return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

int ptd_register_number(ZydisRegister reg) {
        static const uint8_t numbers[] = { PTD_RAX, PTD_RCX, PTD_RDX, PTD_RBX,
                                           PTD_RSP, PTD_RBP, PTD_RSI, PTD_RDI };
        unsigned id;

        if (reg < ZYDIS_REGISTER_AL || reg > ZYDIS_REGISTER_R15)
                return -1;
        if (reg >= ZYDIS_REGISTER_AX)
                id = (reg - ZYDIS_REGISTER_AX) % 16;
        else
                id = reg - (reg < ZYDIS_REGISTER_AH ? ZYDIS_REGISTER_AL : ZYDIS_REGISTER_AH);
        return (int) (id < PTD_ELEMENTS(numbers) ? numbers[id] : id);
}

void ptd_lift_set(ptd_lifter *l, unsigned number, ptd_term term) {
        ptd_register_history *history = &l->model->threads[l->thread].registers[number];
        ptd_assignment *assignment = PTD_APPEND(history->assignments, history->count);

        l->solver->failed |= !assignment;
        if (assignment)
                *assignment = (ptd_assignment){ l->visible_from, term };
        l->cpu->registers[number] = term;
}

ptd_term ptd_lift_access(ptd_lifter *l, ptd_memory_access access) {
        ptd_model *model = l->model;
        ptd_memory_access *added = PTD_APPEND(model->accesses, model->n_accesses);

        l->solver->failed |= !added;
        if (!added)
                return PTD_NO_TERM;
        if (access.kind == PTD_ACCESS_LOAD) {
                access.value = ptd_solver_term(l->solver, 8 * access.size);
                l->solver->terms[access.value].definition = PTD_LOADED | (model->n_accesses - 1);
        }
        access.step = l->step;
        access.thread = l->thread;
        *added = access;
        return access.value;
}

void ptd_lift_store_anywhere(ptd_lifter *l) {
        ptd_lift_access(l, (ptd_memory_access){ .kind = PTD_ACCESS_MAYBE });
}

static ptd_term add_to(ptd_lifter *l, ptd_term sum, ptd_term term) {
        return sum == PTD_NO_TERM ? term : ptd_lift_binary(l, PTD_RELATION_ADD, 64, sum, term);
}

ptd_memory_access ptd_lift_locate(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        const ZydisDecodedOperandMem *memory = &operand->mem;
        int base = ptd_register_number(memory->base), index = ptd_register_number(memory->index);
        bool accessed = memory->type != ZYDIS_MEMOP_TYPE_AGEN;
        int64_t displacement = memory->disp.value;
        ptd_term address = base >= 0 ? l->cpu->registers[base] : PTD_NO_TERM;

        if (l->addressed == operand)
                return l->location;

        if (index >= 0 && memory->scale > 1)
                address = add_to(l, address,
                                 ptd_lift_binary(l, PTD_RELATION_SHIFT_LEFT, 64, l->cpu->registers[index],
                                                 ptd_lift_constant(l, __builtin_ctz(memory->scale))));
        else if (index >= 0)
                address = add_to(l, address, l->cpu->registers[index]);
        if (accessed && memory->segment == ZYDIS_REGISTER_FS)
                address = add_to(l, address, l->cpu->registers[PTD_REGISTER_FS_BASE]);
        if (memory->base == ZYDIS_REGISTER_RIP)
                displacement += (int64_t) (l->address + l->operation->length);
        if (address == PTD_NO_TERM)
                address = ptd_lift_constant(l, PTD_EXCHANGE(displacement, 0));

        if (l->operation->address_width != 64 || memory->type == ZYDIS_MEMOP_TYPE_VSIB ||
            (accessed && memory->segment == ZYDIS_REGISTER_GS) || displacement != (int32_t) displacement)
                address = ptd_lift_unknown(l);

        l->addressed = operand;
        l->location = (ptd_memory_access){ address, (int32_t) displacement, .size = operand->size / 8 };
        return l->location;
}

/* The ABI's %fs:0 and glibc's %fs:0x10 point to the thread's own control block, for as long as it runs. */
static bool is_self_pointer(const ptd_lifter *l, const ZydisDecodedOperand *operand) {
        const ZydisDecodedOperandMem *memory = &operand->mem;
        uint64_t block = l->model->dump->threads[l->thread].registers.fs_base;

        return memory->segment == ZYDIS_REGISTER_FS && memory->base == ZYDIS_REGISTER_NONE &&
               memory->index == ZYDIS_REGISTER_NONE && operand->size == 64 &&
               (memory->disp.value == 0 || memory->disp.value == 0x10) && block != 0 && block % 8 == 0 &&
               ptd_dump_word(l->model->dump, block + memory->disp.value).value == block;
}

ptd_term ptd_lift_read(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        int number;

        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
                return ptd_lift_constant(l, operand->imm.value.u);
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_self_pointer(l, operand))
                return l->cpu->registers[PTD_REGISTER_FS_BASE];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->size <= 64)
                return ptd_lift_access(l, ptd_lift_locate(l, operand));

        number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? ptd_register_number(operand->reg.value) : -1;
        if (number < 0)
                return ptd_lift_unknown(l);
        if (!is_high_byte(operand->reg.value))
                return l->cpu->registers[number];
        return ptd_lift_define(l, 8,
                               (ptd_relation){ PTD_RELATION_FIELD, 8, 8, .a = l->cpu->registers[number] });
}

/* Only writes of 8 or 16 bits keep the rest of a register. */
static void write_register(ptd_lifter *l, ZydisRegister reg, unsigned width, ptd_term term) {
        int number = ptd_register_number(reg);
        unsigned at = is_high_byte(reg) ? 8 : 0;
        ptd_term whole;

        if (number < 0)
                return;
        if (width >= 32) {
                ptd_lift_set(l, number, ptd_lift_narrow(l, term, width));
                return;
        }
        whole = ptd_lift_define(l, 64, (ptd_relation){ PTD_RELATION_FIELD, width, 0, at, .a = term });
        ptd_lift_equate(l, whole, at + width, l->cpu->registers[number], at + width, 64 - at - width);
        if (at > 0)
                ptd_lift_equate(l, whole, 0, l->cpu->registers[number], 0, at);
        ptd_lift_set(l, number, whole);
}

void ptd_lift_write(ptd_lifter *l, const ZydisDecodedOperand *operand, ptd_term term) {
        ptd_memory_access access;

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
                write_register(l, operand->reg.value, operand->size, term);
                return;
        }
        access = ptd_lift_locate(l, operand);
        access.kind = PTD_ACCESS_STORE;
        access.value = term;
        ptd_lift_access(l, access);
}

static void forget_memory(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        ZydisInstructionCategory category = l->operation->category;
        ptd_memory_access access = ptd_lift_locate(l, operand);
        unsigned size = access.size;

        /* A bit's number may lead past the operand, and hidden operands move as they are used. */
        if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN || size == 0 ||
            (category == ZYDIS_CATEGORY_BITBYTE && l->operation->n_visible == 2 &&
             l->operation->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)) {
                ptd_lift_store_anywhere(l);
        } else if (size > 8 * PTD_VECTOR_WORDS) {
                access.kind = PTD_ACCESS_MAYBE;
                access.size = MAX_STATE_BYTES;
                access.count = ptd_lift_constant(l, 1);
                ptd_lift_access(l, access);
        } else
                for (unsigned done = 0; done < size; done += 8)
                        ptd_lift_access(l,
                                        (ptd_memory_access){
                                                access.address, access.displacement + (int) done,
                                                .size = PTD_MIN(size - done, 8), .kind = PTD_ACCESS_STORE,
                                                .masked = !(operand->actions & ZYDIS_OPERAND_ACTION_WRITE) ||
                                                          l->operation->masked });
}

static void forget_register(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        ZydisRegister reg = operand->reg.value;
        int number = ptd_register_number(reg);
        bool zero_extends = operand->actions & ZYDIS_OPERAND_ACTION_WRITE && reg >= ZYDIS_REGISTER_EAX &&
                            reg <= ZYDIS_REGISTER_R15D &&
                            operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN;

        if (number >= 0)
                ptd_lift_set(l, number, ptd_solver_term(l->solver, zero_extends ? 32 : 64));
        if (number == PTD_RSP)
                l->cpu->n_calls = 0;
        if (reg >= ZYDIS_REGISTER_XMM0 && reg <= ZYDIS_REGISTER_ZMM31)
                memset(l->cpu->vectors[ZydisRegisterGetId(reg) % PTD_VECTORS], 0, sizeof(*l->cpu->vectors));
        if (reg >= ZYDIS_REGISTER_K0 && reg <= ZYDIS_REGISTER_K7)
                l->cpu->masks[reg - ZYDIS_REGISTER_K0] = PTD_NO_TERM;
        if (reg == ZYDIS_REGISTER_FS)
                ptd_lift_set(l, PTD_REGISTER_FS_BASE, ptd_lift_unknown(l));
}

static void forget_vectors(ptd_lifter *l) {
        memset(l->cpu->vectors, 0, sizeof(l->cpu->vectors));
        memset(l->cpu->masks, 0, sizeof(l->cpu->masks));
}

void ptd_lift_unmodelled(ptd_lifter *l) {
        const ptd_operation *operation = l->operation;

        PTD_FOREACH(operand, operation->operands, operation->n_operands)
                if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
                    operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
                        forget_memory(l, operand);
        PTD_FOREACH(operand, operation->operands, operation->n_operands)
                if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
                    operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
                        forget_register(l, operand);

        /* Zydis lists no operand for these effects. */
        if (operation->category == ZYDIS_CATEGORY_XSAVE || operation->mnemonic == ZYDIS_MNEMONIC_VZEROALL ||
            operation->mnemonic == ZYDIS_MNEMONIC_FXRSTOR || operation->mnemonic == ZYDIS_MNEMONIC_FXRSTOR64)
                forget_vectors(l);
        if (operation->mnemonic == ZYDIS_MNEMONIC_WRFSBASE)
                ptd_lift_set(l, PTD_REGISTER_FS_BASE, ptd_lift_unknown(l));
        if (operation->mnemonic == ZYDIS_MNEMONIC_STD || operation->mnemonic == ZYDIS_MNEMONIC_CLD)
                l->cpu->downward = operation->mnemonic == ZYDIS_MNEMONIC_STD;
        if (operation->mnemonic == ZYDIS_MNEMONIC_CLZERO)
                ptd_lift_store_anywhere(l);
}

void ptd_lift_forget_registers(ptd_lifter *l) {
        for (unsigned number = 0; number < PTD_REGISTER_FS_BASE; number++)
                ptd_lift_set(l, number, ptd_lift_unknown(l));
        forget_vectors(l);
        l->cpu->flags.kind = PTD_FLAGS_UNKNOWN;
}
