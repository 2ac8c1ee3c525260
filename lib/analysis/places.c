#include "lib/analysis/places.h"

#define CALL_OPCODE 0xe8
#define CALL_SIZE 5

void ptd_places_reset(ptd_places *places, const ptd_process *process, uint64_t time_ns) {
        /* Time 0 is unknown, and means the last mappings. Any known time ends that. */
        uint64_t next_ns = time_ns == 0 ? 1 : UINT64_MAX;

        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                if (mapping->from_ns > time_ns)
                        next_ns = PTD_MIN(next_ns, mapping->from_ns);
                if (mapping->until_ns > time_ns)
                        next_ns = PTD_MIN(next_ns, mapping->until_ns);
        }
        places->process = process;
        places->time_ns = time_ns;
        places->valid_until_ns = next_ns;
        places->generation++;
}

/* Told by its code, since it may be inlined or have no symbol. */
static bool is_retpoline(const ptd_location *location) {
        static const uint8_t pause[] = { 0xf3, 0x90 };
        const ptd_blob *content = location->file ? &location->file->content : NULL;
        const uint8_t *code;

        if (!content || !content->data || location->file_offset >= content->size ||
            content->size - location->file_offset < CALL_SIZE + sizeof(pause))
                return false;
        code = content->data + location->file_offset;
        return code[0] == CALL_OPCODE && code[1] < 16 && memcmp(code + 2, "\0\0\0", 3) == 0 &&
               memcmp(code + CALL_SIZE, pause, sizeof(pause)) == 0;
}

void ptd_places_fill(ptd_places *places, uint64_t address, ptd_place *place) {
        ptd_location location;

        ptd_symbols_locate(places->symbols, places->process, address, places->time_ns, &location);
        *place = (ptd_place){
                .address = address,
                .start = location.start,
                .end = location.end,
                .function = location.function,
                .generation = places->generation,
                .entry = location.entry,
                .mapped = location.file != NULL,
                .retpoline = is_retpoline(&location),
        };
}
