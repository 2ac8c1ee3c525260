#include "lib/format/elf-excerpt.h"

#include <elf.h>

#include "lib/base/array.h"
#include "lib/base/text.h"
#include "lib/format/elf.h"

/* Far above what linkers write. */
#define MAX_SECTIONS 256
#define MAX_NAMES_BYTES (16 * PTD_KIB)
#define ALIGNMENT 8

typedef struct excerpt {
        uint64_t loaded_bytes, size;
        Elf64_Ehdr header;
        Elf64_Shdr sections[MAX_SECTIONS];
        uint64_t moved_from[MAX_SECTIONS]; /* 0 unless the section has a new place */
        size_t n_sections;                 /* 0 if there is only the loaded part */
} excerpt;

static uint64_t aligned(uint64_t offset) {
        return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool is_wanted(const Elf64_Shdr *section, const char *name) {
        return section->sh_type == SHT_SYMTAB || section->sh_type == SHT_STRTAB ||
               ptd_streq(name, ".gnu_debuglink") || ptd_streq(name, ".gnu_debugdata") ||
               ptd_streq(name, ".debug_frame");
}

static bool read_sections(const ptd_blob *file, excerpt *e, char names[static MAX_NAMES_BYTES]) {
        const Elf64_Ehdr *header = &e->header;
        const Elf64_Shdr *table;

        if (ptd_blob_read_at(file, 0, &e->header, sizeof(e->header)) < 0 ||
            e->loaded_bytes < sizeof(*header) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
            header->e_shnum > MAX_SECTIONS || header->e_shstrndx >= header->e_shnum ||
            ptd_blob_read_at(file, header->e_shoff, e->sections, header->e_shnum * sizeof(*table)) < 0)
                return false;
        table = e->sections + header->e_shstrndx;
        return table->sh_size < MAX_NAMES_BYTES &&
               ptd_blob_read_at(file, table->sh_offset, names, table->sh_size) == 0;
}

static void place_sections(const ptd_blob *file, uint64_t limit_bytes, excerpt *e) {
        char names[MAX_NAMES_BYTES] = "";
        uint64_t end = aligned(e->loaded_bytes);

        if (!read_sections(file, e, names))
                return;
        for (size_t i = 1; i < e->header.e_shnum; i++) {
                Elf64_Shdr *section = e->sections + i;

                if (section->sh_type == SHT_NOBITS ||
                    section->sh_offset + section->sh_size <= e->loaded_bytes)
                        continue;
                if (section->sh_name >= sizeof(names) || !is_wanted(section, names + section->sh_name)) {
                        section->sh_type = SHT_NOBITS;
                        section->sh_flags &= ~(uint64_t) SHF_COMPRESSED;
                        section->sh_offset = end;
                        continue;
                }
                if (section->sh_size > limit_bytes ||
                    end + section->sh_size > e->loaded_bytes + limit_bytes ||
                    section->sh_offset > file->size || section->sh_size > file->size - section->sh_offset)
                        return;
                e->moved_from[i] = PTD_EXCHANGE(section->sh_offset, end);
                end = aligned(end + section->sh_size);
        }
        e->header.e_shoff = end;
        e->n_sections = e->header.e_shnum;
        e->size = end + e->n_sections * sizeof(Elf64_Shdr);
}

static int plan(const ptd_blob *file, uint64_t limit_bytes, excerpt *e) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        int r = ptd_elf_inspect(file, &elf);

        if (r < 0)
                return r;
        PTD_FOREACH(segment, elf.segments, elf.n_segments)
                e->loaded_bytes = PTD_MAX(e->loaded_bytes, segment->offset + segment->size);
        if (e->loaded_bytes > limit_bytes)
                return -EFBIG;
        e->size = e->loaded_bytes;
        place_sections(file, limit_bytes, e);
        return 0;
}

int ptd_elf_excerpt_size(const ptd_blob *file, uint64_t limit_bytes, uint64_t *ret) {
        excerpt e = { 0 };
        int r = plan(file, limit_bytes, &e);

        if (r == 0)
                *ret = e.size;
        return r;
}

typedef struct excerpt_read {
        uint8_t *buffer;
        uint64_t offset, size;
} excerpt_read;

/* Gives a read its share of the size bytes at place in the excerpt, which come from offset in source. */
static int fill(const excerpt_read *wanted, uint64_t place, uint64_t size, const ptd_blob *source,
                uint64_t offset) {
        uint64_t start = PTD_MAX(place, wanted->offset),
                 end = PTD_MIN(place + size, wanted->offset + wanted->size);

        return start < end ? ptd_blob_read_at(source, offset + (start - place),
                                              wanted->buffer + (start - wanted->offset), end - start)
                           : 0;
}

static int fill_from_memory(const excerpt_read *wanted, uint64_t place, const void *data, size_t size) {
        return fill(wanted, place, size,
                    &(ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = data, .size = size }, 0);
}

ssize_t ptd_elf_excerpt_read(const ptd_blob *file, uint64_t limit_bytes, void *buffer, size_t size,
                             uint64_t offset) {
        excerpt_read wanted = { buffer, offset, 0 };
        excerpt e = { 0 };
        int r = plan(file, limit_bytes, &e);

        if (r < 0 || offset >= e.size)
                return r;
        wanted.size = PTD_MIN(size, e.size - offset);
        memset(buffer, 0, wanted.size);

        r = fill(&wanted, 0, e.loaded_bytes, file, 0);
        for (size_t i = 0; r == 0 && i < e.n_sections; i++)
                if (e.moved_from[i] != 0)
                        r = fill(&wanted, e.sections[i].sh_offset, e.sections[i].sh_size, file,
                                 e.moved_from[i]);
        if (r == 0 && e.n_sections > 0)
                r = fill_from_memory(&wanted, 0, &e.header, sizeof(e.header))
                            ?: fill_from_memory(&wanted, e.header.e_shoff, e.sections,
                                                e.n_sections * sizeof(Elf64_Shdr));
        return r < 0 ? r : (ssize_t) wanted.size;
}
