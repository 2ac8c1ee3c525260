#include <poll.h>
#include <sys/inotify.h>
#include <sys/utsname.h>
#include <time.h>

#include "ctl/control/request.h"
#include "ctl/control/store.h"
#include "ctl/fleet/spool.h"
#include "lib/control/program.h"

/* Lets a bundle's summary arrive, and a crash loop's counts add up. */
#define SETTLE_SECONDS 2
#define FIRST_RETRY_NS (2 * PTD_NS_PER_SEC)
#define LAST_RETRY_NS (300 * PTD_NS_PER_SEC)

static const char *store_option, *spool_option;
static bool follow;

typedef struct shipper {
        ctl_spool spool;
        char *store, *destination;
        uint64_t n_shipped;
        uint64_t retry_interval_ns, retry_at_ns; /* 0 unless sending has failed */
} shipper;

static void shipper_clear(shipper *s) {
        ctl_spool_close(&s->spool);
        free(s->destination);
        free(s->store);
}

/* rclone removes a file once its size, and its checksum if the destination has any, is right there. A file
 * of that name which is there already may be half of an earlier try or an older label, so it is replaced. */
static int run_rclone(const shipper *s, int names_fd, ptd_error *err) {
        const char *const arguments[] = {
                "rclone",      "move", "--files-from-raw=-", "--no-traverse", "--ignore-times",
                "--retries=1", "--",   s->spool.outbox,      s->destination,  NULL
        };
        PTD_AUTO(ptd_freep) char *output = NULL;
        int r = ptd_run_program(arguments, &(ptd_run_options){ .input_fd = names_fd, .cancel_fd = -1 },
                                &output);

        return r < 0 ? ptd_error_set(err, r, "Cannot run rclone: %m%s", r == -ENOENT ? "; install it" : "")
                     : 0;
}

static void report(const shipper *s, const char *name) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ctl_common.json ? ptd_json_new(stdout, false) : NULL;
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s", s->destination, name);
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "path", path);
        ptd_json_end_object(json);
        if (ctl_common.json)
                ptd_json_finish(json);
        else
                printf("Shipped %s\n", PTD_ESCAPED(path));
        fflush(stdout);
}

/* What has arrived is what rclone has taken out of the outbox. */
static int check_arrivals(shipper *s, ctl_parcel_kind kind, FILE *names, ptd_error *err) {
        char name[NAME_MAX + 2], path[PATH_MAX + sizeof(name)];
        size_t n_left = 0;

        if (fseek(names, 0, SEEK_SET) != 0)
                return ptd_error_set(err, ptd_errno(), "Cannot read a temporary file: %m");
        while (fgets(name, sizeof(name), names)) {
                name[strcspn(name, "\n")] = '\0';
                snprintf(path, sizeof(path), "%s/%s", s->spool.outbox, name);
                if (access(path, F_OK) == 0) {
                        n_left++;
                } else if (kind == CTL_PARCEL_BUNDLE) {
                        s->n_shipped++;
                        report(s, name);
                }
        }
        if (n_left > 0)
                return ptd_error_set(err, -EREMOTEIO, "%zu file%s did not arrive at %s, and wait%s in %s",
                                     n_left, n_left == 1 ? "" : "s", s->destination, n_left == 1 ? "s" : "",
                                     s->spool.outbox);
        return 0;
}

static int send_kind(shipper *s, ctl_parcel_kind kind, ptd_error *err) {
        PTD_AUTO(ptd_fclosep) FILE *names = tmpfile();
        int r = names ? ctl_spool_list(&s->spool, kind, names, err) : 0;

        if (!names || fflush(names) != 0 || fseek(names, 0, SEEK_SET) != 0)
                return ptd_error_set(err, ptd_errno(), "Cannot write a temporary file: %m");
        if (r <= 0)
                return r;

        return run_rclone(s, fileno(names), err) ?: check_arrivals(s, kind, names, err);
}

/* A label goes after its bundle, so at the destination it shows that the bundle is whole. */
static int send_outbox(shipper *s, ptd_error *err) {
        int r = send_kind(s, CTL_PARCEL_BUNDLE, err),
            labels = send_kind(s, CTL_PARCEL_LABEL, r < 0 ? NULL : err);

        return r ?: labels;
}

