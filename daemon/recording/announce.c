#include "daemon/recording/announce.h"

#include "daemon/base/log.h"

#define MAX_WAITING 64

typedef struct announcement {
        ptd_announcer *announcer;
        ptd_store_entry entry;
} announcement;

/* One that ends in an instruction or an address has no full stop of its own. */
static const char *after_sentence(const char *sentence) {
        if (!sentence || !*sentence)
                return "";
        return sentence[strlen(sentence) - 1] == '.' ? " " : ". ";
}

/* summary may be NULL. */
static void write_entry(const ptd_announcer *announcer, const ptd_store_entry *entry, yajl_val summary) {
        const char *reason = ptd_json_get_string(entry->label, "reason");
        const ptd_log_fields fields = {
                .kind = entry->keep ? PTD_LOG_BUNDLE_WRITTEN : PTD_LOG_BUNDLE_TRIGGERED,
                .recording = ptd_json_get_string(entry->label, "recording"),
                .unit = ptd_json_get_string(entry->label, "unit"),
                .trigger = ptd_json_get_string(entry->label, "trigger"),
                .signature = ptd_json_get_string(entry->label, "signature"),
                .finding = ptd_json_get_string(summary, "finding"),
                .function = ptd_json_get_string(summary, "function"),
                .explanation = ptd_json_get_string(summary, "explanation"),
                .directory = announcer->housekeeping->store.path,
                .bundle = entry->name,
                .pid = (int64_t) ptd_json_get_u64(entry->label, "pid", 0),
                .signal = ptd_json_get_u64(entry->label, "signal", 0),
        };

        ptd_log_with(entry->keep ? LOG_INFO : LOG_NOTICE, &fields, "%s: %s%sWrote %s/%s (%s%s%s)",
                     fields.unit ?: fields.recording, fields.explanation ?: "",
                     after_sentence(fields.explanation), fields.directory, fields.bundle, fields.trigger,
                     reason ? ": " : "", reason ?: "");
}

void ptd_announce_requested(const ptd_announcer *announcer, const ptd_store_entry *entry) {
        write_entry(announcer, entry, NULL);
}

static void learn_callers(const announcement *a, const char *line) {
        PTD_AUTO(yajl_tree_freep) yajl_val stack = NULL;
        uint64_t addresses[PTD_SHAPE_WORDS];
        size_t count = 0;

        if (ptd_json_parse(line, &stack, NULL) < 0)
                return;
        PTD_JSON_FOREACH(slot, ptd_json_get(stack, "returnSlots"))
                if (count < PTD_ELEMENTS(addresses) && ptd_json_to_u64(slot, addresses + count) >= 0)
                        count++;
        ptd_known_crashes_learn(&a->announcer->crashes, a->entry.signature, addresses, count,
                                ptd_json_get_bool(stack, "whole"));
}

static int read_output(const announcement *a, const char *output, yajl_val *ret_summary) {
        PTD_AUTO(ptd_freep) char *first = strndup(output, strcspn(output, "\n"));

        if (!first)
                return -ENOMEM;
        learn_callers(a, output + strlen(first));
        return ptd_json_parse(first, ret_summary, NULL);
}

static void on_summary(int result, const char *output, void *userdata) {
        PTD_AUTO(ptd_freep) announcement *a = userdata;
        yajl_val summary = NULL;

        if (result == 0)
                result = read_output(a, output, &summary);
        if (result != 0)
                ptd_log(LOG_DEBUG, "Cannot summarize %s: %s", a->entry.name,
                        result < 0 ? strerror(-result) : "ptctl summary failed");

        write_entry(a->announcer, &a->entry, summary);
        if (summary)
                ptd_housekeeping_add_summary(a->announcer->housekeeping, a->entry.name, summary);
        a->announcer->n_waiting--;
        ptd_store_entry_clear(&a->entry);
}

void ptd_announce_triggered(ptd_announcer *announcer, ptd_store_entry *entry) {
        announcement *a = announcer->n_waiting < MAX_WAITING ? malloc(sizeof(*a)) : NULL;
        char path[PATH_MAX + NAME_MAX + 1];

        snprintf(path, sizeof(path), "%s/%s", announcer->housekeeping->store.path, entry->name);
        if (!a ||
            ptd_helper_run(announcer->helper,
                           (const char *[]){ "summary", "--json", "--return-slots", "--jobs=1", path, NULL },
                           -1, on_summary, a, NULL) < 0) {
                write_entry(announcer, entry, NULL);
                free(a);
                return;
        }

        *a = (announcement){ .announcer = announcer, .entry = *entry };
        entry->label = NULL;
        announcer->n_waiting++;
}
