/* An address with its function, module and source lines, and the ways in which summaries show one. */
#pragma once

#include "lib/analysis/stack/phrase.h"
#include "lib/base/json.h"
#include "lib/symbols/symbols.h"

typedef struct ptd_symbol_context {
        uint64_t address;
        ptd_location location;
        const ptd_source_line *sources; /* as from ptd_location_source() */
        size_t n_sources;
} ptd_symbol_context;

ptd_symbol_context ptd_symbol_context_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                                         uint64_t time_ns);

/* "server.c:41" */
ptd_phrase ptd_source_phrase(const ptd_source_line *source);
/* The innermost line or, without debug info, "server+0x11a4". */
ptd_phrase ptd_context_phrase(const ptd_symbol_context *context);
/* "dispatch at server.c:41": the innermost function there that is the program's own. */
ptd_phrase ptd_context_who(const ptd_symbol_context *context);

/* The innermost of its sources that is the program's own, or NULL. */
const ptd_source_line *ptd_context_own_source(const ptd_symbol_context *context);
/* The same place, without the runtime's functions that are inlined into the program's there. */
ptd_symbol_context ptd_context_own(ptd_symbol_context context);
/* Where the direct call at this address leads, or 0. */
uint64_t ptd_context_call_target(const ptd_symbol_context *context);

/* Adds members to the open object. */
void ptd_context_json(const ptd_symbol_context *context, ptd_json *json);
