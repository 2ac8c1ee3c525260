/* The inner loop of the parser for CPUs that have AVX-512 VBMI2, and for traces without CYC packets. It
 * takes eight packets in a step, so that no loop's length depends on how many a window has. */
#include <immintrin.h>

#include "lib/decode/packets/window.h"

#define WIDE __attribute__((target("avx512f,avx512bw,avx512dq,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt")))
#define WIDE_INLINE WIDE PTD_ALWAYS_INLINE

#define GROUP_PACKETS 8
#define GROUPS (PTD_WINDOW_BYTES / GROUP_PACKETS)
/* Stands for any TIP, as no TNT packet is odd. */
#define ANY_TIP 1

bool ptd_can_parse_wide(void) {
        return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vbmi") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("bmi2");
}

static WIDE_INLINE uint64_t equal(__m512i bytes, uint8_t value) {
        return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(value));
}

static WIDE_INLINE ptd_packet_window classify(__m512i bytes) {
        ptd_packet_window w = { .tips_over_4 = equal(bytes, PTD_FIRST_TIP_6_SIGNED) |
                                               equal(bytes, PTD_FIRST_TIP_6) };

        w.tips_over_2 = w.tips_over_4 | equal(bytes, PTD_FIRST_TIP_4);
        w.tips = w.tips_over_2 | equal(bytes, PTD_FIRST_TIP_2);
        w.timing = w.pairs = equal(bytes, PTD_FIRST_MTC);
        w.others = (_mm512_test_epi8_mask(bytes, _mm512_set1_epi8(1)) | equal(bytes, PTD_FIRST_EXTENDED)) &
                   ~(w.tips | w.timing);
        return w;
}

/* These eight bytes in each word, the first lowest. */
#define EACH_WORD(...)                                     \
        ({                                                 \
                const uint8_t bytes_[8] = { __VA_ARGS__ }; \
                uint64_t word_;                            \
                                                           \
                memcpy(&word_, bytes_, sizeof(word_));     \
                _mm512_set1_epi64(word_);                  \
        })

/* Each byte holds the number of its word. */
static WIDE_INLINE __m512i word_numbers(void) {
        const int64_t ones = 0x0101010101010101;

        return _mm512_setr_epi64(0, ones, 2 * ones, 3 * ones, 4 * ones, 5 * ones, 6 * ones, 7 * ones);
}

/* Fills each word with one byte of a group. */
static WIDE_INLINE __m512i spread(__m512i bytes, unsigned group) {
        return _mm512_permutexvar_epi8(
                _mm512_add_epi8(word_numbers(), _mm512_set1_epi8(group * GROUP_PACKETS)), bytes);
}

/* Gives each word the bits that it does not set from the word so far before it. */
#define INHERIT(addresses, set, distance)                                                                \
        do {                                                                                             \
                (addresses) |=                                                                           \
                        _mm512_alignr_epi64(addresses, _mm512_setzero_si512(), 8 - (distance)) & ~(set); \
                (set) |= _mm512_alignr_epi64(set, _mm512_setzero_si512(), 8 - (distance));               \
        } while (0)

