#include "ctl/fleet/collect.h"

#include <fts.h>

#include "ctl/store/label.h"
#include "ctl/store/summary.h"
#include "lib/base/text.h"
#include "lib/control/paths.h"

PTD_DEFINE_CLEANUP(FTS, fts_close)

static bool ends_with(const char *text, const char *suffix) {
        return strlen(text) > strlen(suffix) && ptd_streq(text + strlen(text) - strlen(suffix), suffix);
}

static char *replace_suffix(const char *path, const char *old, const char *new) {
        return ptd_format("%.*s%s", (int) (strlen(path) - strlen(old)), path, new);
}

static ctl_crash from_label(const char *path, yajl_val label) {
        uint64_t time_ns = ptd_json_get_u64(label, "timeNs", 0);

        return (ctl_crash){
                .path = path,
                .host = ptd_json_get_string(label, "host"),
                .recording = ptd_json_get_string(label, "recording"),
                .unit = ptd_json_get_string(label, "unit"),
                .trigger = ptd_json_get_string(label, "trigger"),
                .signature = ptd_json_get_string(label, "signature"),
                .signal = ptd_json_get_u64(label, "signal", 0),
                .time_ns = time_ns,
                .repeats = ptd_json_get_u64(label, "repeats", 0),
                .pruned_repeats = ptd_json_get_u64(label, "prunedRepeats", 0),
                .first_ns = PTD_MIN(ptd_json_get_u64(label, "firstNs", time_ns), time_ns),
                .last_ns = PTD_MAX(ptd_json_get_u64(label, "lastNs", time_ns), time_ns),
                .summary = ptd_json_get(label, "summary"),
        };
}

static void take_from_bundle(ctl_crash *crash, const ptd_bundle *bundle) {
        crash->host = crash->host ?: bundle->host.name;
        crash->recording = crash->recording ?: bundle->recording.name;
        crash->trigger = ptd_trigger_record_kind_name(&bundle->trigger);
        crash->signal = bundle->trigger.signal;
        if (crash->time_ns == 0)
                crash->time_ns = crash->first_ns = crash->last_ns = bundle->recording.end_realtime_ns;
}

/* "ptctl record" also saves a command that ends well. */
static bool was_requested(const ptd_trigger_record *trigger) {
        if (trigger->kind == PTD_TRIGGER_EXIT)
                return trigger->signal == 0 && trigger->death.status == 0;
        return trigger->kind == PTD_TRIGGER_NONE || trigger->kind == PTD_TRIGGER_MANUAL;
}

static int add_by_analysis(ctl_crash_groups *groups, ctl_crash crash, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        PTD_AUTO(yajl_tree_freep) yajl_val summary = NULL;
        int r = ptd_bundle_open(crash.path, &bundle, err);

        if (r < 0 || was_requested(&bundle->trigger))
                return r;

        r = ptd_trace_new(PTD_STEAL(bundle), &(ptd_trace_options){ .size = sizeof(ptd_trace_options) },
                          &subject.trace, err);
        if (r >= 0)
                r = ptd_analysis_new(subject.trace, &subject.analysis, err);
        if (r >= 0)
                r = ctl_summarize(&subject, &summary, err);
        if (r < 0)
                return r;

        take_from_bundle(&crash, ptd_trace_bundle(subject.trace));
        crash.summary = summary;
        return ctl_crash_groups_add(groups, &crash) < 0 ? ptd_error_oom(err) : 0;
}

/* path is NULL if there is only the label, and label NULL if there is none. */
static int add(ctl_crash_groups *groups, const char *path, const char *label_path, yajl_val label,
               ptd_error *err) {
        ctl_crash crash = from_label(path ?: label_path, label);

        crash.only_label = !path;
        if (ptd_trigger_kind_from_name(crash.trigger) == PTD_TRIGGER_MANUAL)
                return 0;
        if (!crash.summary && path)
                return add_by_analysis(groups, crash, err);
        return ctl_crash_groups_add(groups, &crash) < 0 ? ptd_error_oom(err) : 0;
}

