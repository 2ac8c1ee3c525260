#include "lib/bundle/trigger-kind.h"

#include <string.h>

const ptd_trigger_class ptd_trigger_classes[PTD_TRIGGER_UNKNOWN + 1] = {
        [PTD_TRIGGER_NONE] = { .headline = "Snapshot on request" },
        [PTD_TRIGGER_MANUAL] = { .name = "manual", .headline = "Snapshot on request", .requestable = true },
        [PTD_TRIGGER_EXIT] = { .name = "exit",
                               .headline = "The command ended",
                               .armed_by = PTD_TRIGGER_EXIT,
                               .requestable = true },
        [PTD_TRIGGER_CRASH] = { .name = "crash", .armed_by = PTD_TRIGGER_CRASH },
        [PTD_TRIGGER_OOM] = { .name = "oom",
                              .headline = "Killed for lack of memory",
                              .armed_by = PTD_TRIGGER_CRASH },
        [PTD_TRIGGER_FUNCTION] = { .name = "function",
                                   .headline = "A watched function was reached",
                                   .armed_by = PTD_TRIGGER_FUNCTION,
                                   .has_argument = true },
        [PTD_TRIGGER_SLOW] = { .name = "slow",
                               .headline = "A call was slow",
                               .armed_by = PTD_TRIGGER_SLOW,
                               .has_argument = true },
        [PTD_TRIGGER_PROGRAM] = { .name = "program",
                                  .headline = "The program asked for a snapshot",
                                  .armed_by = PTD_TRIGGER_PROGRAM },
        [PTD_TRIGGER_UNKNOWN] = { .name = "unknown" },
};

ptd_trigger_kind ptd_trigger_kind_from_name(const char *name) {
        ptd_trigger_kind kind = PTD_TRIGGER_NONE + 1;

        if (!name)
                return PTD_TRIGGER_NONE;
        while (kind < PTD_TRIGGER_UNKNOWN && strcmp(name, ptd_trigger_kind_name(kind)) != 0)
                kind++;
        return kind;
}

ptd_trigger_kind ptd_trigger_kind_parse(const char *text, const char **ret_argument) {
        size_t length = strcspn(text, ":");

        *ret_argument = text[length] && text[length + 1] ? text + length + 1 : NULL;
        for (ptd_trigger_kind kind = PTD_TRIGGER_NONE + 1; kind < PTD_TRIGGER_UNKNOWN; kind++) {
                const ptd_trigger_class *class = &ptd_trigger_classes[kind];

                if (ptd_trigger_kind_can_be_armed(kind) && strlen(class->name) == length &&
                    strncasecmp(text, class->name, length) == 0 &&
                    (class->has_argument ? *ret_argument != NULL : text[length] == '\0'))
                        return kind;
        }
        return PTD_TRIGGER_UNKNOWN;
}
