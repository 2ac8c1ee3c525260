/* An address with its function, module and source lines, and the ways in which summaries show one. */
#pragma once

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

/* Raw bytes, cut to fit. Returned by value, so that it can be an argument of printf(). */
typedef struct ptd_phrase {
        char text[256];
} ptd_phrase;

/* "server.c:41" */
ptd_phrase ptd_source_phrase(const ptd_source_line *source);
/* The innermost line or, without debug info, "server+0x11a4". */
ptd_phrase ptd_context_phrase(const ptd_symbol_context *context);

/* Adds members to the open object. */
void ptd_context_json(const ptd_symbol_context *context, ptd_json *json);
