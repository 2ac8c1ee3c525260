/* Instructions that compute, and the conditions that depend on them. */
#include "lib/debug/values/lifter.h"

/* The CPU's condition codes, without the lowest bit, which negates. */
enum {
        IF_BELOW = 2,
        IF_EQUAL = 4,
        IF_BELOW_OR_EQUAL = 6,
        IF_SIGN = 8,
        IF_LESS = 12,
        IF_LESS_OR_EQUAL = 14,
};

void ptd_lift_condition(ptd_lifter *l, unsigned code, ptd_term outcome) {
        ptd_flags flags = l->cpu->flags;
        ptd_relation relation = { .width = flags.width, .to = code & 1, .out = outcome, .a = flags.a };
        unsigned condition = code & 14;

        if (flags.kind == PTD_FLAGS_UNKNOWN ||
            (flags.kind == PTD_FLAGS_RESULT && condition != IF_EQUAL && condition != IF_SIGN))
                return;
        relation.b = flags.kind == PTD_FLAGS_DIFFERENCE ? flags.b : ptd_lift_constant(l, 0);

        switch (condition) {
        case IF_EQUAL:
                relation.kind = PTD_RELATION_EQUAL;
                break;
        case IF_SIGN:
                relation.a = flags.kind == PTD_FLAGS_DIFFERENCE ? flags.result : flags.a;
                relation.b = ptd_lift_constant(l, 0);
                relation.kind = PTD_RELATION_LESS;
                break;
        case IF_BELOW_OR_EQUAL:
        case IF_LESS_OR_EQUAL:
                relation.a = PTD_EXCHANGE(relation.b, relation.a);
                relation.to ^= 1;
                __attribute__((fallthrough));
        case IF_BELOW:
        case IF_LESS:
                relation.kind = condition < IF_LESS ? PTD_RELATION_BELOW : PTD_RELATION_LESS;
                break;
        default:
                return;
        }
        if (relation.a != PTD_NO_TERM)
                ptd_solver_relate(l->solver, relation);
}

static ptd_term carry(ptd_lifter *l) {
        ptd_term term = ptd_solver_term(l->solver, 1);

        ptd_lift_condition(l, IF_BELOW, term);
        return term;
}

static ptd_term subtract(ptd_lifter *l, unsigned width, ptd_term a, ptd_term b) {
        ptd_bits subtrahend = ptd_solver_bits(l->solver, b);
        ptd_term difference;

        if (a == b)
                return ptd_lift_constant(l, 0);
        if (ptd_bits_have(subtrahend, width))
                return ptd_lift_binary(l, PTD_RELATION_ADD, width, a,
                                       ptd_lift_constant(l, -subtrahend.value));
        difference = ptd_solver_term(l->solver, width);
        ptd_solver_relate(l->solver,
                          (ptd_relation){ PTD_RELATION_ADD, width, .out = a, .a = difference, .b = b });
        return difference;
}

static ptd_term logic(ptd_lifter *l, ptd_relation_kind kind, unsigned width, ptd_term a, ptd_term b) {
        if (a != b)
                return ptd_lift_binary(l, kind, width, a, b);
        return kind == PTD_RELATION_XOR ? ptd_lift_constant(l, 0) : a;
}

static ptd_term invert(ptd_lifter *l, unsigned width, ptd_term term) {
        return ptd_lift_binary(l, PTD_RELATION_XOR, width, term, ptd_lift_constant(l, UINT64_MAX));
}

/* The inputs are the last two visible operands, and the first one gets the result. */
typedef struct calculation {
        unsigned width;
        ptd_term a, b;
        ptd_flags flags;
} calculation;

static ptd_term with_flags(calculation *c, ptd_flags_kind kind, ptd_term result) {
        c->flags = kind == PTD_FLAGS_DIFFERENCE ? (ptd_flags){ kind, c->width, c->a, c->b, result }
                                                : (ptd_flags){ kind, c->width, .a = result };
        return result;
}

/* A count of 0 leaves the flags as they were. */
static ptd_term shift(ptd_lifter *l, calculation *c, ptd_relation_kind kind) {
        ptd_term result = ptd_lift_binary(l, kind, c->width, c->a, c->b);

        return ptd_solver_bits(l->solver, c->b).value & 31 ? with_flags(c, PTD_FLAGS_RESULT, result)
                                                           : result;
}

