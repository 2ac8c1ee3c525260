#include "ctl/help.h"

#include "ctl/output.h"
#include "lib/base/array.h"

#define WIDTH 100
#define HELP_COLUMN 30

const char *ctl_group_title(ctl_group group) {
        static const char *const titles[] = {
                [CTL_GROUP_RECORD] = "Recording",
                [CTL_GROUP_MANAGE] = "Operating",
                [CTL_GROUP_READ] = "Reading a bundle",
                [CTL_GROUP_CONVERT] = "Converting and checking",
        };

        return titles[group];
}

/* Fills lines with words, from the given column on. The text's own line breaks stay. */
static void print_wrapped(const char *text, int column, int indent) {
        if (column >= indent && column > 0) {
                putchar('\n');
                column = 0;
        }

        while (*text) {
                int blanks = strspn(text, " "), length = blanks + strcspn(text + blanks, " \n");

                if (*text == '\n' || (column > indent && column + length > WIDTH)) {
                        text += *text == '\n' ? 1 : blanks;
                        putchar('\n');
                        column = 0;
                        continue;
                }
                column += printf("%*s%.*s", PTD_MAX(indent - column, 0), "", length, text);
                text += length;
        }
        putchar('\n');
}

static void print_heading(const char *title) {
        printf("\n%s%s:%s\n", ctl_paint(CTL_BOLD), title, ctl_paint(CTL_PLAIN));
}

static void print_options(const char *title, const ctl_option *options) {
        ctl_option_list list = { 0 };

        ctl_option_list_add(&list, options);
        if (list.count > 0)
                print_heading(title);

        PTD_FOREACH(item, list.items, list.count) {
                int column = item->letter ? printf("  -%c, ", item->letter) : printf("      ");

                column += printf("--%s", item->name);
                if (item->option->placeholder)
                        column += printf(" %s", item->option->placeholder);
                print_wrapped(item->option->help, column, HELP_COLUMN);
        }
}

static void print_overview(void) {
        size_t count;
        const ctl_verb *const *verbs = ctl_verbs(&count);

        puts("Usage: ptctl VERB [OPTIONS]\n\nptctl: " CTL_TAGLINE ".");
        for (size_t i = 0; i < count; i++) {
                if (i == 0 || verbs[i]->group != verbs[i - 1]->group)
                        print_heading(ctl_group_title(verbs[i]->group));
                print_wrapped(verbs[i]->summary, printf("  %s", verbs[i]->name), 12);
        }
        print_options("Options of every verb", ctl_common_option_table);
        puts("\n\"ptctl VERB --help\" shows a verb's options and an example.");
}

void ctl_print_help(const ctl_verb *verb) {
        if (!verb) {
                print_overview();
                return;
        }

        printf("Usage: ptctl %s [OPTIONS]%s%s\n\n%s.\n", verb->name, verb->operands ? " " : "",
               verb->operands ?: "", verb->summary);
        if (verb->description) {
                putchar('\n');
                print_wrapped(verb->description, 0, 0);
        }
        print_options("Options", verb->options);
        print_options("Options of every verb", ctl_common_option_table);
        print_heading("Example");
        printf("  %s\n", verb->example);
}

static int print_json(const ctl_verb *only, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);
        size_t count;
        const ctl_verb *const *verbs = ctl_verbs(&count);

        ptd_json_begin_object(json, NULL);
        ptd_json_begin_array(json, "verbs");
        for (size_t i = 0; i < count; i++) {
                ctl_option_list list = { 0 };

                if (only && only != verbs[i])
                        continue;
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "name", verbs[i]->name);
                ptd_json_string(json, "summary", verbs[i]->summary);
                ptd_json_string(json, "example", verbs[i]->example);
                ptd_json_begin_array(json, "options");
                ctl_option_list_add(&list, verbs[i]->options);
                PTD_FOREACH(item, list.items, list.count)
                        ptd_json_string(json, NULL, item->name);
                ptd_json_end_array(json);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static ctl_number format;

static int run(char **operands, ptd_error *err) {
        static void (*const printers[])(void) = { print_overview, ctl_print_manual,
                                                  ctl_print_bash_completion, ctl_print_zsh_completion };
        const ctl_verb *verb = NULL;
        int r = operands[0] ? ctl_find_verb(operands[0], &verb, err) : 0;

        if (r < 0)
                return r;
        if (ctl_common.json)
                return print_json(verb, err);

        if (verb)
                ctl_print_help(verb);
        else
                printers[format.value]();
        return 0;
}

static const ctl_option options[] = {
        { "format", CTL_CHOICE, &format, "text|man|bash|zsh",
          "Print the manual page or a shell's completions" },
        { 0 },
};

CTL_VERB(help) = {
        .name = "help",
        .group = CTL_GROUP_MANAGE,
        .rank = 1000,
        .operands = "[VERB]",
        .summary = "Describe the verbs",
        .example = "ptctl help decode",
        .options = options,
        .max_operands = 1,
        .run = run,
};
