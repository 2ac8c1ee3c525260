/* Where the functions of one ELF file are, by link-time address. */
#pragma once

#include "lib/base/map.h"
#include "lib/symbols/binary.h"

/* The stub for the part of a PLT that is no function's entry. */
#define PTD_BINDER_NAME "lazy-binding"

typedef struct ptd_symbol {
        uint64_t address, size;
        const char *name; /* in the file, maybe with "@VERSION"; NULL if only the unwind table has it */
        uint32_t unit;    /* tells local symbols of different source files apart */
        bool stub;        /* a PLT entry, which leads to the function of that name */
        bool local;
        bool exported; /* it is from the dynamic symbols, which leave out its neighbours */
        bool label;    /* its size is a guess */
        bool indirect; /* the resolver of an IFUNC */
} ptd_symbol;

/* Ranges are sorted and do not overlap. */
typedef struct ptd_symbol_range {
        uint64_t start, end;
        const ptd_symbol *symbols; /* its aliases, the best name first */
        size_t n_symbols;
} ptd_symbol_range;

typedef struct ptd_symbol_table {
        ptd_symbol *symbols;
        size_t n_symbols;
        ptd_symbol_range *ranges;
        size_t n_ranges;
        /* Their addresses are cut into as many parts. For each, the first range that does not end before it.
         */
        uint32_t *first_in_part;
        unsigned part_shift;
        /* Made when a parent is first sought: symbols whose names have one hash form a chain. Indexes count
         * from 1. */
        ptd_map first_by_name;
        size_t *next_by_name;
} ptd_symbol_table;

/* Adds a file's symbols of one type, SHT_SYMTAB or SHT_DYNSYM. The file must outlive the table. */
int ptd_symbol_table_add_section(ptd_symbol_table *table, const ptd_binary *binary, unsigned type);
/* Adds what the unwind table and the PLT tell, and makes the ranges. */
int ptd_symbol_table_finish(ptd_symbol_table *table, const ptd_binary *binary);
void ptd_symbol_table_clear(ptd_symbol_table *table);

/* The index of the first range that ends after the address; n_ranges if there is none. */
size_t ptd_symbol_table_search(const ptd_symbol_table *table, uint64_t address);
const ptd_symbol_range *ptd_symbol_table_find(const ptd_symbol_table *table, uint64_t address);

/* The function that the compiler split this range off, or the range itself. */
const ptd_symbol_range *ptd_symbol_table_parent(ptd_symbol_table *table, const ptd_symbol_range *range);

/* The parts of loading. */
int ptd_symbol_table_add(ptd_symbol_table *table, ptd_symbol symbol);
int ptd_symbol_table_add_stubs(ptd_symbol_table *table, const ptd_binary *binary);
