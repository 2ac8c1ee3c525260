/* describe-code FILE [PATH-ON-THE-TRACED-HOST] <ADDRESSES
 * For each link-time address in hex, prints it with its function, label, line and the instruction's length.
 * Then come the inlined functions, each with the line that calls it.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "lib/format/elf.h"
#include "lib/symbols/symbols.h"

static void describe(ptd_symbols *symbols, const ptd_process *process, uint64_t address) {
        ptd_instruction instruction = { .length = 0 };
        const ptd_source_line *lines;
        ptd_location location;
        size_t n_lines;

        ptd_symbols_locate(symbols, process, address, 0, &location);
        ptd_location_instruction(&location, address, &instruction);
        n_lines = ptd_location_source(&location, &lines);
        printf("%" PRIx64 "\t%s\t%s+%" PRIu64 "\t%s:%u\t%zu", address, location.function->name,
               location.label ?: "?", location.offset, n_lines > 0 ? lines->path : "??",
               n_lines > 0 ? lines->line : 0, instruction.length);
        for (size_t i = 1; i < n_lines; i++)
                printf("\t%s\t%s:%u", lines[i - 1].function ?: "??", lines[i].path ?: "??", lines[i].line);
        putchar('\n');
}

int main(int argc, char **argv) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        PTD_AUTO(ptd_symbols_freep) ptd_symbols *symbols = NULL;
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        ptd_process *process = bundle ? PTD_APPEND(bundle->processes, bundle->n_processes) : NULL;
        ptd_file *file = process ? PTD_APPEND(bundle->files, bundle->n_files) : NULL;
        char line[64];

        if (argc < 2 || !file || !(file->system_path = strdup(argv[argc - 1])) ||
            ptd_blob_map(&file->content, AT_FDCWD, argv[1]) < 0 || ptd_elf_inspect(&file->content, &elf) < 0)
                return 1;
        PTD_FOREACH(segment, elf.segments, elf.n_segments) {
                ptd_mapping *mapping =
                        segment->executable ? PTD_APPEND(process->mappings, process->n_mappings) : NULL;

                if (mapping)
                        *mapping = (ptd_mapping){ .start = segment->address,
                                                  .end = segment->address + segment->size,
                                                  .offset = segment->offset };
        }
        ptd_process_sort_mappings(process);
        if (ptd_symbols_new(bundle, &symbols, NULL) < 0)
                return 1;

        while (fgets(line, sizeof(line), stdin))
                describe(symbols, process, strtoull(line, NULL, 16));
        return 0;
}
