/* The programs and libraries that a process had loaded at the end: where each lies, and the bytes of it that
 * no one can write to. */
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/symbols/binary.h"

typedef struct ptd_loaded_file {
        const ptd_file *file;
        ptd_binary binary;
        uint64_t from_ns;
        uint64_t bias;                    /* an address less its link-time address */
        uint64_t start, end;              /* of all its segments */
        uint64_t entry, headers, dynamic; /* addresses; 0 if it has none */
        GElf_Phdr *segments;
        size_t n_segments;
        bool is_program;
} ptd_loaded_file;

typedef struct ptd_image {
        ptd_loaded_file *files; /* sorted */
        size_t n_files;
        const ptd_loaded_file *program; /* NULL if the bundle lacks it */
} ptd_image;

/* Clear it on failure too. */
int ptd_image_init(ptd_image *image, const ptd_bundle *bundle, const ptd_process *process);
void ptd_image_clear(ptd_image *image);

/* NULL if there is none at the address. */
const ptd_loaded_file *ptd_image_find(const ptd_image *image, uint64_t address);

/* The code or constants from an address to the end of their segment, or NULL. */
const uint8_t *ptd_loaded_file_constants(const ptd_loaded_file *loaded, uint64_t address, size_t *ret_size);
