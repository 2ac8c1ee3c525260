#include "lib/symbols/names.h"

/* Otherwise libiberty.h declares a basename() that clashes with glibc's. */
#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include <setjmp.h>

#include "lib/base/text.h"

typedef struct demangled {
        char text[PTD_MAX_NAME_BYTES];
        size_t length;
        jmp_buf too_long;
} demangled;

/* libiberty has no other way to be stopped. */
static void append(const char *text, size_t length, void *userdata) {
        demangled *name = userdata;

        if (length > sizeof(name->text) - name->length)
                longjmp(name->too_long, 1);
        memcpy(name->text + name->length, text, length);
        name->length += length;
}

/* Rust goes first, since its older symbols are valid C++ too. */
static bool demangle_into(demangled *name, const char *symbol, int options) {
        if (setjmp(name->too_long))
                return false;
        name->length = 0;
        if (rust_demangle_callback(symbol, options, append, name))
                return true;
        name->length = 0;
        return cplus_demangle_v3_callback(symbol, options, append, name);
}

bool ptd_symbol_is_mangled(const char *symbol) {
        return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

char *ptd_demangle(const char *symbol, bool with_parameters) {
        PTD_AUTO(ptd_freep) char *bare = strndup(symbol, strcspn(symbol, "@"));
        demangled name;

        if (bare && demangle_into(&name, bare, DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0)))
                return strndup(name.text, name.length);
        return PTD_STEAL(bare);
}

static bool is_spelled(const char *symbol, const char *name) {
        const char *rest = ptd_skip_prefix(symbol, name);

        return rest && (*rest == '\0' || *rest == '@');
}

static bool demangles_to(const char *symbol, bool with_parameters, const char *name) {
        PTD_AUTO(ptd_freep) char *text = ptd_demangle(symbol, with_parameters);

        return text && ptd_streq(text, name);
}

/* GCC's f.part.0 is not among them: it is called like any function. */
size_t ptd_symbol_parent_length(const char *symbol) {
        static const char *const suffixes[] = { ".cold", ".warm", ".eh", ".__part" };

        for (const char *dot = symbol; (dot = strchr(dot, '.')); dot++)
                for (size_t i = 0; i < PTD_ELEMENTS(suffixes); i++) {
                        const char *rest = ptd_skip_prefix(dot, suffixes[i]);

                        if (rest && (*rest == '\0' || *rest == '.'))
                                return dot - symbol;
                }
        return 0;
}

bool ptd_symbol_matches(const char *symbol, const char *name) {
        const char *rest = ptd_skip_prefix(symbol, name);

        if (is_spelled(symbol, name))
                return true;
        /* The compiler's specialized copies stand in for the function. Its .part and .cold do not. */
        if (rest && (ptd_skip_prefix(rest, ".isra.") || ptd_skip_prefix(rest, ".constprop.") ||
                     ptd_skip_prefix(rest, ".lto_priv.") || ptd_skip_prefix(rest, ".llvm.")))
                return ptd_symbol_parent_length(symbol) == 0 && !strstr(rest, ".part.");
        if (!ptd_symbol_is_mangled(symbol))
                return false;
        return demangles_to(symbol, true, name) ||
               (ptd_symbol_parent_length(symbol) == 0 && !strstr(symbol, ".part.") &&
                demangles_to(symbol, false, name));
}

static const struct {
        const char *name;
        ptd_function_role role;
} roles[] = {
        { "setjmp", PTD_ROLE_SETJMP },
        { "sigsetjmp", PTD_ROLE_SETJMP },
        { "getcontext", PTD_ROLE_SETJMP },
        { "longjmp", PTD_ROLE_UNWIND },
        { "longjmp_chk", PTD_ROLE_UNWIND },
        { "siglongjmp", PTD_ROLE_UNWIND },
        { "Unwind_RaiseException", PTD_ROLE_UNWIND },
        { "Unwind_Resume", PTD_ROLE_UNWIND },
        { "Unwind_Resume_or_Rethrow", PTD_ROLE_UNWIND },
        { "Unwind_ForcedUnwind", PTD_ROLE_UNWIND },
        { "swapcontext", PTD_ROLE_SWAP_CONTEXT },
        { "jump_fcontext", PTD_ROLE_SWAP_CONTEXT },
        { "setcontext", PTD_ROLE_SET_CONTEXT },
        { "caml_raise_exn", PTD_ROLE_UNWIND },
        { "caml_reraise_exn", PTD_ROLE_UNWIND },
        { "caml_raise_exception", PTD_ROLE_UNWIND },
        { "morestack", PTD_ROLE_SPLIT_STACK },
        { "morestack_non_split", PTD_ROLE_SPLIT_STACK },
        { "morestack_large_model", PTD_ROLE_SPLIT_STACK },
        { "runtime.mcall", PTD_ROLE_GO_SUSPEND },
        { "runtime.morestack", PTD_ROLE_GO_SUSPEND },
        { "runtime.morestack.abi0", PTD_ROLE_GO_SUSPEND },
        { "runtime.schedule", PTD_ROLE_GO_SCHEDULER },
        { "runtime.coroswitch_m", PTD_ROLE_GO_SCHEDULER },
        { "gogo", PTD_ROLE_GO_RESUME },
        { "x86_return_thunk", PTD_ROLE_RETURN_THUNK },
};

ptd_function_role ptd_symbol_role(const char *symbol) {
        symbol += strspn(symbol, "_");

        if (ptd_skip_prefix(symbol, "x86_indirect_thunk") || ptd_skip_prefix(symbol, "llvm_retpoline"))
                return PTD_ROLE_STUB;
        for (size_t i = 0; i < PTD_ELEMENTS(roles); i++)
                if (is_spelled(symbol, roles[i].name))
                        return roles[i].role;
        return PTD_ROLE_PLAIN;
}
