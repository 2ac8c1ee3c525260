/* Instructions that move data or control, and the stack. */
#include "lib/debug/values/lifter.h"

#define WORD 8

static ptd_term extend(ptd_lifter *l, ptd_term term, unsigned from_width, unsigned width) {
        return ptd_lift_define(l, width,
                               (ptd_relation){ PTD_RELATION_EXTEND, width, from_width - 1, .a = term });
}

static void push(ptd_lifter *l, ptd_term value) {
        ptd_lift_set(l, PTD_RSP, ptd_lift_offset(l, l->cpu->registers[PTD_RSP], -WORD));
        ptd_lift_access(l, (ptd_memory_access){ l->cpu->registers[PTD_RSP], .value = value, .size = WORD,
                                                .kind = PTD_ACCESS_STORE, .stack_operation = true });
}

static ptd_term pop(ptd_lifter *l, int64_t extra) {
        ptd_term top = l->cpu->registers[PTD_RSP];

        ptd_lift_set(l, PTD_RSP, ptd_lift_offset(l, top, WORD + extra));
        return ptd_lift_access(l, (ptd_memory_access){ top, .size = WORD, .stack_operation = true });
}

static void note_restored_stack(ptd_lifter *l) {
        if (l->cpu->n_calls > 0)
                l->cpu->calls[l->cpu->n_calls - 1].restored = true;
}

/* A stack pointer that does not come from the frame pointer may be that of another coroutine. */
static void write_first(ptd_lifter *l, ptd_term term) {
        const ZydisDecodedOperand *to = &l->operation->operands[0], *from = to + 1;

        ptd_lift_write(l, to, term);
        if (to->type != ZYDIS_OPERAND_TYPE_REGISTER || to->reg.value != ZYDIS_REGISTER_RSP)
                return;
        if (l->operation->mnemonic == ZYDIS_MNEMONIC_LEA
                    ? from->mem.base == ZYDIS_REGISTER_RBP
                    : from->type == ZYDIS_OPERAND_TYPE_REGISTER && from->reg.value == ZYDIS_REGISTER_RBP)
                note_restored_stack(l);
        else
                l->cpu->n_calls = 0;
}

static void went_to(ptd_lifter *l, ptd_term target) {
        l->model->deciders[l->step] = target;
        if (l->next_address != 0)
                ptd_solver_assert(l->solver, target, ptd_bits_exact(l->next_address));
}