/* beside may be NULL. A bundle whose label is damaged is judged without it. */
static int add_bundle(ctl_crash_groups *groups, const char *path, const char *beside, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val label = NULL;

        if (!beside || ctl_label_read(beside, &label) < 0)
                ctl_label_read(path, &label);
        return add(groups, path, NULL, label, err);
}

static int add_packed(ctl_crash_groups *groups, const char *path, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *beside = replace_suffix(path, CTL_PACKED_SUFFIX, PTD_STORE_LABEL);

        return beside ? add_bundle(groups, path, beside, err) : ptd_error_oom(err);
}

static int add_label(ctl_crash_groups *groups, const FTSENT *entry, ptd_error *err) {
        PTD_AUTO(ptd_freep)
        char *packed = replace_suffix(entry->fts_path, PTD_STORE_LABEL, CTL_PACKED_SUFFIX);
        PTD_AUTO(yajl_tree_freep) yajl_val label = NULL;
        int r;

        if (!packed)
                return ptd_error_oom(err);
        /* The walk comes to that as well. */
        if (entry->fts_level > FTS_ROOTLEVEL && access(packed, F_OK) == 0)
                return 0;

        r = ctl_label_read(entry->fts_path, &label);
        if (r < 0)
                return ptd_error_set(err, r, "%s", r == -EBADMSG ? "it is damaged" : strerror(-r));
        return add(groups, NULL, entry->fts_path, label, err);
}

static bool is_bundle(const char *directory) {
        PTD_AUTO(ptd_freep) char *description = ptd_format("%s/" PTD_BUNDLE_DESCRIPTION, directory);

        return description && access(description, F_OK) == 0;
}

/* The store's own folders, what is still being written, and the link to a bundle that is there anyway. */
static bool is_passed_over(const FTSENT *entry) {
        return entry->fts_level > FTS_ROOTLEVEL &&
               (entry->fts_name[0] == '.' || (ptd_streq(entry->fts_name, PTD_STORE_LAST) &&
                                              readlink(entry->fts_path, &(char){ 0 }, 1) >= 0));
}

static int visit(ctl_crash_groups *groups, FTS *walk, FTSENT *entry, ptd_error *err) {
        if (is_passed_over(entry))
                return fts_set(walk, entry, FTS_SKIP);

        switch (entry->fts_info) {
        case FTS_D:
                if (!is_bundle(entry->fts_path))
                        return 0;
                fts_set(walk, entry, FTS_SKIP);
                return add_bundle(groups, entry->fts_path, NULL, err);
        case FTS_F:
                if (ends_with(entry->fts_path, CTL_PACKED_SUFFIX))
                        return add_packed(groups, entry->fts_path, err);
                if (ends_with(entry->fts_path, PTD_STORE_LABEL))
                        return add_label(groups, entry, err);
                return entry->fts_level == FTS_ROOTLEVEL ? add_bundle(groups, entry->fts_path, NULL, err)
                                                         : 0;
        case FTS_DNR:
        case FTS_NS:
        case FTS_ERR:
                return ptd_error_set(err, -entry->fts_errno, "%m%s",
                                     entry->fts_errno == EACCES ? "; use sudo, or join the group ptd" : "");
        default:
                return 0;
        }
}

int ctl_collect_crashes(char *const *paths, ctl_crash_groups *groups, uint64_t *n_unreadable,
                        ptd_error *err) {
        PTD_AUTO(fts_closep) FTS *walk = fts_open(paths, FTS_LOGICAL, NULL);
        FTSENT *entry;

        while (walk && (errno = 0, entry = fts_read(walk))) {
                ptd_error why;
                int r = visit(groups, walk, entry, &why);

                if (r >= 0)
                        continue;
                if (r == -ENOMEM || entry->fts_level == FTS_ROOTLEVEL)
                        return ptd_error_set(err, r, "Cannot read %s: %s", entry->fts_path, why.message);
                /* The daemon may have pruned it meanwhile. */
                if (access(entry->fts_path, F_OK) < 0 && errno == ENOENT)
                        continue;
                ctl_warn("Left out %s: %s", entry->fts_path, why.message);
                ++*n_unreadable;
        }
        return errno == 0 ? 0 : ptd_error_set(err, ptd_errno(), "Cannot look for bundles: %m");
}
