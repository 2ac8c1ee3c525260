#include "lib/debug/solver/rules.h"

enum {
        OUT,
        A,
        B,
        C
};

/* Adds the bits of news that are in the mask. */
static bool learn(ptd_bits *bits, ptd_bits news, uint64_t mask) {
        mask &= news.known;
        if ((bits->value ^ news.value) & bits->known & mask)
                return false;
        bits->value |= news.value & mask;
        bits->known |= mask;
        return true;
}

static bool unify(ptd_bits *x, ptd_bits *y, uint64_t mask) {
        return learn(x, *y, mask) && learn(y, *x, mask);
}

static ptd_bits shifted_up(ptd_bits x, unsigned count) {
        return count < 64 ? (ptd_bits){ x.value << count, x.known << count } : (ptd_bits){ 0 };
}

static ptd_bits shifted_down(ptd_bits x, unsigned count) {
        return count < 64 ? (ptd_bits){ x.value >> count, x.known >> count } : (ptd_bits){ 0 };
}

static ptd_bits inverted(ptd_bits x) {
        return (ptd_bits){ ~x.value & x.known, x.known };
}

static bool field(ptd_bits *out, unsigned to, ptd_bits *a, unsigned from, unsigned width) {
        ptd_bits x = shifted_down(*out, to), y = shifted_down(*a, from);
        uint64_t mask = ptd_low_bits(width);

        return width == 0 ||
               (learn(out, shifted_up(y, to), mask << to) && learn(a, shifted_up(x, from), mask << from));
}

/* All the bits in the mask are the same. */
static bool uniform(ptd_bits *x, uint64_t mask) {
        return !(x->known & mask) || learn(x, ptd_bits_exact(x->value & mask ? UINT64_MAX : 0), mask);
}

/* A bit of a sum is known where both addends' are, and where the smallest and the largest sum have the same
 * carry into it. */
static ptd_bits sum(ptd_bits x, ptd_bits y, unsigned carry) {
        uint64_t least = x.value + y.value + carry, most = least + ~x.known + ~y.known;
        uint64_t known = x.known & y.known & ~(least ^ most);

        return (ptd_bits){ least & known, known };
}

static bool add(ptd_bits *t, uint64_t mask) {
        return learn(&t[OUT], sum(t[A], t[B], 0), mask) &&
               learn(&t[A], sum(t[OUT], inverted(t[B]), 1), mask) &&
               learn(&t[B], sum(t[OUT], inverted(t[A]), 1), mask);
}

static bool conjunction(ptd_bits *t, uint64_t mask) {
        uint64_t ones = t[A].value & t[B].value, zeros = inverted(t[A]).value | inverted(t[B]).value;

        return learn(&t[OUT], (ptd_bits){ ones, ones | zeros }, mask) &&
               learn(&t[A], t[OUT], mask & (t[OUT].value | t[B].value)) &&
               learn(&t[B], t[OUT], mask & (t[OUT].value | t[A].value));
}

static bool disjunction(ptd_bits *t, uint64_t mask) {
        ptd_bits opposite[] = { inverted(t[OUT]), inverted(t[A]), inverted(t[B]) };
        bool holds = conjunction(opposite, mask);

        for (size_t i = 0; i < PTD_ELEMENTS(opposite); i++)
                t[i] = inverted(opposite[i]);
        return holds;
}

static ptd_bits difference(ptd_bits x, ptd_bits y) {
        return (ptd_bits){ (x.value ^ y.value) & x.known & y.known, x.known & y.known };
}

static unsigned known_low_bits(ptd_bits x) {
        return x.known == UINT64_MAX ? 64 : __builtin_ctzll(~x.known);
}

/* An odd factor has an inverse modulo 2^64. Each round of Newton's method doubles its right bits. */
static bool divide_exactly(ptd_bits *x, ptd_bits product, ptd_bits factor, unsigned width) {
        unsigned zeros, usable = PTD_MIN(known_low_bits(product), width);
        uint64_t odd = factor.value & ptd_low_bits(width), inverse;

        if (!ptd_bits_have(factor, width) || odd == 0)
                return true;
        zeros = __builtin_ctzll(odd);
        inverse = odd >>= zeros;
        for (int i = 0; i < 5; i++)
                inverse *= 2 - odd * inverse;
        return usable <= zeros ||
               learn(x, ptd_bits_exact((product.value >> zeros) * inverse), ptd_low_bits(usable - zeros));
}