static ptd_term calculate(ptd_lifter *l, calculation *c) {
        unsigned width = c->width;
        ptd_term a = c->a, b = c->b, zero = ptd_lift_constant(l, 0);

        switch (l->operation->mnemonic) {
        case ZYDIS_MNEMONIC_ADD:
                return with_flags(c, PTD_FLAGS_RESULT,
                                  a == b ? ptd_lift_binary(l, PTD_RELATION_SHIFT_LEFT, width, a,
                                                           ptd_lift_constant(l, 1))
                                         : ptd_lift_binary(l, PTD_RELATION_ADD, width, a, b));
        case ZYDIS_MNEMONIC_ADC:
                b = ptd_lift_binary(l, PTD_RELATION_ADD, width, b, carry(l));
                return with_flags(c, PTD_FLAGS_RESULT, ptd_lift_binary(l, PTD_RELATION_ADD, width, a, b));
        case ZYDIS_MNEMONIC_SUB:
                return with_flags(c, PTD_FLAGS_DIFFERENCE, subtract(l, width, a, b));
        case ZYDIS_MNEMONIC_SBB:
                return with_flags(c, PTD_FLAGS_RESULT,
                                  subtract(l, width, subtract(l, width, a, b), carry(l)));
        case ZYDIS_MNEMONIC_CMP:
                return with_flags(c, PTD_FLAGS_DIFFERENCE, PTD_NO_TERM);
        case ZYDIS_MNEMONIC_INC:
        case ZYDIS_MNEMONIC_DEC:
                b = ptd_lift_constant(l, l->operation->mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1);
                return with_flags(c, PTD_FLAGS_RESULT, ptd_lift_binary(l, PTD_RELATION_ADD, width, a, b));
        case ZYDIS_MNEMONIC_NEG:
                c->a = zero;
                return with_flags(c, PTD_FLAGS_DIFFERENCE, subtract(l, width, zero, b));
        case ZYDIS_MNEMONIC_NOT:
                return invert(l, width, a);
        case ZYDIS_MNEMONIC_ANDN:
                a = invert(l, width, a);
                __attribute__((fallthrough));
        case ZYDIS_MNEMONIC_AND:
        case ZYDIS_MNEMONIC_TEST:
                return with_flags(c, PTD_FLAGS_LOGIC, logic(l, PTD_RELATION_AND, width, a, b));
        case ZYDIS_MNEMONIC_OR:
                return with_flags(c, PTD_FLAGS_LOGIC, logic(l, PTD_RELATION_OR, width, a, b));
        case ZYDIS_MNEMONIC_XOR:
                return with_flags(c, PTD_FLAGS_LOGIC, logic(l, PTD_RELATION_XOR, width, a, b));
        case ZYDIS_MNEMONIC_BZHI:
                return with_flags(c, PTD_FLAGS_RESULT,
                                  ptd_lift_binary(l, PTD_RELATION_LOW_BITS, width, a, b));
        case ZYDIS_MNEMONIC_BLSMSK:
        case ZYDIS_MNEMONIC_BLSR:
                return with_flags(c, PTD_FLAGS_RESULT,
                                  logic(l,
                                        l->operation->mnemonic == ZYDIS_MNEMONIC_BLSR ? PTD_RELATION_AND
                                                                                      : PTD_RELATION_XOR,
                                        width, b, subtract(l, width, b, ptd_lift_constant(l, 1))));
        case ZYDIS_MNEMONIC_IMUL:
                return ptd_lift_binary(l, PTD_RELATION_MULTIPLY, width, a, b);
        case ZYDIS_MNEMONIC_SHL:
        case ZYDIS_MNEMONIC_SHLX:
                return shift(l, c, PTD_RELATION_SHIFT_LEFT);
        case ZYDIS_MNEMONIC_SHR:
        case ZYDIS_MNEMONIC_SHRX:
                return shift(l, c, PTD_RELATION_SHIFT_RIGHT);
        case ZYDIS_MNEMONIC_SAR:
        case ZYDIS_MNEMONIC_SARX:
                return shift(l, c, PTD_RELATION_SHIFT_SIGNED);
        case ZYDIS_MNEMONIC_ROR:
        case ZYDIS_MNEMONIC_RORX:
                b = subtract(l, 8, zero, b);
                __attribute__((fallthrough));
        case ZYDIS_MNEMONIC_ROL:
                return ptd_lift_binary(l, PTD_RELATION_ROTATE_LEFT, width, a, b);
        default:
                return ptd_solver_term(l->solver, width);
        }
}

