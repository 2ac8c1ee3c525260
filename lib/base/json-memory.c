#include "lib/base/json-memory.h"

#include <assert.h>

#include "lib/base/macro.h"

void *ptd_json_memory_check(ptd_json_memory *memory, void *allocated) {
        if (!allocated)
                longjmp(memory->exhausted, 1);
        return allocated;
}

/* With NULL, a free place. */
static void **find_block(ptd_json_memory *memory, const void *block) {
        size_t i = 0;

        while (memory->blocks[i] != block) {
                i++;
                assert(i < PTD_ELEMENTS(memory->blocks));
        }
        return &memory->blocks[i];
}

static void *resize_block(void *memory, void *block, size_t size) {
        void **place = find_block(memory, block);

        return *place = ptd_json_memory_check(memory, realloc(block, size));
}

static void *allocate_block(void *memory, size_t size) {
        return resize_block(memory, NULL, size);
}

static void free_block(void *memory, void *block) {
        *find_block(memory, block) = NULL;
        free(block);
}

yajl_alloc_funcs ptd_json_memory_allocator(ptd_json_memory *memory) {
        return (yajl_alloc_funcs){ allocate_block, resize_block, free_block, memory };
}

void ptd_json_memory_clear(ptd_json_memory *memory) {
        for (size_t i = 0; i < PTD_ELEMENTS(memory->blocks); i++)
                free(PTD_STEAL(memory->blocks[i]));
}
