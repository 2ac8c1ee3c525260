#include "lib/symbols/places.h"

#include "lib/base/bisect.h"
#include "lib/symbols/jit-names.h"

#define CALL_OPCODE 0xe8
#define CALL_SIZE 5

void ptd_places_clear(ptd_places *places) {
        free(PTD_STEAL(places->changes_ns));
        places->process = NULL;
}

static int compare_times(const void *a, const void *b) {
        return PTD_COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

static int list_changes(ptd_places *places, const ptd_process *process) {
        uint64_t *times = reallocarray(NULL, 2 * process->n_mappings + 2, sizeof(*times));
        size_t count = 0;

        if (!times)
                return -ENOMEM;
        /* Time 0 is unknown, and means the last mappings. Any known time ends that. */
        times[count++] = 1;
        if (process->perf_map.text.data)
                times[count++] = ptd_jit_names_settled_ns(ptd_symbols_bundle(places->symbols), process);
        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                if (mapping->from_ns != 0)
                        times[count++] = mapping->from_ns;
                if (mapping->until_ns != 0)
                        times[count++] = mapping->until_ns;
        }
        PTD_SORT(times, count, compare_times);

        ptd_places_clear(places);
        places->process = process;
        places->first_generation += places->n_changes + 1;
        places->changes_ns = times;
        places->n_changes = count;
        return 0;
}

int ptd_places_begin(ptd_places *places, const ptd_process *process) {
        if (process != places->process && list_changes(places, process) < 0)
                return -ENOMEM;
        ptd_places_seek(places, 0);
        return 0;
}

void ptd_places_seek(ptd_places *places, uint64_t time_ns) {
        size_t passed = PTD_BISECT(i, 0, places->n_changes, places->changes_ns[i] <= time_ns);

        places->time_ns = time_ns;
        places->valid_until_ns = passed < places->n_changes ? places->changes_ns[passed] : UINT64_MAX;
        places->generation = places->first_generation + passed;
}

/* Told by its code, since it may be inlined or have no symbol. */
bool ptd_location_is_retpoline(const ptd_location *location) {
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
                .readable = location.file && location.file->content.data,
                .retpoline = ptd_location_is_retpoline(&location),
        };
}
