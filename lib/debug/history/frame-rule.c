#include "lib/debug/history/frame-rule.h"

#include <dwarf.h>

#include "lib/symbols/module.h"

#define WORD 8

static bool read_base(const Dwarf_Op *op, unsigned *ret_base, int64_t *ret_offset) {
        bool numbered = op->atom == DW_OP_bregx;

        *ret_base = numbered ? op->number : (uint64_t) op->atom - DW_OP_breg0;
        *ret_offset = (int64_t) (numbered ? op->number2 : op->number);
        return *ret_base < PTD_REGISTER_IP;
}

static bool read_frame_address(Dwarf_Frame *row, uint64_t address, ptd_frame_rule *rule) {
        Dwarf_Op *ops;
        size_t n_ops;

        if (dwarf_frame_cfa(row, &ops, &n_ops) != 0 || n_ops == 0 ||
            !read_base(ops, &rule->base, &rule->offset))
                return false;
        rule->indirect = n_ops > 1 && ops[1].atom == DW_OP_deref;
        /* A PLT entry has pushed a word once it is past some byte of its sixteen. */
        if (n_ops > 5 && ops[5].atom == DW_OP_ge && (int) (address % 16) >= ops[4].atom - DW_OP_lit0)
                rule->offset += WORD;
        return true;
}

static ptd_saved_register read_saved(Dwarf_Frame *row, int number) {
        ptd_saved_register saved = { .base = PTD_FROM_FRAME_ADDRESS };
        Dwarf_Op room[3], *ops;
        unsigned base;
        size_t n_ops;

        if (dwarf_frame_register(row, number, room, &ops, &n_ops) != 0 || n_ops == 0)
                return saved;
        ops += n_ops - 1;
        if (ops->atom == DW_OP_call_frame_cfa || ops->atom == DW_OP_plus_uconst) {
                saved.saved = true;
                saved.offset = ops->atom == DW_OP_plus_uconst ? (int64_t) ops->number : 0;
        } else if (read_base(ops, &base, &saved.offset)) {
                saved.saved = true;
                saved.base = (int) base;
        }
        return saved;
}

/* push %rbp; mov %rsp,%rbp */
static bool is_past_prologue(const ptd_location *location) {
        static const uint8_t prologue[] = { 0x55, 0x48, 0x89, 0xe5 };
        uint8_t code[sizeof(prologue)];

        return location->label && location->offset >= sizeof(prologue) &&
               ptd_blob_read_at(&location->file->content, location->file_offset - location->offset, code,
                                sizeof(code)) == 0 &&
               memcmp(code, prologue, sizeof(code)) == 0;
}

void ptd_frame_rule_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                       ptd_frame_rule *ret) {
        ptd_location location;
        ptd_module *module;
        Dwarf_Frame *row;

        ptd_symbols_locate(symbols, process, address, 0, &location);
        module = location.module;
        row = module ? ptd_cfi_find(&module->cfi, &module->binary, &module->debug, location.link_address)
                     : NULL;

        *ret = (ptd_frame_rule){ .signal = row && ptd_cfi_is_signal_frame(row) };
        if (row && read_frame_address(row, address, ret)) {
                for (int number = 0; number < PTD_REGISTERS; number++)
                        ret->saved[number] = read_saved(row, number);
                return;
        }

        *ret = (ptd_frame_rule){ .base = PTD_REGISTER_SP, .offset = WORD };
        ret->saved[PTD_REGISTER_IP] = (ptd_saved_register){ true, PTD_FROM_FRAME_ADDRESS, -WORD };
        if (is_past_prologue(&location)) {
                ret->base = PTD_REGISTER_BP;
                ret->offset += WORD;
                ret->saved[PTD_REGISTER_BP] =
                        (ptd_saved_register){ true, PTD_FROM_FRAME_ADDRESS, -ret->offset };
        }
}
