/* yajl checks few of its allocations. With this allocator, a failed one jumps out of yajl altogether. */
#pragma once

#include <setjmp.h>
#include <yajl/yajl_common.h>

/* A zeroed one is empty. */
typedef struct ptd_json_memory {
        jmp_buf exhausted; /* set it before any call of yajl that allocates */
        void *blocks[16];  /* a parser holds at most eight, a generator two */
} ptd_json_memory;

yajl_alloc_funcs ptd_json_memory_allocator(ptd_json_memory *memory);

/* Yields the result of an allocation, or jumps if that is NULL. */
void *ptd_json_memory_check(ptd_json_memory *memory, void *allocated) __attribute__((returns_nonnull));

/* Frees all that yajl holds, in place of yajl_free() or yajl_gen_free(). */
void ptd_json_memory_clear(ptd_json_memory *memory);
