#include "ctl/options.h"

#include <assert.h>
#include <getopt.h>

#include "lib/base/array.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

/* getopt_long() reports a long option as this plus its index. */
#define FIRST_LONG_OPTION 256

ctl_common_options ctl_common;
bool ctl_wants_help, ctl_wants_version;

const ctl_option ctl_common_option_table[] = {
        { "json", CTL_FLAG, &ctl_common.json, NULL, "Print JSON" },
        { "socket", CTL_STRING, &ctl_common.socket, "PATH",
          "The daemon's socket (default: $PTD_SOCKET, or " PTD_DEFAULT_SOCKET ")" },
        { "no-pager", CTL_FLAG, &ctl_common.no_pager, NULL, "Do not page long output" },
        { "help,h", CTL_FLAG, &ctl_wants_help, NULL, "Show help" },
        { "version", CTL_FLAG, &ctl_wants_version, NULL, "Show the version" },
        { 0 },
};

/* The linker gathers what CTL_VERB defines between these. */
extern const ctl_verb *const __start_ctl_verb_table[], *const __stop_ctl_verb_table[];

static int compare_verbs(const void *left, const void *right) {
        const ctl_verb *a = *(const ctl_verb *const *) left, *b = *(const ctl_verb *const *) right;

        return PTD_COMPARE(a->group, b->group) ?: PTD_COMPARE(a->rank, b->rank) ?: strcmp(a->name, b->name);
}

const ctl_verb *const *ctl_verbs(size_t *ret_count) {
        static const ctl_verb *sorted[64];
        size_t count = __stop_ctl_verb_table - __start_ctl_verb_table;

        assert(count <= PTD_ELEMENTS(sorted));
        memcpy(sorted, __start_ctl_verb_table, count * sizeof(*sorted));
        PTD_SORT(sorted, count, compare_verbs);
        *ret_count = count;
        return sorted;
}

int ctl_find_verb(const char *name, const ctl_verb **ret, ptd_error *err) {
        for (const ctl_verb *const *verb = __start_ctl_verb_table; verb < __stop_ctl_verb_table; verb++)
                if (strcasecmp((*verb)->name, name) == 0) {
                        *ret = *verb;
                        return 0;
                }
        return ctl_usage_error(err, "There is no verb \"%s\"; \"ptctl --help\" lists them", name);
}

void ctl_option_list_add(ctl_option_list *list, const ctl_option *options) {
        for (const ctl_option *option = options; option && option->name; option++) {
                const char *comma = strchrnul(option->name, ',');
                struct ctl_listed_option *item;

                if (option->type == CTL_INCLUDE) {
                        ctl_option_list_add(list, option->target);
                        continue;
                }

                assert(list->count < CTL_MAX_OPTIONS);
                item = &list->items[list->count++];
                *item = (struct ctl_listed_option){ .option = option, .letter = *comma ? comma[1] : 0 };
                snprintf(item->name, sizeof(item->name), "%.*s", (int) (comma - option->name), option->name);
        }
}

static int parse_choice(const char *choices, const char *text, uint64_t *ret) {
        for (uint64_t index = 0; *choices; index++) {
                size_t length = strcspn(choices, "|");

                if (length == strlen(text) && strncasecmp(choices, text, length) == 0) {
                        *ret = index;
                        return 0;
                }
                choices += length + (choices[length] == '|');
        }
        return -EINVAL;
}

static int store_number(const struct ctl_listed_option *item, const char *text, ptd_error *err) {
        const ctl_option *option = item->option;
        ctl_number *number = (ctl_number *) option->target;
        const char *wanted;
        int r;

        switch (option->type) {
        case CTL_SIZE:
                wanted = "a size such as 4096, 64K or 4 MiB";
                r = ptd_parse_size(text, &number->value);
                break;
        case CTL_DURATION:
                wanted = "a duration such as 250us, 1.5ms or 10s";
                r = ptd_parse_duration(text, &number->value);
                break;
        case CTL_CHOICE:
                wanted = option->placeholder;
                r = parse_choice(option->placeholder, text, &number->value);
                break;
        default:
                wanted = "a whole number";
                r = ptd_parse_u64(text, &number->value);
        }

        if (r == -ERANGE)
                return ctl_usage_error(err, "--%s %s is too large", item->name, text);
        if (r < 0)
                return ctl_usage_error(err, "--%s takes %s, not \"%s\"", item->name, wanted, text);
        number->given = true;
        return 0;
}

