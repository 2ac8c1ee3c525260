/* Tells gdb of the process's threads and binaries, and lets it read the bundle's copies of those. */
#include <endian.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/debug/gdb/session.h"

#define MAX_PATH_BYTES 4096
/* The protocol's own numbers for errors. */
#define NO_SUCH_FILE "F-1,2"
#define BAD_DESCRIPTOR "F-1,9"
#define NOT_A_LINK "F-1,16"

/* gdb prints these paths, and reads a file through the protocol only if its path is absolute. */
static char *path_of(const ptd_loaded_file *loaded) {
        const char *path = loaded->file->system_path ?: "";

        return ptd_format("%s%s", path[0] == '/' ? "" : "/", PTD_ESCAPED(path));
}

static void put_xml(FILE *file, const char *text) {
        for (; text && *text; text++)
                if (strchr("<>&\"'", *text))
                        fprintf(file, "&#%d;", *text);
                else
                        putc(*text, file);
}

static void write_description(ptd_gdb_session *s PTD_UNUSED, FILE *file) {
        fputs("<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>", file);
}

static void write_program_path(ptd_gdb_session *s, FILE *file) {
        const ptd_loaded_file *program = s->target->debuggee->image.program;
        PTD_AUTO(ptd_freep) char *path = program ? path_of(program) : NULL;

        fputs(path ?: "", file);
}

/* From this gdb works out where the program was loaded. */
static void write_auxiliary_vector(ptd_gdb_session *s, FILE *file) {
        const ptd_loaded_file *program = s->target->debuggee->image.program;

        if (program) {
                const uint64_t vector[][2] = {
                        { AT_PHDR, program->headers },
                        { AT_PHENT, sizeof(Elf64_Phdr) },
                        { AT_PHNUM, program->n_segments },
                        { AT_ENTRY, program->entry },
                        { AT_NULL, 0 },
                };

                fwrite(vector, sizeof(vector), 1, file);
        }
}

/* The dynamic linker's own list is in memory that may not be known. gdb needs only distinct addresses for
 * its entries. */
static void write_libraries(ptd_gdb_session *s, FILE *file) {
        const ptd_image *image = &s->target->debuggee->image;

        fputs("<library-list-svr4 version=\"1.0\">", file);
        PTD_FOREACH(loaded, image->files, image->n_files) {
                PTD_AUTO(ptd_freep) char *path = path_of(loaded);

                if (loaded == image->program)
                        continue;
                fputs("<library name=\"", file);
                put_xml(file, path);
                fprintf(file,
                        "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64
                        "\" lmid=\"0\"/>",
                        loaded->start, loaded->bias, loaded->dynamic);
        }
        fputs("</library-list-svr4>", file);
}

static void write_threads(ptd_gdb_session *s, FILE *file) {
        const ptd_debuggee *d = s->target->debuggee;

        fputs("<threads>", file);
        for (size_t i = 0; i < d->n_threads; i++) {
                fprintf(file, "<thread id=\"%" PRIx64 "\" name=\"", ptd_gdb_tid(s, i));
                put_xml(file, PTD_ESCAPED(ptd_thread_name(d->threads[i].thread) ?: ""));
                fputs("\"/>", file);
        }
        fputs("</threads>", file);
}

static const struct gdb_object {
        const char *request;
        void (*write)(ptd_gdb_session *s, FILE *file);
} objects[] = {
        { "auxv:read:", write_auxiliary_vector }, { "exec-file:read:", write_program_path },
        { "features:read:", write_description },  { "libraries-svr4:read:", write_libraries },
        { "threads:read:", write_threads },
};

static int send_part(ptd_gdb_session *s, const struct gdb_object *object, uint64_t offset, uint64_t length) {
        PTD_AUTO(ptd_freep) char *content = NULL;
        size_t size = 0;
        FILE *file = open_memstream(&content, &size);

        if (!file)
                return ptd_error_oom(s->err);
        object->write(s, file);
        if (fclose(file) != 0)
                return ptd_error_oom(s->err);

        offset = PTD_MIN(offset, size);
        length = PTD_MIN(PTD_MIN(length, size - offset), PTD_PACKET_BYTES - 1);
        ptd_gdb_reply(s, offset + length < size ? "m" : "l");
        ptd_packet_add(&s->link, content + offset, length);
        return 0;
}

