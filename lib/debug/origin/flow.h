/* One step back along a value's way through registers and memory. */
#pragma once

#include "lib/debug/values/past.h"
#include "lib/symbols/disassemble.h"

#define PTD_IN_MEMORY (-1)

/* A register or up to 8 bytes of memory, as a thread finds them before a step. */
typedef struct ptd_holder {
        size_t thread, step;
        int number; /* DWARF's, or PTD_IN_MEMORY */
        unsigned size;
        ptd_value address;
        bool by_index; /* of a pointer and an index that were added, the index is followed */
} ptd_holder;

typedef enum ptd_hop_kind {
        /* These two have a source. */
        PTD_HOP_COPIED,
        PTD_HOP_COMPUTED,
        /* These two have a step. */
        PTD_HOP_MADE, /* the instruction took it from nothing that can be followed */
        PTD_HOP_KERNEL,
        PTD_HOP_CONSTANT, /* of a binary */
        PTD_HOP_OLDER,    /* than the recovered instructions */
        PTD_HOP_LOST,     /* in a gap, or to a store whose address is not known */
} ptd_hop_kind;

/* How a holder came by its value. */
typedef struct ptd_hop {
        ptd_hop_kind kind;
        ptd_grade grade;
        size_t step;
        bool stack_operation; /* it was pushed */
        ptd_holder source;
} ptd_hop;

ptd_hop ptd_flow_back(ptd_past *past, const ptd_holder *holder);
ptd_value ptd_holder_value(ptd_past *past, const ptd_holder *holder);

/* Of the instruction that is due at a step, which may be the event. */
uint64_t ptd_step_address(const ptd_past *past, size_t step);
ptd_location ptd_step_location(const ptd_past *past, size_t step);
bool ptd_step_decode(const ptd_past *past, size_t step, ptd_decoded *ret);

/* False if the register is not a general-purpose one, or the memory's address is not known. */
bool ptd_register_holder(size_t thread, size_t step, ZydisRegister reg, ptd_holder *ret);
bool ptd_operand_holder(const ptd_past *past, size_t thread, size_t step, const ptd_decoded *decoded,
                        const ZydisDecodedOperand *operand, ptd_holder *ret);
/* The first operand that accesses memory, or NULL. */
const ZydisDecodedOperand *ptd_memory_operand(const ptd_decoded *decoded);
/* Whether a register holds the stack or the frame pointer at a step. */
bool ptd_step_frames_by(const ptd_past *past, size_t step, ZydisRegister reg);
/* Whether the process had memory there when it died. */
bool ptd_is_mapped(const ptd_past *past, ptd_value value);
