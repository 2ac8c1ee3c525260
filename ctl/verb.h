/* A verb of ptctl. Each has one file, which describes it with CTL_VERB; the parser, the help, the manual
 * page and the completions all follow from that description. */
#pragma once

#include "lib/base/error.h"

typedef enum ctl_option_type {
        CTL_FLAG,     /* bool */
        CTL_STRING,   /* const char * */
        CTL_STRINGS,  /* ctl_strings; the option may be repeated */
        CTL_NUMBER,   /* ctl_number */
        CTL_SIZE,     /* ctl_number, in bytes */
        CTL_DURATION, /* ctl_number, in nanoseconds */
        CTL_CHOICE,   /* ctl_number: the index among the words of the placeholder, "fast|libipt" */
        CTL_INCLUDE,  /* another table of options */
} ctl_option_type;

typedef struct ctl_number {
        bool given;
        uint64_t value;
} ctl_number;

typedef struct ctl_strings {
        const char **items;
        size_t count;
} ctl_strings;

/* A table of options ends with { 0 }. */
typedef struct ctl_option {
        const char *name; /* "last", or "output,o" with a short form */
        ctl_option_type type;
        const void *target;      /* the variable that receives the value */
        const char *placeholder; /* "N"; NULL for a flag */
        const char *help;
} ctl_option;

#define CTL_OPTIONS_FROM(table) \
        { "", CTL_INCLUDE, (table), NULL, NULL }

typedef enum ctl_group {
        CTL_GROUP_RECORD, /* start, stop, snapshot, ... */
        CTL_GROUP_MANAGE, /* list, rm, watch, metrics, ... */
        CTL_GROUP_READ,   /* why, info, decode, ... */
        CTL_GROUP_CONVERT,
} ctl_group;

typedef struct ctl_verb {
        const char *name;
        ctl_group group;
        int rank;                /* its place in the group's list */
        const char *operands;    /* "BUNDLE"; NULL if it takes none */
        const char *summary;     /* one line, without a full stop */
        const char *description; /* more for the help, or NULL */
        const char *example;     /* a whole command line */
        const ctl_option *options;
        int min_operands, max_operands;
        bool takes_command; /* options end at the first operand, and any number of operands may follow */
        /* Gets the operands, ended by NULL. Returns an exit status, or a negative errno with err set. */
        int (*run)(char **operands, ptd_error *err);
} ctl_verb;

/* CTL_VERB(info) = { .name = "info", ... }; */
#define CTL_VERB(id)                                                                               \
        static const ctl_verb verb_##id;                                                           \
        static const ctl_verb *const entry_##id __attribute__((used, section("ctl_verb_table"))) = \
                &verb_##id;                                                                        \
        static const ctl_verb verb_##id

/* The options that every verb takes. */
typedef struct ctl_common_options {
        bool json;
        bool no_pager;
        const char *socket; /* from --socket, $PTD_SOCKET or the default */
} ctl_common_options;

extern ctl_common_options ctl_common;

/* A failure that exits with status 2. No system call that ptctl makes returns this errno. */
#define CTL_EUSAGE EDOTDOT
#define ctl_usage_error(err, ...) ptd_error_set((err), -CTL_EUSAGE, __VA_ARGS__)
