#include "lib/convert/export/wait-list.h"

#include <zlib.h>

#include "lib/base/text.h"

typedef struct ptd_listed_wait {
        char *cause, *details;
        int64_t other_tid;
} ptd_listed_wait;

void ptd_wait_list_clear(ptd_wait_list *list) {
        PTD_FOREACH(wait, list->waits, list->count) {
                free(wait->cause);
                free(wait->details);
        }
        free(list->waits);
        ptd_map_clear(&list->by_hash);
}

static uint64_t hash_text(const char *text) {
        return crc32_z(0, (const uint8_t *) text, strlen(text));
}

/* Where two hashes collide, the wait is listed again, which does no harm. */
int ptd_wait_list_add(ptd_wait_list *list, const ptd_slice_wait *wait, uint64_t *ret_number) {
        const char *cause = wait->cause.text, *call = wait->system_call.text, *outcome = wait->outcome.text;
        ptd_phrase details = ptd_phrase_format("%s%s%s%s", call[0] ? "in " : "", call,
                                               call[0] && outcome[0] ? ", " : "", outcome);
        ptd_map_entry *entry =
                ptd_map_ensure(&list->by_hash, hash_text(cause) << 32 | hash_text(details.text));
        ptd_listed_wait *listed;

        if (!entry)
                return -ENOMEM;
        listed = entry->number != 0 ? list->waits + entry->number - 1 : NULL;
        if (!listed || !ptd_streq(listed->cause, cause) || !ptd_streq(listed->details, details.text)) {
                listed = PTD_APPEND(list->waits, list->count);
                if (!listed)
                        return -ENOMEM;
                *listed = (ptd_listed_wait){ strdup(cause), strdup(details.text),
                                             wait->wait.other ? wait->wait.other_tid : 0 };
                if (!listed->cause || !listed->details)
                        return -ENOMEM;
                entry->number = list->count;
        }
        *ret_number = entry->number;
        return 0;
}

void ptd_wait_list_describe(const ptd_wait_list *list, ptd_json *json, const char *key) {
        ptd_json_begin_array(json, key);
        PTD_FOREACH(wait, list->waits, list->count) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "cause", PTD_ESCAPED(wait->cause));
                ptd_json_string(json, "details", PTD_ESCAPED(wait->details));
                ptd_json_i64(json, "otherTid", wait->other_tid);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}