/* What is in the outbox is sent even if no more can be put there: that may be for lack of room. */
static int ship_all(shipper *s, ptd_error *err) {
        ctl_spool_backlog backlog;
        int r;

        do {
                int filled = ctl_spool_fill(&s->spool, s->store, &backlog, err);

                r = send_outbox(s, filled < 0 ? NULL : err);
                r = filled ?: r;
        } while (r >= 0 && backlog.n_deferred > 0);

        if (r < 0)
                return r;
        return backlog.n_failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* During an outage new bundles are still packed, so that pruning cannot take them. Returns the milliseconds
 * after which to call it again if the store has not changed, or -1. */
static int take_turn(shipper *s) {
        uint64_t now_ns = ptd_now_ns(CLOCK_MONOTONIC);
        ptd_error err;
        int r;

        if (now_ns < s->retry_at_ns) {
                ctl_spool_fill(&s->spool, s->store, &(ctl_spool_backlog){ 0 }, NULL);
                return (int) ((s->retry_at_ns - now_ns) / PTD_NS_PER_MSEC) + 1;
        }

        r = ship_all(s, &err);
        if (r >= 0) {
                s->retry_interval_ns = s->retry_at_ns = 0;
                return r == EXIT_SUCCESS ? -1 : (int) (LAST_RETRY_NS / PTD_NS_PER_MSEC);
        }

        s->retry_interval_ns = PTD_MIN(2 * s->retry_interval_ns ?: FIRST_RETRY_NS, LAST_RETRY_NS);
        s->retry_at_ns = ptd_now_ns(CLOCK_MONOTONIC) + s->retry_interval_ns;
        ctl_warn("%s. Trying again in %s", err.message, ptd_format_duration(s->retry_interval_ns).text);
        return (int) (s->retry_interval_ns / PTD_NS_PER_MSEC) + 1;
}

/* The daemon renames each bundle and each new label in the store's own directory. That is watched anew each
 * time, since it may have been replaced. */
static int ship_for_ever(shipper *s, ptd_error *err) {
        for (;;) {
                PTD_AUTO(ptd_closep) int fd = inotify_init1(IN_CLOEXEC);

                if (fd < 0 ||
                    inotify_add_watch(fd, s->store, IN_MOVE | IN_MOVE_SELF | IN_DELETE | IN_ONLYDIR) < 0)
                        return ptd_error_set(err, ptd_errno(), "Cannot watch %s: %m", s->store);
                if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, take_turn(s)) > 0)
                        sleep(SETTLE_SECONDS);
        }
}

/* After the colon of "remote:", a slash would make the path absolute. */
static char *folder_of_host(const char *destination) {
        struct utsname system = { 0 };

        uname(&system);
        return ptd_format("%s%s%s", destination,
                          strchr(":/", destination[strlen(destination) - 1]) ? "" : "/", system.nodename);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(shipper_clear) shipper s = { .spool.fd = -1 };
        int r;

        if (!*operands[0])
                return ctl_usage_error(err, "Name the destination as rclone takes it, such as s3:bucket");
        if (!spool_option || !*spool_option)
                return ctl_usage_error(err, "Name a directory for what has yet to arrive with --spool DIR");

        s.destination = folder_of_host(operands[0]);
        if (!s.destination || ptd_set_string(&s.store, store_option) < 0)
                return ptd_error_oom(err);
        r = s.store ? 0 : ctl_find_store(false, &s.store, err);
        if (r >= 0)
                r = ctl_spool_open(&s.spool, spool_option, err);
        if (r < 0)
                return r;

        r = follow ? ship_for_ever(&s, err) : ship_all(&s, err);
        if (r == EXIT_SUCCESS && s.n_shipped == 0 && !ctl_common.json)
                puts("There is no new bundle to ship.");
        return r;
}

static const ctl_option options[] = {
        { "spool", CTL_STRING, &spool_option, "DIR",
          "Keep there what has yet to arrive, and what was sent" },
        { "store", CTL_STRING, &store_option, "DIR", "Ship from DIR (default: the daemon's store)" },
        { "follow,f", CTL_FLAG, &follow, NULL, "Go on with each new bundle, and try again after a failure" },
        { 0 },
};

CTL_VERB(ship) = {
        .name = "ship",
        .group = CTL_GROUP_MANAGE,
        .rank = 3,
        .operands = "DESTINATION",
        .summary = "Send the bundles that triggers saved to an object store, with rclone",
        .description =
                "Each is packed and sent once, to DESTINATION/HOST/NAME.tar.zst, and stays in the store. "
                "DESTINATION is as rclone takes it. ptd-ship.service runs this.",
        .example = "ptctl ship --spool ~/ptd-spool s3:crashes",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
