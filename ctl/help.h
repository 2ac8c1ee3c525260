/* The verbs' descriptions in each form, on stdout. */
#pragma once

#include "ctl/options.h"

#define CTL_TAGLINE "control the ptd flight recorder, and read its bundles"

const char *ctl_group_title(ctl_group group);

/* Of all verbs if verb is NULL. */
void ctl_print_help(const ctl_verb *verb);
void ctl_print_manual(void);
void ctl_print_bash_completion(void);
void ctl_print_zsh_completion(void);
