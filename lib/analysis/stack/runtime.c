#include "lib/analysis/stack/runtime.h"

#include "lib/analysis/stack/phrase.h"
#include "lib/base/text.h"

static bool starts_with_any(const char *text, const char *const prefixes[]) {
        for (; *prefixes; prefixes++)
                if (ptd_skip_prefix(text, *prefixes))
                        return true;
        return false;
}

bool ptd_function_is_system(const ptd_function *function) {
        static const char *const modules[] = {
                "libc.so",     "libc-2.",     "ld-linux", "ld-2.",     "ld-musl", "libm.so", "libpthread",
                "libgcc_s",    "libstdc++",   "libc++",   "libunwind", "libstd-", "[vdso]",  "libjemalloc",
                "libtcmalloc", "libmimalloc", "libglog",  "libabsl_",  NULL,
        };

        return function->static_libc || starts_with_any(function->module, modules);
}

/* Go's runtime, and those of its packages that fail only by their caller's fault. */
static bool is_go_library_name(const char *name) {
        static const char *const prefixes[] = {
                "runtime.",    "runtime/",     "internal/",     "syscall.",
                "sync.",       "sync/atomic.", "reflect.",      "log.",
                "os.",         "time.",        "bufio.",        "bytes.",
                "container/",  "context.",     "maps.",         "math/big.",
                "math/rand.",  "math/rand/",   "regexp.",       "slices.",
                "sort.",       "strconv.",     "strings.",      "gosave_systemstack_switch",
                "aeshashbody", "cmpbody",      "indexbytebody", "memeqbody",
                NULL,
        };
        /* A C compiler's copy of a function "sort" is "sort.isra.0". */
        static const char *const copies[] = {
                ".isra.", ".part.", ".constprop.", ".lto_priv.", ".llvm.", NULL
        };

        return starts_with_any(name, prefixes) && !starts_with_any(strchrnul(name, '.'), copies);
}

/* These are compiled into the program. */
static bool is_runtime_name(const char *name) {
        static const char *const prefixes[] = {
                /* C++ */
                "std::",
                "__gnu_cxx::",
                "__cxxabiv1::",
                "operator new",
                "operator delete",
                "execute_native_thread_routine",
                "absl::",
                "google::Log",
                "google::logging",
                /* Rust */
                "core::",
                "alloc::",
                "__rust",
                "rust_panic",
                "rust_begin_unwind",
                "panic_abort::",
                NULL,
        };
        const char *trait;

        if (*name != '<')
                return starts_with_any(ptd_name_without_return_type(name), prefixes) ||
                       is_go_library_name(name);

        /* Rust's "<Type as Trait>::method" belongs to the type's crate or, for a built-in type, to the
         * trait's. */
        name += strspn(name, "<&*[");
        name = ptd_skip_prefix(name, "mut ") ?: ptd_skip_prefix(name, "dyn ") ?: name;
        if (name[strcspn(name, ": <>]")] == ':')
                return starts_with_any(name, prefixes);
        trait = strstr(name, " as ");
        return !trait || starts_with_any(trait + strlen(" as "), prefixes);
}

bool ptd_function_is_runtime(const ptd_function *function) {
        return function->role != PTD_ROLE_PLAIN || function->module[0] == '\0' ||
               ptd_function_is_system(function) || ptd_streq(function->name, "_start") ||
               (function->symbol && is_runtime_name(function->name));
}

/* A toolchain has its headers below a root of its own. */
static bool is_library_header(const char *path) {
        static const char *const folders[] = { "/include/c++/", "/usr/include/bits/",
                                               "/usr/include/x86_64-linux-gnu/", "/lib/gcc/" };

        for (size_t i = 0; i < PTD_ELEMENTS(folders); i++)
                if (strstr(path, folders[i]))
                        return true;
        return ptd_skip_prefix(path, "/rustc/");
}

bool ptd_source_is_runtime(const ptd_source_line *source) {
        return (source->function && is_runtime_name(source->function)) ||
               (source->path && is_library_header(source->path));
}
