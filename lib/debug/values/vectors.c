/* The vector instructions with which compilers and the C library copy, clear and search memory. A register
 * is a row of 64-bit words. Vector arithmetic is not modelled. */
#include "lib/debug/values/lifter.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)
/* Of VPCMPB's predicates. */
#define IF_EQUAL 0
#define IF_UNEQUAL 4

/* NULL if the operand is no vector register. */
static ptd_term *words_of(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        ZydisRegister reg = operand->reg.value;

        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || reg < ZYDIS_REGISTER_XMM0 ||
            reg > ZYDIS_REGISTER_ZMM31)
                return NULL;
        return l->cpu->vectors[(reg - ZYDIS_REGISTER_XMM0) % PTD_VECTORS];
}

static ptd_memory_access locate_word(ptd_lifter *l, const ZydisDecodedOperand *operand, unsigned index) {
        ptd_memory_access access = ptd_lift_locate(l, operand);

        access.displacement += 8 * (int) index;
        access.size = PTD_MIN(access.size, 8);
        access.masked = l->operation->masked;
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
                        ptd_memory_access access = locate_word(l, operand, i);

                        access.kind = PTD_ACCESS_STORE;
                        access.value = words[i];
                        ptd_lift_access(l, access);
                }
}

/* NULL if the operand is no mask register. */
static ptd_term *mask_of(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        ZydisRegister reg = operand->reg.value;

        return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && reg >= ZYDIS_REGISTER_K0 &&
                               reg <= ZYDIS_REGISTER_K7
                       ? &l->cpu->masks[reg - ZYDIS_REGISTER_K0]
                       : NULL;
}

/* For a general-purpose register or memory too. */
static ptd_term read_mask(ptd_lifter *l, const ZydisDecodedOperand *operand) {
        ptd_term *mask = mask_of(l, operand);

        if (mask && *mask == PTD_NO_TERM)
                *mask = ptd_lift_unknown(l);
        return mask ? *mask : ptd_lift_read(l, operand);
}

static void write_mask(ptd_lifter *l, ptd_term term) {
        ptd_term *mask = mask_of(l, &l->operation->operands[0]);

        if (mask)
                *mask = term;
        else
                ptd_lift_write(l, &l->operation->operands[0], term);
}

static ptd_term select_bytes(ptd_lifter *l, ptd_term mask, unsigned word, ptd_term a, ptd_term b) {
        return ptd_lift_define(
                l, 64, (ptd_relation){ PTD_RELATION_BYTES_SELECT, 64, 8 * word, .a = a, .b = b, .c = mask });
}

/* The mask of the bytes that are equal in an operand and the one before it or, for a test, that have no bit
 * in common. */
static ptd_term compare_bytes(ptd_lifter *l, const ZydisDecodedOperand *last, bool tests, bool negated) {
        ptd_term mask = ptd_solver_term(l->solver, last->size / 8);

        for (unsigned i = 0; i < last->size / 64U; i++) {
                ptd_term a = read_word(l, last - 1, i), b = read_word(l, last, i);

                if (tests) {
                        a = a == b ? a : ptd_lift_binary(l, PTD_RELATION_AND, 64, a, b);
                        b = ptd_lift_constant(l, 0);
                }
                if (a == b)
                        a = b = ptd_lift_constant(l, 0);
                ptd_solver_relate(l->solver, (ptd_relation){ PTD_RELATION_BYTES_EQUAL, 64, 8 * i, negated,
                                                             .out = mask, .a = a, .b = b });
        }
        return mask;
}

/* The result of an instruction that makes a mask, or PTD_NO_TERM if it is not modelled. */
static ptd_term compute_mask(ptd_lifter *l) {
        const ptd_operation *operation = l->operation;
        const ZydisDecodedOperand *last = &operation->operands[operation->n_visible - 1];
        ptd_term mask;

        switch (operation->mnemonic) {
        case ZYDIS_MNEMONIC_KMOVD:
                return ptd_lift_narrow(l, read_mask(l, last), 32);
        case ZYDIS_MNEMONIC_KMOVQ:
                return read_mask(l, last);
        case ZYDIS_MNEMONIC_KORD:
                return ptd_lift_binary(l, PTD_RELATION_OR, 32, read_mask(l, last - 1), read_mask(l, last));
        case ZYDIS_MNEMONIC_PMOVMSKB:
        case ZYDIS_MNEMONIC_VPMOVMSKB:
                mask = words_of(l, last) ? ptd_solver_term(l->solver, last->size / 8) : PTD_NO_TERM;
                for (unsigned i = 0; mask != PTD_NO_TERM && i < last->size / 64U; i++)
                        ptd_solver_relate(l->solver,
                                          (ptd_relation){ PTD_RELATION_BYTE_SIGNS, 64, 8 * i, .out = mask,
                                                          .a = read_word(l, last, i) });
                return mask;
        case ZYDIS_MNEMONIC_VPCMPEQB:
                return mask_of(l, operation->operands) ? compare_bytes(l, last, false, false) : PTD_NO_TERM;
        case ZYDIS_MNEMONIC_VPCMPB:
        case ZYDIS_MNEMONIC_VPCMPUB:
                return last->imm.value.u == IF_EQUAL || last->imm.value.u == IF_UNEQUAL
                               ? compare_bytes(l, last - 1, false, last->imm.value.u == IF_UNEQUAL)
                               : PTD_NO_TERM;
        case ZYDIS_MNEMONIC_VPTESTMB:
        case ZYDIS_MNEMONIC_VPTESTNMB:
                return compare_bytes(l, last, true, operation->mnemonic == ZYDIS_MNEMONIC_VPTESTMB);
        default:
                return PTD_NO_TERM;
        }
}