int ptd_gdb_transfer(ptd_gdb_session *s, const char *arguments) {
        PTD_FOREACH(object, objects, PTD_ELEMENTS(objects)) {
                const char *annex = ptd_skip_prefix(arguments, object->request);
                const char *range = annex ? strchr(annex, ':') : NULL;
                uint64_t offset, length;

                if (!range)
                        continue;
                range++;
                if (!ptd_packet_number(&range, &offset) || !ptd_packet_number(&range, &length))
                        return ptd_gdb_reply(s, PTD_GDB_REFUSED);
                return send_part(s, object, offset, length);
        }
        return 0;
}

/* A descriptor is the file's number in the image. No file of this machine is ever opened. */
static int open_file(ptd_gdb_session *s, const char *arguments) {
        const ptd_image *image = &s->target->debuggee->image;
        char wanted[MAX_PATH_BYTES];
        uint64_t flags;

        if (!ptd_packet_string(&arguments, wanted, sizeof(wanted)) ||
            !ptd_packet_number(&arguments, &flags) || flags != 0)
                return ptd_gdb_reply(s, NO_SUCH_FILE);
        for (size_t i = 0; i < image->n_files; i++) {
                PTD_AUTO(ptd_freep) char *path = path_of(&image->files[i]);

                if (path && ptd_streq(path, wanted)) {
                        ptd_packet_printf(&s->link, "F%zx", i);
                        return 0;
                }
        }
        return ptd_gdb_reply(s, NO_SUCH_FILE);
}

static const ptd_blob *take_descriptor(const ptd_gdb_session *s, const char **arguments) {
        const ptd_image *image = &s->target->debuggee->image;
        uint64_t number;

        return ptd_packet_number(arguments, &number) && number < image->n_files
                       ? &image->files[number].file->content
                       : NULL;
}

static int send_data(ptd_gdb_session *s, const void *data, size_t size) {
        ptd_packet_printf(&s->link, "F%zx;", size);
        ptd_packet_add(&s->link, data, size);
        return 0;
}

static int read_file(ptd_gdb_session *s, const char *arguments) {
        const ptd_blob *content = take_descriptor(s, &arguments);
        uint64_t count, offset;

        if (!content || !ptd_packet_number(&arguments, &count) || !ptd_packet_number(&arguments, &offset))
                return ptd_gdb_reply(s, BAD_DESCRIPTOR);
        offset = PTD_MIN(offset, content->size);
        return send_data(
                s, content->data + offset,
                PTD_MIN(PTD_MIN(count, content->size - offset), PTD_PACKET_BYTES - sizeof("F10000;")));
}

static int describe_file(ptd_gdb_session *s, const char *arguments) {
        const ptd_blob *content = take_descriptor(s, &arguments);
        struct __attribute__((packed)) {
                uint32_t device, inode, mode, links, uid, gid, special;
                uint64_t size, block_size, blocks;
                uint32_t times[3];
        } status = { .mode = htobe32(S_IFREG | S_IRUSR), .size = htobe64(content ? content->size : 0) };

        /* gdb warns of each source file that is newer than its binary. */
        status.times[1] =
                htobe32(s->target->debuggee->analysis->bundle->recording.end_realtime_ns / PTD_NS_PER_SEC);
        return content ? send_data(s, &status, sizeof(status)) : ptd_gdb_reply(s, BAD_DESCRIPTOR);
}

int ptd_gdb_file_request(ptd_gdb_session *s, const char *arguments) {
        const char *rest;

        if ((rest = ptd_skip_prefix(arguments, "open:")))
                return open_file(s, rest);
        if ((rest = ptd_skip_prefix(arguments, "pread:")))
                return read_file(s, rest);
        if ((rest = ptd_skip_prefix(arguments, "fstat:")))
                return describe_file(s, rest);
        if (ptd_skip_prefix(arguments, "close:") || ptd_skip_prefix(arguments, "setfs:"))
                return ptd_gdb_reply(s, "F0");
        return ptd_skip_prefix(arguments, "readlink:") ? ptd_gdb_reply(s, NOT_A_LINK) : 0;
}
