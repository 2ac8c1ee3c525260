/* Finds the code that an imported trace ran. */
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <elf.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/convert/import/import.h"
#include "lib/convert/import/importer.h"
#include "lib/format/elf.h"

/* Each name gets its own copy in the bundle. Past this many for one binary, as BusyBox has or as a made-up
 * file may invent, they share the first name's. */
#define MAX_COPIES 8

/* What is known of one of the bundle's files. */
typedef struct file_origin {
        dev_t device;
        ino_t inode;
        unsigned n_copies;    /* of its content, if it is the first to have that */
        const ptd_file *twin; /* that stands in for it */
} file_origin;

typedef struct binary_finder {
        const ptd_import_options *options;
        ptd_bundle *bundle;
        bool same_host, same_kernel;
        size_t n_unchecked;
        file_origin *origins;   /* one for each file */
        ptd_map first_by_inode; /* to a file */
} binary_finder;

static void finder_clear(binary_finder *state) {
        free(state->origins);
        ptd_map_clear(&state->first_by_inode);
}

static file_origin *origin_of(const binary_finder *state, const ptd_file *file) {
        return state->origins + (file - state->bundle->files);
}

/* Older versions of perf pad a short id with zeros. */
static bool same_build_id(const char *wanted, const char *found) {
        const char *rest = found ? ptd_skip_prefix(wanted, found) : NULL;

        return rest && rest[strspn(rest, "0")] == '\0';
}

/* Keeps the content if it is the right binary. -ESTALE if it is another build. */
static int check_content(ptd_file *file) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        int r = ptd_elf_inspect(&file->content, &elf);

        if (r >= 0 && file->build_id && !same_build_id(file->build_id, elf.build_id))
                r = -ESTALE;
        if (r < 0) {
                ptd_blob_drop(&file->content);
                return r;
        }
        return ptd_set_string(&file->build_id, elf.build_id);
}

static int try_path(const binary_finder *state, ptd_file *file, const char *directory, const char *name) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s%s", directory, name);
        struct stat st;

        if (!path)
                return -ENOMEM;
        if (stat(path, &st) < 0)
                return ptd_errno();
        *origin_of(state, file) = (file_origin){ .device = st.st_dev, .inode = st.st_ino };
        return ptd_blob_map(&file->content, AT_FDCWD, path) ?: check_content(file);
}

static int try_cache(const binary_finder *state, ptd_file *file, const char *name) {
        const char *cache = state->options->build_id_cache;
        PTD_AUTO(ptd_freep) char *entry = NULL;

        if (!cache || !file->build_id)
                return -ENOENT;
        entry = ptd_format("%s/.build-id/%.2s/%s/", cache, file->build_id, file->build_id + 2);
        return entry ? try_path(state, file, entry, name) : -ENOMEM;
}

/* Every 64-bit process has the running kernel's vdso, which ends with its section headers. */
static int try_own_vdso(ptd_file *file) {
        const Elf64_Ehdr *header = (const Elf64_Ehdr *) getauxval(AT_SYSINFO_EHDR);

        if (!header)
                return -ENOENT;
        file->content = (ptd_blob){
                .storage = PTD_BLOB_BORROWED,
                .data = (const uint8_t *) header,
                .size = header->e_shoff + (size_t) header->e_shnum * header->e_shentsize,
        };
        return check_content(file);
}

/* Without a build id, only the host that recorded, or the user, can vouch for a file: otherwise -ENOKEY. */
static int find_content(const binary_finder *state, ptd_file *file) {
        const ptd_import_options *options = state->options;
        bool vdso = ptd_streq(file->system_path, "[vdso]");

        if (try_cache(state, file, vdso ? "vdso" : "elf") >= 0)
                return 0;
        if (vdso)
                return file->build_id || state->same_kernel ? try_own_vdso(file) : -ENOKEY;
        if (!file->build_id && !state->same_host && !options->root)
                return -ENOKEY;
        /* The kernel names no file so, and it would lead out of the root. */
        if (strstr(file->system_path, "/../"))
                return -ENOENT;
        return try_path(state, file, options->root ?: "", file->system_path);
}

static const char *explain(int code) {
        switch (code) {
        case -ENOENT:
                return "it is neither in perf's build-id cache nor at its path";
        case -ESTALE:
                return "it is not in perf's build-id cache, and this host has another build";
        case -ENOKEY:
                return "it ran on another host and perf recorded no build id";
        case -ENOEXEC:
                return "it is not an ELF file";
        default:
                return strerror(-code);
        }
}

static int limit_copies(binary_finder *state, ptd_file *file) {
        file_origin *own = origin_of(state, file), *first;
        ptd_map_entry *entry = ptd_map_ensure(&state->first_by_inode, own->inode ^ own->device << 32);

        if (!entry)
                return -ENOMEM;
        entry->pointer = entry->pointer ?: file;
        first = origin_of(state, entry->pointer);
        if (first->inode == own->inode && first->device == own->device && ++first->n_copies > MAX_COPIES) {
                own->twin = entry->pointer;
                ptd_blob_drop(&file->content);
        }
        return 0;
}

static int find_binary(binary_finder *state, ptd_file *file) {
        bool unchecked = !file->build_id;
        int r = find_content(state, file);

        if (r == -ENOMEM)
                return r;
        if (r >= 0) {
                state->n_unchecked += unchecked;
                return file->content.storage == PTD_BLOB_MAPPED ? limit_copies(state, file) : 0;
        }
        ptd_import_warn(state->options, "%s is left out: %s", file->system_path, explain(r));
        return ptd_set_string(&file->missing, explain(r));
}

static int provide_for(binary_finder *state, ptd_mapping *mapping) {
        ptd_file *file = state->bundle->files + mapping->file;
        const file_origin *known = origin_of(state, file);
        int r = file->missing || known->twin || ptd_blob_present(&file->content) ? 0
                                                                                 : find_binary(state, file);

        if (known->twin)
                mapping->file = known->twin - state->bundle->files;
        return r;
}

int ptd_import_find_binaries(ptd_bundle *bundle, const ptd_import_options *options, ptd_error *err) {
        PTD_AUTO(finder_clear) binary_finder state = { .options = options, .bundle = bundle };
        struct utsname host;

        state.origins = calloc(bundle->n_files + 1, sizeof(*state.origins));
        if (!state.origins)
                return ptd_error_oom(err);
        if (uname(&host) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot get this host's name: %m");
        state.same_host = bundle->host.name && ptd_streq(bundle->host.name, host.nodename);
        state.same_kernel = state.same_host && ptd_streq(bundle->host.kernel ?: "", host.release);

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(mapping, process->mappings, process->n_mappings)
                        if (provide_for(&state, mapping) < 0)
                                return ptd_error_oom(err);

        if (state.n_unchecked > 0)
                ptd_import_warn(
                        options,
                        "perf recorded no build id for %zu of the binaries, so they are taken as they "
                        "are now; record with --buildid-mmap",
                        state.n_unchecked);
        return 0;
}
