#include "lib/debug/history/image.h"

#include "lib/base/bisect.h"

#define MAX_SEGMENTS 256

static void loaded_file_clear(ptd_loaded_file *loaded) {
        ptd_binary_close(&loaded->binary);
        free(loaded->segments);
}

void ptd_image_clear(ptd_image *image) {
        PTD_FOREACH(loaded, image->files, image->n_files)
                loaded_file_clear(loaded);
        free(image->files);
        *image = (ptd_image){ 0 };
}

/* The dynamic linker leaves its list of libraries there, and only in a program. */
static bool has_debug_entry(const ptd_blob *content, const GElf_Phdr *dynamic) {
        Elf64_Dyn entry;

        for (uint64_t at = 0; at < dynamic->p_filesz; at += sizeof(entry)) {
                if (ptd_blob_read_at(content, dynamic->p_offset + at, &entry, sizeof(entry)) < 0)
                        return false;
                if (entry.d_tag == DT_DEBUG)
                        return true;
        }
        return false;
}

static void place_segments(ptd_loaded_file *loaded, const GElf_Ehdr *header) {
        loaded->start = UINT64_MAX;
        loaded->entry = loaded->bias + header->e_entry;
        loaded->is_program = header->e_type == ET_EXEC;

        PTD_FOREACH(segment, loaded->segments, loaded->n_segments) {
                uint64_t address = loaded->bias + segment->p_vaddr;

                if (segment->p_type == PT_DYNAMIC) {
                        loaded->dynamic = address;
                        loaded->is_program |= has_debug_entry(&loaded->file->content, segment);
                }
                if (segment->p_type != PT_LOAD)
                        continue;
                loaded->start = PTD_MIN(loaded->start, address & -PTD_PAGE_BYTES);
                loaded->end = PTD_MAX(loaded->end, address + segment->p_memsz);
                if (header->e_phoff - segment->p_offset < segment->p_filesz)
                        loaded->headers = address + (header->e_phoff - segment->p_offset);
        }
}

/* Returns 1 if the mapping is one of the executable segments of an ELF file. */
static int load(ptd_loaded_file *loaded, const ptd_mapping *mapping) {
        GElf_Ehdr header;
        GElf_Phdr segment;
        bool found = false;

        if (!loaded->file->content.data ||
            ptd_binary_open_blob(&loaded->binary, &loaded->file->content) < 0 ||
            !gelf_getehdr(loaded->binary.elf, &header))
                return 0;

        for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(loaded->binary.elf, i, &segment); i++) {
                GElf_Phdr *added = PTD_APPEND(loaded->segments, loaded->n_segments);

                if (!added)
                        return -ENOMEM;
                *added = segment;
                if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
                    mapping->offset >= (segment.p_offset & -PTD_PAGE_BYTES) &&
                    mapping->offset < segment.p_offset + segment.p_filesz) {
                        loaded->bias = mapping->start - mapping->offset + segment.p_offset - segment.p_vaddr;
                        found = true;
                }
        }
        place_segments(loaded, &header);
        return found;
}

static int add_mapping(ptd_image *image, const ptd_file *file, const ptd_mapping *mapping) {
        ptd_loaded_file loaded = { .file = file, .from_ns = mapping->from_ns };
        ptd_loaded_file *last = image->n_files > 0 ? &image->files[image->n_files - 1] : NULL;
        int r;

        if (last && last->file == file && mapping->start < last->end)
                return 0;
        r = load(&loaded, mapping);

        /* Unloading leaves no record, so of two libraries that overlap the older one is gone. */
        if (r > 0 && last && loaded.start < last->end) {
                r = loaded.from_ns > last->from_ns && loaded.start >= last->start;
                if (r > 0)
                        loaded_file_clear(&image->files[--image->n_files]);
        }
        if (r > 0 && !PTD_APPEND(image->files, image->n_files))
                r = -ENOMEM;
        if (r > 0)
                image->files[image->n_files - 1] = loaded;
        else
                loaded_file_clear(&loaded);
        return PTD_MIN(r, 0);
}

int ptd_image_init(ptd_image *image, const ptd_bundle *bundle, const ptd_process *process) {
        uint64_t exec_ns = process->n_execs > 0 ? process->execs_ns[process->n_execs - 1] : 0;

        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                bool outdated = (mapping->until_ns != 0 && mapping->until_ns <= exec_ns) ||
                                ptd_process_find_mapping(process, mapping->start, 0) != mapping;

                if (!outdated && mapping->file < bundle->n_files &&
                    add_mapping(image, &bundle->files[mapping->file], mapping) < 0)
                        return -ENOMEM;
        }
        PTD_FOREACH(loaded, image->files, image->n_files)
                if (loaded->is_program && !image->program)
                        image->program = loaded;
        return 0;
}

const ptd_loaded_file *ptd_image_find(const ptd_image *image, uint64_t address) {
        size_t after = PTD_BISECT(i, 0, image->n_files, image->files[i].start <= address);

        return after > 0 && address < image->files[after - 1].end ? &image->files[after - 1] : NULL;
}

const uint8_t *ptd_loaded_file_constants(const ptd_loaded_file *loaded, uint64_t address, size_t *ret_size) {
        const ptd_blob *content = &loaded->file->content;

        PTD_FOREACH(segment, loaded->segments, loaded->n_segments) {
                uint64_t distance = address - loaded->bias - segment->p_vaddr;
                uint64_t offset = segment->p_offset + distance;

                if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
                    distance < segment->p_filesz && offset < content->size) {
                        *ret_size = PTD_MIN(segment->p_filesz - distance, content->size - offset);
                        return content->data + offset;
                }
        }
        return NULL;
}