static bool multiply(ptd_bits *t, unsigned width) {
        unsigned known = PTD_MIN(PTD_MIN(known_low_bits(t[A]), known_low_bits(t[B])), width);
        uint64_t most;

        if (!__builtin_mul_overflow(ptd_bits_max(t[A], width), ptd_bits_max(t[B], width), &most) &&
            !learn(&t[OUT], ptd_bits_exact(0),
                   ptd_low_bits(width) & ~ptd_low_bits(most ? 64 - __builtin_clzll(most) : 0)))
                return false;
        return learn(&t[OUT], ptd_bits_exact(t[A].value * t[B].value), ptd_low_bits(known)) &&
               divide_exactly(&t[A], t[OUT], t[B], width) && divide_exactly(&t[B], t[OUT], t[A], width);
}

static bool shift(ptd_bits *t, ptd_relation_kind kind, unsigned width) {
        unsigned count_width = width == 64 ? 6 : 5, count = t[B].value & ptd_low_bits(count_width), kept;
        uint64_t mask = ptd_low_bits(width);

        if (!ptd_bits_have(t[B], count_width))
                return true;
        if (kind == PTD_RELATION_ROTATE_LEFT)
                count %= width;
        count = PTD_MIN(count, width - (kind == PTD_RELATION_SHIFT_SIGNED));
        kept = width - count;

        switch (kind) {
        case PTD_RELATION_SHIFT_LEFT:
                return field(&t[OUT], count, &t[A], 0, kept) &&
                       learn(&t[OUT], ptd_bits_exact(0), ptd_low_bits(count));
        case PTD_RELATION_SHIFT_RIGHT:
                return field(&t[OUT], 0, &t[A], count, kept) &&
                       learn(&t[OUT], ptd_bits_exact(0), mask & ~ptd_low_bits(kept));
        case PTD_RELATION_SHIFT_SIGNED:
                return field(&t[OUT], 0, &t[A], count, kept) &&
                       uniform(&t[OUT], mask & ~ptd_low_bits(kept - 1));
        default:
                return field(&t[OUT], count, &t[A], 0, kept) && field(&t[OUT], 0, &t[A], kept, count);
        }
}

/* With one bit of one side unknown and all else equal, that bit must differ. */
static bool unequal(ptd_bits *t, uint64_t mask) {
        uint64_t open = mask & ~(t[A].known & t[B].known);

        if (difference(t[A], t[B]).value & mask || open & (open - 1))
                return true;
        return open != 0 && learn(&t[A], inverted(t[B]), open) && learn(&t[B], inverted(t[A]), open);
}

/* Clears the leading bits that x cannot have without passing the limit. */
static bool at_most(ptd_bits *x, uint64_t limit, unsigned width) {
        uint64_t least = x->value & ptd_low_bits(width);

        if (least > limit)
                return false;
        limit -= least;
        return learn(x, ptd_bits_exact(0),
                     ~x->known & ptd_low_bits(width) &
                             ~ptd_low_bits(limit ? 64 - __builtin_clzll(limit) : 0));
}

/* x + distance <= y, without wrapping. */
static bool ordered(ptd_bits *x, ptd_bits *y, unsigned distance, unsigned width) {
        uint64_t top = ptd_bits_max(*y, width);
        ptd_bits opposite = inverted(*y);

        if (top < distance || !at_most(x, top - distance, width) ||
            !at_most(&opposite, ptd_low_bits(width) - (x->value & ptd_low_bits(width)) - distance, width))
                return false;
        *y = inverted(opposite);
        return true;
}

static void flip_signs(ptd_bits *t, unsigned width) {
        t[A].value ^= t[A].known & UINT64_C(1) << (width - 1);
        t[B].value ^= t[B].known & UINT64_C(1) << (width - 1);
}

