/* The file of "ptd-truth record --values": one of these for each instruction that ran, in their true order.
 */
#pragma once

#include <stdint.h>

typedef struct logged_values {
        uint64_t tid, address;
        uint64_t registers[16]; /* before it ran, by DWARF's numbers */
        /* What memory held then, at an address near one that a register had. The address is 0 if none did.
         */
        uint64_t probe_address, probe_value;
} logged_values;
