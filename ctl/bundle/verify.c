#include <inttypes.h>

#include "ctl/bundle/info.h"
#include "ctl/offline.h"
#include "ctl/output.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/bundle/integrity.h"
#include "lib/symbols/symbols.h"

typedef struct verification {
        ptd_integrity integrity;
        ptd_counts info;
        ptd_symbols *symbols;
} verification;

static void verification_clear(verification *r) {
        ptd_symbols_freep(&r->symbols);
        ptd_counts_clear(&r->info);
        ptd_integrity_clear(&r->integrity);
}

/* Of the trace that belongs to the bundle's own threads, or may. */
static double decoded_share(const ptd_counts *counts) {
        const ptd_trace_stats *stats = &counts->stats;

        if (counts->total.stats.instructions == 0)
                return 0;
        return 1 - ctl_ratio(stats->undecoded_bytes + stats->unattributed_bytes,
                             stats->trace_bytes - stats->foreign_bytes);
}

static int print_text(const verification *r, ptd_error *err) {
        static const char *const headings[] = { "MODULE", "BUILD ID", "CODE", "DEBUG FILE", NULL };
        PTD_AUTO(ctl_table_freep) ctl_table *table = ctl_table_new(headings);
        const ptd_bundle *bundle = r->info.bundle;

        PTD_FOREACH(problem, r->integrity.problems, r->integrity.n_problems)
                printf("%sDamaged:%s %s\n", ctl_paint(CTL_RED), ctl_paint(CTL_PLAIN), PTD_ESCAPED(*problem));
        if (bundle->n_checksums > 0)
                printf("%zu of %zu checksums match.\n", r->integrity.matched, bundle->n_checksums);
        else
                puts("The bundle has no checksums.");

        if (r->info.sampled)
                printf("It has %s samples and no instruction trace.\n\n",
                       ptd_format_count(r->info.total.stats.samples).text);
        else if (r->info.total.stats.instructions == 0)
                printf("The trace holds no instruction of the bundle's threads, and has %s gaps.\n\n",
                       ptd_format_count(r->info.total.gaps).text);
        else
                printf("%.1f%% of the trace decodes, into %s instructions with %s gaps.\n\n",
                       100 * decoded_share(&r->info),
                       ptd_format_count(r->info.total.stats.instructions).text,
                       ptd_format_count(r->info.total.gaps).text);

        PTD_FOREACH(file, bundle->files, bundle->n_files) {
                ctl_table_cell(table, "%s", file->system_path);
                ctl_table_cell(table, "%.12s", file->build_id ?: "-");
                ctl_table_cell(table, "%s%s", file->missing ? "missing: " : "present", file->missing ?: "");
                ctl_table_cell(table, "%s", file->missing ? "-" : ptd_symbols_debug_file(r->symbols, file) ?: "missing");
        }
        return ctl_table_print(table, err);
}

static int print_json(const verification *r, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);
        const ptd_bundle *bundle = r->info.bundle;

        ptd_json_begin_object(json, NULL);
        ptd_json_bool(json, "intact", r->integrity.n_problems == 0);
        ptd_json_begin_array(json, "problems");
        PTD_FOREACH(problem, r->integrity.problems, r->integrity.n_problems)
                ptd_json_string(json, NULL, *problem);
        ptd_json_end_array(json);
        ptd_json_u64(json, "checksums", bundle->n_checksums);
        ptd_json_u64(json, "checksumsMatched", r->integrity.matched);

        if (r->info.sampled)
                ptd_json_u64(json, "samples", r->info.total.stats.samples);
        else
                ptd_json_double(json, "decodedShare", decoded_share(&r->info));
        ptd_json_u64(json, "instructions", r->info.total.stats.instructions);
        ptd_json_u64(json, "gaps", r->info.total.gaps);

        ptd_json_begin_array(json, "modules");
        PTD_FOREACH(file, bundle->files, bundle->n_files) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "path", file->system_path);
                ptd_json_string(json, "buildId", file->build_id);
                ptd_json_string(json, "missing", file->missing);
                ptd_json_string(json, "debugFile",
                                file->missing ? NULL : ptd_symbols_debug_file(r->symbols, file));
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        PTD_AUTO(verification_clear) verification found = { 0 };
        ptd_bundle *bundle = NULL;
        ptd_thread *only = NULL;
        int r;

        r = ctl_open_bundle_confined(operands[0], &bundle, err);
        if (r < 0)
                return r;
        if (ptd_bundle_check(bundle, &found.integrity) < 0) {
                ptd_bundle_free(bundle);
                return ptd_error_oom(err);
        }

        r = ctl_trace_of(bundle, &trace, err);
        r = r ?: ctl_named_thread(trace, &only, err);
        r = r ?: ptd_counts_gather(trace, only, 0, 0, &found.info, err);
        r = r ?: ptd_symbols_new(found.info.bundle, &found.symbols, err);
        r = r ?: (ctl_common.json ? print_json : print_text)(&found, err);
        if (r == 0 && found.integrity.n_problems > 0)
                return ptd_error_set(err, -EBADMSG,
                                     "%s is damaged (%s); copy it again from where it was recorded",
                                     operands[0], found.integrity.problems[0]);
        return r;
}

static const ctl_option options[] = {
        CTL_OPTIONS_FROM(ctl_thread_options),
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

CTL_VERB(verify) = {
        .name = "verify",
        .group = CTL_GROUP_CONVERT,
        .rank = 60,
        .operands = "BUNDLE",
        .summary = "Check a bundle's checksums and build ids, and how much of it decodes",
        .description =
                "Fails if a file of the bundle is gone or has changed. Gaps in the trace, code that was "
                "never captured and missing debug files are reported, but are no failure.",
        .example = "ptctl verify crash.tar.zst",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
