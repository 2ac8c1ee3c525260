#include "lib/symbols/call-site.h"

#include "lib/symbols/disassemble.h"

#define MAX_PROLOGUE_INSTRUCTIONS 48

bool ptd_call_site_find(ptd_symbols *symbols, const ptd_process *process, uint64_t return_address,
                        uint64_t time_ns, ptd_call_site *ret) {
        /* The likeliest first, since the end of one call can read as another. */
        static const uint8_t lengths[] = { 5, 6, 7, 3, 2, 4, 8 };
        ptd_location last;

        ptd_symbols_locate(symbols, process, return_address - 1, time_ns, &last);
        for (size_t i = 0; i < PTD_ELEMENTS(lengths); i++) {
                ptd_location start = last;
                ptd_decoded d;

                start.file_offset -= lengths[i] - 1;
                if (!ptd_location_decode(&start, &d) || d.instruction.mnemonic != ZYDIS_MNEMONIC_CALL ||
                    d.instruction.length != lengths[i] ||
                    (d.instruction.raw.prefix_count > 0 && d.instruction.raw.rex.B == 0))
                        continue;
                *ret = (ptd_call_site){ .address = return_address - lengths[i] };
                if (d.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
                        ret->target = return_address + d.operands[0].imm.value.u;
                return true;
        }
        return false;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister which) {
        return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == which;
}

uint64_t ptd_location_frame_size(const ptd_location *location) {
        ptd_location at = *location;
        bool framed = false;
        uint64_t size = 0;
        ptd_decoded d;

        at.file_offset -= location->offset;
        for (int i = 0; i < MAX_PROLOGUE_INSTRUCTIONS && at.file_offset < location->file_offset &&
                        ptd_location_decode(&at, &d);
             i++, at.file_offset += d.instruction.length) {
                ZydisMnemonic mnemonic = d.instruction.mnemonic;

                if (!framed)
                        framed = mnemonic == ZYDIS_MNEMONIC_MOV &&
                                 is_register(&d.operands[0], ZYDIS_REGISTER_RBP) &&
                                 is_register(&d.operands[1], ZYDIS_REGISTER_RSP);
                else if (d.instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
                        break;
                else if (mnemonic == ZYDIS_MNEMONIC_PUSH)
                        size += sizeof(uint64_t);
                else if (mnemonic == ZYDIS_MNEMONIC_SUB && is_register(&d.operands[0], ZYDIS_REGISTER_RSP) &&
                         d.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
                        size += d.operands[1].imm.value.u;
        }
        return size;
}
