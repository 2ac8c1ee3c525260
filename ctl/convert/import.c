#include "lib/convert/import/import.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "ctl/verb.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/convert/spool.h"
#include "lib/format/perf-data.h"

static const char *output, *root, *build_id_cache;

static const ctl_option options[] = {
        { "output,o", CTL_STRING, &output, "DIR", "The bundle to make" },
        { "buildid-dir", CTL_STRING, &build_id_cache, "DIR",
          "perf's cache of binaries (default: $PERF_BUILDID_DIR or ~/.debug)" },
        { "root", CTL_STRING, &root, "DIR", "Look for binaries under DIR instead of /" },
        { 0 },
};

static int read_standard_input(ptd_blob *ret, ptd_error *err) {
        PTD_AUTO(ptd_fclosep) FILE *spool = NULL;
        const uint64_t magic = PTD_PERF_MAGIC;
        char buffer[64 * PTD_KIB];
        size_t size;
        int r = ptd_spool_open(&spool, err);

        if (r < 0)
                return r;
        /* Whatever else it is may never end, and its start is enough to refuse it. */
        size = fread(buffer, 1, sizeof(magic), stdin);
        fwrite(buffer, 1, size, spool);
        if (size == sizeof(magic) && memcmp(buffer, &magic, size) == 0)
                while (!ferror(spool) && (size = fread(buffer, 1, sizeof(buffer), stdin)) > 0)
                        fwrite(buffer, 1, size, spool);
        if (ferror(stdin))
                return ptd_error_set(err, ptd_errno(), "Cannot read standard input: %m");
        return ptd_spool_map(spool, ret, err);
}

static int read_input(const char *path, ptd_blob *ret, ptd_error *err) {
        int r;

        if (ptd_streq(path, "-"))
                return read_standard_input(ret, err);
        r = ptd_blob_map(ret, AT_FDCWD, path);
        if (r == -EISDIR)
                return ptd_error_set(err, r, "%s is a directory; if perf made it, name %s/data", path, path);
        if (r == -EBADFD)
                return ptd_error_set(err, r, "%s is not a regular file; to read a pipe, name -", path);
        return r < 0 ? ptd_error_set(err, r, "Cannot read %s: %m", path) : 0;
}

/* What comes through a pipe comes once, so a bundle that cannot be written is refused before it is read. */
static int check_output(ptd_error *err) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *trial = NULL;

        return ptd_stage_new(AT_FDCWD, output, S_IFDIR | 0700, false, &trial, err);
}

static void warn(const char *message, PTD_UNUSED void *userdata) {
        ctl_warn("%s", message);
}

static int report(const ptd_bundle *bundle, ptd_error *err) {
        uint64_t threads = 0, bytes = 0, found = 0;
        PTD_AUTO(ptd_json_freep) ptd_json *json = NULL;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                bytes += cpu->stream.packets.size;
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                threads += process->n_tasks;
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        bytes += task->stream.packets.size;
        }
        PTD_FOREACH(file, bundle->files, bundle->n_files)
                found += ptd_blob_present(&file->content);

        if (!ctl_common.json) {
                printf("Wrote %s: %s of trace, %s thread%s, %s binar%s\n", PTD_ESCAPED(output),
                       ptd_format_size(bytes).text, ptd_format_count(threads).text, threads == 1 ? "" : "s",
                       ptd_format_count(found).text, found == 1 ? "y" : "ies");
                return 0;
        }
        json = ptd_json_new(stdout, true);
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "path", output);
        ptd_json_u64(json, "traceBytes", bytes);
        ptd_json_u64(json, "threads", threads);
        ptd_json_u64(json, "binaries", found);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *home_cache = ptd_format("%s/.debug", getenv("HOME") ?: "");
        const ptd_import_options settings = {
                .warn = warn,
                .build_id_cache = build_id_cache ?: getenv("PERF_BUILDID_DIR") ?: home_cache,
                .root = root,
        };
        PTD_AUTO(ptd_blob_clear) ptd_blob input = { 0 };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        int r;

        if (!output)
                return ctl_usage_error(err, "Name the bundle to make with -o DIR");
        ctl_sandbox_allow_output(output);
        r = ctl_sandbox_enter(err) ?: check_output(err);
        if (r >= 0)
                r = read_input(operands[0], &input, err);
        if (r >= 0)
                r = ptd_import_perf(input.data, input.size, &settings, &bundle, err);
        if (r >= 0)
                r = ptd_import_find_binaries(bundle, &settings, err);
        if (r >= 0)
                r = ptd_bundle_write(bundle, AT_FDCWD, output, NULL, err);
        return r < 0 ? r : report(bundle, err);
}

CTL_VERB(import) = {
        .name = "import",
        .group = CTL_GROUP_CONVERT,
        .rank = 20,
        .operands = "PERF_DATA",
        .summary = "Make a bundle of a trace that perf recorded",
        .description =
                "Reads what \"perf record -e intel_pt//u\" wrote: per CPU, per thread or in snapshot mode, "
                "from a file or, with -, from a pipe. Binaries are found by build id and copied in.",
        .example = "ptctl import perf.data -o run1",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