static void lift_jump(ptd_lifter *l) {
        if (l->operation->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                went_to(l, ptd_lift_read(l, &l->operation->operands[0]));
}

static void lift_call(ptd_lifter *l) {
        ptd_open_call *call = PTD_APPEND(l->cpu->calls, l->cpu->n_calls);

        l->solver->failed |= !call;
        if (call)
                *call = (ptd_open_call){ l->address + l->operation->length, l->cpu->registers[PTD_RSP],
                                         false };
        lift_jump(l);
        push(l, ptd_lift_constant(l, l->address + l->operation->length));
}

/* A function that returns to its caller has given it back its stack pointer. */
static void lift_return(ptd_lifter *l) {
        const ptd_open_call *call = l->cpu->n_calls > 0 ? &l->cpu->calls[--l->cpu->n_calls] : NULL;
        int64_t extra = l->operation->n_visible > 0 ? l->operation->operands[0].imm.value.s : 0;

        went_to(l, pop(l, extra));
        if (!call || call->return_address != l->next_address)
                l->cpu->n_calls = 0;
        else if (call->restored && extra == 0)
                ptd_lift_equate(l, l->cpu->registers[PTD_RSP], 0, call->stack_pointer, 0, 64);
}

static bool lift_branch(ptd_lifter *l) {
        const ptd_operation *operation = l->operation;
        bool taken = l->next_address != l->address + operation->length;

        /* The others test rcx, or begin a transaction. */
        if (operation->opcode >= 0x90)
                return false;
        l->model->deciders[l->step] =
                l->cpu->flags.kind != PTD_FLAGS_UNKNOWN ? l->cpu->flags.a : PTD_NO_TERM;
        if (l->next_address != 0 && operation->operands[0].imm.value.u != 0)
                ptd_lift_condition(l, operation->opcode & 15, ptd_lift_constant(l, taken));
        return true;
}

static void lift_conditional(ptd_lifter *l) {
        const ZydisDecodedOperand *operands = l->operation->operands;
        ptd_term result = ptd_solver_term(l->solver, 1);

        ptd_lift_condition(l, l->operation->opcode & 15, result);
        if (l->operation->category == ZYDIS_CATEGORY_CMOV)
                result = ptd_lift_define(l, operands[0].size,
                                         (ptd_relation){ PTD_RELATION_SELECT, operands[0].size,
                                                         .a = ptd_lift_read(l, &operands[1]),
                                                         .b = ptd_lift_read(l, &operands[0]), .c = result });
        ptd_lift_write(l, &operands[0], result);
}

static bool lift_byte_swap(ptd_lifter *l) {
        const ZydisDecodedOperand *operands = l->operation->operands;
        unsigned width = operands[0].size;
        ptd_term source, result;

        if (width < 32)
                return false;
        source = ptd_lift_read(l, &operands[l->operation->n_visible - 1]);
        result = ptd_solver_term(l->solver, width);
        for (unsigned bit = 0; bit < width; bit += 8)
                ptd_lift_equate(l, result, bit, source, width - 8 - bit, 8);
        ptd_lift_write(l, &operands[0], result);
        return true;
}

/* MOVS and STOS, with any width of element. */
static bool is_string_store(const ptd_operation *operation) {
        unsigned opcode = operation->opcode & ~1U;

        return operation->category == ZYDIS_CATEGORY_STRINGOP && (opcode == 0xa4 || opcode == 0xaa);
}

void ptd_lift_string_stores(ptd_lifter *l) {
        const ptd_operation *operation = l->operation;

        if (!is_string_store(operation))
                return;
        if (l->cpu->downward || operation->address_width != 64)
                ptd_lift_store_anywhere(l);
        else
                ptd_lift_access(l,
                                (ptd_memory_access){ l->cpu->registers[PTD_RDI],
                                                     .count = operation->repeats ? l->cpu->registers[PTD_RCX]
                                                                                 : ptd_lift_constant(l, 1),
                                                     .size = operation->operands[0].size / 8,
                                                     .kind = PTD_ACCESS_BLOCK });
}

static bool lift_string(ptd_lifter *l) {
        const ptd_operation *operation = l->operation;
        ptd_term *registers = l->cpu->registers, bytes;

        if (!is_string_store(operation) || l->cpu->downward || operation->address_width != 64)
                return false;
        ptd_lift_string_stores(l);

        bytes = ptd_lift_constant(l, operation->operands[0].size / 8);
        if (operation->repeats) {
                bytes = ptd_lift_binary(l, PTD_RELATION_MULTIPLY, 64, registers[PTD_RCX], bytes);
                ptd_lift_set(l, PTD_RCX, ptd_lift_constant(l, 0));
        }
        ptd_lift_set(l, PTD_RDI, ptd_lift_binary(l, PTD_RELATION_ADD, 64, registers[PTD_RDI], bytes));
        if (operation->operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY)
                ptd_lift_set(l, PTD_RSI,
                             ptd_lift_binary(l, PTD_RELATION_ADD, 64, registers[PTD_RSI], bytes));
        return true;
}

static bool lift_stack_operation(ptd_lifter *l) {
        const ZydisDecodedOperand *operand = &l->operation->operands[0];

        if (l->operation->operand_width != 64)
                return false;

        switch (l->operation->mnemonic) {
        case ZYDIS_MNEMONIC_PUSH:
                push(l, ptd_lift_read(l, operand));
                return true;
        case ZYDIS_MNEMONIC_POP:
                if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
                    operand->reg.value == ZYDIS_REGISTER_RSP || ptd_register_number(operand->reg.value) < 0)
                        return false;
                ptd_lift_write(l, operand, pop(l, 0));
                return true;
        case ZYDIS_MNEMONIC_LEAVE:
                ptd_lift_set(l, PTD_RSP, l->cpu->registers[PTD_RBP]);
                ptd_lift_set(l, PTD_RBP, pop(l, 0));
                note_restored_stack(l);
                return true;
        case ZYDIS_MNEMONIC_CALL:
                lift_call(l);
                return true;
        case ZYDIS_MNEMONIC_RET:
                lift_return(l);
                return true;
        default:
                lift_jump(l);
                return true;
        }
}

