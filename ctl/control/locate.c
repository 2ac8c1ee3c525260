/* The daemon runs this on each new file of a target, so that it need not read symbols with its privileges.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "ctl/verb.h"
#include "lib/base/text.h"
#include "lib/symbols/find-function.h"

static const char *shown_as;

static const ctl_option options[] = {
        { "shown-as", CTL_STRING, &shown_as, "PATH",
          "What to call the file, and where its debug file may lie" },
        { 0 },
};

/* The daemon passes files that this process may not open. */
static int map_input(ptd_blob *blob) {
        struct stat input;
        void *data;

        if (fstat(STDIN_FILENO, &input) < 0)
                return ptd_errno();
        data = mmap(NULL, input.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, STDIN_FILENO, 0);
        if (data == MAP_FAILED)
                return ptd_errno();
        *blob = (ptd_blob){ .storage = PTD_BLOB_MAPPED, .data = data, .size = input.st_size };
        return 0;
}

static void write_function(const ptd_module *module, const char *name, ptd_json *json) {
        ptd_near_names near = { 0 };
        ptd_function_entry entry;
        ptd_error problem;
        int r = ptd_find_function(module, name, &entry, &near, &problem);

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "function", name);
        if (r < 0) {
                ptd_json_string(json, "problem", problem.message);
                ptd_json_bool(json, "absent", r == -ENOENT);
        } else if (entry.indirect) {
                ptd_json_address(json, "pointer", entry.offset);
                ptd_json_address(json, "unset", entry.unset);
        } else {
                ptd_json_address(json, "offset", entry.offset);
        }
        if (near.count > 0) {
                ptd_json_begin_array(json, "near");
                PTD_FOREACH(item, near.items, near.count)
                        ptd_json_string(json, NULL, item->name);
                ptd_json_end_array(json);
        }
        ptd_json_end_object(json);
}

static int print_json(const ptd_module *module, char **names, ptd_error *err) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(stdout, true);

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "buildId", module->layout.build_id);
        ptd_json_begin_array(json, "functions");
        for (; *names; names++)
                write_function(module, *names, json);
        ptd_json_end_array(json);
        ptd_json_end_object(json);
        return ctl_json_finish(json, err);
}

static int print_text(const ptd_module *module, char **names, ptd_error *err) {
        for (; *names; names++) {
                ptd_function_entry entry;
                int r = ptd_find_function(module, *names, &entry, &(ptd_near_names){ 0 }, err);

                if (r < 0)
                        return r;
                if (entry.indirect)
                        printf("%s: chosen by each process as it starts\n", PTD_ESCAPED(*names));
                else
                        printf("%s: file offset 0x%" PRIx64 "\n", PTD_ESCAPED(*names), entry.offset);
        }
        return 0;
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_file_clear) ptd_file file = { 0 };
        PTD_AUTO(ptd_module_clear) ptd_module module = { 0 };
        const char *path = operands[0];
        int r;

        if (ptd_set_string(&file.system_path, shown_as ?: path) < 0)
                return ptd_error_oom(err);
        r = ptd_streq(path, "-") ? map_input(&file.content) : ptd_blob_map(&file.content, AT_FDCWD, path);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read symbols from %s: %m", file.system_path);
        r = ctl_sandbox_narrow(err);
        if (r < 0)
                return r;

        ptd_module_load(&module, &file, NULL);
        return (ctl_common.json ? print_json : print_text)(&module, operands + 1, err);
}

CTL_VERB(locate) = {
        .name = "locate",
        .group = CTL_GROUP_RECORD,
        .rank = 20,
        .operands = "FILE FUNCTION...",
        .summary = "Show where a function trigger would be set",
        .description =
                "Use it to check a name before it goes into ptd.conf. FILE is a program or a library, "
                "or - for one on standard input.",
        .example = "ptctl locate /usr/bin/web report_timeout",
        .options = options,
        .min_operands = 2,
        .max_operands = 1024,
        .run = run,
};
