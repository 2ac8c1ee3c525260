/* From a function's name to its place in a file, for breakpoints. */
#include <fcntl.h>

#include "lib/base/text.h"
#include "lib/symbols/module.h"
#include "lib/symbols/names.h"
#include "lib/symbols/symbols.h"

/* An older version of a symbol, which has one @, is there only for programs linked long ago. */
static bool is_superseded(const char *symbol) {
        const char *version = strchr(symbol, '@');

        return version && version[1] != '@';
}

static int find_symbol(const ptd_module *module, const char *name, const ptd_symbol **ret, ptd_error *err) {
        const char *path = module->file->system_path;
        const ptd_symbol *found = NULL;

        PTD_FOREACH(symbol, module->table.symbols, module->table.n_symbols) {
                if (!symbol->name || symbol->stub || !ptd_symbol_matches(symbol->name, name))
                        continue;
                if (!found || is_superseded(found->name))
                        found = symbol;
                else if (found->address != symbol->address && !is_superseded(symbol->name))
                        return ptd_error_set(
                                err, -ENOTUNIQ,
                                "%s has several functions named %s (%s and %s); name one by its "
                                "symbol, or pick another function",
                                path, name, found->name, symbol->name);
        }
        if (!found)
                return ptd_error_set(
                        err, -ENOENT,
                        "%s has no function named %s; if it is stripped, install its debug file", path,
                        name);
        if (found->indirect)
                return ptd_error_set(err, -EOPNOTSUPP,
                                     "%s in %s only chooses an implementation at start-up; name that "
                                     "implementation or a caller",
                                     name, path);
        *ret = found;
        return 0;
}

int ptd_find_function(const char *path, const char *name, uint64_t *ret_offset, ptd_error *err) {
        PTD_AUTO(ptd_file_clear) ptd_file file = { 0 };
        PTD_AUTO(ptd_module_clear) ptd_module module = { 0 };
        const ptd_symbol *symbol = NULL;
        int r;

        if (ptd_set_string(&file.system_path, path) < 0)
                return ptd_error_oom(err);
        r = ptd_blob_map(&file.content, AT_FDCWD, path);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read %s: %m", path);
        ptd_module_load(&module, &file, NULL);
        if (!module.binary.elf)
                return ptd_error_set(err, -ENOEXEC, "%s is not an ELF program or library", path);

        r = find_symbol(&module, name, &symbol, err);
        if (r < 0)
                return r;
        PTD_FOREACH(segment, module.layout.segments, module.layout.n_segments)
                if (segment->executable && symbol->address - segment->address < segment->size) {
                        *ret_offset = segment->offset + (symbol->address - segment->address);
                        return 0;
                }
        return ptd_error_set(err, -ENOEXEC, "%s has no code for %s; name the program, not its debug file",
                             path, name);
}
