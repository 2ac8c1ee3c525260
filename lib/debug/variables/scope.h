/* A function's variables at one instruction of the past, as its DWARF describes them. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/analysis/why/values.h"
#include "lib/debug/values/past.h"

typedef struct ptd_variable_scope {
        ptd_past *past;
        size_t thread, step;
        /* If set, the registers are these, which were unwound from the dump, and not those of the step. */
        const ptd_registers *unwound;
        size_t entry_step; /* of the function's first instruction, or SIZE_MAX */

        /* ptd_variable_scope_open() fills in the rest. */
        uint64_t address, bias;
        Dwarf *dwarf;
        Dwarf_Die unit, function;
} ptd_variable_scope;

/* False if the code there has no DWARF, or is a language's runtime. */
bool ptd_variable_scope_open(ptd_variable_scope *scope, uint64_t address);

typedef enum ptd_variable_home {
        PTD_HOME_NONE,
        PTD_HOME_REGISTER, /* `at` is its number */
        PTD_HOME_MEMORY,   /* its address */
        PTD_HOME_VALUE,    /* the variable's value itself */
} ptd_variable_home;

typedef struct ptd_variable_place {
        ptd_variable_home home;
        ptd_value at;
} ptd_variable_place;

ptd_variable_place ptd_variable_scope_locate(const ptd_variable_scope *scope, Dwarf_Die *variable);
/* Of up to 8 bytes. */
ptd_value ptd_variable_scope_read(const ptd_variable_scope *scope, ptd_variable_place place, unsigned size);

/* NULL if it has none. */
const char *ptd_die_name(Dwarf_Die *die);
/* Without typedefs and qualifiers. False for void. */
bool ptd_die_type(Dwarf_Die *die, Dwarf_Die *ret);

typedef enum ptd_scalar_kind {
        PTD_SCALAR_NONE,
        PTD_SCALAR_POINTER,
        PTD_SCALAR_SIGNED,
        PTD_SCALAR_UNSIGNED,
} ptd_scalar_kind;

/* PTD_SCALAR_NONE for what is neither a pointer nor a whole number of up to 8 bytes. */
ptd_scalar_kind ptd_type_scalar(Dwarf_Die *type, unsigned *ret_size);
ptd_shown_value ptd_show_value(ptd_value value, ptd_scalar_kind kind, unsigned size);
