#include "lib/symbols/dwarf-names.h"

#include <dwarf.h>

#include "lib/base/text.h"
#include "lib/symbols/names.h"

/* Made-up DWARF may go round in circles. */
#define MAX_REFERENCES 16
#define MAX_SCOPES 32
#define MAX_NESTED_FUNCTIONS 8

static const char *string_of(Dwarf_Die *die, unsigned name) {
        Dwarf_Attribute attribute;

        return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool is_cplusplus(Dwarf_Die *die) {
        Dwarf_Die unit;
        int language = dwarf_srclang(dwarf_diecu(die, &unit, NULL, NULL));

        return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
               language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

static Dwarf_Die declaration_of(Dwarf_Die die) {
        Dwarf_Attribute attribute;
        Dwarf_Die next;

        for (int i = 0; i < MAX_REFERENCES &&
                        dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute)
                                                  ?: dwarf_attr(&die, DW_AT_specification, &attribute),
                                          &next);
             i++)
                die = next;
        return die;
}

/* What lies around an entry within its unit, outermost first. dwarf_getscopes_die() would read all that
 * comes before it. */
static size_t find_scopes(Dwarf_Die *die, Dwarf_Die scopes[static MAX_SCOPES]) {
        Dwarf_Die at, next;

        if (!dwarf_diecu(die, &at, NULL, NULL))
                return 0;
        for (size_t count = 0; count < MAX_SCOPES && dwarf_child(&at, &at) == 0; scopes[count++] = at) {
                while (dwarf_siblingof(&at, &next) == 0 && next.addr > at.addr && next.addr <= die->addr)
                        at = next;
                if (at.addr == die->addr)
                        return count;
        }
        return 0;
}

/* As the demangler has them. NULL for a block. */
static const char *scope_name(Dwarf_Die *scope, bool of_lambda) {
        const char *name = string_of(scope, DW_AT_name);

        if (name || dwarf_tag(scope) == DW_TAG_lexical_block)
                return name;
        if (dwarf_tag(scope) == DW_TAG_namespace)
                return "(anonymous namespace)";
        return of_lambda ? "{lambda}" : "{unnamed type}";
}

static const char *name_of(Dwarf_Die *function, ptd_map *names, unsigned nesting);

static char *qualify(Dwarf_Die *declaration, const char *name, ptd_map *names, unsigned nesting) {
        Dwarf_Die scopes[MAX_SCOPES];
        char *whole = strdup(name);
        bool in_lambda = ptd_skip_prefix(name, "operator()") && dwarf_hasattr(declaration, DW_AT_artificial);
        bool is_whole = false;

        for (size_t i = find_scopes(declaration, scopes); whole && !is_whole && i-- > 0;) {
                const char *outer;

                is_whole = dwarf_tag(&scopes[i]) == DW_TAG_subprogram;
                outer = is_whole ? name_of(&scopes[i], names, nesting + 1)
                                 : scope_name(&scopes[i], PTD_EXCHANGE(in_lambda, false));
                if (outer && strlen(outer) + strlen(whole) < PTD_MAX_NAME_BYTES)
                        free(PTD_EXCHANGE(whole, ptd_format("%s::%s", outer, whole)));
        }
        return whole;
}

/* Takes the name over. Returns NULL if memory is short. */
static const char *keep(ptd_map *names, const void *key, char *name) {
        ptd_map_entry *entry = ptd_map_ensure(names, (uintptr_t) key);

        if (entry && !entry->pointer)
                return entry->pointer = name;
        free(name);
        return entry ? entry->pointer : NULL;
}

static const char *name_of(Dwarf_Die *function, ptd_map *names, unsigned nesting) {
        const char *symbol = string_of(function, DW_AT_linkage_name),
                   *name = string_of(function, DW_AT_name);
        Dwarf_Die declaration;

        /* In C, a linkage name is an internal alias such as __GI_abort. */
        if (symbol && ptd_symbol_is_mangled(symbol))
                return ptd_map_get(names, (uintptr_t) symbol) ?: keep(names, symbol, ptd_demangle(symbol, true)) ?: name;

        /* GCC gives no linkage name to a lambda, nor to anything else that other units cannot call. One that
         * they can call is extern "C", and has no scope. */
        if (!name || nesting > MAX_NESTED_FUNCTIONS || dwarf_hasattr_integrate(function, DW_AT_external) ||
            (nesting == 0 && !is_cplusplus(function)))
                return name;
        declaration = declaration_of(*function);
        return ptd_map_get(names, (uintptr_t) declaration.addr)
                ?: keep(names, declaration.addr, qualify(&declaration, name, names, nesting)) ?: name;
}

const char *ptd_dwarf_function_name(Dwarf_Die *function, ptd_map *names) {
        return name_of(function, names, 0);
}