static bool compare_as(ptd_bits *t, const ptd_relation *relation, bool outcome) {
        unsigned width = relation->width;
        bool holds;

        if (relation->kind == PTD_RELATION_EQUAL)
                return outcome ? unify(&t[A], &t[B], ptd_low_bits(width)) : unequal(t, ptd_low_bits(width));
        if (relation->kind == PTD_RELATION_LESS)
                flip_signs(t, width);
        holds = outcome ? ordered(&t[A], &t[B], 1, width) : ordered(&t[B], &t[A], 0, width);
        if (relation->kind == PTD_RELATION_LESS)
                flip_signs(t, width);
        return holds;
}

static bool compare(ptd_bits *t, const ptd_relation *relation) {
        for (unsigned outcome = 0; outcome < 2 && !(t[OUT].known & 1); outcome++) {
                ptd_bits trial[] = { t[OUT], t[A], t[B] };

                if (!compare_as(trial, relation, outcome))
                        learn(&t[OUT], ptd_bits_exact(!outcome ^ relation->to), 1);
        }
        return !(t[OUT].known & 1) || compare_as(t, relation, (t[OUT].value & 1) ^ relation->to);
}

static bool choose(ptd_bits *t, uint64_t mask) {
        if (difference(t[OUT], t[A]).value & mask && !learn(&t[C], ptd_bits_exact(0), 1))
                return false;
        if (difference(t[OUT], t[B]).value & mask && !learn(&t[C], ptd_bits_exact(1), 1))
                return false;
        if (t[C].known & 1)
                return unify(&t[OUT], &t[t[C].value & 1 ? A : B], mask);
        return learn(&t[OUT], t[A], mask & inverted(difference(t[A], t[B])).value);
}

static bool low_bits(ptd_bits *t, uint64_t mask) {
        uint64_t kept = ptd_low_bits(t[B].value & 0xff);

        return !ptd_bits_have(t[B], 8) ||
               (unify(&t[OUT], &t[A], mask & kept) && learn(&t[OUT], ptd_bits_exact(0), mask & ~kept));
}

/* For 0, the result depends on the instruction and on the CPU. */
static bool trailing_zeros(ptd_bits *t, uint64_t mask) {
        uint64_t ones = t[A].value & mask, open = (t[A].value | ~t[A].known) & mask;

        return ones == 0 || __builtin_ctzll(ones) != __builtin_ctzll(open) ||
               learn(&t[OUT], ptd_bits_exact(__builtin_ctzll(ones)), UINT64_MAX);
}

static bool least(ptd_bits *t) {
        if (ptd_bits_max(t[A], 8) <= (t[B].value & 0xff))
                return unify(&t[OUT], &t[A], 0xff);
        return ptd_bits_max(t[B], 8) > (t[A].value & 0xff) || unify(&t[OUT], &t[B], 0xff);
}

static bool apply_to_byte(ptd_bits *t, const ptd_relation *relation) {
        switch (relation->kind) {
        case PTD_RELATION_BYTES_EQUAL:
                return compare(t, &(ptd_relation){ PTD_RELATION_EQUAL, 8, .to = relation->to });
        case PTD_RELATION_BYTE_SIGNS:
                return field(&t[OUT], 0, &t[A], 7, 1);
        case PTD_RELATION_BYTES_SELECT:
                return choose(t, 0xff);
        default:
                return least(t);
        }
}

static bool apply_to_bytes(ptd_bits *t, const ptd_relation *relation) {
        size_t mask_term = relation->kind >= PTD_RELATION_BYTES_SELECT ? C : OUT;

        for (unsigned byte = 0; byte < 8; byte++) {
                ptd_bits parts[4];
                unsigned at[4];

                for (size_t i = OUT; i <= C; i++) {
                        at[i] = i == mask_term ? relation->from + byte : 8 * byte;
                        parts[i] = shifted_down(t[i], at[i]);
                }
                if (!apply_to_byte(parts, relation))
                        return false;
                for (size_t i = OUT; i <= C; i++)
                        if (!field(&t[i], at[i], &parts[i], 0, i == mask_term ? 1 : 8))
                                return false;
        }
        return true;
}

