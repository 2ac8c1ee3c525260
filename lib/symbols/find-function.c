#include "lib/symbols/find-function.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>

#include "lib/base/text.h"
#include "lib/symbols/names.h"

/* An older version of a symbol is there only for programs linked long ago. It has one @ where names have
 * versions, and elsewhere it shows by the IFUNC that has replaced it. */
static int rank(const ptd_symbol *symbol) {
        const char *version = strchr(symbol->name, '@');

        return version && version[1] != '@' ? 0 : 1 + symbol->indirect;
}

static bool is_function(const ptd_symbol *symbol) {
        return symbol->name && !symbol->stub;
}

static int explain_absence(const ptd_module *module, const char *name, ptd_near_names *near,
                           ptd_error *err) {
        PTD_FOREACH(symbol, module->table.symbols, module->table.n_symbols)
                if (is_function(symbol))
                        ptd_near_names_offer(near, name, symbol->name);
        return ptd_error_set(err, -ENOENT, "%s has no function named %s; %s", module->file->system_path,
                             name,
                             near->count > 0 ? ptd_near_names_phrase(near).text
                                             : "if it is stripped, install its debug file");
}

static int find_symbol(const ptd_module *module, const char *name, const ptd_symbol **ret,
                       ptd_near_names *near, ptd_error *err) {
        const ptd_symbol *found = NULL, *rival = NULL;

        PTD_FOREACH(symbol, module->table.symbols, module->table.n_symbols) {
                if (!is_function(symbol) || !ptd_symbol_matches(symbol->name, name))
                        continue;
                if (!found || rank(symbol) > rank(found)) {
                        found = symbol;
                        rival = NULL;
                } else if (found->address != symbol->address && rank(symbol) == rank(found) &&
                           rank(found) > 0) {
                        rival = symbol;
                }
        }
        if (!found)
                return explain_absence(module, name, near, err);
        if (rival)
                return ptd_error_set(err, -ENOTUNIQ,
                                     "%s has several functions named %s (%s and %s); name one by its "
                                     "symbol, or pick another function",
                                     module->file->system_path, name, found->name, rival->name);
        *ret = found;
        return 0;
}

static const ptd_elf_segment *segment_at(const ptd_module *module, uint64_t address) {
        PTD_FOREACH(segment, module->layout.segments, module->layout.n_segments)
                if (address - segment->address < segment->size)
                        return segment;
        return NULL;
}

static bool has_build_id(const char *path, const char *build_id) {
        PTD_AUTO(ptd_blob_clear) ptd_blob blob = { 0 };
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };

        return build_id && ptd_blob_map(&blob, AT_FDCWD, path) >= 0 && ptd_elf_inspect(&blob, &elf) >= 0 &&
               elf.build_id && ptd_streq(elf.build_id, build_id);
}

/* Nearly all IFUNCs are glibc's. If the file is the host's own, it chooses the same for this process as for
 * any other. No code of another file is run. Returns a link-time address, or 0. */
static uint64_t own_choice(const ptd_module *module, const ptd_symbol *symbol) {
        static const char *const libraries[] = { LIBC_SO, LIBM_SO };
        PTD_AUTO(ptd_freep) char *name = strndup(symbol->name, strcspn(symbol->name, "@"));
        uint64_t address = 0;

        for (size_t i = 0; name && !address && i < PTD_ELEMENTS(libraries); i++) {
                void *handle = dlopen(libraries[i], RTLD_LAZY),
                     *chosen = handle ? dlsym(handle, name) : NULL;
                struct link_map *library;

                if (chosen && dlinfo(handle, RTLD_DI_LINKMAP, &library) == 0 &&
                    has_build_id(library->l_name, module->layout.build_id))
                        address = (uintptr_t) chosen - library->l_addr;
                if (handle)
                        dlclose(handle);
        }
        return address;
}

/* Where the loader puts the result of the resolver for the file's own calls, or 0. */
static uint64_t find_pointer(const ptd_binary *binary, uint64_t resolver) {
        for (Elf_Scn *section = elf_nextscn(binary->elf, NULL); section;
             section = elf_nextscn(binary->elf, section)) {
                GElf_Shdr header;
                GElf_Rela entry;

                if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
                        continue;
                for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &entry); i++)
                        if (GELF_R_TYPE(entry.r_info) == R_X86_64_IRELATIVE &&
                            (uint64_t) entry.r_addend == resolver)
                                return entry.r_offset;
        }
        return 0;
}

static int locate_indirect(const ptd_module *module, const ptd_symbol *symbol, const ptd_elf_segment *code,
                           ptd_function_entry *ret, ptd_error *err) {
        const ptd_blob *content = &module->file->content;
        uint64_t chosen = own_choice(module, symbol);
        uint64_t pointer = chosen ? 0 : find_pointer(&module->binary, symbol->address);
        const ptd_elf_segment *data = pointer ? segment_at(module, pointer) : NULL;
        uint64_t at = data ? data->offset + pointer - data->address : UINT64_MAX;

        if (chosen && segment_at(module, chosen) == code) {
                *ret = (ptd_function_entry){ .offset = code->offset + chosen - code->address };
                return 0;
        }
        if (at >= content->size || content->size - at < sizeof(ret->unset))
                return ptd_error_set(
                        err, -EOPNOTSUPP,
                        "%s in %s only chooses an implementation at start-up, and ptd cannot tell "
                        "which; name that implementation or a caller",
                        symbol->name, module->file->system_path);
        *ret = (ptd_function_entry){ .offset = code->offset + pointer - code->address, .indirect = true };
        memcpy(&ret->unset, content->data + at, sizeof(ret->unset));
        return 0;
}

int ptd_find_function(const ptd_module *module, const char *name, ptd_function_entry *ret,
                      ptd_near_names *near, ptd_error *err) {
        const char *path = module->file->system_path;
        const ptd_symbol *symbol = NULL;
        const ptd_elf_segment *code;
        int r;

        if (!module->binary.elf)
                return ptd_error_set(err, -ENOEXEC, "%s is not an ELF program or library", path);
        r = find_symbol(module, name, &symbol, near, err);
        if (r < 0)
                return r;
        code = segment_at(module, symbol->address);
        if (!code || !code->executable)
                return ptd_error_set(err, -ENOEXEC,
                                     "%s has no code for %s; name the program, not its debug file", path,
                                     name);
        if (symbol->indirect)
                return locate_indirect(module, symbol, code, ret, err);
        *ret = (ptd_function_entry){ .offset = code->offset + symbol->address - code->address };
        return 0;
}
