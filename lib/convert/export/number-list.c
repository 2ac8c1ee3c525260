#include "lib/convert/export/number-list.h"

void ptd_number_list_init(ptd_number_list *list, FILE *file) {
        list->file = file;
        for (unsigned i = 0; i < PTD_ELEMENTS(list->small_numbers); i++)
                sprintf(list->small_numbers[i], ",%u", i);
}

void ptd_number_list_begin(ptd_number_list *list, const char *class) {
        fprintf(list->file, "<script type=\"application/json\" class=\"%s\">[", class);
        list->has_numbers = false;
}

void ptd_number_list_flush(ptd_number_list *list) {
        size_t size = PTD_EXCHANGE(list->text_size, 0);
        bool first = size > 0 && !PTD_EXCHANGE(list->has_numbers, true);

        fwrite(list->text + first, 1, size - first, list->file);
}

int ptd_number_list_end(ptd_number_list *list) {
        ptd_number_list_flush(list);
        fputs("]\n</script>\n", list->file);
        return ptd_export_file_status(list->file);
}
