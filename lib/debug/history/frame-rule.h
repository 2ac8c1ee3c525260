/* How a frame lies on the stack at one instruction, in the few shapes that compilers' unwind tables have. */
#pragma once

#include "lib/symbols/symbols.h"

#define PTD_FROM_FRAME_ADDRESS (-1)

typedef struct ptd_saved_register {
        bool saved;
        int base; /* a register's number, or PTD_FROM_FRAME_ADDRESS */
        int64_t offset;
} ptd_saved_register;

typedef struct ptd_frame_rule {
        /* The canonical frame address is this register plus the offset or, if indirect, is stored there. */
        unsigned base;
        int64_t offset;
        bool indirect;
        bool signal; /* the frame is a signal trampoline's */
        ptd_saved_register saved[PTD_REGISTERS];
} ptd_frame_rule;

/* For code without a table it gives what gdb would assume. */
void ptd_frame_rule_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                       ptd_frame_rule *ret);
