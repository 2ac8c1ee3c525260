/* What a crash looks like without symbols, and wherever its code and stack were mapped. */
#pragma once

#include "daemon/capture/process/processes.h"
#include "daemon/capture/state/raw-state.h"

#define PTD_SHAPE_WORDS 96

/* A word of the stack that points into code. It may be a return address, or be left over from a call that
 * has ended. */
typedef struct ptd_code_word {
        uint64_t address; /* in this one process */
        uint32_t slot;    /* its place on the stack, counted from the innermost frame */
        uint32_t place;   /* a hash of the file and the offset that it points to */
} ptd_code_word;

typedef struct ptd_crash_shape {
        uint64_t end;       /* a hash of the signal, the process's name and the last instruction */
        unsigned n_callers; /* that it takes to tell one bug from another */
        size_t n_words;
        ptd_code_word words[PTD_SHAPE_WORDS]; /* innermost first */
} ptd_crash_shape;

/* FNV-1a. Labels hold the results, so it must not change. */
#define PTD_SHAPE_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t ptd_shape_mix(uint64_t hash, uint64_t value) {
        return (hash ^ value) * UINT64_C(0x100000001b3);
}

/* process and state may be NULL. */
void ptd_crash_shape_init(ptd_crash_shape *shape, const ptd_trigger_record *trigger,
                          const ptd_known_process *process, const ptd_raw_state *state);
