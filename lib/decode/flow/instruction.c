#include "lib/decode/flow/instruction.h"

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
                /* The two differ on the length of AMD's extrq and insertq, and of ud1 and ud0. */
                return decoded->opcode_map != ZYDIS_OPCODE_MAP_0F ||
                       (decoded->opcode != 0x78 && decoded->opcode != 0xb9 && decoded->opcode != 0xff);
        case ZYDIS_INSTRUCTION_ENCODING_VEX:
        case ZYDIS_INSTRUCTION_ENCODING_EVEX:
                /* Zydis takes these for Knights Corner's jumps on a mask. */
                if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && (decoded->opcode & 0xfe) == 0x84)
                        return false;
                return decoded->opcode_map >= ZYDIS_OPCODE_MAP_0F &&
                       decoded->opcode_map <= ZYDIS_OPCODE_MAP_0F3A;
        default:
                return false;
        }
}

static bool read_with_zydis(const uint8_t *code, size_t size, ptd_insn *ret) {
        ZydisDecodedInstruction decoded;
        ZydisDecoder decoder;
        unsigned modrm;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)) ||
            !is_common(&decoded))
                return false;

        *ret = (ptd_insn){ .length = decoded.length, .displacement = decoded.raw.imm[0].value.s };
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

/* What follows the opcodes that compilers use most. Reading those here is ten times as fast as Zydis, which
 * would take a third of the time for a large program.
 *
 *   -  nothing            m  ModRM                 .  left to Zydis
 *   b  8 bits             B  ModRM and 8 bits      p  a prefix
 *   z  16 or 32 bits      Z  ModRM, 16 or 32 bits  t  like B for test, else like m
 *   v  16, 32 or 64 bits  j  a 32-bit offset       T  like Z for test, else like m
 *                                                c  like B, and C like Z, for mov only */
/* clang-format off */
static const char one_byte_operands[] =
        "mmmmbz..mmmmbz.." "mmmmbz..mmmmbz.." "mmmmbz..mmmmbzp." "mmmmbz..mmmmbzp."
        "................" "----------------" "...mppp.zZbB...." "bbbbbbbbbbbbbbbb"
        "BZ.Bmmmmmmmm.m.." "----------......" "....----bz------" "bbbbbbbbvvvvvvvv"
        "BB.-..cC.-......" "mmmm....mmmmmmmm" "........jj.b...." "p.pp..tT......mm";
static const char two_byte_operands[] =
        ".....-.........." "mmmmmmmmm.....mm" "........mmmmmmmm" "................"
        "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.......mm"
        "jjjjjjjjjjjjjjjj" "mmmmmmmmmmmmmmmm" "...mBm.....mBm.m" "mm.m..mmm.Bmmmmm"
        "mmBmBBB.--------" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmm.";
/* clang-format on */

/* The most that read_usual() looks at. */
#define USUAL_PREFIXES 4
#define USUAL_BYTES 16

static unsigned modrm_size(const uint8_t *p) {
        unsigned mod = p[0] >> 6, has_sib = (p[0] & 7) == 4 && mod != 3, base = p[has_sib] & 7;

        return 1 + has_sib + (mod == 1) + 4 * ((mod == 2) | ((mod == 0) & (base == 5)));
}

/* The size of what follows an opcode, or -1. */
static int operands_size(char operands, const uint8_t *p, bool narrow, bool wide) {
        unsigned word = narrow && !wide ? 2 : 4;
        bool is_test = (p[0] & 0x30) == 0;

        switch (operands) {
        case 'm':
                return modrm_size(p);
        case '-':
                return 0;
        case 'b':
                return 1;
        case 'z':
                return word;
        case 'v':
                return wide ? 8 : word;
        case 'j':
                return narrow ? -1 : 4;
        case 'B':
                return modrm_size(p) + 1;
        case 'Z':
                return modrm_size(p) + word;
        case 'c':
                return p[0] & 0x38 ? -1 : (int) modrm_size(p) + 1;
        case 'C':
                return p[0] & 0x38 ? -1 : (int) (modrm_size(p) + word);
        case 't':
                return modrm_size(p) + is_test;
        case 'T':
                return modrm_size(p) + is_test * word;
        default:
                return -1;
        }
}

