#include "ctl/control/request.h"
#include "ctl/doctor/self-test.h"

typedef enum verdict {
        VERDICT_OK,
        VERDICT_WARNING, /* ptd records, but some feature is missing */
        VERDICT_FAILED,
} verdict;

typedef struct checklist {
        ptd_json *json;
        unsigned counts[VERDICT_FAILED + 1];
} checklist;

static void checklist_add(checklist *r, const char *name, verdict v, const char *message) {
        static const char *const words[] = { "ok", "warning", "failed" };
        static const ctl_colour colours[] = { CTL_GREEN, CTL_YELLOW, CTL_RED };

        r->counts[v]++;
        if (ctl_common.json) {
                ptd_json_begin_object(r->json, NULL);
                ptd_json_string(r->json, "name", name);
                ptd_json_string(r->json, "state", words[v]);
                ptd_json_string(r->json, "message", message);
                ptd_json_end_object(r->json);
                return;
        }

        printf("%s%-7s%s  %-16s  %s\n", ctl_paint(colours[v]), words[v], ctl_paint(CTL_PLAIN),
               PTD_ESCAPED(name), PTD_ESCAPED(message));
}

static int call(ctl_session *session, const char *method, yajl_val *ret, ptd_error *finding) {
        ptd_client_begin(session->client, method, false);
        return ptd_client_call(session->client, ret, finding);
}

static verdict check_daemon(ctl_session *session, yajl_val *ret_status, ptd_error *finding) {
        const char *version;

        if (ctl_session_open(session, finding) < 0 || call(session, "Status", ret_status, finding) < 0)
                return VERDICT_FAILED;

        if (session->daemon.pid > 0) {
                ptd_error_format(finding, 0,
                                 "ptd is not running at %s, so these checks use a private one with your "
                                 "rights; start it with \"systemctl start ptd\"",
                                 ctl_common.socket);
                return VERDICT_WARNING;
        }

        version = ctl_text(*ret_status, "version");
        if (!ptd_streq(version, PACKAGE_VERSION)) {
                ptd_error_format(finding, 0,
                                 "ptd is version %s and ptctl is %s; run \"systemctl restart ptd\"", version,
                                 PACKAGE_VERSION);
                return VERDICT_WARNING;
        }

        ptd_error_format(finding, 0, "ptd %s answers at %s", version, ctl_common.socket);
        return VERDICT_OK;
}

/* The daemon makes these checks, since its rights are the ones that count. */
static void check_host(checklist *r, ctl_session *session) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        ptd_error finding;

        if (call(session, "Probe", &reply, &finding) < 0)
                checklist_add(r, "host", VERDICT_FAILED, finding.message);

        PTD_JSON_FOREACH(check, ptd_json_get(reply, "checks")) {
                verdict if_missing = ptd_json_get_bool(check, "required") ? VERDICT_FAILED : VERDICT_WARNING;

                checklist_add(r, ctl_text(check, "name"),
                              ptd_json_get_bool(check, "ok") ? VERDICT_OK : if_missing,
                              ctl_text(check, "message"));
        }
}

static void check_all(checklist *r) {
        PTD_AUTO(ctl_session_close) ctl_session session = { 0 };
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        ptd_error finding;
        bool passed;

        checklist_add(r, "daemon", check_daemon(&session, &status, &finding), finding.message);
        if (status)
                check_host(r, &session);
        if (r->counts[VERDICT_FAILED] > 0)
                return;

        passed = ctl_self_test(&session, ptd_json_get_bool(ptd_json_get(status, "cpu"), "intelPt"),
                               &finding) >= 0;
        checklist_add(r, "self-test", passed ? VERDICT_OK : VERDICT_FAILED, finding.message);
}

static int run(PTD_UNUSED char **operands, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ctl_common.json ? ptd_json_new(stdout, true) : NULL;
        checklist r = { .json = json };
        bool ok;

        ptd_json_begin_object(json, NULL);
        ptd_json_begin_array(json, "checks");
        check_all(&r);
        ok = r.counts[VERDICT_FAILED] == 0;
        ptd_json_end_array(json);
        ptd_json_bool(json, "ok", ok);
        ptd_json_end_object(json);

        if (ctl_common.json) {
                int result = ctl_json_finish(json, err);

                if (result < 0)
                        return result;
        } else if (!ok)
                puts("\nptd cannot be relied on here until what failed is put right.");
        else
                printf("\nptd can record here%s.\n",
                       r.counts[VERDICT_WARNING] > 0 ? ", within the warnings above" : "");
        return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

CTL_VERB(doctor) = {
        .name = "doctor",
        .group = CTL_GROUP_RECORD,
        .rank = 8,
        .summary = "Check this machine, and test a real recording",
        .description = "Names each missing prerequisite with its remedy. With Intel PT, it records a known "
                       "program and compares the decode with single-stepping. It exits with 1 if a check "
                       "failed; warnings do not count.",
        .example = "ptctl doctor",
        .run = run,
};
