/* drill allocation|call|kill start|snapshot TARGET DAEMON_COMMAND...
 *
 * Makes a request again and again, with the fault one step later each time, until it gets through untouched.
 * After each, the daemon must hold what it held before, and a bundle must be whole or absent. */
#include <glob.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/stage.h"
#include "lib/bundle/bundle.h"
#include "tests/control/rig.h"
#include "tests/control/tracer.h"

#define BUNDLE "drilled"
#define BUNDLE_PATH RIG_STORE "/" BUNDLE
#define DRAFT_POLLS 3000
#define DRAFT_POLL_USEC 10000

typedef struct drill {
        rig rig;
        const char *fault;
        bool snapshots;
        countdown *countdown;
        rig_usage usage; /* between requests */
} drill;

static void require_file(const ptd_checksum *expected) {
        PTD_AUTO(ptd_blob_clear) ptd_blob blob = { 0 };
        uint32_t crc32;
        char path[4096];

        snprintf(path, sizeof(path), BUNDLE_PATH "/%s", expected->path);
        if (ptd_blob_map(&blob, AT_FDCWD, path) < 0 || ptd_blob_checksum(&blob, &crc32) < 0 ||
            blob.size != expected->size || crc32 != expected->crc32)
                rig_fail("%s is damaged", path);
}

static void require_whole_bundle(void) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        ptd_error err;

        if (ptd_bundle_open(BUNDLE_PATH, &bundle, &err) < 0)
                rig_fail("%s", err.message);
        if (bundle->n_checksums == 0)
                rig_fail("The bundle has no files");
        if (access(BUNDLE_PATH "/.ptd-label.json", F_OK) < 0)
                rig_fail("The bundle has no label, so it would never be pruned");
        PTD_FOREACH(checksum, bundle->checksums, bundle->n_checksums)
                require_file(checksum);
}

/* A new daemon mends the link "last" in the background, and its draft has such a name for a moment. */
static void require_nothing_partial(void) {
        glob_t found;

        for (int i = 0; glob(RIG_STORE "/" PTD_STAGE_PREFIX "*", 0, NULL, &found) == 0; i++) {
                if (i == DRAFT_POLLS)
                        rig_fail("%s was left behind", found.gl_pathv[0]);
                globfree(&found);
                usleep(DRAFT_POLL_USEC);
        }
}

/* result is the request's. If the connection broke, the caller was promised nothing either way. */
static void check_store(drill *d, int result) {
        bool exists = access(BUNDLE_PATH, F_OK) == 0;

        if ((result >= 0 && !exists) || (result == -EREMOTEIO && exists))
                rig_fail("The reply and the store disagree on whether there is a bundle");
        require_nothing_partial();

        if (exists) {
                require_whole_bundle();
                rig_require(&d->rig, rig_remove(&d->rig, BUNDLE));
        }
}

static int request(drill *d) {
        return d->snapshots ? rig_snapshot(&d->rig, BUNDLE) : rig_start(&d->rig);
}

static void recover(drill *d, int result) {
        /* Also where the connection survived, since each may make only so many requests a second. */
        rig_reconnect(&d->rig);
        if (!d->snapshots && result != -EREMOTEIO)
                rig_require(&d->rig, rig_stop(&d->rig));
        rig_require_usage(&d->rig, &d->usage);
        if (d->snapshots)
                check_store(d, result);
}

/* Returns whether the request got as far as the step. */
static bool run_step(drill *d, long step, unsigned *n_failures) {
        bool kills = ptd_streq(d->fault, "kill"), reached;
        pid_t tracer = 0;
        int result;

        d->countdown->victim[0] = '\0';
        d->countdown->left = step;
        if (!ptd_streq(d->fault, "allocation"))
                tracer = tracer_start(d->rig.daemon, d->countdown, kills);

        result = request(d);

        reached = atomic_exchange(&d->countdown->left, 0) <= 0;
        if (tracer > 0) {
                /* One that got there exits by itself, once the fault is in. */
                if (!reached)
                        kill(tracer, SIGKILL);
                waitpid(tracer, NULL, 0);
        }

        snprintf(rig_context, sizeof(rig_context), "Step %ld, %s: ", step, d->countdown->victim);
        if (!reached)
                rig_require(&d->rig, result);
        if (reached && kills) {
                waitpid(d->rig.daemon, NULL, 0);
                rig_start_daemon(&d->rig);
        }
        recover(d, result);
        *n_failures += result < 0;
        return reached;
}

int main(int argc, char **argv) {
        unsigned n_failures = 0;
        long step = 1;
        drill d;

        if (argc < 5)
                rig_fail("Usage: drill allocation|call|kill start|snapshot TARGET DAEMON_COMMAND...");

        d = (drill){
                .rig = { .target = argv[3], .command = argv + 4 },
                .fault = argv[1],
                .snapshots = ptd_streq(argv[2], "snapshot"),
                .countdown = countdown_map("countdown"),
        };
        if (!d.countdown || setenv(COUNTDOWN_VARIABLE, "countdown", 1) < 0)
                rig_fail("Cannot make the countdown");

        /* The first request opens what the daemon keeps for good. */
        rig_start_daemon(&d.rig);
        if (d.snapshots)
                rig_require(&d.rig, rig_start(&d.rig));
        rig_require(&d.rig, request(&d));
        rig_require(&d.rig, d.snapshots ? rig_remove(&d.rig, BUNDLE) : rig_stop(&d.rig));
        d.usage = rig_measure(&d.rig);

        while (run_step(&d, step, &n_failures))
                step++;

        rig_context[0] = '\0';
        rig_stop_daemon(&d.rig);
        if (n_failures == 0)
                rig_fail("No fault had any effect");
        printf("%ld steps, of which %u made the request fail\n", step - 1, n_failures);
        return EXIT_SUCCESS;
}
