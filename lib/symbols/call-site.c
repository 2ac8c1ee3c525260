#include "lib/symbols/call-site.h"

#include "lib/symbols/disassemble.h"

#define MAX_CYCLE_INSTRUCTIONS 128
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

bool ptd_code_recurses_silently(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                                uint64_t time_ns) {
        uint64_t at = address;
        bool called = false;

        for (unsigned i = 0; i < MAX_CYCLE_INSTRUCTIONS; i++) {
                ZydisInstructionCategory category;
                ptd_location location;
                ptd_decoded d;

                ptd_symbols_locate(symbols, process, at, time_ns, &location);
                if (!ptd_location_decode(&location, &d))
                        return false;
                category = d.instruction.meta.category;
                at += d.instruction.length;

                if ((category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR) &&
                    d.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
                        at += d.operands[0].imm.value.s;
                        called |= category == ZYDIS_CATEGORY_CALL && d.operands[0].imm.value.s != 0;
                } else if (d.instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE ||
                           category == ZYDIS_CATEGORY_SYSCALL) {
                        return false;
                }
                if (at == address)
                        return called;
        }
        return false;
}

const uint8_t ptd_sigreturn_code[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };

bool ptd_location_precedes_sigreturn(const ptd_location *location) {
        uint8_t code[sizeof(ptd_sigreturn_code)];

        return location->file &&
               ptd_blob_read_at(&location->file->content, location->file_offset + 1, code, sizeof(code)) >=
                       0 &&
               memcmp(code, ptd_sigreturn_code, sizeof(code)) == 0;
}

/* The stack pointer is loaded from the handler's record, which %r14 leads to, and the record is popped. */
bool ptd_location_ends_raise(const ptd_location *location) {
        static const uint8_t load[] = { 0x49, 0x8b, 0x66 }, pop[] = { 0x41, 0x8f, 0x46 },
                             pop_r11[] = { 0x41, 0x5b };
        uint8_t before[10];
        const uint8_t *code = before;

        if (!location->file || location->file_offset < sizeof(before) ||
            ptd_blob_read_at(&location->file->content, location->file_offset - sizeof(before), before,
                             sizeof(before)) < 0)
                return false;
        if (memcmp(before + 8, pop_r11, sizeof(pop_r11)) != 0)
                code += sizeof(pop_r11);
        return memcmp(code, load, sizeof(load)) == 0 && memcmp(code + 4, pop, sizeof(pop)) == 0 &&
               code[3] == code[7];
}
