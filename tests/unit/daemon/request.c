#include "daemon/varlink/request.h"
#include "daemon/base/ratelimit.h"
#include "daemon/systemd/unit-name.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

/* Single quotes in parameters stand for double ones. */
static int parse(const char *method, const char *parameters, ptd_request *request, ptd_refusal *refusal) {
        PTD_AUTO(ptd_freep) char *text = ptd_format("{'method':'%s','parameters':%s}", method, parameters);
        PTD_AUTO(yajl_tree_freep) yajl_val message = NULL;

        for (char *c = text; (c = strchr(c, '\''));)
                *c = '"';
        REQUIRE(ptd_json_parse(text, &message, NULL) == 0);
        return ptd_request_parse(message, request, refusal);
}

TEST(start_becomes_a_spec) {
        PTD_AUTO(ptd_request_clear) ptd_request request = { 0 };
        ptd_refusal refusal;

        REQUIRE(parse("io.ptd.Control.Start",
                      "{'target':{'unit':'web','all':false,'pid':null},'wait':true,"
                      "'options':{'bufferSizeBytes':8192,'psbPeriod':0},'triggers':[{'kind':'crash'},"
                      "{'kind':'function','function':'f','locations':[{'path':'/a','offset':0}]}]}",
                      &request, &refusal) == 0);
        CHECK_STRING(request.spec.description, "unit web.service");
        CHECK_EQUAL(request.spec.options.buffer_bytes, 8192);
        CHECK_EQUAL(request.spec.options.psb_period, 0);
        CHECK_EQUAL(request.spec.options.mtc_period, PTD_UNSET);
        CHECK(request.wait && request.spec.on_crash);
        REQUIRE(request.spec.n_functions == 1 && request.spec.functions[0].n_locations == 1);
        CHECK_STRING(request.spec.functions[0].name, "f");
}

TEST(a_recording_is_named_after_its_target) {
        static const char *const cases[][2] = {
                { "{'target':{'unit':'getty@tty1.service'}}", "getty@tty1" },
                { "{'target':{'cgroup':'/a/b c//'}}", "b_c" },
                { "{'target':{'cgroup':'/.hidden'}}", "hidden" },
                { "{'target':{'cgroup':'/'}}", "root" },
                { "{'target':{'pid':7}}", "pid-7" },
                { "{'target':{'tids':[8,9]}}", "tid-8" },
                { "{'target':{'all':true},'name':'mine'}", "mine" },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                PTD_AUTO(ptd_request_clear) ptd_request request = { 0 };
                ptd_refusal refusal;

                REQUIRE(parse("io.ptd.Control.Start", cases[i][0], &request, &refusal) == 0);
                CHECK_STRING(request.spec.name, cases[i][1]);
        }
}

TEST(a_bad_request_gets_a_named_error) {
        static const struct {
                const char *method, *parameters, *error, *subject;
        } cases[] = {
                { "io.ptd.Control.Fly", "{}", "MethodNotFound", "io.ptd.Control.Fly" },
                { "org.example.Status", "{}", "InterfaceNotFound", "org.example" },
                { "org.varlink.service.GetInterfaceDescription", "{'interface':'a.b'}", "InterfaceNotFound",
                  "a.b" },
                { "io.ptd.Control.Watch", "{}", "ExpectedMore", "" },
                { "io.ptd.Control.Status", "[]", "InvalidParameter", "parameters" },
                { "io.ptd.Control.Status", "{'verbose':true}", "InvalidParameter", "verbose" },
                { "io.ptd.Control.Pause", "{'name':1}", "InvalidParameter", "name" },
                { "io.ptd.Control.Remove", "{}", "InvalidParameter", "bundle" },
                { "io.ptd.Control.Stop", "{'all':true,'name':'a'}", "InvalidParameter", "all" },
                { "io.ptd.Control.Stop", "{'tids':[]}", "InvalidParameter", "tids" },
                { "io.ptd.Control.Snapshot", "{'trigger':'crash'}", "InvalidParameter", "trigger" },
                { "io.ptd.Control.Snapshot", "{'signal':65}", "InvalidParameter", "signal" },
                { "io.ptd.Control.Start", "{'target':{'pid':-1}}", "InvalidParameter", "pid" },
                { "io.ptd.Control.Start", "{'target':{'tids':[4294967297]}}", "InvalidParameter", "tids" },
                { "io.ptd.Control.Start", "{'target':{'pid':1},'wait':true}", "InvalidParameter", "wait" },
                { "io.ptd.Control.Start", "{'target':{'pid':1},'triggers':[3]}", "InvalidParameter",
                  "kind" },
                { "io.ptd.Control.Start", "{'target':{'pid':4294967297}}", "NoSuchTarget", "" },
                { "io.ptd.Control.Start", "{'target':{}}", "InvalidArgument", "" },
                { "io.ptd.Control.Start", "{'target':{'cgroup':''}}", "InvalidArgument", "" },
                { "io.ptd.Control.Start", "{'target':{'pid':1},'name':'../a'}", "InvalidArgument", "" },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                PTD_AUTO(ptd_request_clear) ptd_request request = { 0 };
                ptd_refusal refusal;

                REQUIRE(parse(cases[i].method, cases[i].parameters, &request, &refusal) < 0);
                CHECK_STRING(strrchr(refusal.name, '.') + 1, cases[i].error);
                CHECK_STRING(refusal.value, cases[i].subject);
                CHECK(refusal.error.message[0] != '\0');
        }
}

TEST(the_interface_describes_exactly_the_methods) {
        size_t described = 0;

        for (const char *at = ptd_interface_description; (at = strstr(at + 1, "\nmethod "));)
                described++;
        CHECK_EQUAL(described, PTD_N_METHODS - PTD_METHOD_START);

        for (ptd_method method = PTD_METHOD_START; method < PTD_N_METHODS; method++) {
                PTD_AUTO(ptd_freep)
                char *line = ptd_format("\nmethod %s(", strrchr(ptd_method_name(method), '.') + 1);

                CHECK(strstr(ptd_interface_description, line));
        }
}

TEST(a_rate_limit_allows_a_burst_in_each_interval) {
        ptd_ratelimit limit = { 0 };

        CHECK(ptd_ratelimit_allows(&limit, 2, 100, 50));
        CHECK(ptd_ratelimit_allows(&limit, 2, 100, 60));
        CHECK(!ptd_ratelimit_allows(&limit, 2, 100, 149));
        CHECK(ptd_ratelimit_allows(&limit, 2, 100, 150));
        CHECK(ptd_ratelimit_allows(&limit, 1, 0, 150));
}

TEST(a_slice_gives_the_cgroup_that_a_unit_will_get) {
        PTD_AUTO(ptd_freep) char *nested = ptd_unit_expected_cgroup("a-b-c.slice", "d.service");
        PTD_AUTO(ptd_freep) char *top = ptd_unit_expected_cgroup("-.slice", "a.slice");

        CHECK_STRING(nested, "/a.slice/a-b.slice/a-b-c.slice/d.service");
        CHECK_STRING(top, "/a.slice");
}
