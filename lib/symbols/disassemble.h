/* An instruction as Zydis sees it, for those who need more than ptd_location_instruction(). */
#pragma once

#include <Zydis/Zydis.h>

#include "lib/symbols/symbols.h"

typedef struct ptd_decoded {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} ptd_decoded;

bool ptd_location_decode(const ptd_location *location, ptd_decoded *ret);
