/* What can set off a snapshot. Bundles, the store, the protocol and ptd.conf spell a kind by its name. */
#pragma once

#include <stdbool.h>

typedef enum ptd_trigger_kind {
        PTD_TRIGGER_NONE, /* as in an imported bundle */
        PTD_TRIGGER_MANUAL,
        PTD_TRIGGER_EXIT,
        PTD_TRIGGER_CRASH,
        PTD_TRIGGER_OOM,
        PTD_TRIGGER_FUNCTION,
        PTD_TRIGGER_SLOW,
        PTD_TRIGGER_PROGRAM,
        PTD_TRIGGER_UNKNOWN, /* a name that this release does not know */
} ptd_trigger_kind;

typedef struct ptd_trigger_class {
        const char *name;
        const char *headline; /* of a report */
        /* The word after --on that brings such snapshots. A kind that names itself here can be given. */
        ptd_trigger_kind armed_by;
        bool has_argument; /* follows the name and a colon */
        bool requestable;  /* a client may call its snapshot so */
} ptd_trigger_class;

extern const ptd_trigger_class ptd_trigger_classes[PTD_TRIGGER_UNKNOWN + 1];

/* NULL for PTD_TRIGGER_NONE. */
static inline const char *ptd_trigger_kind_name(ptd_trigger_kind kind) {
        return ptd_trigger_classes[kind].name;
}

static inline bool ptd_trigger_kind_can_be_armed(ptd_trigger_kind kind) {
        return kind != PTD_TRIGGER_NONE && ptd_trigger_classes[kind].armed_by == kind;
}

/* For a name as ptd writes it. NULL gives PTD_TRIGGER_NONE. */
ptd_trigger_kind ptd_trigger_kind_from_name(const char *name);
/* For what a user puts after --on, such as "Crash" or "function:main". *ret_argument points behind the
 * colon, or is NULL. Returns PTD_TRIGGER_UNKNOWN for what cannot be armed. */
ptd_trigger_kind ptd_trigger_kind_parse(const char *text, const char **ret_argument);
