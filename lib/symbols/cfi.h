/* A binary's call frame information: from the registers at an instruction to those of the caller. */
#pragma once

#include "lib/base/map.h"
#include "lib/bundle/state.h"
#include "lib/symbols/dwarf-file.h"

/* A zeroed one is empty. It reads the tables when it is first asked. */
typedef struct ptd_cfi {
        Dwarf_CFI *eh_frame;
        ptd_dwarf_file file; /* for .debug_frame, which is all that Go has */
        bool eh_frame_sought, dwarf_sought;
        ptd_map rows; /* by address; NULL where there is none */
} ptd_cfi;

/* Before the binaries are closed. */
void ptd_cfi_clear(ptd_cfi *cfi);

/* The rules at a link-time address, or NULL. debug is the separate debug file, or a closed binary. */
Dwarf_Frame *ptd_cfi_find(ptd_cfi *cfi, const ptd_binary *binary, const ptd_binary *debug, uint64_t address);

/* Whether the row is that of a signal trampoline, whose caller is the instruction that was interrupted. */
bool ptd_cfi_is_signal_frame(Dwarf_Frame *row);

typedef enum ptd_cfi_result {
        PTD_CFI_CALLER,
        PTD_CFI_OUTERMOST,      /* the row says that there is no caller */
        PTD_CFI_NEEDS_REGISTER, /* the frame is found by a register that is not known */
        PTD_CFI_NO_RETURN,      /* the image lacks the return address; the caller's stack pointer is set */
} ptd_cfi_result;

ptd_cfi_result ptd_cfi_step(Dwarf_Frame *row, const ptd_stack_image *image, const ptd_registers *registers,
                            ptd_registers *ret);
