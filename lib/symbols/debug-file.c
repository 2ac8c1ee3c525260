#include "lib/symbols/debug-file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <stdarg.h>

#include "lib/base/text.h"
#include "lib/format/elf.h"

#define DEFAULT_DEBUG_PATH "/usr/lib/debug"

typedef struct wanted {
        const void *build_id;
        ssize_t build_id_size;
        const char *link; /* the name in .gnu_debuglink, or NULL */
        uint32_t crc32;
} wanted;

static bool is_wanted(const ptd_binary *candidate, const wanted *w) {
        const void *build_id;
        uint32_t crc32;

        if (w->build_id_size > 0)
                return dwelf_elf_gnu_build_id(candidate->elf, &build_id) == w->build_id_size &&
                       memcmp(build_id, w->build_id, w->build_id_size) == 0;
        return ptd_blob_checksum(&candidate->own, &crc32) >= 0 && crc32 == w->crc32;
}

static bool is_stripped(const ptd_binary *binary) {
        return !ptd_binary_section_of_type(binary, SHT_SYMTAB) && !ptd_binary_has_dwarf(binary) &&
               !ptd_binary_section(binary, ".debug_str");
}

PTD_PRINTF(3, 4) static bool try_path(const wanted *w, ptd_binary *ret, const char *format, ...) {
        PTD_AUTO(ptd_freep) char *path = NULL;
        va_list arguments;
        int r;

        va_start(arguments, format);
        r = vasprintf(&path, format, arguments);
        va_end(arguments);
        if (r < 0) {
                path = NULL;
                return false;
        }

        if (ptd_binary_open_path(ret, path) < 0)
                return false;
        /* A debug link may have the binary's own name, and so lead back to it. */
        if (is_wanted(ret, w) && !is_stripped(ret))
                return true;
        ptd_binary_close(ret);
        return false;
}

/* The length of a path's directory, with the slash. */
static int directory_length(const char *path) {
        return basename(path) - path;
}

static bool try_directory(const wanted *w, const char *directory, const char *place, ptd_binary *ret) {
        if (w->build_id_size > 0) {
                PTD_AUTO(ptd_freep) char *id = ptd_build_id_format(w->build_id, w->build_id_size);

                if (id && try_path(w, ret, "%s/.build-id/%.2s/%s.debug", directory, id, id + 2))
                        return true;
        }
        return w->link &&
               (try_path(w, ret, "%s%.*s%s", directory, directory_length(place), place, w->link) ||
                try_path(w, ret, "%s/%s", directory, w->link));
}

static bool try_debug_path(const wanted *w, const char *place, ptd_binary *ret) {
        const char *setting = getenv("PTD_DEBUG_PATH");
        PTD_AUTO(ptd_freep) char *list = strdup(setting ? setting : DEFAULT_DEBUG_PATH);
        char *rest = list;

        for (const char *directory; (directory = strsep(&rest, ":"));)
                if (*directory && try_directory(w, directory, place, ret))
                        return true;
        return false;
}

#define LOOK_UP(library, function) ((__typeof__(&function)) dlsym((library), #function))

/* The library brings in libcurl, which alone takes longer to load than most verbs take to run. */
char *ptd_debuginfod_find(const char *build_id) {
        void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
        debuginfod_client *client = library ? LOOK_UP(library, debuginfod_begin)() : NULL;
        PTD_AUTO(ptd_closep) int fd = -1;
        char *path = NULL;

        if (!client)
                return NULL;
        /* A length of 0 says that the id is in hex. */
        fd = LOOK_UP(library, debuginfod_find_debuginfo)(client, (const unsigned char *) build_id, 0, &path);
        LOOK_UP(library, debuginfod_end)(client);
        return fd >= 0 ? path : NULL;
}

static char *(*download)(const char *build_id) = ptd_debuginfod_find;

void ptd_debuginfod_set_proxy(char *(*find)(const char *build_id)) {
        download = find;
}

static bool try_debuginfod(const wanted *w, ptd_binary *ret) {
        const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
        PTD_AUTO(ptd_freep) char *id = NULL, *path = NULL;

        if (!urls || !*urls || w->build_id_size <= 0)
                return false;
        id = ptd_build_id_format(w->build_id, w->build_id_size);
        path = id ? download(id) : NULL;
        return path && try_path(w, ret, "%s", path);
}

/* The daemon leaves the DWARF out of its copy of a very large file, and once left all sections out. */
static bool is_excerpt(const ptd_binary *binary) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
                if (gelf_getshdr(section, &header) &&
                    ptd_streq(ptd_binary_section_name(binary, &header), ".debug_info"))
                        return header.sh_type == SHT_NOBITS;
        return !ptd_binary_section(binary, ".text");
}

bool ptd_debug_file_find(const ptd_binary *binary, const char *const places[], ptd_binary *ret) {
        wanted w = { 0 };

        w.build_id_size = dwelf_elf_gnu_build_id(binary->elf, &w.build_id);
        w.link = dwelf_elf_gnu_debuglink(binary->elf, &w.crc32);

        if (w.build_id_size > 0 && is_excerpt(binary) && try_path(&w, ret, "%s", places[0]))
                return true;
        for (const char *const *place = places; w.link && *place; place++)
                if (try_path(&w, ret, "%.*s%s", directory_length(*place), *place, w.link) ||
                    try_path(&w, ret, "%.*s.debug/%s", directory_length(*place), *place, w.link))
                        return true;
        return try_debug_path(&w, places[0], ret) || try_debuginfod(&w, ret);
}

bool ptd_debug_file_find_shared(Dwarf *dwarf, const char *place, ptd_binary *ret) {
        const char *name;
        wanted w = { 0 };

        w.build_id_size = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &w.build_id);
        if (w.build_id_size <= 0)
                return false;

        /* Distributions link by the path under which they install the file. */
        w.link = ptd_skip_prefix(name, DEFAULT_DEBUG_PATH "/");
        return try_path(&w, ret, "%.*s%s", name[0] == '/' ? 0 : directory_length(place), place, name) ||
               try_debug_path(&w, place, ret) || try_debuginfod(&w, ret);
}
