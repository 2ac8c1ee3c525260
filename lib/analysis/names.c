#include "lib/analysis/names.h"

/* Otherwise libiberty.h declares a basename() that clashes with glibc's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "lib/base/text.h"

char *ptd_demangle(const char *symbol, bool with_parameters) {
        PTD_AUTO(ptd_freep) char *bare = strndup(symbol, strcspn(symbol, "@"));
        char *name = bare ? cplus_demangle(bare, DMGL_AUTO | DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0))
                          : NULL;

        return name ? name : PTD_STEAL(bare);
}

static bool is_spelled(const char *symbol, const char *name) {
        const char *rest = ptd_skip_prefix(symbol, name);

        return rest && (*rest == '\0' || *rest == '@');
}

static bool demangles_to(const char *symbol, bool with_parameters, const char *name) {
        PTD_AUTO(ptd_freep) char *demangled = ptd_demangle(symbol, with_parameters);

        return demangled && ptd_streq(demangled, name);
}

bool ptd_symbol_matches(const char *symbol, const char *name) {
        const char *rest = ptd_skip_prefix(symbol, name);

        if (is_spelled(symbol, name))
                return true;
        /* The compiler's specialized copies stand in for the function. Its .part and .cold do not. */
        if (rest && (ptd_skip_prefix(rest, ".isra.") || ptd_skip_prefix(rest, ".constprop.") ||
                     ptd_skip_prefix(rest, ".lto_priv.") || ptd_skip_prefix(rest, ".llvm.")))
                return !strstr(rest, ".cold") && !strstr(rest, ".part.");
        if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
                return false;
        return demangles_to(symbol, true, name) ||
               (!strstr(symbol, ".cold") && !strstr(symbol, ".part.") && demangles_to(symbol, false, name));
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
        { "x86_return_thunk", PTD_ROLE_STUB },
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
