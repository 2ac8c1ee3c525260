/* Finds what a program's source would call a register, or some bytes of memory: "route->next". */
#pragma once

#include "lib/debug/variables/scope.h"

/* A zeroed one stands for no name. */
typedef struct ptd_variable_name {
        ptd_phrase phrase;
        ptd_scalar_kind kind;
        unsigned size;
        int line;       /* where the variable that it starts from is declared, or 0 */
        bool local;     /* it is one of the function's variables, or part of one */
        bool parameter; /* likewise */
} ptd_variable_name;

/* The scope must be open. Of several names that are true, the function's own variables' come first. */
ptd_variable_name ptd_name_memory(const ptd_variable_scope *scope, uint64_t address, unsigned size);
ptd_variable_name ptd_name_register(const ptd_variable_scope *scope, unsigned number);
