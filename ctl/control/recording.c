#include "ctl/control/recording.h"

#include "lib/base/array.h"

static const char *const source_names[] = { "auto", "intel-pt", "sample" };

static ctl_number source, buffer_size, total_limit, psb_period, mtc_period, sample_period;
static bool no_tsc, cyc, no_return_compression;

const ctl_option ctl_recording_options[] = {
        { "source", CTL_CHOICE, &source, "auto|intel-pt|sample",
          "What fills the rings; auto samples where there is no Intel PT" },
        { "buffer-size", CTL_SIZE, &buffer_size, "SIZE",
          "Of each ring, a power of two; by default a fair share of the budget" },
        { "total-limit", CTL_SIZE, &total_limit, "SIZE", "The most that all its rings may take" },
        { "psb-period", CTL_NUMBER, &psb_period, "N", "Put a sync point every 2^(N+11) bytes" },
        { "mtc-period", CTL_NUMBER, &mtc_period, "N", "Record the time every 2^N crystal clock ticks" },
        { "cyc", CTL_FLAG, &cyc, NULL, "Count cycles too: finer times, shorter history" },
        { "no-tsc", CTL_FLAG, &no_tsc, NULL, "Record no time; for per-thread recordings" },
        { "no-return-compression", CTL_FLAG, &no_return_compression, NULL,
          "Record the address of every return" },
        { "sample-period", CTL_DURATION, &sample_period, "TIME", "Between samples, when sampling" },
        { 0 },
};

static void write_number(ptd_json *json, const char *key, ctl_number number) {
        if (number.given)
                ptd_json_u64(json, key, number.value);
}

static void write_flag(ptd_json *json, const char *key, bool flag) {
        if (flag)
                ptd_json_bool(json, key, true);
}

void ctl_write_recording_options(ptd_json *json) {
        if (source.given)
                ptd_json_string(json, "source", source_names[source.value]);
        write_number(json, "bufferSizeBytes", buffer_size);
        write_number(json, "totalLimitBytes", total_limit);
        write_number(json, "psbPeriod", psb_period);
        write_number(json, "mtcPeriod", mtc_period);
        write_number(json, "samplePeriodNs", sample_period);
        write_flag(json, "cyc", cyc);
        write_flag(json, "noTsc", no_tsc);
        write_flag(json, "noReturnCompression", no_return_compression);
}

int ctl_would_sample(ptd_client *client, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val status = NULL;
        int r;

        if (!ptd_streq(source_names[source.value], "auto"))
                return ptd_streq(source_names[source.value], "sample");
        ptd_client_begin(client, "Status", false);
        r = ptd_client_call(client, &status, err);
        return r < 0 ? r : !ptd_json_get_bool(ptd_json_get(status, "cpu"), "intelPt");
}

void ctl_warn_of_recording(yajl_val recording) {
        const char *note = ptd_json_get_string(recording, "note");

        if (ptd_streq(ctl_text(recording, "source"), "sample") &&
            !ptd_streq(source_names[source.value], "sample"))
                ctl_warn("This machine has no Intel PT, so ptd is sampling call stacks instead of tracing "
                         "instructions");
        if (ptd_json_get_bool(recording, "shared"))
                ctl_warn("The rings are shared, so other processes can overwrite this recording's history");
        if (note)
                ctl_warn("%s", note);
}

static int add_tids(ctl_tids *tids, const char *text, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *copy = strdup(text);
        size_t before = tids->count;
        char *rest;

        if (!copy)
                return ptd_error_oom(err);

        for (char *word = strtok_r(copy, ", \n", &rest); word; word = strtok_r(NULL, ", \n", &rest)) {
                uint64_t *tid = PTD_APPEND(tids->items, tids->count);

                if (!tid)
                        return ptd_error_oom(err);
                if (ptd_parse_u64(word, tid) < 0 || *tid == 0 || *tid > INT32_MAX)
                        return ctl_usage_error(err, "\"%s\" is no thread id; \"ps -eL\" lists them", word);
        }
        if (tids->count == before)
                return ctl_usage_error(err, "--tid needs a thread id; \"ps -eL\" lists them");
        return 0;
}

int ctl_tids_parse(ctl_tids *tids, const ctl_strings *values, char **operands, ptd_error *err) {
        int r = 0;

        if (values->count == 0 && operands[0])
                return ctl_usage_error(err, "\"%s\" belongs to no option; put one such as --name before it",
                                       operands[0]);

        for (size_t i = 0; r >= 0 && i < values->count; i++)
                r = add_tids(tids, values->items[i], err);
        for (; r >= 0 && *operands; operands++)
                r = add_tids(tids, *operands, err);
        return r;
}

void ctl_tids_write(const ctl_tids *tids, ptd_json *json) {
        if (tids->count == 0)
                return;

        ptd_json_begin_array(json, "tids");
        PTD_FOREACH(tid, tids->items, tids->count)
                ptd_json_u64(json, NULL, *tid);
        ptd_json_end_array(json);
}

void ctl_tids_clear(ctl_tids *tids) {
        free(tids->items);
        *tids = (ctl_tids){ 0 };
}
