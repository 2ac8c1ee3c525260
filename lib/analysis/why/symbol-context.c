#include "lib/analysis/why/symbol-context.h"

#include <inttypes.h>

#include "lib/analysis/stack/runtime.h"
#include "lib/symbols/disassemble.h"

ptd_symbol_context ptd_symbol_context_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                                         uint64_t time_ns) {
        ptd_symbol_context context = { .address = address };

        ptd_symbols_locate(symbols, process, address, time_ns, &context.location);
        context.n_sources = ptd_location_source(&context.location, &context.sources);
        return context;
}

ptd_phrase ptd_source_phrase(const ptd_source_line *source) {
        return ptd_phrase_format("%s:%u", source->path ? basename(source->path) : "?", source->line);
}

ptd_phrase ptd_context_phrase(const ptd_symbol_context *context) {
        const ptd_location *at = &context->location;

        if (context->n_sources > 0)
                return ptd_source_phrase(context->sources);
        if (!at->file || ptd_file_is_jit(at->file))
                return ptd_phrase_format("0x%" PRIx64, context->address);
        return ptd_phrase_format("%s+0x%" PRIx64, at->function->module, at->link_address);
}

const ptd_source_line *ptd_context_own_source(const ptd_symbol_context *context) {
        PTD_FOREACH(source, context->sources, context->n_sources)
                if (!ptd_source_is_runtime(source))
                        return source;
        return NULL;
}

ptd_symbol_context ptd_context_own(ptd_symbol_context context) {
        const ptd_source_line *own = ptd_context_own_source(&context);

        if (own) {
                context.n_sources -= own - context.sources;
                context.sources = own;
        }
        return context;
}

ptd_phrase ptd_context_who(const ptd_symbol_context *context) {
        const ptd_symbol_context own = ptd_context_own(*context);
        const ptd_function *function = own.location.function;
        const char *inlined = own.n_sources > 1 ? own.sources->function : NULL;

        if (own.location.file && ptd_file_is_jit(own.location.file) && !function->symbol)
                return ptd_phrase_format("JIT-compiled code at %s", ptd_context_phrase(&own).text);
        if (own.n_sources == 0 && !function->symbol)
                return ptd_context_phrase(&own);
        return ptd_phrase_format("%s at %s", ptd_short_name(inlined ?: function->name).text,
                                 ptd_context_phrase(&own).text);
}

uint64_t ptd_context_call_target(const ptd_symbol_context *context) {
        ptd_decoded d;

        if (!ptd_location_decode(&context->location, &d) || d.instruction.mnemonic != ZYDIS_MNEMONIC_CALL ||
            d.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                return 0;
        return context->address + d.instruction.length + d.operands[0].imm.value.u;
}

void ptd_context_json(const ptd_symbol_context *context, ptd_json *json) {
        ptd_json_address(json, "address", context->address);
        ptd_json_string(json, "function", context->location.function->name);
        ptd_json_string(json, "module", context->location.file ? context->location.function->module : NULL);
        if (context->location.file && ptd_file_is_jit(context->location.file))
                ptd_json_bool(json, "jit", true);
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