/* False if one leads into or out of the kernel, and then it takes none. */
static WIDE_INLINE bool take_targets(ptd_parser *r, __m512i bytes, uint64_t tips) {
        const __m512i set_by_form = _mm512_setr_epi64(0, 0xffff, 0xffffffff, -1, 0xffffffffffff, 0, 0, 0);
        const __m512i numbers = _mm512_add_epi8(word_numbers() << 3, EACH_WORD(0, 1, 2, 3, 4, 5, 6, 7));
        const __m512i places = _mm512_maskz_compress_epi8(tips, numbers);
        const __m512i before = _mm512_set1_epi64(r->last_address);
        __m512i last = before, changes = _mm512_setzero_si512();
        ptd_parsed_segment *s = r->parsed;
        unsigned count = __builtin_popcountll(tips), group = 0;
        uint64_t left = _bzhi_u64(UINT64_MAX, count);

        do {
                /* The first byte twice, so that a shift extends the sign of the longest address. */
                __m512i packets = _mm512_permutexvar_epi8(
                        _mm512_add_epi8(spread(places, group), EACH_WORD(0, 0, 1, 2, 3, 4, 5, 6)), bytes);
                __m512i set = _mm512_maskz_permutexvar_epi64(left, packets >> 5, set_by_form);
                __m512i addresses = (packets >> 16) & set;

                INHERIT(addresses, set, 1);
                INHERIT(addresses, set, 2);
                INHERIT(addresses, set, 4);
                addresses |= last & ~set;
                changes |= addresses ^ before;
                _mm512_storeu_si512(s->targets + s->n_targets + GROUP_PACKETS * group++, addresses);
                last = _mm512_permutexvar_epi64(_mm512_set1_epi64(GROUP_PACKETS - 1), addresses);
        } while ((left >>= GROUP_PACKETS) != 0);

        if (PTD_UNLIKELY(_mm512_movepi64_mask(changes)))
                return false;
        r->last_address = last[0];
        s->n_targets += count;
        return true;
}

/* Each word holds one packet. Its first six bytes stand for the bits that a TNT packet may have, and the
 * seventh for a TIP. Returns those that are decisions, which it writes. */
static WIDE_INLINE uint64_t write_decisions(uint8_t *out, __m512i packets) {
        /* The stop bit just above each bit. No packet is 3. */
        const __m512i least = EACH_WORD(128, 64, 32, 16, 8, 4, ANY_TIP, 3);
        const __m512i excess = _mm512_sub_epi8(packets, least);
        const __m512i marks = EACH_WORD([0 ... 5] = PTD_DECISION_FIRST, PTD_DECISION_TARGET);
        uint64_t present = _mm512_cmple_epu8_mask(excess, ~least & EACH_WORD([0 ... 5] = 0xff));
        __m512i decisions = _mm512_min_epu8(packets & EACH_WORD(64, 32, 16, 8, 4, 2), _mm512_set1_epi8(1));

        decisions = _mm512_mask_add_epi8(decisions, _mm512_cmplt_epu8_mask(excess, least), decisions, marks);
        _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(present, decisions));
        return present;
}

static WIDE_INLINE void take_decisions(ptd_parser *r, const uint8_t *data, __m512i packets,
                                       uint64_t timing) {
        ptd_parsed_segment *s = r->parsed;
        uint8_t *decisions = s->decisions;
        uint64_t present[GROUPS];
        size_t before[GROUPS], count = s->n_decisions;

#pragma GCC unroll 8
        for (unsigned group = 0; group < GROUPS; group++) {
                before[group] = count;
                present[group] = write_decisions(decisions + count, spread(packets, group));
                count += __builtin_popcountll(present[group]);
        }
        for (; timing != 0; timing &= timing - 1) {
                size_t at = ptd_first_place(timing), group = at / GROUP_PACKETS;

                s->n_decisions = before[group] +
                                 __builtin_popcountll(_bzhi_u64(present[group], at % GROUP_PACKETS * 8));
                ptd_parser_mtc(r, data[at + 1]);
        }
        s->n_decisions = count;
}

WIDE void ptd_parser_skim_wide(ptd_parser *r) {
        const uint8_t *data = r->next;

        while (ptd_parser_has_window(r, data)) {
                const __m512i bytes = _mm512_loadu_si512(data);
                const ptd_packet_window w = classify(bytes);
                uint64_t stop, starts = ptd_window_starts(&w, r->end - data, &stop);

                if (!take_targets(r, bytes, starts & w.tips)) {
                        r->skims_from = data + ptd_first_place(stop);
                        break;
                }
                take_decisions(r, data,
                               _mm512_mask_set1_epi8(_mm512_maskz_mov_epi8(starts & ~w.timing, bytes),
                                                     starts & w.tips, ANY_TIP),
                               starts & w.timing);
                data += ptd_first_place(stop);
                if (stop & w.others)
                        break;
        }
        r->next = data;
}
