/* The framing of gdb's remote protocol: "$PAYLOAD#CHECKSUM". What arrives is untrusted. */
#pragma once

#include "lib/base/macro.h"

/* Of a payload, in either direction, before escaping. */
#define PTD_PACKET_BYTES 65536

typedef struct ptd_gdb_link {
        FILE *in, *out;
        bool quiet; /* packets are no longer acknowledged */
        char request[PTD_PACKET_BYTES + 1];
        char reply[PTD_PACKET_BYTES];
        size_t reply_size;
} ptd_gdb_link;

/* Reads the next packet into request, with a NUL. Returns 1, or 0 at the end of the input. One that is too
 * long arrives empty. */
int ptd_packet_receive(ptd_gdb_link *link);

/* These add to the reply, as far as there is room. */
void ptd_packet_add(ptd_gdb_link *link, const void *data, size_t size);
void ptd_packet_printf(ptd_gdb_link *link, const char *format, ...) PTD_PRINTF(2, 3);
void ptd_packet_add_hex(ptd_gdb_link *link, const void *data, size_t size);
int ptd_packet_send(ptd_gdb_link *link);
/* Sends a line for gdb to print. That is allowed only while it waits for a stop or a monitor command. */
void ptd_packet_say(ptd_gdb_link *link, const char *format, ...) PTD_PRINTF(2, 3);

/* Takes a hexadecimal number, and one separator after it. False if there is no such number. */
bool ptd_packet_number(const char **text, uint64_t *ret);
/* Takes pairs of hexadecimal digits as a string, and one separator. False if they do not fit. */
bool ptd_packet_string(const char **text, char *buffer, size_t size);
