/* A module of a bundle: its headers, symbols, PLT, unwind and exception tables, lines and code.
 * An input is an ELF file without its first four bytes. The seeds are programs of tests/cli/analysis, built
 * with -O2 -g1 -shared -nostdlib -Wl,-z,max-page-size=16,-z,noseparate-code to keep them small. */
#include "lib/bundle/bundle.h"
#include "lib/symbols/module.h"
#include "lib/symbols/symbols.h"
#include "tests/fuzz/fuzz.h"

#define LOAD_ADDRESS 0x10000
#define STRIDE 7

/* Returns the next address that is worth a look. */
static uint64_t look_at(ptd_symbols *symbols, const ptd_process *process, uint64_t address) {
        const ptd_source_line *sources;
        ptd_instruction instruction;
        ptd_location location;
        size_t count;

        ptd_symbols_locate(symbols, process, address, 0, &location);
        assert(location.start <= address && address < location.end);
        assert(ptd_function_matches(location.function, location.function->name));

        ptd_function_matches(location.function, "shop::fail");
        ptd_location_instruction(&location, address, &instruction);
        ptd_module_landing_pad(location.module, location.link_address);

        /* Names must end inside what they were read from. */
        count = ptd_location_source(&location, &sources);
        PTD_FOREACH(source, sources, count)
                assert(strlen(source->path ?: "") + strlen(source->function ?: "") < PTD_MIB);
        return location.function->bounded ? PTD_MIN(address + STRIDE, location.end) : location.end;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_freep) uint8_t *image = malloc(SELFMAG + size);
        ptd_file file = { .content = { PTD_BLOB_BORROWED, image, .size = SELFMAG + size } };
        ptd_mapping mapping = { .start = LOAD_ADDRESS, .end = LOAD_ADDRESS + file.content.size };
        ptd_process process = { .mappings = &mapping, .n_mappings = 1 };
        ptd_bundle bundle = { .files = &file, .n_files = 1 };
        PTD_AUTO(ptd_symbols_freep) ptd_symbols *symbols = NULL;

        /* Keeps an input from naming a file of this machine, or a build id to a server. */
        if (memmem(data, size, "debuglink", strlen("debuglink")) ||
            memmem(data, size, "debugaltlink", strlen("debugaltlink")))
                return 0;
        setenv("PTD_DEBUG_PATH", "", 1);
        unsetenv("DEBUGINFOD_URLS");

        memcpy(mempcpy(image, ELFMAG, SELFMAG), data, size);
        ptd_process_sort_mappings(&process);
        if (ptd_symbols_new(&bundle, &symbols, NULL) < 0)
                abort();
        for (uint64_t address = mapping.start; address < mapping.end;)
                address = look_at(symbols, &process, address);
        return 0;
}