static int store(const struct ctl_listed_option *item, const char *text, ptd_error *err) {
        void *target = (void *) item->option->target;
        ctl_strings *strings = target;
        const char **slot = target;

        switch (item->option->type) {
        case CTL_FLAG:
                *(bool *) target = true;
                return 0;
        case CTL_STRINGS:
                slot = PTD_APPEND(strings->items, strings->count);
                if (!slot)
                        return ptd_error_oom(err);
                /* fall through */
        case CTL_STRING:
                *slot = text;
                return 0;
        default:
                return store_number(item, text, err);
        }
}

static const struct ctl_listed_option *find_option(const ctl_option_list *list, int code) {
        for (size_t i = 0; i < list->count; i++)
                if (code == FIRST_LONG_OPTION + (int) i || (code != 0 && list->items[i].letter == code))
                        return &list->items[i];
        return NULL;
}

static int refuse_option(const ctl_verb *verb, const ctl_option_list *list, const char *word,
                         ptd_error *err) {
        const struct ctl_listed_option *item = find_option(list, optopt);
        char letter[] = { '-', (char) optopt, '\0' };

        if (item && item->option->type == CTL_FLAG)
                return ctl_usage_error(err, "--%s takes no value", item->name);
        if (item)
                return ctl_usage_error(err, "--%s needs a value: %s", item->name, item->option->placeholder);
        return ctl_usage_error(err, "There is no option %s here; see \"ptctl %s%s--help\"",
                               optopt ? letter : word, verb ? verb->name : "", verb ? " " : "");
}

int ctl_parse_options(const ctl_verb *verb, int argc, char **argv, char ***ret_operands, ptd_error *err) {
        struct option long_options[CTL_MAX_OPTIONS + 1] = { 0 };
        char letters[2 * CTL_MAX_OPTIONS + 2] = "", *end = letters;
        ctl_option_list list = { 0 };

        ctl_option_list_add(&list, verb ? verb->options : NULL);
        ctl_option_list_add(&list, ctl_common_option_table);

        if (!verb || verb->takes_command)
                *end++ = '+';
        for (size_t i = 0; i < list.count; i++) {
                const struct ctl_listed_option *item = &list.items[i];
                bool has_value = item->option->type != CTL_FLAG;

                long_options[i] = (struct option){ item->name, has_value, NULL, FIRST_LONG_OPTION + i };
                if (item->letter)
                        end += sprintf(end, "%c%s", item->letter, has_value ? ":" : "");
        }

        opterr = optind = 0;
        for (int code; (code = getopt_long(argc, argv, letters, long_options, NULL)) >= 0;) {
                const struct ctl_listed_option *item = find_option(&list, code);
                int r = item ? store(item, optarg, err) : refuse_option(verb, &list, argv[optind - 1], err);

                if (r < 0)
                        return r;
        }

        *ret_operands = argv + optind;
        return 0;
}

int ctl_check_operands(const ctl_verb *verb, char **operands, ptd_error *err) {
        int count = 0;

        while (operands[count])
                count++;

        if (count < verb->min_operands)
                return ctl_usage_error(err, "%s needs %s, as in: %s", verb->name, verb->operands,
                                       verb->example);
        if (count > verb->max_operands && !verb->takes_command)
                return ctl_usage_error(err, "%s does not take \"%s\"; see \"ptctl %s --help\"", verb->name,
                                       operands[verb->max_operands], verb->name);
        return 0;
}
