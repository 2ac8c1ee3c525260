/* What the walker needs to know of a 64-bit instruction. */
#pragma once

#include <ptd/cursor.h>

#include "lib/base/macro.h"

#define PTD_INSTRUCTION_LIMIT_BYTES 15

typedef enum ptd_transfer {
        PTD_TRANSFER_NONE,
        /* These lead where the instruction says. */
        PTD_TRANSFER_JUMP,
        PTD_TRANSFER_CALL,
        /* These leave a decision in the trace. */
        PTD_TRANSFER_BRANCH,
        PTD_TRANSFER_RETURN,
        PTD_TRANSFER_INDIRECT_JUMP,
        PTD_TRANSFER_INDIRECT_CALL,
        PTD_TRANSFER_FAR_CALL,
        PTD_TRANSFER_FAR_RETURN,
        PTD_TRANSFER_FAR_JUMP,
} ptd_transfer;

static inline bool ptd_transfer_decides(unsigned transfer) {
        return transfer >= PTD_TRANSFER_BRANCH;
}

static inline bool ptd_transfer_is_far(unsigned transfer) {
        return transfer >= PTD_TRANSFER_FAR_CALL;
}

static inline bool ptd_transfer_is_indirect(unsigned transfer) {
        return transfer == PTD_TRANSFER_INDIRECT_JUMP || transfer == PTD_TRANSFER_INDIRECT_CALL;
}

/* A call to the next instruction only fetches its address, and the hardware does not count it. */
static inline bool ptd_transfer_pushes_return(unsigned transfer, int32_t displacement) {
        return transfer == PTD_TRANSFER_INDIRECT_CALL ||
               (transfer == PTD_TRANSFER_CALL && displacement != 0);
}

static inline ptd_flow ptd_transfer_flow(unsigned transfer, bool falls_through) {
        static const uint8_t flows[] = {
                [PTD_TRANSFER_NONE] = PTD_FLOW_OTHER,
                [PTD_TRANSFER_JUMP] = PTD_FLOW_JUMP,
                [PTD_TRANSFER_CALL] = PTD_FLOW_CALL,
                [PTD_TRANSFER_BRANCH] = PTD_FLOW_BRANCH_TAKEN,
                [PTD_TRANSFER_RETURN] = PTD_FLOW_RETURN,
                [PTD_TRANSFER_INDIRECT_JUMP] = PTD_FLOW_JUMP,
                [PTD_TRANSFER_INDIRECT_CALL] = PTD_FLOW_CALL,
                [PTD_TRANSFER_FAR_CALL] = PTD_FLOW_FAR_CALL,
                [PTD_TRANSFER_FAR_RETURN] = PTD_FLOW_FAR_RETURN,
                [PTD_TRANSFER_FAR_JUMP] = PTD_FLOW_FAR_JUMP,
        };

        return flows[transfer] + ((transfer == PTD_TRANSFER_BRANCH) & falls_through);
}

typedef struct ptd_insn {
        uint8_t length;
        uint8_t transfer;     /* ptd_transfer */
        bool loads_cr3;       /* which may stop tracing as a far branch does */
        int32_t displacement; /* of a direct jump, call or branch */
} ptd_insn;

/* False if the bytes are no instruction, or one that libipt might read differently. */
bool ptd_insn_read(const uint8_t *code, size_t size, ptd_insn *ret);

/* Zydis and libipt misread encodings that are newer than they are, such as APX's. This overwrites such an
 * instruction with an old one of the same length and flow, and leaves others alone. False if it is new and
 * too short or invalid. */
bool ptd_insn_replace_new(uint8_t *code, size_t size);
