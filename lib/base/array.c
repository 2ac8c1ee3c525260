#include "lib/base/array.h"

#define FIRST_CAPACITY 4

void *ptd_array_append(void *items_pointer, size_t *count, size_t item_size) {
        char **items = items_pointer;
        size_t n = *count;

        /* The capacity is the next power of two, so the array is full whenever its count is one. */
        if (!*items || (n >= FIRST_CAPACITY && (n & (n - 1)) == 0)) {
                char *grown = reallocarray(*items, PTD_MAX(2 * n, FIRST_CAPACITY), item_size);

                if (!grown)
                        return NULL;
                *items = grown;
        }

        (*count)++;
        return memset(*items + n * item_size, 0, item_size);
}
