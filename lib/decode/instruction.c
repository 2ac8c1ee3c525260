#include "lib/decode/instruction.h"

#include <Zydis/Zydis.h>

static ptd_transfer group_five_transfer(unsigned modrm) {
        switch ((modrm >> 3) & 7) {
        case 2:
                return PTD_TRANSFER_INDIRECT_CALL;
        case 3:
                return PTD_TRANSFER_FAR_CALL;
        case 4:
                return PTD_TRANSFER_INDIRECT_JUMP;
        case 5:
                return PTD_TRANSFER_FAR_JUMP;
        default:
                return PTD_TRANSFER_NONE;
        }
}

static ptd_transfer one_byte_transfer(unsigned opcode, unsigned modrm) {
        switch (opcode) {
        case 0x70 ... 0x7f:
        case 0xe0 ... 0xe3: /* loop, jrcxz */
                return PTD_TRANSFER_BRANCH;
        case 0xe8:
                return PTD_TRANSFER_CALL;
        case 0xe9:
        case 0xeb:
                return PTD_TRANSFER_JUMP;
        case 0xc2:
        case 0xc3:
                return PTD_TRANSFER_RETURN;
        case 0xcc: /* int3, int, int1 */
        case 0xcd:
        case 0xf1:
                return PTD_TRANSFER_FAR_CALL;
        case 0xca: /* retf, iret */
        case 0xcb:
        case 0xcf:
                return PTD_TRANSFER_FAR_RETURN;
        case 0xff:
                return group_five_transfer(modrm);
        default:
                return PTD_TRANSFER_NONE;
        }
}

static ptd_transfer two_byte_transfer(unsigned opcode, unsigned modrm) {
        switch (opcode) {
        case 0x80 ... 0x8f:
                return PTD_TRANSFER_BRANCH;
        case 0x05: /* syscall, sysenter */
        case 0x34:
                return PTD_TRANSFER_FAR_CALL;
        case 0x07: /* sysret, sysexit */
        case 0x35:
                return PTD_TRANSFER_FAR_RETURN;
        case 0x01:
                if (modrm == 0xc1) /* vmcall */
                        return PTD_TRANSFER_FAR_CALL;
                if (modrm == 0xc2 || modrm == 0xc3 || modrm == 0xec) /* vmlaunch, vmresume, uiret */
                        return PTD_TRANSFER_FAR_RETURN;
                return PTD_TRANSFER_NONE;
        default:
                return PTD_TRANSFER_NONE;
        }
}

/* The encodings that libipt knows too. */
static bool is_common(const ZydisDecodedInstruction *decoded) {
        switch (decoded->encoding) {
        case ZYDIS_INSTRUCTION_ENCODING_LEGACY:
                /* AMD's extrq and insertq share an opcode with vmread. */
                return decoded->opcode_map != ZYDIS_OPCODE_MAP_0F || decoded->opcode != 0x78;
        case ZYDIS_INSTRUCTION_ENCODING_VEX:
        case ZYDIS_INSTRUCTION_ENCODING_EVEX:
                return decoded->opcode_map >= ZYDIS_OPCODE_MAP_0F &&
                       decoded->opcode_map <= ZYDIS_OPCODE_MAP_0F3A;
        default:
                return false;
        }
}

bool ptd_instruction_read(const uint8_t *code, size_t size, ptd_instruction *ret) {
        ZydisDecodedInstruction decoded;
        ZydisDecoder decoder;
        unsigned modrm;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)) ||
            !is_common(&decoded))
                return false;

        *ret = (ptd_instruction){ .length = decoded.length, .displacement = decoded.raw.imm[0].value.s };
        if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
                return true;

        modrm = decoded.raw.modrm.mod << 6 | decoded.raw.modrm.reg << 3 | decoded.raw.modrm.rm;
        if (decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT)
                ret->transfer = one_byte_transfer(decoded.opcode, modrm);
        else if (decoded.opcode_map == ZYDIS_OPCODE_MAP_0F) {
                ret->transfer = two_byte_transfer(decoded.opcode, modrm);
                ret->loads_cr3 = decoded.opcode == 0x22;
        }
        return true;
}
