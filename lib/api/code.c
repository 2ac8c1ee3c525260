#include <ptd/code.h>

#include "lib/base/sized.h"
#include "lib/decode/timeline/scan.h"
#include "lib/symbols/symbols.h"

struct ptd_symbolizer {
        const ptd_trace *trace;
        ptd_symbols *symbols;
};

static int describe_mapping(const ptd_thread *thread, const ptd_mapping *mapping, ptd_mapping_info *ret) {
        const ptd_file *file;
        ptd_mapping_info info;

        if (!mapping)
                return 0;
        file = ptd_trace_bundle(ptd_thread_trace(thread))->files + mapping->file;
        info = (ptd_mapping_info){
                .start = mapping->start,
                .end = mapping->end,
                .file_offset = mapping->offset,
                .from_ns = mapping->from_ns,
                .until_ns = mapping->until_ns,
                .path = file->system_path ?: "",
                .build_id = file->build_id,
                .file = file->content.data,
                .file_size = file->content.data ? file->content.size : 0,
                .missing = file->missing,
        };
        return ptd_sized_write(ret, &info, sizeof(info)) ?: 1;
}

int ptd_thread_mapping(const ptd_thread *thread, size_t index, ptd_mapping_info *ret) {
        const ptd_process *process = ptd_thread_process(thread);

        return describe_mapping(thread, index < process->n_mappings ? process->mappings + index : NULL, ret);
}

int ptd_thread_find_mapping(const ptd_thread *thread, uint64_t address, uint64_t time_ns,
                            ptd_mapping_info *ret) {
        return describe_mapping(thread,
                                ptd_symbols_find_mapping(ptd_thread_process(thread), address, time_ns), ret);
}

int ptd_symbolizer_new(ptd_trace *trace, ptd_symbolizer **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) ptd_symbolizer *symbolizer = calloc(1, sizeof(*symbolizer));
        int r;

        if (!symbolizer)
                return ptd_error_oom(err);
        symbolizer->trace = trace;
        r = ptd_symbols_new(ptd_trace_bundle(trace), &symbolizer->symbols, err);
        if (r < 0)
                return r;
        *ret = PTD_STEAL(symbolizer);
        return 0;
}

void ptd_symbolizer_free(ptd_symbolizer *symbolizer) {
        if (symbolizer)
                ptd_symbols_free(symbolizer->symbols);
        free(symbolizer);
}

/* 1 if something was mapped there. */
static int locate(ptd_symbolizer *symbolizer, const ptd_thread *thread, uint64_t address, uint64_t time_ns,
                  ptd_location *ret) {
        if (ptd_thread_trace(thread) != symbolizer->trace)
                return -EINVAL;
        ptd_symbols_locate(symbolizer->symbols, ptd_thread_process(thread), address, time_ns, ret);
        return ret->file != NULL;
}

int ptd_symbolizer_function(ptd_symbolizer *symbolizer, const ptd_thread *thread, uint64_t address,
                            uint64_t time_ns, ptd_function_info *ret) {
        ptd_function_info info;
        ptd_location location;
        int r = locate(symbolizer, thread, address, time_ns, &location);

        if (r <= 0)
                return r;
        info = (ptd_function_info){
                .name = location.function->name,
                .symbol = location.function->symbol,
                .module = location.function->module,
                .id = location.function->id,
                .link_address = location.link_address,
                .start = location.start,
                .end = location.end,
        };
        return ptd_sized_write(ret, &info, sizeof(info)) ?: 1;
}

int ptd_symbolizer_line(ptd_symbolizer *symbolizer, const ptd_thread *thread, uint64_t address,
                        uint64_t time_ns, size_t depth, ptd_line_info *ret) {
        const ptd_source_line *sources;
        ptd_location location;
        ptd_line_info info;
        int r = locate(symbolizer, thread, address, time_ns, &location);

        if (r <= 0)
                return r;
        if (depth >= ptd_location_source(&location, &sources))
                return 0;
        info = (ptd_line_info){
                .function = sources[depth].function,
                .path = sources[depth].path,
                .line = sources[depth].line,
                .column = sources[depth].column,
        };
        return ptd_sized_write(ret, &info, sizeof(info)) ?: 1;
}
