#include "lib/analysis/why/symbol-context.h"

#include <inttypes.h>

ptd_symbol_context ptd_symbol_context_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                                         uint64_t time_ns) {
        ptd_symbol_context context = { .address = address };

        ptd_symbols_locate(symbols, process, address, time_ns, &context.location);
        context.n_sources = ptd_location_source(&context.location, &context.sources);
        return context;
}

ptd_phrase ptd_source_phrase(const ptd_source_line *source) {
        ptd_phrase phrase;

        snprintf(phrase.text, sizeof(phrase.text), "%s:%u", source->path ? basename(source->path) : "?",
                 source->line);
        return phrase;
}

ptd_phrase ptd_context_phrase(const ptd_symbol_context *context) {
        ptd_phrase phrase;

        if (context->n_sources > 0)
                return ptd_source_phrase(context->sources);
        if (context->location.file)
                snprintf(phrase.text, sizeof(phrase.text), "%s+0x%" PRIx64,
                         context->location.function->module, context->location.link_address);
        else
                snprintf(phrase.text, sizeof(phrase.text), "0x%" PRIx64, context->address);
        return phrase;
}

void ptd_context_json(const ptd_symbol_context *context, ptd_json *json) {
        ptd_json_address(json, "address", context->address);
        ptd_json_string(json, "function", context->location.function->name);
        ptd_json_string(json, "module", context->location.file ? context->location.function->module : NULL);
        if (context->n_sources == 0)
                return;

        ptd_json_string(json, "source", context->sources->path);
        ptd_json_u64(json, "line", context->sources->line);
        ptd_json_u64(json, "column", context->sources->column);
        if (context->n_sources == 1)
                return;

        ptd_json_begin_array(json, "inlined");
        for (size_t i = 1; i < context->n_sources; i++) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "function", context->sources[i - 1].function);
                ptd_json_string(json, "source", context->sources[i].path);
                ptd_json_u64(json, "line", context->sources[i].line);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}
