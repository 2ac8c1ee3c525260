#include "ctl/fleet/groups.h"

#include <inttypes.h>
#include <search.h>

#include "lib/base/array.h"
#include "lib/base/text.h"

/* A foreign label must not make the sums wrap. */
#define MAX_REPEATS UINT32_MAX

/* One bundle's part in a count. */
typedef struct ctl_tally {
        char *series; /* its host, recording and signature, among which the daemon passes counts on */
        uint64_t time_ns, first_ns, last_ns;
        uint64_t count;
        bool is_heir; /* of pruned bundles */
        ctl_crash_group *group;
} ctl_tally;

static int add_name(ctl_name_set *set, const char *name) {
        size_t low = 0, high = set->count;
        char *copy;

        if (!name)
                return 0;
        while (low < high) {
                size_t middle = low + (high - low) / 2;
                int order = strcmp(set->names[middle], name);

                if (order == 0)
                        return 0;
                if (order < 0)
                        low = middle + 1;
                else
                        high = middle;
        }

        copy = strdup(name);
        if (!copy || !PTD_APPEND(set->names, set->count)) {
                free(copy);
                return -ENOMEM;
        }
        memmove(set->names + low + 1, set->names + low, (set->count - 1 - low) * sizeof(char *));
        set->names[low] = copy;
        return 0;
}

static void group_free(void *pointer) {
        ctl_crash_group *group = pointer;

        PTD_FOREACH(set, group->traits, CTL_N_TRAITS) {
                PTD_FOREACH(name, set->names, set->count)
                        free(*name);
                free(set->names);
        }
        yajl_tree_free(group->example.summary);
        free(group->example.path);
        free(group->trigger);
        free(group->key);
        free(group);
}
PTD_DEFINE_CLEANUP(ctl_crash_group, group_free)

const char *ctl_summary_frame(yajl_val summary, size_t depth) {
        yajl_val stack = ptd_json_get(summary, "stack");

        if (!YAJL_IS_ARRAY(stack) || depth >= stack->u.array.len)
                return NULL;
        return YAJL_GET_STRING(stack->u.array.values[depth]);
}

/* Every program has a main(), and without a stack only the daemon can tell crashes apart. */
static const char *tie_breaker(const ctl_crash *crash) {
        const char *top = ctl_summary_frame(crash->summary, 0);

        if (!top)
                return crash->signature ?: crash->recording ?: "";
        if (ptd_streq(top, "main") || ptd_streq(top, "main.main"))
                return basename(ptd_json_get_string(crash->summary, "program") ?: "");
        return "";
}

static char *make_key(const ctl_crash *crash, size_t depth) {
        char *key = NULL;
        size_t size;
        FILE *file = open_memstream(&key, &size);

        if (!file)
                return NULL;
        fprintf(file, "%s\n%" PRIu64 "\n%s", crash->trigger ?: "", crash->signal, tie_breaker(crash));
        for (size_t i = 0; i < depth; i++)
                fprintf(file, "\n%s", ctl_summary_frame(crash->summary, i) ?: "");
        if (fclose(file) != 0)
                free(PTD_STEAL(key));
        return key;
}

static int compare_keys(const void *left, const void *right) {
        const ctl_crash_group *a = left, *b = right;

        return strcmp(a->key, b->key);
}

static ctl_crash_group *ensure_group(ctl_crash_groups *groups, const ctl_crash *crash) {
        PTD_AUTO(group_freep) ctl_crash_group *group = calloc(1, sizeof(*group));
        ctl_crash_group **found, **place;

        if (!group)
                return NULL;
        group->signal = crash->signal;
        group->key = make_key(crash, groups->depth);
        if (!group->key || ptd_set_string(&group->trigger, crash->trigger) < 0)
                return NULL;
        found = tsearch(group, &groups->by_key, compare_keys);
        if (!found || *found != group)
                return found ? *found : NULL;

        /* The tree owns it now. */
        group = NULL;
        place = PTD_APPEND(groups->groups, groups->n_groups); /* NOLINT(bugprone-sizeof-expression) */
        return place ? (*place = *found) : NULL;
}

/* One that can be opened is better than a newer one that cannot. */
static int offer_example(ctl_crash_group *group, const ctl_crash *crash) {
        if (group->example.path && (PTD_COMPARE(group->example.only_label, crash->only_label)
                                            ?: PTD_COMPARE(crash->time_ns, group->example.time_ns)
                                            ?: strcmp(group->example.path, crash->path)) <= 0)
                return 0;

        group->example.only_label = crash->only_label;
        group->example.time_ns = crash->time_ns;
        yajl_tree_free(PTD_STEAL(group->example.summary));
        return ptd_set_string(&group->example.path, crash->path)
                       ?: ptd_json_copy(crash->summary, &group->example.summary);
}

