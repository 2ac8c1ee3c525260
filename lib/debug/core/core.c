#include "lib/debug/core/core.h"

#include <elf.h>
#include <sys/procfs.h>

#include "lib/base/bisect.h"

#define ALIGN_NOTE(size) (((uint64_t) (size) + 3) & ~UINT64_C(3))

void ptd_core_free(ptd_core *core) {
        if (!core)
                return;
        ptd_blob_clear(&core->content);
        free(core->threads);
        free(core->segments);
        free(core->files);
        free(core);
}

static int add_thread(ptd_core *core, const uint8_t *data, size_t size) {
        struct elf_prstatus status;
        ptd_core_thread *thread;

        if (size < sizeof(status))
                return -EBADMSG;
        thread = PTD_APPEND(core->threads, core->n_threads);
        if (!thread)
                return -ENOMEM;
        memcpy(&status, data, sizeof(status));
        thread->tid = status.pr_pid;
        thread->signal = status.pr_cursig;
        memcpy(&thread->registers, status.pr_reg, sizeof(thread->registers));
        return 0;
}

static int set_process(ptd_core *core, const uint8_t *data, size_t size) {
        struct elf_prpsinfo info;

        if (size < sizeof(info))
                return -EBADMSG;
        memcpy(&info, data, sizeof(info));
        core->pid = info.pr_pid;
        return 0;
}

/* A count and the page size; then the start, end and first page of each mapping; then their paths. */
static int add_files(ptd_core *core, const uint8_t *data, size_t size) {
        uint64_t header[2], entry[3];
        const uint8_t *path, *end = data + size;

        if (size < sizeof(header))
                return -EBADMSG;
        memcpy(header, data, sizeof(header));
        if (header[0] > (size - sizeof(header)) / sizeof(entry))
                return -EBADMSG;

        path = data + sizeof(header) + header[0] * sizeof(entry);
        for (size_t i = 0; i < header[0]; i++) {
                const uint8_t *nul = memchr(path, '\0', end - path);
                ptd_core_file *file = nul ? PTD_APPEND(core->files, core->n_files) : NULL;

                if (!file)
                        return nul ? -ENOMEM : -EBADMSG;
                memcpy(entry, data + sizeof(header) + i * sizeof(entry), sizeof(entry));
                *file = (ptd_core_file){ entry[0], entry[1], entry[2] * header[1], (const char *) path };
                path = nul + 1;
        }
        return 0;
}

static int read_notes(ptd_core *core, const uint8_t *data, size_t size) {
        Elf64_Nhdr note;
        int r = 0;

        for (uint64_t at = 0; r == 0 && at + sizeof(note) <= size; at += ALIGN_NOTE(note.n_descsz)) {
                const uint8_t *name = data + at + sizeof(note);

                memcpy(&note, data + at, sizeof(note));
                at += sizeof(note) + ALIGN_NOTE(note.n_namesz);
                if (at + note.n_descsz > size)
                        return -EBADMSG;
                if (note.n_namesz != sizeof("CORE") || memcmp(name, "CORE", sizeof("CORE")) != 0)
                        continue;

                if (note.n_type == NT_PRSTATUS)
                        r = add_thread(core, data + at, note.n_descsz);
                else if (note.n_type == NT_PRPSINFO)
                        r = set_process(core, data + at, note.n_descsz);
                else if (note.n_type == NT_FILE)
                        r = add_files(core, data + at, note.n_descsz);
        }
        return r;
}

static int read_segment(ptd_core *core, const Elf64_Phdr *header, bool *seen_notes) {
        uint64_t offset = PTD_MIN(header->p_offset, core->content.size);
        uint64_t size = PTD_MIN(header->p_filesz, core->content.size - offset);
        ptd_core_segment *segment;

        core->cut_short |= size < header->p_filesz;
        /* Many headers could otherwise have the same notes read over and over. */
        if (header->p_type == PT_NOTE && !PTD_EXCHANGE(*seen_notes, true))
                return read_notes(core, core->content.data + offset, size);
        if (header->p_type != PT_LOAD || header->p_vaddr + header->p_memsz <= header->p_vaddr)
                return 0;

        segment = PTD_APPEND(core->segments, core->n_segments);
        if (!segment)
                return -ENOMEM;
        *segment = (ptd_core_segment){ header->p_vaddr, header->p_vaddr + header->p_memsz, offset,
                                       PTD_MIN(size, header->p_memsz), header->p_flags & PF_W };
        return 0;
}

static int read_segments(ptd_core *core, const Elf64_Ehdr *elf) {
        uint64_t count = elf->e_phnum;
        bool seen_notes = false;
        Elf64_Shdr first;
        int r = 0;

        /* A larger count is in the first section header. */
        if (count == PN_XNUM) {
                if (ptd_blob_read_at(&core->content, elf->e_shoff, &first, sizeof(first)) < 0)
                        return -EBADMSG;
                count = first.sh_info;
        }
        for (uint64_t i = 0; r == 0 && i < count; i++) {
                Elf64_Phdr header;

                if (ptd_blob_read_at(&core->content, elf->e_phoff + i * sizeof(header), &header,
                                     sizeof(header)) < 0)
                        return -EBADMSG;
                r = read_segment(core, &header, &seen_notes);
        }
        return r;
}

/* Segments and files both begin with their start. */
static int compare_starts(const void *a, const void *b) {
        return PTD_COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

int ptd_core_new(ptd_blob *content, const char *name, ptd_core **ret, ptd_error *err) {
        PTD_AUTO(ptd_core_freep) ptd_core *core = calloc(1, sizeof(*core));
        Elf64_Ehdr elf;
        int r;

        if (!core) {
                ptd_blob_clear(content);
                return ptd_error_oom(err);
        }
        core->content = PTD_EXCHANGE(*content, (ptd_blob){ 0 });

        if (ptd_blob_read_at(&core->content, 0, &elf, sizeof(elf)) < 0 ||
            memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_type != ET_CORE)
                return ptd_error_set(err, -ENOEXEC, "%s is not a core dump", name);
        if (elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_machine != EM_X86_64)
                return ptd_error_set(err, -ENOEXEC, "%s is not the core dump of an x86-64 process", name);

        r = read_segments(core, &elf);
        if (r == -ENOMEM)
                return ptd_error_oom(err);
        if (r < 0 || core->n_threads == 0)
                return ptd_error_set(err, -EBADMSG, "The core dump %s is %s, and has no registers to read",
                                     name, core->cut_short ? "cut short" : "damaged");

        PTD_SORT(core->segments, core->n_segments, compare_starts);
        PTD_SORT(core->files, core->n_files, compare_starts);
        *ret = PTD_STEAL(core);
        return 0;
}

const ptd_core_segment *ptd_core_find_segment(const ptd_core *core, uint64_t address) {
        size_t after = PTD_BISECT(i, 0, core->n_segments, core->segments[i].start <= address);

        return after > 0 && address < core->segments[after - 1].end ? &core->segments[after - 1] : NULL;
}

const ptd_core_file *ptd_core_find_file(const ptd_core *core, uint64_t address) {
        size_t after = PTD_BISECT(i, 0, core->n_files, core->files[i].start <= address);

        return after > 0 && address < core->files[after - 1].end ? &core->files[after - 1] : NULL;
}

const uint8_t *ptd_core_memory(const ptd_core *core, uint64_t address, size_t *ret_size) {
        const ptd_core_segment *segment = ptd_core_find_segment(core, address);

        if (!segment || address - segment->start >= segment->size)
                return NULL;
        *ret_size = segment->size - (address - segment->start);
        return core->content.data + segment->offset + (address - segment->start);
}
