#include <ctype.h>

#include "ctl/help.h"
#include "lib/base/array.h"

static const char introduction[] =
        ".TH PTCTL 1 \"\" \"ptd " PACKAGE_VERSION "\" \"User Commands\"\n"
        ".nh\n.ad l\n"
        ".SH NAME\nptctl \\- " CTL_TAGLINE "\n"
        ".SH SYNOPSIS\n.B ptctl\n.I VERB\n.RI [ OPTIONS ]\n"
        ".SH DESCRIPTION\n"
        ".BR ptd (8)\n"
        "keeps the last moments of Intel Processor Trace for a cgroup.\n"
        "ptctl starts such recordings, saves them as bundles, and reads the bundles.\n"
        ".PP\n"
        "Reading needs no daemon, root or Intel CPU.\n"
        ".I BUNDLE\n"
        "is a bundle's directory, its JSON description, a packed bundle, a name in the daemon's store, or\n"
        ".B last\n"
        "for the newest one there.\n"
        ".SH OPTIONS\nEvery verb takes these.\n";

static const char conclusion[] =
        ".SH ENVIRONMENT\n"
        ".TP\n.B PTD_SOCKET\nThe daemon's socket.\n"
        ".TP\n.B PTD_DEBUG_PATH\nDirectories of separate debug files, divided by colons; /usr/lib/debug by default.\n"
        ".TP\n.B DEBUGINFOD_URLS\nServers that are asked for debug files.\n"
        ".TP\n.B PAGER\nPages long output on a terminal.\n"
        ".TP\n.B NO_COLOR\nTurns colour off.\n"
        ".TP\n.B TMPDIR\nWhere a packed bundle is unpacked while it is opened.\n"
        ".SH EXIT STATUS\n"
        "0 on success, even if the trace has gaps; 1 on failure; 2 on bad usage.\n"
        ".SH SEE ALSO\n.BR ptd (8),\n.BR ptd.conf (5)\n";

/* Prints text so that roff takes none of it for a request. */
static void put_text(const char *text) {
        fputs("\\&", stdout);
        for (; *text; text++)
                if (*text == '\n')
                        fputs("\n.br\n\\&", stdout);
                else if (*text == '\\')
                        fputs("\\e", stdout);
                else if (*text == '-')
                        fputs("\\-", stdout);
                else
                        putchar(*text);
}

static void put_line(const char *before, const char *text, const char *after) {
        fputs(before, stdout);
        put_text(text);
        fputs(after, stdout);
}

static void put_options(const ctl_option *options) {
        ctl_option_list list = { 0 };

        ctl_option_list_add(&list, options);
        PTD_FOREACH(item, list.items, list.count) {
                puts(".TP");
                if (item->letter)
                        printf("\\fB\\-%c\\fR, ", item->letter);
                put_line("\\fB\\-\\-", item->name, "\\fR");
                if (item->option->placeholder)
                        put_line(" \\fI", item->option->placeholder, "\\fR");
                put_line("\n", item->option->help, "\n");
        }
}

static void put_verb(const ctl_verb *verb) {
        printf(".SS ptctl %s ", verb->name);
        put_line("", verb->operands ?: "", "\n");
        put_line("", verb->summary, ".\n");
        if (verb->description)
                put_line("", verb->description, "\n");
        put_options(verb->options);
        put_line(".PP\nExample: \\fB", verb->example, "\\fR\n");
}

void ctl_print_manual(void) {
        size_t count;
        const ctl_verb *const *verbs = ctl_verbs(&count);

        fputs(introduction, stdout);
        put_options(ctl_common_option_table);
        for (size_t i = 0; i < count; i++) {
                if (i == 0 || verbs[i]->group != verbs[i - 1]->group) {
                        fputs(".SH ", stdout);
                        for (const char *c = ctl_group_title(verbs[i]->group); *c; c++)
                                putchar(toupper(*c));
                        putchar('\n');
                }
                put_verb(verbs[i]);
        }
        fputs(conclusion, stdout);
}
