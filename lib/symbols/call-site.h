/* What the code says about a stack: which call a return address follows, and how large a frame is. */
#pragma once

#include "lib/symbols/symbols.h"

typedef struct ptd_call_site {
        uint64_t address;
        uint64_t target; /* 0 if the call is indirect */
} ptd_call_site;

/* The call that ends at a return address. False if there is none, or the code is missing. */
bool ptd_call_site_find(ptd_symbols *symbols, const ptd_process *process, uint64_t return_address,
                        uint64_t time_ns, ptd_call_site *ret);

/* How far the prologue of a location's function moves the stack pointer below the frame pointer. 0 if it
 * cannot be told. */
uint64_t ptd_location_frame_size(const ptd_location *location);

/* Whether the code at an address calls its way back to that address, with no branch that a trace records. */
bool ptd_code_recurses_silently(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                                uint64_t time_ns);

/* Where signal handlers return to: "mov $SYS_rt_sigreturn,%rax; syscall". */
extern const uint8_t ptd_sigreturn_code[9];
/* Whether that follows a location's byte. */
bool ptd_location_precedes_sigreturn(const ptd_location *location);

/* Whether the return or jump at a location ends a raise in OCaml, which may be inlined anywhere. */
bool ptd_location_ends_raise(const ptd_location *location);
