#include "lib/bundle/pack.h"

#include "ctl/offline.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "ctl/store/label.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static const char *output;

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        PTD_AUTO(ptd_json_freep) ptd_json *json = NULL;
        PTD_AUTO(ptd_blob_clear) ptd_blob label = { 0 };
        struct stat st;
        int r;

        if (!output)
                return ctl_usage_error(err, "Name the file to write with -o FILE.tar.zst");

        ctl_sandbox_allow_output(output);
        r = ctl_open_bundle_confined(operands[0], &bundle, err);
        if (r < 0)
                return r;
        if (ctl_label_export(bundle->directory ?: operands[0], &label) == -ENOMEM)
                return ptd_error_oom(err);
        r = ptd_bundle_pack(bundle, ptd_blob_present(&label) ? &label : NULL, output, err);
        if (r < 0)
                return r;
        if (stat(output, &st) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot find %s: %m", output);

        if (!ctl_common.json) {
                printf("Wrote %s (%s)\n", PTD_ESCAPED(output), ptd_format_size(st.st_size).text);
                return 0;
        }

        json = ptd_json_new(stdout, true);
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "path", output);
        ptd_json_u64(json, "sizeBytes", st.st_size);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static const ctl_option options[] = {
        { "output,o", CTL_STRING, &output, "FILE", "The file to write; it must not exist" },
        { 0 },
};

CTL_VERB(pack) = {
        .name = "pack",
        .group = CTL_GROUP_CONVERT,
        .rank = 50,
        .operands = "BUNDLE",
        .summary = "Make one .tar.zst file of a bundle",
        .description =
                "Every verb opens the packed file as it is. Binaries that the bundle names outside its own "
                "directory are copied in.",
        .example = "ptctl pack last -o crash.tar.zst",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
