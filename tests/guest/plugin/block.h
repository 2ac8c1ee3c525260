/* How a translation block of user code ends. Only its last instruction can be a branch. */
#pragma once

#include <stdint.h>

#include "qemu.h"

enum block_end {
        END_PLAIN, /* Falls through, or jumps to a fixed address: no packet. */
        END_CONDITIONAL,
        END_CALL,
        END_INDIRECT_JUMP,
        END_INDIRECT_CALL,
        END_RETURN,
        END_SOFTWARE_INTERRUPT,
};

/* QEMU runs one block at every address where its page is mapped, so nothing here is absolute. */
struct block {
        int32_t displacement; /* Of a direct branch, from the end of the block. */
        uint16_t last_offset;
        uint8_t last_size;
        uint8_t end;
};

/* QEMU does not say when it drops a block, so the description travels inside the callback's pointer. */
union packed_block {
        struct block block;
        void *userdata;
};
_Static_assert(sizeof(struct block) == sizeof(void *), "a block must fit in a pointer");

struct block block_describe(const struct qemu_plugin_tb *tb);
