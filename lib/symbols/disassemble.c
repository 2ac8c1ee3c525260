#include "lib/symbols/disassemble.h"

#include <elf.h>

static bool format(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                   uint64_t address, ptd_instruction *ret) {
        ZydisFormatter formatter;

        ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
        ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, false);
        ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, true);
        ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                                  ZYDIS_PADDING_DISABLED);
        ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED);
        ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED);
        return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, decoded, operands,
                                                            decoded->operand_count_visible, ret->text,
                                                            sizeof(ret->text), address, NULL));
}

/* AT&T syntax puts a star before the operand of an indirect branch, which Zydis leaves out. */
static void mark_indirect(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                          ptd_instruction *instruction) {
        char *operand = strrchr(instruction->text, ' ');

        if ((decoded->mnemonic != ZYDIS_MNEMONIC_CALL && decoded->mnemonic != ZYDIS_MNEMONIC_JMP) ||
            operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE || !operand || strchr(instruction->text, '*') ||
            strlen(instruction->text) + 1 >= sizeof(instruction->text))
                return;
        memmove(operand + 2, operand + 1, strlen(operand));
        operand[1] = '*';
}

/* By its machine and not its class, since x32 files hold 64-bit code. */
static bool is_i386(const ptd_blob *content) {
        Elf32_Ehdr header;

        return ptd_blob_read_at(content, 0, &header, sizeof(header)) == 0 &&
               memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_386;
}

bool ptd_location_decode(const ptd_location *location, ptd_decoded *ret) {
        const ptd_blob *content = location->file ? &location->file->content : NULL;
        ZydisDecoder decoder;

        if (!content || !content->data || location->file_offset >= content->size)
                return false;
        if (is_i386(content))
                ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
        else
                ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, content->data + location->file_offset,
                                                   content->size - location->file_offset, &ret->instruction,
                                                   ret->operands));
}

bool ptd_location_instruction(const ptd_location *location, uint64_t address, ptd_instruction *ret) {
        ptd_decoded decoded;

        if (!ptd_location_decode(location, &decoded) ||
            !format(&decoded.instruction, decoded.operands, address, ret))
                return false;

        mark_indirect(&decoded.instruction, decoded.operands, ret);
        ret->bytes = location->file->content.data + location->file_offset;
        ret->length = decoded.instruction.length;
        ret->mnemonic = ZydisMnemonicGetString(decoded.instruction.mnemonic);
        return true;
}
