#include "lib/analysis/why/spot.h"

#include <inttypes.h>

ptd_spot ptd_spot_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address, uint64_t time_ns) {
        ptd_spot spot = { .address = address };

        ptd_symbols_locate(symbols, process, address, time_ns, &spot.location);
        spot.n_sources = ptd_location_source(&spot.location, &spot.sources);
        return spot;
}

ptd_phrase ptd_source_phrase(const ptd_source_line *source) {
        ptd_phrase phrase;

        snprintf(phrase.text, sizeof(phrase.text), "%s:%u", source->path ? basename(source->path) : "?",
                 source->line);
        return phrase;
}

ptd_phrase ptd_spot_phrase(const ptd_spot *spot) {
        ptd_phrase phrase;

        if (spot->n_sources > 0)
                return ptd_source_phrase(spot->sources);
        if (spot->location.file)
                snprintf(phrase.text, sizeof(phrase.text), "%s+0x%" PRIx64, spot->location.function->module,
                         spot->location.link_address);
        else
                snprintf(phrase.text, sizeof(phrase.text), "0x%" PRIx64, spot->address);
        return phrase;
}

void ptd_spot_json(const ptd_spot *spot, ptd_json *json) {
        ptd_json_address(json, "address", spot->address);
        ptd_json_string(json, "function", spot->location.function->name);
        ptd_json_string(json, "module", spot->location.file ? spot->location.function->module : NULL);
        if (spot->n_sources == 0)
                return;

        ptd_json_string(json, "source", spot->sources->path);
        ptd_json_u64(json, "line", spot->sources->line);
        ptd_json_u64(json, "column", spot->sources->column);
        if (spot->n_sources == 1)
                return;

        ptd_json_begin_array(json, "inlined");
        for (size_t i = 1; i < spot->n_sources; i++) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "function", spot->sources[i - 1].function);
                ptd_json_string(json, "source", spot->sources[i].path);
                ptd_json_u64(json, "line", spot->sources[i].line);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}
