#include "daemon/capture/source/sharing.h"
#include "tests/unit/unit.h"

#define MAX_TARGETS 4

static ptd_target parse_target(char *word) {
        static pid_t pid = 7;

        if (ptd_streq(word, "all"))
                return (ptd_target){ .kind = PTD_TARGET_ALL };
        if (word[0] == '/')
                return (ptd_target){ .kind = PTD_TARGET_CGROUP, .cgroup = word };
        return (ptd_target){ .kind = PTD_TARGET_PROCESS,
                             .pids = { &pid, 1 },
                             .cgroup = word + strlen("pid") };
}

/* Targets are "all", a cgroup, or "pid" with its cgroup; a leading "-" pauses one. Each has one thread. In
 * the result a digit is a lender's index, and "!" marks rings that trace others too. */
static void check_shares(const char *targets_text, size_t max_threads, const char *expected) {
        static const char *const names[] = { "none", "cpus", "tasks" };
        PTD_AUTO(ptd_freep) char *text = strdup(targets_text);
        ptd_share shares[MAX_TARGETS];
        ptd_target targets[MAX_TARGETS];
        char result[256] = "", *at = result, *state;
        size_t count = 0;

        for (char *word = strtok_r(text, " ", &state); word; word = strtok_r(NULL, " ", &state), count++) {
                targets[count] = parse_target(word + (word[0] == '-'));
                shares[count] =
                        (ptd_share){ .target = &targets[count], .paused = word[0] == '-', .n_threads = 1 };
        }
        CHECK_EQUAL(ptd_shares_decide(shares, count, max_threads), 0);
        PTD_FOREACH(share, shares, count) {
                if (share->tracing == PTD_TRACING_BORROWED)
                        at += sprintf(at, " %zu", share->lender);
                else
                        at += sprintf(at, " %s", names[share->tracing]);
                at += sprintf(at, "%s%s", share->cgroup ?: "", share->foreign ? "!" : "");
                free(share->cgroup);
        }
        CHECK_STRING(result + 1, expected);
}

TEST(unrelated_recordings_have_rings_of_their_own) {
        check_shares("/s/a", 9, "cpus/s/a");
        check_shares("/s/a /s/b /s/ab", 9, "tasks/s/a tasks/s/b tasks/s/ab");
        check_shares("/s/a -/s/b", 9, "tasks/s/a tasks/s/b");
        check_shares("pid/s/a", 9, "tasks/s/a");
}

TEST(a_recording_within_another_reads_the_widest) {
        check_shares("/s/a /s/a", 9, "cpus/s/a 0/s/a");
        check_shares("/s/a/x /s/a /s", 9, "2/s! 2/s! cpus/s");
        check_shares("/s/a all /s/b", 9, "1! cpus 1!");
        check_shares("pid/s/a /s/a /s/b", 9, "1/s/a! tasks/s/a tasks/s/b");
}

TEST(a_paused_recording_steps_out_of_shared_rings) {
        check_shares("-/s/a /s", 9, "none/s/a cpus/s");
        check_shares("/s/a /s/b -all", 9, "tasks/s/a tasks/s/b none");
        check_shares("-/s/a -/s/a", 9, "none/s/a none/s/a");
}

TEST(too_many_threads_share_the_rings_of_a_common_cgroup) {
        check_shares("/s/a /s/b", 2, "tasks/s/a tasks/s/b");
        check_shares("-/t /s/a /s/b", 2, "none/t cpus/s! 1/s!");
        check_shares("pid/s/a", 0, "cpus/s/a!");
}
