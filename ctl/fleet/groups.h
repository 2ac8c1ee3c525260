/* Crashes, grouped by the top of their stacks and counted once each. */
#pragma once

#include "lib/base/json.h"

/* What one bundle says. Any pointer but path may be NULL, and times are since 1970. */
typedef struct ctl_crash {
        const char *path;
        bool only_label; /* path is a label whose bundle is elsewhere */
        const char *host, *recording, *unit, *trigger, *signature;
        uint64_t signal;
        uint64_t time_ns;
        uint64_t repeats, pruned_repeats; /* the others that it stands for */
        uint64_t first_ns, last_ns;       /* of all those, and itself */
        yajl_val summary;
} ctl_crash;

/* Sorted, and each once. */
typedef struct ctl_name_set {
        char **names;
        size_t count;
} ctl_name_set;

typedef enum ctl_trait {
        CTL_TRAIT_SERVICE,
        CTL_TRAIT_PROGRAM,
        CTL_TRAIT_HOST,
        CTL_TRAIT_BUILD,
        CTL_TRAIT_SIGNATURE,
        CTL_N_TRAITS,
} ctl_trait;

typedef struct ctl_crash_group {
        char *key;
        char *trigger;
        uint64_t signal;
        uint64_t count, n_bundles;
        uint64_t first_ns, last_ns;
        ctl_name_set traits[CTL_N_TRAITS];

        struct {
                char *path;
                bool only_label;
                uint64_t time_ns;
                yajl_val summary;
        } example; /* the newest */
} ctl_crash_group;

/* Zeroed is empty. */
typedef struct ctl_crash_groups {
        size_t depth; /* how many frames must agree */
        ctl_crash_group **groups;
        size_t n_groups;
        uint64_t n_crashes, n_copies;

        void *by_key;
        struct ctl_tally *tallies;
        size_t n_tallies;
} ctl_crash_groups;

/* Copies what it needs. Fails only for lack of memory. */
int ctl_crash_groups_add(ctl_crash_groups *groups, const ctl_crash *crash);
/* Call it once, after the last crash. Works out the counts, and puts the largest group first. */
void ctl_crash_groups_finish(ctl_crash_groups *groups);
void ctl_crash_groups_clear(ctl_crash_groups *groups);

/* The name in the summary's stack at that depth, or NULL. */
const char *ctl_summary_frame(yajl_val summary, size_t depth);