static bool is_same_register(const ZydisDecodedOperand *a, const ZydisDecodedOperand *b) {
        return a->type == ZYDIS_OPERAND_TYPE_REGISTER && b->type == a->type && a->reg.value == b->reg.value;
}

/* An operand of another size is one element that is repeated. */
static unsigned combine_words(ptd_lifter *l, ptd_relation_kind kind, ptd_term *words) {
        const ZydisDecodedOperand *to = &l->operation->operands[0], *last = to + l->operation->n_visible - 1;
        unsigned count = words_of(l, to) && last->size == to->size ? to->size / 64 : 0;

        for (unsigned i = 0; i < count; i++)
                words[i] = ptd_lift_binary(l, kind, 64, read_word(l, last - 1, i), read_word(l, last, i));
        return count;
}

/* Fills in the words of the result, and returns how many there are; 0 if they are not modelled. */
static unsigned compute_words(ptd_lifter *l, ptd_term words[static PTD_VECTOR_WORDS]) {
        const ptd_operation *operation = l->operation;
        const ZydisDecodedOperand *to = &operation->operands[0], *last = to + operation->n_visible - 1;
        unsigned count = PTD_MIN(to->size / 64, PTD_VECTOR_WORDS);
        ptd_term term;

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
        case ZYDIS_MNEMONIC_VPBROADCASTB:
                term = ptd_lift_binary(l, PTD_RELATION_MULTIPLY, 64,
                                       ptd_lift_narrow(l, read_word(l, last, 0), 8),
                                       ptd_lift_constant(l, EACH_BYTE));
                for (unsigned i = 0; i < count; i++)
                        words[i] = term;
                return count;
        case ZYDIS_MNEMONIC_PCMPEQB:
        case ZYDIS_MNEMONIC_VPCMPEQB:
                if (!words_of(l, to))
                        return 0;
                term = compare_bytes(l, last, false, false);
                for (unsigned i = 0; i < count; i++)
                        words[i] = select_bytes(l, term, i, ptd_lift_constant(l, UINT64_MAX),
                                                ptd_lift_constant(l, 0));
                return count;
        case ZYDIS_MNEMONIC_PMINUB:
        case ZYDIS_MNEMONIC_VPMINUB:
                return combine_words(l, PTD_RELATION_BYTES_LEAST, words);
        case ZYDIS_MNEMONIC_PAND:
        case ZYDIS_MNEMONIC_VPAND:
                return combine_words(l, PTD_RELATION_AND, words);
        case ZYDIS_MNEMONIC_POR:
        case ZYDIS_MNEMONIC_VPOR:
                return combine_words(l, PTD_RELATION_OR, words);
        case ZYDIS_MNEMONIC_VPXORD:
        case ZYDIS_MNEMONIC_VPXORQ:
        case ZYDIS_MNEMONIC_PXOR:
        case ZYDIS_MNEMONIC_XORPS:
        case ZYDIS_MNEMONIC_VPXOR:
        case ZYDIS_MNEMONIC_VXORPS:
                if (!is_same_register(last - 1, last))
                        return combine_words(l, PTD_RELATION_XOR, words);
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
        const ptd_operation *operation = l->operation;
        ptd_term mask;
        unsigned count;

        if (l->operation->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER) {
                for (size_t i = 0; i < 16; i++)
                        memset(&l->cpu->vectors[i][2], 0, (PTD_VECTOR_WORDS - 2) * sizeof(ptd_term));
                return true;
        }
        if (operation->n_visible < 2)
                return false;

        mask = compute_mask(l);
        if (mask != PTD_NO_TERM) {
                write_mask(l, operation->masked ? ptd_lift_binary(l, PTD_RELATION_AND, 64, mask,
                                                                  read_mask(l, &operation->operands[1]))
                                                : mask);
                return true;
        }
        /* Only these have a bit of the mask for each byte. */
        if (operation->masked && operation->mnemonic != ZYDIS_MNEMONIC_VMOVDQU8 &&
            operation->mnemonic != ZYDIS_MNEMONIC_VPMINUB)
                return false;

        count = compute_words(l, words);
        for (unsigned i = 0; operation->masked && i < count; i++)
                words[i] = select_bytes(l, read_mask(l, &operation->operands[1]), i, words[i],
                                        operation->zeroing ? ptd_lift_constant(l, 0)
                                                           : read_word(l, &operation->operands[0], i));
        if (count > 0)
                write_words(l, words, count);
        return count > 0;
}
