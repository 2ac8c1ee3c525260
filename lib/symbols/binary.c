#include "lib/symbols/binary.h"

#include <endian.h>
#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>

#include "lib/base/text.h"

/* Debug info compresses to about a fifth. */
#define MAX_EXPANSION 64
/* A .zdebug section begins with this, and then its size in big-endian order. */
#define ZDEBUG_MAGIC "ZLIB"
/* "xz -9" needs 65 MiB. */
#define MAX_XZ_MEMORY_BYTES (128 * PTD_MIB)

static uint64_t unpacked_size(const ptd_blob *blob, Elf_Scn *section) {
        GElf_Chdr compression;
        GElf_Shdr header;
        uint64_t size;

        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
            header.sh_offset > blob->size || header.sh_size > blob->size - header.sh_offset)
                return 0;
        if ((header.sh_flags & SHF_COMPRESSED) && gelf_getchdr(section, &compression))
                return PTD_MAX(header.sh_size, compression.ch_size);
        if (header.sh_size < strlen(ZDEBUG_MAGIC) + sizeof(size) || (header.sh_flags & SHF_ALLOC) ||
            memcmp(blob->data + header.sh_offset, ZDEBUG_MAGIC, strlen(ZDEBUG_MAGIC)) != 0)
                return header.sh_size;
        memcpy(&size, blob->data + header.sh_offset + strlen(ZDEBUG_MAGIC), sizeof(size));
        return PTD_MAX(header.sh_size, be64toh(size));
}

/* Sections that are compressed, or that overlap, let a small file cost any time and memory. */
static bool is_bomb(const ptd_blob *blob, Elf *elf) {
        uint64_t left = MAX_EXPANSION * (uint64_t) blob->size;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
                if (__builtin_sub_overflow(left, unpacked_size(blob, section), &left))
                        return true;
        return false;
}

int ptd_binary_open_blob(ptd_binary *binary, const ptd_blob *blob) {
        if (!blob->data)
                return -ENOEXEC;

        elf_version(EV_CURRENT);
        binary->elf = elf_memory((char *) blob->data, blob->size);
        if (elf_kind(binary->elf) != ELF_K_ELF || is_bomb(blob, binary->elf)) {
                elf_end(PTD_STEAL(binary->elf));
                return -ENOEXEC;
        }
        return 0;
}

int ptd_binary_open_path(ptd_binary *binary, const char *path) {
        int r = ptd_blob_map(&binary->own, AT_FDCWD, path);

        if (r >= 0)
                r = ptd_set_string(&binary->own.path, path);
        if (r >= 0)
                r = ptd_binary_open_blob(binary, &binary->own);
        if (r < 0)
                ptd_binary_close(binary);
        return r;
}

int ptd_binary_open_embedded(ptd_binary *binary, const ptd_binary *outer) {
        ptd_elf_section packed = ptd_binary_read_section(outer, ".gnu_debugdata");
        size_t room = MAX_EXPANSION * packed.size, taken = 0, size = 0;
        uint64_t memory = MAX_XZ_MEMORY_BYTES;
        uint8_t *data;
        int r = -ENOEXEC;

        if (packed.size == 0)
                return -ENOENT;
        /* Only the pages that are written take memory. */
        data = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (data == MAP_FAILED)
                return ptd_errno();
        binary->own = (ptd_blob){ .storage = PTD_BLOB_MAPPED, .data = data, .size = room };

        if (lzma_stream_buffer_decode(&memory, 0, NULL, packed.data, &taken, packed.size, data, &size,
                                      room) == LZMA_OK)
                r = ptd_binary_open_blob(binary, &(ptd_blob){ .data = data, .size = size });
        if (r < 0)
                ptd_binary_close(binary);
        return r;
}

void ptd_binary_close(ptd_binary *binary) {
        elf_end(binary->elf);
        ptd_blob_clear(&binary->own);
        *binary = (ptd_binary){ 0 };
}

const char *ptd_binary_section_name(const ptd_binary *binary, const GElf_Shdr *header) {
        const char *name = NULL;
        size_t names;

        if (elf_getshdrstrndx(binary->elf, &names) == 0)
                name = elf_strptr(binary->elf, names, header->sh_name);
        return name ? name : "";
}

Elf_Scn *ptd_binary_section(const ptd_binary *binary, const char *name) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
                    ptd_streq(ptd_binary_section_name(binary, &header), name))
                        return section;
        return NULL;
}

Elf_Scn *ptd_binary_section_of_type(const ptd_binary *binary, unsigned type) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type == type)
                        return section;
        return NULL;
}

static ptd_elf_section content_of(Elf_Scn *section) {
        const Elf_Data *data = elf_getdata(section, NULL);
        GElf_Shdr header;

        if (!data || !data->d_buf || !gelf_getshdr(section, &header))
                return (ptd_elf_section){ 0 };
        return (ptd_elf_section){ data->d_buf, data->d_size, header.sh_addr };
}

ptd_elf_section ptd_binary_read_section(const ptd_binary *binary, const char *name) {
        return content_of(ptd_binary_section(binary, name));
}

ptd_elf_section ptd_binary_read_from(const ptd_binary *binary, uint64_t address) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
                ptd_elf_section whole = { 0 };

                if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC) &&
                    address - header.sh_addr < header.sh_size)
                        whole = content_of(section);
                if (address - whole.address < whole.size)
                        return (ptd_elf_section){ whole.data + (address - whole.address),
                                                  whole.size - (address - whole.address), address };
        }
        return (ptd_elf_section){ 0 };
}

bool ptd_binary_has_dwarf(const ptd_binary *binary) {
        return ptd_binary_section(binary, ".debug_info") || ptd_binary_section(binary, ".zdebug_info");
}
