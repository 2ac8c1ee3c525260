/* Writes the page's lists of numbers, each as JSON in an element of its own. There are millions, and
 * printing each with stdio would take as long as all else. */
#pragma once

#include <inttypes.h>

#include "lib/convert/export/export.h"

typedef struct ptd_number_list {
        FILE *file;
        bool has_numbers; /* some have been written */
        char text[32768]; /* those that wait, each with a comma before it */
        size_t text_size;
        char small_numbers[10000][8];
} ptd_number_list;

/* For a zeroed one. It can then write many lists in turn. */
void ptd_number_list_init(ptd_number_list *list, FILE *file);
void ptd_number_list_begin(ptd_number_list *list, const char *class);
void ptd_number_list_flush(ptd_number_list *list);
/* These return the file's status. */
int ptd_number_list_end(ptd_number_list *list);

static inline int ptd_number_list_add(ptd_number_list *list, const uint64_t *numbers, size_t count) {
        char *out = list->text + list->text_size;

#pragma GCC unroll 6
        for (size_t i = 0; i < count; i++) {
                uint64_t value = numbers[i];

                if (PTD_UNLIKELY(out > list->text + sizeof(list->text) - sizeof(",18446744073709551615"))) {
                        list->text_size = out - list->text;
                        ptd_number_list_flush(list);
                        out = list->text;
                }
                /* Most are small, and those take no branch that depends on their length. */
                if (PTD_LIKELY(value < PTD_ELEMENTS(list->small_numbers))) {
                        memcpy(out, list->small_numbers[value], sizeof(*list->small_numbers));
                        out += 2 + (value >= 10) + (value >= 100) + (value >= 1000);
                } else {
                        out += sprintf(out, ",%" PRIu64, value);
                }
        }
        list->text_size = out - list->text;
        return ptd_export_file_status(list->file);
}
