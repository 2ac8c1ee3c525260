/* It looks like a ctl_table, which for thousands of rows would take longer than the profile. */
#include "ctl/analysis/profile-table.h"

#include "lib/base/text.h"
#include "lib/base/units.h"

#define N_NUMBERS 7
#define GAP 2

typedef struct line {
        ptd_quantity numbers[N_NUMBERS];
        const char *module, *function;
} line;

typedef struct widths {
        size_t numbers[N_NUMBERS], module;
} widths;

static line format_row(const ctl_subject *subject, const ptd_profile_row *row, const ptd_cost *all) {
        double percent = 100 * (all->time_ns != 0 ? (double) row->self.time_ns / all->time_ns
                                                  : (double) row->self.count / PTD_MAX(all->count, 1));
        line made = {
                { { "0.0%" },
                  ctl_duration_or_none(row->self.time_ns),
                  ctl_duration_or_none(row->total.time_ns),
                  ctl_duration_or_none(row->self.off_cpu_ns),
                  subject->sampled ? (ptd_quantity){ "-" } : ptd_format_count(row->calls),
                  ptd_format_count(row->self.count),
                  ptd_format_count(row->total.count) },
                row->function->module,
                row->function->name,
        };

        /* Nearly all are below that. */
        if (percent >= 0.05)
                snprintf(made.numbers->text, sizeof(made.numbers->text), "%.1f%%", percent);
        return made;
}

/* In characters, once it is escaped. */
static size_t width_of(const char *text) {
        size_t width = 0;

        for (const char *c = PTD_ESCAPED(text); *c; c++)
                width += (*c & 0xc0) != 0x80;
        return width;
}

static void print_line(const line *l, const widths *columns) {
        char text[N_NUMBERS * (sizeof(ptd_quantity) + GAP)], *end = text;

        memset(text, ' ', sizeof(text));
        for (size_t i = 0; i < N_NUMBERS; i++) {
                size_t length = strlen(l->numbers[i].text);

                end = (char *) mempcpy(end + columns->numbers[i] - length, l->numbers[i].text, length) + GAP;
        }
        fwrite(text, 1, end - text, stdout);
        ptd_fputs_escaped(l->module, stdout);
        for (size_t width = width_of(l->module); width < columns->module + GAP; width++)
                putchar_unlocked(' ');
        ptd_fputs_escaped(l->function, stdout);
        putchar_unlocked('\n');
}

int ctl_print_profile_table(const ctl_subject *subject, const ptd_profile *profile, ptd_error *err) {
        size_t n_lines = profile->n_rows + 1;
        PTD_AUTO(ptd_freep) line *lines = reallocarray(NULL, n_lines, sizeof(*lines));
        widths columns = {};

        if (!lines)
                return ptd_error_oom(err);
        *lines = (line){
                { { "SHARE" }, { "SELF" }, { "TOTAL" }, { "OFF-CPU" }, { "CALLS" }, {}, { "WITH CALLEES" } },
                "MODULE",
                "FUNCTION"
        };
        snprintf(lines->numbers[5].text, sizeof(ptd_quantity), "%s", subject->unit_heading + 1);
        for (size_t i = 0; i < profile->n_rows; i++)
                lines[i + 1] = format_row(subject, &profile->rows[i], &profile->all);

        PTD_FOREACH(l, lines, n_lines) {
                size_t module = l == lines || l->module != l[-1].module ? width_of(l->module) : 0;

                for (size_t i = 0; i < N_NUMBERS; i++)
                        columns.numbers[i] = PTD_MAX(columns.numbers[i], strlen(l->numbers[i].text));
                columns.module = PTD_MAX(columns.module, module);
        }
        PTD_FOREACH(l, lines, n_lines)
                print_line(l, &columns);
        return 0;
}
