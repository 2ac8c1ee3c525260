#include "ctl/output.h"
#include "ctl/verb.h"
#include "lib/bundle/description.h"

static int run(char **operands PTD_UNUSED, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_description_schema(json);
        return ctl_json_finish(json, err);
}

CTL_VERB(schema) = {
        .name = "schema",
        .group = CTL_GROUP_CONVERT,
        .rank = 90,
        .summary = "Print the JSON Schema of a bundle's trace.json",
        .example = "ptctl schema > trace.schema.json",
        .run = run,
};
