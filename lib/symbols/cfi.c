/* libdw reads the tables and runs their programs. It leaves each rule as a DWARF expression. */
#include "lib/symbols/cfi.h"

#include <dwarf.h>

#define MAX_OPERANDS 16
/* rbx, rbp and r12 to r15. */
#define CALLEE_SAVED 0xf048

void ptd_cfi_clear(ptd_cfi *cfi) {
        PTD_MAP_FOREACH(Dwarf_Frame, row, &cfi->rows)
                free(row);
        ptd_map_clear(&cfi->rows);
        if (cfi->eh_frame)
                dwarf_cfi_end(cfi->eh_frame);
        ptd_dwarf_file_close(&cfi->file);
        *cfi = (ptd_cfi){ 0 };
}

static bool has_debug_frame(const ptd_binary *binary) {
        return ptd_binary_section(binary, ".debug_frame") || ptd_binary_section(binary, ".zdebug_frame");
}

static Dwarf_Frame *read_row(ptd_cfi *cfi, const ptd_binary *binary, const ptd_binary *debug,
                             uint64_t address) {
        Dwarf_Frame *row = NULL;

        if (!PTD_EXCHANGE(cfi->eh_frame_sought, true))
                cfi->eh_frame = dwarf_getcfi_elf(binary->elf);
        if (dwarf_cfi_addrframe(cfi->eh_frame, address, &row) == 0)
                return row;

        if (!PTD_EXCHANGE(cfi->dwarf_sought, true) && (has_debug_frame(binary) || has_debug_frame(debug)))
                ptd_dwarf_file_open(&cfi->file, has_debug_frame(binary) ? binary : debug, PTD_DWARF_FRAMES);
        return dwarf_cfi_addrframe(dwarf_getcfi(cfi->file.dwarf), address, &row) == 0 ? row : NULL;
}

Dwarf_Frame *ptd_cfi_find(ptd_cfi *cfi, const ptd_binary *binary, const ptd_binary *debug,
                          uint64_t address) {
        ptd_map_entry *entry = ptd_map_find(&cfi->rows, address);

        if (!entry && binary->elf && (entry = ptd_map_ensure(&cfi->rows, address)))
                entry->pointer = read_row(cfi, binary, debug, address);
        return entry ? entry->pointer : NULL;
}

bool ptd_cfi_is_signal_frame(Dwarf_Frame *row) {
        bool signal = false;

        dwarf_frame_info(row, NULL, NULL, &signal);
        return signal;
}

typedef struct evaluation {
        const ptd_stack_image *image;
        const ptd_registers *registers;
        uint64_t frame_address;
        uint64_t operands[MAX_OPERANDS];
        size_t count;
        bool is_value; /* and not the address of one */
} evaluation;

static bool push(evaluation *e, uint64_t value) {
        if (e->count == MAX_OPERANDS)
                return false;
        e->operands[e->count++] = value;
        return true;
}

static bool push_register(evaluation *e, uint64_t number, uint64_t offset) {
        return number < PTD_REGISTERS && ptd_registers_know(e->registers, number) &&
               push(e, e->registers->values[number] + offset);
}

static bool combine(evaluation *e, unsigned atom) {
        uint64_t right, *left;

        if (e->count < 2)
                return false;
        right = e->operands[--e->count];
        left = &e->operands[e->count - 1];

        switch (atom) {
        case DW_OP_plus:
                *left += right;
                return true;
        case DW_OP_minus:
                *left -= right;
                return true;
        case DW_OP_mul:
                *left *= right;
                return true;
        case DW_OP_and:
                *left &= right;
                return true;
        case DW_OP_shl:
                *left <<= right & 63;
                return true;
        case DW_OP_ge:
                *left = (int64_t) *left >= (int64_t) right;
                return true;
        default:
                return false;
        }
}

/* These are the operations of PLTs, signal trampolines and functions that realign the stack. */
static bool operate(evaluation *e, const Dwarf_Op *op) {
        uint64_t *top = e->count > 0 ? &e->operands[e->count - 1] : NULL;

        switch (op->atom) {
        case DW_OP_lit0 ... DW_OP_lit31:
                return push(e, op->atom - DW_OP_lit0);
        case DW_OP_const1u ... DW_OP_consts:
                return push(e, op->number);
        case DW_OP_breg0 ... DW_OP_breg31:
                return push_register(e, op->atom - DW_OP_breg0, op->number);
        case DW_OP_bregx:
                return push_register(e, op->number, op->number2);
        case DW_OP_regx:
                e->is_value = true;
                return push_register(e, op->number, 0);
        case DW_OP_call_frame_cfa:
                return push(e, e->frame_address);
        case DW_OP_stack_value:
                return e->is_value = true;
        case DW_OP_plus_uconst:
                return push(e, op->number) && combine(e, DW_OP_plus);
        case DW_OP_deref:
                return top && ptd_stack_image_read(e->image, *top, top);
        default:
                return combine(e, op->atom);
        }
}

static bool evaluate(evaluation *e, const Dwarf_Op *ops, size_t n_ops, uint64_t *ret) {
        e->count = 0;
        e->is_value = false;
        for (size_t i = 0; i < n_ops; i++)
                if (!operate(e, &ops[i]))
                        return false;
        if (e->count == 0)
                return false;
        *ret = e->operands[e->count - 1];
        return true;
}

/* Returns false if the row has no rule for the register. */
static bool restore(evaluation *e, Dwarf_Frame *row, unsigned number, ptd_registers *caller) {
        Dwarf_Op room[3], *ops;
        uint64_t value;
        size_t n_ops;

        if (dwarf_frame_register(row, number, room, &ops, &n_ops) != 0 || n_ops == 0)
                return false;
        if (evaluate(e, ops, n_ops, &value) &&
            (e->is_value || ptd_stack_image_read(e->image, value, &value)))
                ptd_registers_set(caller, number, value);
        return true;
}

ptd_cfi_result ptd_cfi_step(Dwarf_Frame *row, const ptd_stack_image *image, const ptd_registers *registers,
                            ptd_registers *ret) {
        uint32_t wanted = ptd_cfi_is_signal_frame(row) ? UINT32_MAX : CALLEE_SAVED;
        evaluation e = { .image = image, .registers = registers };
        Dwarf_Op room[3], *ops;
        size_t n_ops;

        *ret = (ptd_registers){ 0 };
        if (dwarf_frame_register(row, PTD_REGISTER_IP, room, &ops, &n_ops) == 0 && n_ops == 0)
                return PTD_CFI_OUTERMOST;
        if (dwarf_frame_cfa(row, &ops, &n_ops) != 0 || !evaluate(&e, ops, n_ops, &e.frame_address))
                return PTD_CFI_NEEDS_REGISTER;

        for (unsigned number = 0; number < PTD_REGISTER_IP; number++)
                if ((wanted >> number & 1) && !restore(&e, row, number, ret) &&
                    ptd_registers_know(registers, number))
                        ptd_registers_set(ret, number, registers->values[number]);
        if (!ptd_registers_know(ret, PTD_REGISTER_SP))
                ptd_registers_set(ret, PTD_REGISTER_SP, e.frame_address);
        restore(&e, row, PTD_REGISTER_IP, ret);
        return ptd_registers_know(ret, PTD_REGISTER_IP) ? PTD_CFI_CALLER : PTD_CFI_NO_RETURN;
}
