#include <libsmartcols.h>
#include <locale.h>
#include <stdarg.h>

#include "ctl/output.h"
#include "lib/base/text.h"

struct ctl_table {
        struct libscols_table *table;
        struct libscols_line *line;
        size_t cells;
        bool failed;
};

ctl_table *ctl_table_new(const char *const headings[]) {
        PTD_AUTO(ctl_table_freep) ctl_table *t = calloc(1, sizeof(*t));

        if (!t || !(t->table = scols_new_table()))
                return NULL;

        /* Cells are escaped already, and none may be cut to the terminal's width. */
        scols_table_enable_noencoding(t->table, true);
        scols_table_set_termforce(t->table, SCOLS_TERMFORCE_NEVER);
        scols_table_set_column_separator(t->table, "  ");

        for (; *headings; headings++) {
                bool right = **headings == '>';

                if (!scols_table_new_column(t->table, *headings + right, 0, right ? SCOLS_FL_RIGHT : 0))
                        return NULL;
        }
        return PTD_STEAL(t);
}

void ctl_table_cell(ctl_table *table, const char *format, ...) {
        PTD_AUTO(ptd_freep) char *raw = NULL, *text = NULL;
        va_list arguments;
        size_t column;

        if (!table)
                return;

        va_start(arguments, format);
        if (vasprintf(&raw, format, arguments) < 0)
                raw = NULL;
        va_end(arguments);
        text = raw ? ptd_escape(raw) : NULL;

        column = table->cells++ % scols_table_get_ncols(table->table);
        if (column == 0)
                table->line = scols_table_new_line(table->table, NULL);
        if (!text || !table->line || scols_line_set_data(table->line, column, text) < 0)
                table->failed = true;
}

int ctl_table_print(ctl_table *table, ptd_error *err) {
        if (!table || table->failed)
                return ptd_error_oom(err);

        /* libsmartcols measures a cell's width in the locale's encoding. */
        setlocale(LC_CTYPE, "C.UTF-8");
        return scols_print_table(table->table) < 0 ? ptd_error_oom(err) : 0;
}

void ctl_table_free(ctl_table *table) {
        if (table)
                scols_unref_table(table->table);
        free(table);
}