static bool read_usual(const uint8_t *code, ptd_insn *ret) {
        const uint8_t *p = code;
        bool narrow = false, wide, escaped;
        unsigned opcode, has_rex;
        char operands;
        int size;

        while (one_byte_operands[*p] == 'p' && p < code + USUAL_PREFIXES)
                narrow |= *p++ == 0x66;
        has_rex = (*p & 0xf0) == 0x40;
        wide = (*p & 0xf8) == 0x48;
        p += has_rex;
        escaped = *p == 0x0f;
        p += escaped;
        opcode = *p++;

        operands = (escaped ? two_byte_operands : one_byte_operands)[opcode];
        size = operands_size(operands, p, narrow, wide);
        if (size < 0 || p + size - code > PTD_INSTRUCTION_LIMIT_BYTES)
                return false;

        *ret = (ptd_insn){
                .length = p + size - code,
                .transfer = escaped ? two_byte_transfer(opcode, *p) : one_byte_transfer(opcode, *p),
                .displacement = (int8_t) *p,
        };
        if (operands == 'j')
                memcpy(&ret->displacement, p, sizeof(ret->displacement));
        return true;
}

#define REX2 0xd5
#define VEX3 0xc4
#define EVEX 0x62
#define JMPABS_BYTES 11
#define CS_PREFIX 0x2e

/* Of an instruction in the opcode maps from 4 on, which only VEX and EVEX reach. */
static unsigned new_map_immediate_size(unsigned map, const uint8_t *opcode, bool narrow) {
        bool is_test = (opcode[1] & 0x30) == 0;

        if (map != 4)
                return map == 7 ? 4 : 0;
        switch (opcode[0]) {
        case 0x24: /* shld, shrd */
        case 0x2c:
        case 0x6b:
        case 0x80:
        case 0x83:
        case 0xc0:
        case 0xc1:
                return 1;
        case 0xf6:
                return is_test;
        case 0xf7:
                return is_test * (narrow ? 2 : 4);
        case 0x69:
        case 0x81:
                return narrow ? 2 : 4;
        default:
                return 0;
        }
}

static bool fill(uint8_t *code, size_t size, size_t length, const char *ending) {
        size_t n_prefixes = length - strlen(ending);

        if (length > size)
                return false;
        memset(code, CS_PREFIX, n_prefixes);
        memcpy(code + n_prefixes, ending, length - n_prefixes);
        return true;
}

bool ptd_insn_replace_new(uint8_t *code, size_t size) {
        uint8_t copy[2 * USUAL_BYTES] = {};
        const uint8_t *p = copy, *opcode;
        unsigned map;

        size = PTD_MIN(size, PTD_INSTRUCTION_LIMIT_BYTES);
        memcpy(copy, code, size);
        while (one_byte_operands[*p] == 'p')
                p++;

        if (*p == REX2) {
                if (p + 3 > copy + size)
                        return false;
                if (!(p[1] & 0x80) && p[2] == 0xa1) /* jmpabs, which the trace treats as indirect */
                        return fill(code, size, p - copy + JMPABS_BYTES, "\xff\xe0");
                /* Its high bit stands for the escape byte. Of two REX prefixes the last counts. */
                code[p - copy] = 0x40 | (p[1] & 15);
                code[p - copy + 1] = p[1] & 0x80 ? 0x0f : code[p - copy];
                return true;
        }

        if (p > copy && (p[-1] & 0xfe) == 0xf2 &&
            memcmp(p, "\x0f\x01\xca", 3) == 0) /* erets and eretu, like iret */
                return fill(code, size, p - copy + 3, "\xcf");

        map = p[1] & (*p == EVEX ? 7 : 31);
        if ((*p != EVEX && *p != VEX3) || map < 4 || map > 7)
                return true;
        opcode = p + (*p == EVEX ? 4 : 3);
        return fill(code, size,
                    opcode + 1 - copy + modrm_size(opcode + 1) +
                            new_map_immediate_size(map, opcode, (p[2] & 0x83) == 1),
                    "\x90");
}

bool ptd_insn_read(const uint8_t *code, size_t size, ptd_insn *ret) {
        uint8_t copy[PTD_INSTRUCTION_LIMIT_BYTES];

        if (size >= USUAL_BYTES && read_usual(code, ret))
                return true;
        size = PTD_MIN(size, sizeof(copy));
        memcpy(copy, code, size);
        return ptd_insn_replace_new(copy, size) && read_with_zydis(copy, size, ret);
}
