/* The vector instructions with which compilers and memcpy() copy and clear memory. A register is a row of
 * 64-bit words. Vector arithmetic is not modelled. */
#include "lib/debug/values/lifter.h"

/* NULL if the operand is no vector register. */
static ptd_term *words_of(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        ZydisRegister reg = operand->reg.value;

        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || reg < ZYDIS_REGISTER_XMM0 ||
            reg > ZYDIS_REGISTER_ZMM31)
                return NULL;
        return l->cpu->vectors[(reg - ZYDIS_REGISTER_XMM0) % PTD_VECTORS];
}

static ptd_access locate_word(ptd_lifter *l, const ZydisDecodedOperand *operand, unsigned index) {
        ptd_access access = ptd_lift_locate(l, operand);

        access.displacement += 8 * (int) index;
        access.size = PTD_MIN(access.size, 8);
        return access;
}

static ptd_term read_word(ptd_lifter *l, const ZydisDecodedOperand *operand, unsigned index) {
        ptd_term *words = words_of(l, operand);

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
                return ptd_lift_access(l, locate_word(l, operand, index));
        if (!words)
                return ptd_lift_read(l, operand);
        if (words[index] == PTD_NO_TERM)
                words[index] = ptd_lift_unknown(l);
        return words[index];
}

/* Only the old encodings keep the rest of a register; it is taken as unknown after all of them. */
static void write_words(ptd_lifter *l, const ptd_term *words, unsigned count) {
        const ZydisDecodedOperand *operand = &l->operation->operands[0];
        ptd_term *target = words_of(l, operand);

        if (target) {
                memset(target, 0, sizeof(*l->cpu->vectors));
                memcpy(target, words, count * sizeof(*words));
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
                ptd_lift_write(l, operand, words[0]);
        else
                for (unsigned i = 0; i < count && 64 * i < operand->size; i++) {
                        ptd_access access = locate_word(l, operand, i);

                        access.kind = PTD_ACCESS_STORE;
                        access.value = words[i];
                        ptd_lift_access(l, access);
                }
}

static bool is_same_register(const ZydisDecodedOperand *a, const ZydisDecodedOperand *b) {
        return a->type == ZYDIS_OPERAND_TYPE_REGISTER && b->type == a->type && a->reg.value == b->reg.value;
}

/* Fills in the words of the result, and returns how many there are; 0 if they are not modelled. */
static unsigned compute_words(ptd_lifter *l, ptd_term words[static PTD_VECTOR_WORDS]) {
        const ptd_operation *operation = l->operation;
        const ZydisDecodedOperand *to = &operation->operands[0], *last = to + operation->n_visible - 1;
        unsigned count = PTD_MIN(to->size / 64, PTD_VECTOR_WORDS);

        switch (operation->mnemonic) {
        case ZYDIS_MNEMONIC_MOVAPD:
        case ZYDIS_MNEMONIC_MOVAPS:
        case ZYDIS_MNEMONIC_MOVDQA:
        case ZYDIS_MNEMONIC_MOVDQU:
        case ZYDIS_MNEMONIC_MOVUPD:
        case ZYDIS_MNEMONIC_MOVUPS:
        case ZYDIS_MNEMONIC_VMOVAPS:
        case ZYDIS_MNEMONIC_VMOVDQA:
        case ZYDIS_MNEMONIC_VMOVDQA64:
        case ZYDIS_MNEMONIC_VMOVDQU:
        case ZYDIS_MNEMONIC_VMOVDQU64:
        case ZYDIS_MNEMONIC_VMOVDQU8:
        case ZYDIS_MNEMONIC_VMOVUPS:
                for (unsigned i = 0; i < count; i++)
                        words[i] = read_word(l, last, i);
                return count;
        case ZYDIS_MNEMONIC_MOVSD:
                if (to->type == ZYDIS_OPERAND_TYPE_REGISTER && last->type == ZYDIS_OPERAND_TYPE_REGISTER)
                        return 0;
                __attribute__((fallthrough));
        case ZYDIS_MNEMONIC_MOVD:
        case ZYDIS_MNEMONIC_MOVQ:
        case ZYDIS_MNEMONIC_VMOVD:
        case ZYDIS_MNEMONIC_VMOVQ:
                words[0] = read_word(l, last, 0);
                if (operation->mnemonic == ZYDIS_MNEMONIC_MOVD ||
                    operation->mnemonic == ZYDIS_MNEMONIC_VMOVD)
                        words[0] = ptd_lift_narrow(l, words[0], 32);
                words[1] = ptd_lift_constant(l, 0);
                return 2;
        case ZYDIS_MNEMONIC_MOVHPS:
        case ZYDIS_MNEMONIC_MOVLHPS:
        case ZYDIS_MNEMONIC_PUNPCKLQDQ:
                if (to->type == ZYDIS_OPERAND_TYPE_MEMORY) {
                        words[0] = read_word(l, last, 1);
                        return 1;
                }
                words[0] = read_word(l, to, 0);
                words[1] = read_word(l, last, 0);
                return 2;
        case ZYDIS_MNEMONIC_PXOR:
        case ZYDIS_MNEMONIC_XORPS:
        case ZYDIS_MNEMONIC_VPXOR:
        case ZYDIS_MNEMONIC_VXORPS:
                if (!is_same_register(last - 1, last))
                        return 0;
                count = operation->legacy ? 2 : PTD_VECTOR_WORDS;
                for (unsigned i = 0; i < count; i++)
                        words[i] = ptd_lift_constant(l, 0);
                return count;
        default:
                return 0;
        }
}

bool ptd_lift_vector(ptd_lifter *l) {
        ptd_term words[PTD_VECTOR_WORDS];
        unsigned count;

        if (l->operation->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER) {
                for (size_t i = 0; i < 16; i++)
                        memset(&l->cpu->vectors[i][2], 0, (PTD_VECTOR_WORDS - 2) * sizeof(ptd_term));
                return true;
        }
        if (l->operation->masked || l->operation->n_visible < 2)
                return false;
        count = compute_words(l, words);
        if (count > 0)
                write_words(l, words, count);
        return count > 0;
}
