#include "lib/bundle/trigger-record.h"

#include "lib/base/macro.h"

#define STRINGS(t)                                                                                     \
        {                                                                                              \
                &(t)->unknown_kind, &(t)->reason, &(t)->sender.name, &(t)->panic, &(t)->core_dump,     \
                        &(t)->core.path, &(t)->core.handler, &(t)->core.executable, &(t)->core.boot_id \
        }

void ptd_trigger_record_clear(ptd_trigger_record *trigger) {
        char **strings[] = STRINGS(trigger);

        for (size_t i = 0; i < PTD_ELEMENTS(strings); i++)
                free(*strings[i]);
        *trigger = (ptd_trigger_record){ 0 };
}

int ptd_trigger_record_copy(ptd_trigger_record *to, const ptd_trigger_record *from) {
        char **strings[] = STRINGS(to);
        bool failed = false;

        ptd_trigger_record_clear(to);
        *to = *from;
        to->shape = NULL;
        for (size_t i = 0; i < PTD_ELEMENTS(strings); i++)
                if (*strings[i] && !(*strings[i] = strdup(*strings[i])))
                        failed = true;
        if (failed)
                ptd_trigger_record_clear(to);
        return failed ? -ENOMEM : 0;
}
