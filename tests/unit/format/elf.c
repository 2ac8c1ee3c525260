#include <elf.h>
#include <fcntl.h>
#include <stddef.h>

#include "lib/format/elf.h"
#include "tests/unit/unit.h"

typedef struct narrow_program {
        Elf32_Ehdr header;
        Elf32_Phdr segments[2];
        struct {
                Elf32_Nhdr header;
                char name[4];
                uint8_t content[4];
        } notes[2];
} narrow_program;

static const narrow_program narrow = {
        .header = {
                .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT },
                .e_phoff = offsetof(narrow_program, segments),
                .e_phnum = 2,
        },
        .segments = {
                { .p_type = PT_LOAD, .p_flags = PF_X, .p_vaddr = 0x8048000, .p_filesz = 0x100 },
                { .p_type = PT_NOTE, .p_offset = offsetof(narrow_program, notes), .p_filesz = sizeof(narrow.notes) },
        },
        .notes = {
                { { 4, 1, NT_GNU_ABI_TAG }, "GNU", { 9 } },
                { { 4, 3, NT_GNU_BUILD_ID }, "GNU", { 0xab, 0, 1 } },
        },
};

static int inspect(const void *data, size_t size, ptd_elf *ret) {
        return ptd_elf_inspect(&(ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = data, .size = size }, ret);
}

TEST(a_32_bit_program_gives_its_layout_and_build_id) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        uint64_t address = 0;

        REQUIRE(inspect(&narrow, sizeof(narrow), &elf) == 0);
        CHECK_STRING(elf.build_id, "ab0001");
        CHECK(ptd_elf_address_of(&elf, 0x10, &address));
        CHECK_EQUAL(address, 0x8048010);
}

TEST(a_file_that_is_cut_short_has_no_build_id) {
        for (size_t size = 0; size < sizeof(narrow); size++) {
                PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };

                CHECK_EQUAL(inspect(&narrow, size, &elf),
                            size < offsetof(narrow_program, notes) ? -ENOEXEC : 0);
                CHECK(!elf.build_id);
        }
}

TEST(a_note_may_not_reach_past_its_segment) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        narrow_program spoilt = narrow;

        spoilt.notes[1].header.n_descsz = 5;
        CHECK_EQUAL(inspect(&spoilt, sizeof(spoilt), &elf), 0);
        CHECK(!elf.build_id);
}

static size_t bytes_read;

static ssize_t count_bytes(const ptd_blob *blob, void *buffer, size_t size, uint64_t offset) {
        bytes_read += size;
        return pread(blob->fd, buffer, size, offset);
}

TEST(a_billion_sections_cost_nothing) {
        struct {
                Elf64_Ehdr header;
                Elf64_Phdr segment;
                Elf64_Shdr first;
        } huge = {
                .header = {
                        .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
                        .e_phoff = sizeof(Elf64_Ehdr),
                        .e_phnum = 1,
                        .e_shoff = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
                },
                .segment = { .p_type = PT_LOAD },
                .first = { .sh_size = 1000000000 },
        };
        PTD_AUTO(ptd_closep) int fd = open(unit_write_file("huge", &huge, sizeof(huge)), O_RDWR | O_CLOEXEC);
        ptd_blob blob = { .storage = PTD_BLOB_FD,
                          .fd = fd,
                          .size = 100 * PTD_GIB,
                          .guard = &(ptd_blob_guard){ .read = count_bytes } };
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };

        REQUIRE(ftruncate(fd, blob.size) == 0);
        CHECK_EQUAL(ptd_elf_inspect(&blob, &elf), 0);
        CHECK_EQUAL(bytes_read, sizeof(huge.header) + sizeof(huge.segment));
}
