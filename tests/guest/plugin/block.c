#include "block.h"

#include <Zydis/Zydis.h>

static enum block_end classify(const ZydisDecodedInstruction *instruction) {
        bool direct = instruction->raw.imm[0].is_relative;

        switch (instruction->meta.category) {
        case ZYDIS_CATEGORY_COND_BR:
                return END_CONDITIONAL;
        case ZYDIS_CATEGORY_UNCOND_BR:
                return direct ? END_PLAIN : END_INDIRECT_JUMP;
        case ZYDIS_CATEGORY_CALL:
                return direct ? END_CALL : END_INDIRECT_CALL;
        case ZYDIS_CATEGORY_RET:
                return instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR ? END_RETURN
                                                                               : END_INDIRECT_JUMP;
        case ZYDIS_CATEGORY_INTERRUPT:
                return END_SOFTWARE_INTERRUPT;
        default:
                return END_PLAIN;
        }
}

struct block block_describe(const struct qemu_plugin_tb *tb) {
        const struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(tb, qemu_plugin_tb_n_insns(tb) - 1);
        struct block block = {
                .last_offset = (uint16_t) (qemu_plugin_insn_vaddr(last) - qemu_plugin_tb_vaddr(tb)),
                .last_size = (uint8_t) qemu_plugin_insn_size(last),
                .end = END_PLAIN,
        };
        ZydisDecodedInstruction instruction;
        ZydisDecoder decoder;

        /* QEMU lists the first bytes of an instruction that crosses a page, but runs it in the next block.
         */
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, qemu_plugin_insn_data(last),
                                                      block.last_size, &instruction)))
                return block;

        block.end = classify(&instruction);
        if (instruction.raw.imm[0].is_relative)
                block.displacement = (int32_t) instruction.raw.imm[0].value.s;
        return block;
}