/* False if the CPU would have faulted. */
static bool quotient(const ptd_bits *t, unsigned width, bool is_signed, uint64_t *ret) {
        uint64_t mask = ptd_low_bits(width), divisor = t[B].value & mask;
        unsigned __int128 dividend = (unsigned __int128) (t[C].value & mask) << width | (t[A].value & mask);
        __int128 signed_dividend = (__int128) (dividend << (128 - 2 * width)) >> (128 - 2 * width);
        int64_t signed_divisor = ptd_sign_extend(divisor, width);

        if (divisor == 0)
                return false;
        if (!is_signed)
                *ret = dividend / divisor;
        else
                *ret = signed_divisor == -1 ? -(uint64_t) dividend
                                            : (uint64_t) (signed_dividend / signed_divisor);
        return true;
}

static bool compute(ptd_bits *t, const ptd_relation *relation) {
        unsigned width = relation->width;
        uint64_t mask = ptd_low_bits(width), a = t[A].value & mask, b = t[B].value & mask, result;

        for (size_t i = A; i <= C; i++)
                if (relation->terms[i] != PTD_NO_TERM && !ptd_bits_have(t[i], width))
                        return true;

        switch (relation->kind) {
        case PTD_RELATION_HIGH_PRODUCT:
                result = relation->to ? (uint64_t) ((__int128) ptd_sign_extend(a, width) *
                                                            ptd_sign_extend(b, width) >>
                                                    width)
                                      : (uint64_t) ((unsigned __int128) a * b >> width);
                break;
        case PTD_RELATION_QUOTIENT:
                if (!quotient(t, width, relation->to, &result))
                        return false;
                break;
        case PTD_RELATION_LEADING_ZEROS:
                if (a == 0)
                        return true;
                result = __builtin_clzll(a) - (64 - width);
                break;
        default:
                result = __builtin_popcountll(a);
        }
        return learn(&t[OUT], ptd_bits_exact(result), mask);
}

bool ptd_relation_apply(const ptd_relation *relation, ptd_bits bits[static 4]) {
        unsigned width = relation->width;
        uint64_t mask = ptd_low_bits(width);
        ptd_bits *t = bits;

        switch (relation->kind) {
        case PTD_RELATION_FIELD:
                return field(&t[OUT], relation->to, &t[A], relation->from, width);
        case PTD_RELATION_EXTEND:
                return unify(&t[OUT], &t[A], ptd_low_bits(relation->from + 1)) &&
                       uniform(&t[OUT], mask & ~ptd_low_bits(relation->from));
        case PTD_RELATION_ADD:
                return add(t, mask);
        case PTD_RELATION_AND:
                return conjunction(t, mask);
        case PTD_RELATION_OR:
                return disjunction(t, mask);
        case PTD_RELATION_XOR:
                return learn(&t[OUT], difference(t[A], t[B]), mask) &&
                       learn(&t[A], difference(t[OUT], t[B]), mask) &&
                       learn(&t[B], difference(t[OUT], t[A]), mask);
        case PTD_RELATION_MULTIPLY:
                return multiply(t, width);
        case PTD_RELATION_SHIFT_LEFT:
        case PTD_RELATION_SHIFT_RIGHT:
        case PTD_RELATION_SHIFT_SIGNED:
        case PTD_RELATION_ROTATE_LEFT:
                return shift(t, relation->kind, width);
        case PTD_RELATION_EQUAL:
        case PTD_RELATION_BELOW:
        case PTD_RELATION_LESS:
                return compare(t, relation);
        case PTD_RELATION_SELECT:
                return choose(t, mask);
        case PTD_RELATION_LOW_BITS:
                return low_bits(t, mask);
        case PTD_RELATION_TRAILING_ZEROS:
                return trailing_zeros(t, mask);
        case PTD_RELATION_BYTES_EQUAL ... PTD_RELATION_BYTES_LEAST:
                return apply_to_bytes(t, relation);
        case PTD_RELATION_WATCH:
                return true;
        default:
                return compute(t, relation);
        }
}