static bool lift_copy(ptd_lifter *l) {
        const ZydisDecodedOperand *to = &l->operation->operands[0], *from = to + 1;
        ptd_memory_access place;
        ptd_term term;

        if (to->type == ZYDIS_OPERAND_TYPE_REGISTER && ptd_register_number(to->reg.value) < 0)
                return false;

        switch (l->operation->mnemonic) {
        case ZYDIS_MNEMONIC_LEA:
                place = ptd_lift_locate(l, from);
                term = ptd_lift_offset(l, place.address, place.displacement);
                break;
        case ZYDIS_MNEMONIC_MOVZX:
                term = ptd_lift_narrow(l, ptd_lift_read(l, from), from->size);
                break;
        case ZYDIS_MNEMONIC_MOV:
                term = ptd_lift_read(l, from);
                break;
        case ZYDIS_MNEMONIC_CDQ:
        case ZYDIS_MNEMONIC_CQO:
                term = ptd_lift_binary(l, PTD_RELATION_SHIFT_SIGNED, from->size, ptd_lift_read(l, from),
                                       ptd_lift_constant(l, from->size - 1));
                break;
        default:
                term = extend(l, ptd_lift_read(l, from), from->size, to->size);
        }
        write_first(l, term);
        return true;
}

static void lift_exchange(ptd_lifter *l) {
        const ZydisDecodedOperand *operands = l->operation->operands;
        ptd_term first = ptd_lift_read(l, &operands[0]), second = ptd_lift_read(l, &operands[1]);
        ptd_term stack_pointer = l->cpu->registers[PTD_RSP];

        ptd_lift_write(l, &operands[0], second);
        ptd_lift_write(l, &operands[1], first);
        if (l->cpu->registers[PTD_RSP] != stack_pointer)
                l->cpu->n_calls = 0;
}

bool ptd_lift_move(ptd_lifter *l) {
        switch (l->operation->category) {
        case ZYDIS_CATEGORY_COND_BR:
                return lift_branch(l);
        case ZYDIS_CATEGORY_CMOV:
        case ZYDIS_CATEGORY_SETCC:
                lift_conditional(l);
                return true;
        case ZYDIS_CATEGORY_STRINGOP:
                return lift_string(l);
        case ZYDIS_CATEGORY_NOP:
        case ZYDIS_CATEGORY_WIDENOP:
                return true;
        default:
                break;
        }

        switch (l->operation->mnemonic) {
        case ZYDIS_MNEMONIC_MOV:
        case ZYDIS_MNEMONIC_MOVZX:
        case ZYDIS_MNEMONIC_MOVSX:
        case ZYDIS_MNEMONIC_MOVSXD:
        case ZYDIS_MNEMONIC_CDQE:
        case ZYDIS_MNEMONIC_CWDE:
        case ZYDIS_MNEMONIC_CDQ:
        case ZYDIS_MNEMONIC_CQO:
        case ZYDIS_MNEMONIC_LEA:
                return lift_copy(l);
        case ZYDIS_MNEMONIC_XCHG:
                lift_exchange(l);
                return true;
        case ZYDIS_MNEMONIC_BSWAP:
        case ZYDIS_MNEMONIC_MOVBE:
                return lift_byte_swap(l);
        case ZYDIS_MNEMONIC_PUSH:
        case ZYDIS_MNEMONIC_POP:
        case ZYDIS_MNEMONIC_LEAVE:
        case ZYDIS_MNEMONIC_CALL:
        case ZYDIS_MNEMONIC_RET:
        case ZYDIS_MNEMONIC_JMP:
                return lift_stack_operation(l);
        default:
                return false;
        }
}
