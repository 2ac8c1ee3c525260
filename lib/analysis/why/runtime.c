#include "lib/analysis/why/runtime.h"

#include "lib/base/text.h"

bool ptd_function_is_runtime(const ptd_function *function) {
        static const char *const modules[] = {
                "libc.so",    "libc-2.",  "ld-linux",  "ld-2.",  "ld-musl",   "libm.so",
                "libpthread", "libgcc_s", "libstdc++", "libc++", "libunwind", "[vdso]",
        };
        /* These are compiled into the program. */
        static const char *const namespaces[] = { "std::", "core::", "alloc::", "__rust" };

        for (size_t i = 0; i < PTD_ELEMENTS(modules); i++)
                if (ptd_skip_prefix(function->module, modules[i]))
                        return true;
        for (size_t i = 0; i < PTD_ELEMENTS(namespaces); i++)
                if (ptd_skip_prefix(function->name, namespaces[i]))
                        return true;
        return function->role != PTD_ROLE_PLAIN || function->module[0] == '\0' ||
               ptd_streq(function->name, "_start");
}
