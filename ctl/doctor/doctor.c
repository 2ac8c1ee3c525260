#include <time.h>

#include "ctl/control/request.h"
#include "ctl/doctor/self-test.h"
#include "lib/base/text.h"

static const char *report;

static const ctl_option options[] = {
        { "report", CTL_STRING, &report, "FILE", "Write a .tar.zst file to attach to a bug report" },
        { 0 },
};

static int call(ctl_session *session, const char *method, yajl_val *ret, ptd_error *finding) {
        ptd_client_begin(session->client, method, false);
        return ptd_client_call(session->client, ret, finding);
}

static ctl_verdict check_daemon(ctl_session *session, yajl_val *ret_status, ptd_error *finding) {
        const char *version;

        if (ctl_session_open(session, finding) < 0 || call(session, "Status", ret_status, finding) < 0)
                return CTL_VERDICT_FAILED;

        if (session->daemon.pid > 0) {
                ptd_error_format(finding, 0,
                                 "ptd is not running at %s, so these checks use a private one with your "
                                 "rights; start it with \"systemctl start ptd\"",
                                 ctl_common.socket);
                return CTL_VERDICT_WARNING;
        }

        version = ctl_text(*ret_status, "version");
        if (!ptd_streq(version, PACKAGE_VERSION)) {
                ptd_error_format(finding, 0,
                                 "ptd is version %s and ptctl is %s; run \"systemctl restart ptd\"", version,
                                 PACKAGE_VERSION);
                return CTL_VERDICT_WARNING;
        }

        ptd_error_format(finding, 0, "ptd %s answers at %s", version, ctl_common.socket);
        return CTL_VERDICT_OK;
}

/* The kernel lets only one of the two be used at a time, unless it knows that the model can bear both. That
 * is so for Atoms from Goldmont on, and for large cores from Ice Lake on. */
static bool excludes_lbr(yajl_val cpu) {
        static const uint8_t broadwell_to_comet_lake[] = { 0x3d, 0x47, 0x4f, 0x56, 0x4e, 0x5e,
                                                           0x55, 0x8e, 0x9e, 0x66, 0xa5, 0xa6 };

        return ptd_json_get_bool(cpu, "intelPt") && ptd_json_get_u64(cpu, "family", 0) == 6 &&
               memchr(broadwell_to_comet_lake, (int) ptd_json_get_u64(cpu, "model", 0),
                      sizeof(broadwell_to_comet_lake));
}

static void explain_lbr(ctl_checklist *list, bool unit_is_free) {
        if (unit_is_free)
                ctl_checklist_add(
                        list, "lbr", CTL_VERDICT_OK,
                        "This CPU cannot use Intel PT and its branch records (LBR) at once, so \"perf record "
                        "-b\" and \"--call-graph lbr\" fail while ptd records; run them under \"ptctl yield\"");
        else
                ctl_checklist_add(
                        list, "lbr", CTL_VERDICT_WARNING,
                        "This CPU cannot use Intel PT and its branch records (LBR) at once, so the holder may be "
                        "a profiler or \"perf record -b\"; \"ls -l /proc/*/fd | grep perf_event\" shows who has "
                        "perf events open");
}

/* The daemon makes these checks, since its rights are the ones that count. Returns whether a crash can
 * trigger a snapshot. */
static bool check_host(ctl_checklist *list, ctl_session *session, yajl_val cpu) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        bool catches_crashes = false;
        ptd_error finding;

        if (call(session, "Probe", &reply, &finding) < 0)
                ctl_checklist_add(list, "host", CTL_VERDICT_FAILED, finding.message);

        PTD_JSON_FOREACH(check, ptd_json_get(reply, "checks")) {
                ctl_verdict if_missing =
                        ptd_json_get_bool(check, "required") ? CTL_VERDICT_FAILED : CTL_VERDICT_WARNING;

                ctl_checklist_add(list, ctl_text(check, "name"),
                                  ptd_json_get_bool(check, "ok") ? CTL_VERDICT_OK : if_missing,
                                  ctl_text(check, "message"));
                if (ptd_streq(ctl_text(check, "name"), "pt-free") && excludes_lbr(cpu))
                        explain_lbr(list, ptd_json_get_bool(check, "ok"));
                if (ptd_streq(ctl_text(check, "name"), "crash-trigger"))
                        catches_crashes = ptd_json_get_bool(check, "ok");
        }
        return catches_crashes;
}

static void check_all(ctl_checklist *list) {
        PTD_AUTO(ctl_session_close) ctl_session session = { 0 };
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        bool catches_crashes;
        ptd_error finding;

        ctl_checklist_add(list, "daemon", check_daemon(&session, &status, &finding), finding.message);
        catches_crashes = status && check_host(list, &session, ptd_json_get(status, "cpu"));
        if (list->counts[CTL_VERDICT_FAILED] == 0)
                ctl_self_test(list, &session, ptd_json_get_bool(ptd_json_get(status, "cpu"), "intelPt"),
                              catches_crashes);
}

static void conclude(const ctl_checklist *list, const char *saved) {
        if (list->counts[CTL_VERDICT_FAILED] > 0)
                puts("\nptd cannot be relied on here until what failed is put right.");
        else
                printf("\nptd can record here%s.\n",
                       list->counts[CTL_VERDICT_WARNING] > 0 ? ", within the warnings above" : "");
        if (saved)
                printf("%s %s.\n", list->self_test_failed ? "Please report this, and attach" : "Wrote",
                       PTD_ESCAPED(saved));
}

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(ctl_checklist_clear)
        ctl_checklist list = { .json = ctl_common.json ? ptd_json_new(stdout, true) : NULL };
        PTD_AUTO(ptd_freep) char *unasked = NULL;
        int r = ctl_checklist_open(&list, err);
        bool ok;

        if (r < 0)
                return r;
        ptd_json_begin_object(list.json, NULL);
        ptd_json_begin_array(list.json, "checks");
        check_all(&list);
        ptd_json_end_array(list.json);
        ok = list.counts[CTL_VERDICT_FAILED] == 0;

        /* A wrong decode may not come again. */
        if (!report && list.self_test_failed) {
                unasked = ptd_format("%s/ptd-doctor-%jd.tar.zst", secure_getenv("TMPDIR") ?: P_tmpdir,
                                     (intmax_t) time(NULL));
                report = unasked;
        }
        if (report)
                r = ctl_checklist_save(&list, report, err);

        ptd_json_bool(list.json, "ok", ok);
        ptd_json_string(list.json, "report", r < 0 ? NULL : report);
        ptd_json_end_object(list.json);
        if (!list.json)
                conclude(&list, r < 0 ? NULL : report);
        else
                r = ctl_json_finish(list.json, r < 0 ? NULL : err) ?: r;
        return r < 0 ? r : ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

CTL_VERB(doctor) = {
        .name = "doctor",
        .group = CTL_GROUP_RECORD,
        .rank = 8,
        .summary = "Check this machine, and test a real recording",
        .description =
                "Names each missing prerequisite with its remedy. Then it records a known program that ends in a crash. "
                "With Intel PT, it compares the decode with single-stepping: for threads that share or change a CPU, "
                "retpolines, signals and a ring that wraps. It exits with 1 if a check "
                "failed; warnings do not count.",
        .example = "ptctl doctor",
        .options = options,
        .run = run,
};