static void lift_calculation(ptd_lifter *l) {
        const ptd_operation *operation = l->operation;
        const ZydisDecodedOperand *last = &operation->operands[operation->n_visible - 1];
        calculation c = { .width = operation->operands[0].size };
        ptd_term result;

        c.b = ptd_lift_read(l, last);
        c.a = operation->n_visible > 1 ? ptd_lift_read(l, last - 1) : c.b;
        result = calculate(l, &c);
        if (operation->operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                ptd_lift_write(l, &operation->operands[0], result);
        if (operation->changes_flags)
                l->cpu->flags = c.flags;
}

/* With rdx:rax. The forms of 8 and 16 bits are rare. */
static bool lift_wide(ptd_lifter *l) {
        ZydisMnemonic mnemonic = l->operation->mnemonic;
        unsigned width = l->operation->operands[0].size;
        ptd_relation relation = { .width = width, .a = l->cpu->registers[PTD_RAX] };
        ptd_term low, high;

        if (width < 32)
                return false;
        relation.to = mnemonic == ZYDIS_MNEMONIC_IMUL || mnemonic == ZYDIS_MNEMONIC_IDIV;
        relation.b = ptd_lift_read(l, &l->operation->operands[0]);

        if (mnemonic == ZYDIS_MNEMONIC_MUL || mnemonic == ZYDIS_MNEMONIC_IMUL) {
                relation.kind = PTD_RELATION_HIGH_PRODUCT;
                low = ptd_lift_binary(l, PTD_RELATION_MULTIPLY, width, relation.a, relation.b);
                high = ptd_lift_define(l, width, relation);
        } else {
                relation.kind = PTD_RELATION_QUOTIENT;
                relation.c = l->cpu->registers[PTD_RDX];
                low = ptd_lift_define(l, width, relation);
                high = subtract(l, width, relation.a,
                                ptd_lift_binary(l, PTD_RELATION_MULTIPLY, width, low, relation.b));
        }
        ptd_lift_set(l, PTD_RAX, low);
        ptd_lift_set(l, PTD_RDX, ptd_lift_narrow(l, high, width));
        l->cpu->flags.kind = PTD_FLAGS_UNKNOWN;
        return true;
}

/* BSF and BSR leave their register as it was if no bit is set, and old CPUs run TZCNT as BSF. */
static bool lift_count(ptd_lifter *l, ptd_relation_kind kind) {
        const ZydisDecodedOperand *operands = l->operation->operands;
        unsigned width = operands[0].size;
        ptd_term source, count, is_zero, whole;
        int number = ptd_register_number(operands[0].reg.value);

        if (width < 32)
                return false;
        source = ptd_lift_read(l, &operands[1]);
        count = ptd_lift_define(l, 7, (ptd_relation){ kind, width, .a = source });
        if (l->operation->mnemonic == ZYDIS_MNEMONIC_BSR)
                count = ptd_lift_binary(l, PTD_RELATION_XOR, 64, count, ptd_lift_constant(l, width - 1));

        is_zero = ptd_lift_define(
                l, 1,
                (ptd_relation){ PTD_RELATION_EQUAL, width, .a = source, .b = ptd_lift_constant(l, 0) });
        whole = ptd_lift_define(l, 64,
                                (ptd_relation){ PTD_RELATION_SELECT, 64, .a = ptd_lift_unknown(l),
                                                .b = count, .c = is_zero });
        ptd_lift_set(l, number, kind == PTD_RELATION_POPULATION ? count : whole);
        l->cpu->flags.kind = PTD_FLAGS_UNKNOWN;
        return true;
}

static void lift_exchange_add(ptd_lifter *l) {
        const ZydisDecodedOperand *operands = l->operation->operands;
        calculation c = {
                operands[0].size, ptd_lift_read(l, &operands[0]), ptd_lift_read(l, &operands[1]), { 0 }
        };
        ptd_term sum =
                with_flags(&c, PTD_FLAGS_RESULT, ptd_lift_binary(l, PTD_RELATION_ADD, c.width, c.a, c.b));

        ptd_lift_write(l, &operands[1], c.a);
        ptd_lift_write(l, &operands[0], sum);
        l->cpu->flags = c.flags;
}

/* rax is written only if the comparison fails, which shows in its upper half. */
static bool lift_compare_exchange(ptd_lifter *l) {
        const ZydisDecodedOperand *operands = l->operation->operands;
        unsigned width = operands[0].size;
        ptd_term expected = l->cpu->registers[PTD_RAX], found, equal;

        if (operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY || width < 32)
                return false;
        found = ptd_lift_read(l, &operands[0]);
        equal = ptd_lift_define(l, 1,
                                (ptd_relation){ PTD_RELATION_EQUAL, width, .a = expected, .b = found });
        ptd_lift_write(l, &operands[0],
                       ptd_lift_define(l, width,
                                       (ptd_relation){ PTD_RELATION_SELECT, width,
                                                       .a = ptd_lift_read(l, &operands[1]), .b = found,
                                                       .c = equal }));
        ptd_lift_set(l, PTD_RAX,
                     ptd_lift_define(l, 64,
                                     (ptd_relation){ PTD_RELATION_SELECT, 64, .a = expected, .b = found,
                                                     .c = equal }));
        l->cpu->flags = (ptd_flags){ PTD_FLAGS_DIFFERENCE, width, expected, found, PTD_NO_TERM };
        return true;
}

bool ptd_lift_arithmetic(ptd_lifter *l) {
        switch (l->operation->mnemonic) {
        case ZYDIS_MNEMONIC_IMUL:
                if (l->operation->n_visible == 1)
                        return lift_wide(l);
                __attribute__((fallthrough));
        case ZYDIS_MNEMONIC_ADC:
        case ZYDIS_MNEMONIC_ADD:
        case ZYDIS_MNEMONIC_AND:
        case ZYDIS_MNEMONIC_ANDN:
        case ZYDIS_MNEMONIC_BLSMSK:
        case ZYDIS_MNEMONIC_BLSR:
        case ZYDIS_MNEMONIC_BZHI:
        case ZYDIS_MNEMONIC_CMP:
        case ZYDIS_MNEMONIC_DEC:
        case ZYDIS_MNEMONIC_INC:
        case ZYDIS_MNEMONIC_NEG:
        case ZYDIS_MNEMONIC_NOT:
        case ZYDIS_MNEMONIC_OR:
        case ZYDIS_MNEMONIC_ROL:
        case ZYDIS_MNEMONIC_ROR:
        case ZYDIS_MNEMONIC_RORX:
        case ZYDIS_MNEMONIC_SAR:
        case ZYDIS_MNEMONIC_SARX:
        case ZYDIS_MNEMONIC_SBB:
        case ZYDIS_MNEMONIC_SHL:
        case ZYDIS_MNEMONIC_SHLX:
        case ZYDIS_MNEMONIC_SHR:
        case ZYDIS_MNEMONIC_SHRX:
        case ZYDIS_MNEMONIC_SUB:
        case ZYDIS_MNEMONIC_TEST:
        case ZYDIS_MNEMONIC_XOR:
                lift_calculation(l);
                return true;
        case ZYDIS_MNEMONIC_MUL:
        case ZYDIS_MNEMONIC_DIV:
        case ZYDIS_MNEMONIC_IDIV:
                return lift_wide(l);
        case ZYDIS_MNEMONIC_BSF:
        case ZYDIS_MNEMONIC_TZCNT:
                return lift_count(l, PTD_RELATION_TRAILING_ZEROS);
        case ZYDIS_MNEMONIC_BSR:
        case ZYDIS_MNEMONIC_LZCNT:
                return lift_count(l, PTD_RELATION_LEADING_ZEROS);
        case ZYDIS_MNEMONIC_POPCNT:
                return lift_count(l, PTD_RELATION_POPULATION);
        case ZYDIS_MNEMONIC_XADD:
                lift_exchange_add(l);
                return true;
        case ZYDIS_MNEMONIC_CMPXCHG:
                return lift_compare_exchange(l);
        default:
                return false;
        }
}