int ctl_crash_groups_add(ctl_crash_groups *groups, const ctl_crash *crash) {
        const char *const traits[CTL_N_TRAITS] = {
                [CTL_TRAIT_SERVICE] = crash->unit ?: crash->recording,
                [CTL_TRAIT_PROGRAM] = ptd_json_get_string(crash->summary, "program"),
                [CTL_TRAIT_HOST] = crash->host,
                [CTL_TRAIT_BUILD] = ptd_json_get_string(crash->summary, "buildId"),
                [CTL_TRAIT_SIGNATURE] = crash->signature,
        };
        ctl_crash_group *group = ensure_group(groups, crash);
        ctl_tally *tally = group ? PTD_APPEND(groups->tallies, groups->n_tallies) : NULL;

        if (!tally)
                return -ENOMEM;
        *tally = (ctl_tally){
                .series = ptd_format("%s\n%s\n%s", crash->host ?: "", crash->recording ?: "",
                                     crash->signature ?: ""),
                .time_ns = crash->time_ns,
                .first_ns = crash->first_ns,
                .last_ns = crash->last_ns,
                .count = 1 + PTD_MIN(crash->repeats, MAX_REPEATS) +
                         PTD_MIN(crash->pruned_repeats, MAX_REPEATS),
                .is_heir = crash->pruned_repeats > 0,
                .group = group,
        };
        if (!tally->series)
                return -ENOMEM;

        group->n_bundles++;
        group->first_ns = PTD_MIN(group->first_ns ?: crash->first_ns, crash->first_ns ?: group->first_ns);
        group->last_ns = PTD_MAX(group->last_ns, crash->last_ns);
        for (size_t i = 0; i < CTL_N_TRAITS; i++)
                if (add_name(&group->traits[i], traits[i]) < 0)
                        return -ENOMEM;
        return offer_example(group, crash);
}

/* Of a bundle's copies, the one with the latest label comes first. */
static int compare_times(const void *left, const void *right) {
        const ctl_tally *a = left, *b = right;

        return strcmp(a->series, b->series) ?: PTD_COMPARE(a->time_ns, b->time_ns) ?: PTD_COMPARE(b->count, a->count);
}

/* An heir comes before the bundles that it stands for. */
static int compare_spans(const void *left, const void *right) {
        const ctl_tally *a = left, *b = right;

        return strcmp(a->series, b->series)
                       ?: PTD_COMPARE(a->first_ns, b->first_ns)
                       ?: PTD_COMPARE(b->last_ns, a->last_ns) ?: PTD_COMPARE(b->count, a->count);
}

static int compare_groups(const void *left, const void *right) {
        const ctl_crash_group *a = *(ctl_crash_group *const *) left, *b = *(ctl_crash_group *const *) right;

        return PTD_COMPARE(b->count, a->count) ?: PTD_COMPARE(b->last_ns, a->last_ns) ?: strcmp(a->key, b->key);
}

static void discount_copies(ctl_crash_groups *groups) {
        PTD_SORT(groups->tallies, groups->n_tallies, compare_times);
        for (size_t i = 1; i < groups->n_tallies; i++) {
                ctl_tally *tally = groups->tallies + i;

                if (tally->time_ns != 0 && tally->time_ns == tally[-1].time_ns &&
                    ptd_streq(tally->series, tally[-1].series)) {
                        tally->count = 0;
                        groups->n_copies++;
                }
        }
}

/* A pruned bundle's count passes to its neighbour in the series, so an heir stands for all within its span.
 * Those may have been shipped before they were pruned. Each takes its own crash back, since its stack can
 * differ from the heir's. */
static void discount_pruned(ctl_crash_groups *groups) {
        ctl_tally *heir = NULL;

        PTD_SORT(groups->tallies, groups->n_tallies, compare_spans);
        PTD_FOREACH(tally, groups->tallies, groups->n_tallies) {
                if (tally->count == 0)
                        continue;
                if (heir && ptd_streq(heir->series, tally->series) && tally->time_ns <= heir->last_ns) {
                        tally->count = PTD_MIN(heir->count - 1, 1);
                        heir->count -= tally->count;
                } else {
                        heir = tally->is_heir ? tally : NULL;
                }
        }
}

void ctl_crash_groups_finish(ctl_crash_groups *groups) {
        discount_copies(groups);
        discount_pruned(groups);
        PTD_FOREACH(tally, groups->tallies, groups->n_tallies) {
                tally->group->count += tally->count;
                groups->n_crashes += tally->count;
        }
        PTD_SORT(groups->groups, groups->n_groups, compare_groups); /* NOLINT(bugprone-sizeof-expression) */
}

void ctl_crash_groups_clear(ctl_crash_groups *groups) {
        PTD_FOREACH(tally, groups->tallies, groups->n_tallies)
                free(tally->series);
        free(groups->tallies);
        free(groups->groups);
        tdestroy(groups->by_key, group_free);
}
