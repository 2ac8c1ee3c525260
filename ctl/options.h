/* The verbs that are linked in, and parsing their command lines. */
#pragma once

#include "ctl/verb.h"

#define CTL_MAX_OPTIONS 64

/* In the order of the help. */
const ctl_verb *const *ctl_verbs(size_t *ret_count);
/* A usage error if there is none of that name. */
int ctl_find_verb(const char *name, const ctl_verb **ret, ptd_error *err);

/* A table of options, with what it includes spelled out. */
typedef struct ctl_option_list {
        struct ctl_listed_option {
                const ctl_option *option;
                char name[32];
                char letter; /* 0 if it has none */
        } items[CTL_MAX_OPTIONS];
        size_t count;
} ctl_option_list;

/* Appends. options may be NULL. */
void ctl_option_list_add(ctl_option_list *list, const ctl_option *options);

/* What every verb takes, and what the last two of those set. */
extern const ctl_option ctl_common_option_table[];
extern bool ctl_wants_help, ctl_wants_version;

/* Stores the options' values, and moves the operands to the end of argv. argv[0] is skipped. With verb
 * NULL, takes only the common options, up to the first operand. */
int ctl_parse_options(const ctl_verb *verb, int argc, char **argv, char ***ret_operands, ptd_error *err);
int ctl_check_operands(const ctl_verb *verb, char **operands, ptd_error *err);
