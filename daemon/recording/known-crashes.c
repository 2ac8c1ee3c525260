#include "daemon/recording/known-crashes.h"

typedef struct ptd_known_crash known_crash;

static uint64_t hash_words(const ptd_crash_shape *shape, size_t count) {
        uint64_t hash = shape->end;

        for (size_t i = 0; i < PTD_MIN(count, shape->n_words); i++)
                hash = ptd_shape_mix(hash, shape->words[i].place);
        return hash ?: 1;
}

static bool has_word(const ptd_crash_shape *shape, const ptd_code_word *wanted) {
        PTD_FOREACH(word, shape->words, shape->n_words)
                if (word->slot == wanted->slot)
                        return word->place == wanted->place;
        return false;
}

static bool repeats(const ptd_crash_shape *shape, const known_crash *crash) {
        if (!crash->unwound || crash->shape.end != shape->end)
                return false;
        PTD_FOREACH(word, crash->shape.words, crash->shape.n_words)
                if (!has_word(shape, word))
                        return false;
        return true;
}

static known_crash *find(ptd_known_crashes *known, uint64_t signature) {
        for (size_t i = 0; i < PTD_KNOWN_CRASHES; i++)
                if (known->items[i].signature == signature)
                        return &known->items[i];
        return NULL;
}

static known_crash *add(ptd_known_crashes *known, uint64_t signature, const ptd_crash_shape *shape) {
        known_crash *oldest = known->items;

        for (size_t i = 1; i < PTD_KNOWN_CRASHES; i++)
                if (known->items[i].last_seen < oldest->last_seen)
                        oldest = &known->items[i];
        *oldest = (known_crash){ .signature = signature, .shape = *shape };
        return oldest;
}

static known_crash *recognise(ptd_known_crashes *known, const ptd_crash_shape *shape) {
        uint64_t signature = hash_words(shape, shape->n_callers);
        known_crash *found;

        for (size_t i = 0; i < PTD_KNOWN_CRASHES; i++)
                if (repeats(shape, &known->items[i]))
                        return &known->items[i];

        /* Leftovers may have filled the words that were hashed, and hidden the caller that differs. */
        found = find(known, signature);
        if (found && found->unwound && shape->n_words > shape->n_callers) {
                signature = hash_words(shape, shape->n_words);
                found = find(known, signature);
        }
        return found ?: add(known, signature, shape);
}

uint64_t ptd_known_crashes_sign(ptd_known_crashes *known, const ptd_crash_shape *shape) {
        known_crash *crash = recognise(known, shape);

        crash->last_seen = ++known->n_seen;
        return crash->signature;
}

void ptd_known_crashes_learn(ptd_known_crashes *known, uint64_t signature, const uint64_t *addresses,
                             size_t count, bool whole) {
        known_crash *crash = signature != 0 ? find(known, signature) : NULL;
        size_t n_found = 0, after = 0;
        ptd_crash_shape kept;

        if (!crash || crash->unwound)
                return;
        kept = crash->shape;
        for (size_t i = 0; i < crash->shape.n_words && n_found < count; i++)
                if (crash->shape.words[i].address == addresses[n_found]) {
                        kept.words[n_found++] = crash->shape.words[i];
                        after = i + 1;
                }
        /* Nothing was unwound, or the bundle is of a later process. */
        if (n_found == 0)
                return;

        /* Where the unwinding ended early, any later word may be a return address. */
        if (!whole || n_found < count)
                while (after < crash->shape.n_words)
                        kept.words[n_found++] = crash->shape.words[after++];
        kept.n_words = PTD_MIN(n_found, kept.n_callers);
        crash->shape = kept;
        crash->unwound = true;
}
