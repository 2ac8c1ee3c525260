#include "tests/truth/tool/tracee.h"

#include <gelf.h>
#include <sys/uio.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

static FILE *log_file;
static uint32_t n_defined;

void log_open(const char *path) {
        log_file = MUST(fopen(path, "we"));
}

void log_close(void) {
        if (ferror(log_file) || fclose(log_file))
                err(EXIT_FAILURE, "cannot write the log");
}

void log_write(log_record record, const void *payload) {
        fwrite(&record, sizeof(record), 1, log_file);
        if (record.payload_size > 0)
                fwrite(payload, record.payload_size, 1, log_file);
        fwrite("\0\0\0", -record.payload_size % 4, 1, log_file);
}

void log_instruction(uint64_t address, const uint8_t *bytes, size_t size) {
        log_write((log_record){ LOG_DEFINE, size, { address } }, bytes);
        fwrite(&n_defined, sizeof(n_defined), 1, log_file);
        n_defined++;
}

size_t tracee_read(pid_t tid, uint64_t address, void *buffer, size_t size) {
        struct iovec local = { buffer, size }, remote = { (void *) address, size };
        ssize_t n = process_vm_readv(tid, &local, 1, &remote, 1, 0);

        return n < 0 ? 0 : n;
}

static char *read_proc(pid_t tid, const char *name, size_t *ret_size) {
        char *path = MUST(ptd_format("/proc/%d/%s", tid, name));
        char *content;

        if (ptd_read_file(AT_FDCWD, path, PTD_GIB, &content, ret_size) < 0)
                errx(EXIT_FAILURE, "cannot read %s", path);
        return content;
}

pid_t tracee_pid(pid_t tid) {
        return (pid_t) strtol(MUST(strstr(read_proc(tid, "status", NULL), "\nTgid:")) + strlen("\nTgid:"),
                              NULL, 10);
}

static uint64_t entry_point(pid_t tid) {
        const Elf64_auxv_t *entry = (void *) read_proc(tid, "auxv", NULL);

        while (entry->a_type != AT_ENTRY)
                entry++;
        return entry->a_un.a_val;
}

uint64_t tracee_find_function(pid_t tid, const char *name) {
        size_t size;
        char *image = read_proc(tid, "exe", &size);
        GElf_Shdr header;
        GElf_Sym symbol;

        elf_version(EV_CURRENT);
        Elf *elf = MUST(elf_memory(image, size));
        uint64_t bias = entry_point(tid) - MUST(elf64_getehdr(elf))->e_entry;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
                if (MUST(gelf_getshdr(section, &header))->sh_type != SHT_SYMTAB &&
                    header.sh_type != SHT_DYNSYM)
                        continue;
                for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++)
                        if (ptd_streq(elf_strptr(elf, header.sh_link, symbol.st_name), name))
                                return bias + symbol.st_value;
        }
        errx(EXIT_FAILURE, "the program has no symbol %s", name);
}

void tracee_log_name(pid_t tid) {
        size_t size;
        char *name = read_proc(tid, "comm", &size);

        name[size - 1] = '\0';
        log_write((log_record){ .type = LOG_NAME, .payload_size = size }, name);
}

/* The content goes into the log, since the file may be gone or replaced by the time a bundle is made. */
static void log_mapping(pid_t tid, const char *line) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        uint64_t end = strtoull(rest + 1, &rest, 16);
        uint64_t offset = strtoull(rest + strlen(" r-xp "), &rest, 16);
        const char *path = strpbrk(rest, "/[") ?: LOG_ANONYMOUS;
        char *content;
        size_t size;

        log_write((log_record){ LOG_MAP, strlen(path) + 1, { start, end, offset } }, path);
        if (ptd_streq(path, LOG_ANONYMOUS))
                return;
        if (path[0] == '[') {
                content = MUST(malloc(end - start));
                size = tracee_read(tid, start, content, end - start);
        } else
                content = read_proc(tid, MUST(ptd_format("root%s", path)), &size);
        log_write((log_record){ .type = LOG_CONTENT, .payload_size = size }, content);
        free(content);
}

void tracee_log_mappings(pid_t tid, char **known) {
        char *maps = read_proc(tid, "maps", NULL);
        char *lines = MUST(strdup(maps));

        for (char *line; (line = strsep(&lines, "\n")) && *line;) {
                bool executable = MUST(strchr(line, ' '))[3] == 'x';

                if (executable && !strstr(line, "[vsyscall]") && !strstr(line, " (deleted)") &&
                    !(*known && strstr(*known, line)))
                        log_mapping(tid, line);
        }
        free(*known);
        *known = maps;
}
