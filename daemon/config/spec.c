#include "daemon/config/spec.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "daemon/systemd/unit-name.h"
#include "lib/base/array.h"
#include "lib/base/cgroup.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define MAX_FUNCTIONS 16
#define MAX_LOCATIONS 64
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@:+"

const ptd_field ptd_target_fields[] = {
        { "cgroup", "cgroup", offsetof(ptd_target_spec, cgroup), PTD_FIELD_STRING, false },
        { "unit", "unit", offsetof(ptd_target_spec, unit), PTD_FIELD_STRING, false },
        { "pid", NULL, offsetof(ptd_target_spec, pid), PTD_FIELD_NUMBER, true },
        { "tids", NULL, offsetof(ptd_target_spec, tids_json), PTD_FIELD_ARRAY, false },
        { "all", "all", offsetof(ptd_target_spec, all), PTD_FIELD_BOOL, false },
        { 0 },
};

#define OPTION(key, setting, type, member, positive) \
        { key, setting, offsetof(ptd_options, member), PTD_FIELD_##type, positive }

const ptd_field ptd_option_fields[] = {
        OPTION("source", "source", STRING, source, false),
        OPTION("bufferSizeBytes", "buffer-size", SIZE, buffer_bytes, true),
        OPTION("totalLimitBytes", "total-limit", SIZE, limit_bytes, true),
        OPTION("perCpu", NULL, BOOL, per_cpu, false),
        OPTION("noCgroupFilter", NULL, BOOL, no_cgroup_filter, false),
        OPTION("psbPeriod", "psb-period", NUMBER, psb_period, false),
        OPTION("mtcPeriod", "mtc-period", NUMBER, mtc_period, false),
        OPTION("noTsc", "no-tsc", BOOL, no_tsc, false),
        OPTION("cyc", "cyc", BOOL, cyc, false),
        OPTION("noReturnCompression", "no-return-compression", BOOL, no_return_compression, false),
        OPTION("samplePeriodNs", "sample-period", DURATION, sample_period_ns, true),
        OPTION("triggerBurst", "trigger-burst", NUMBER, trigger_burst, true),
        OPTION("triggerIntervalNs", "trigger-interval", DURATION, trigger_interval_ns, false),
        { 0 },
};

void ptd_spec_clear(ptd_spec *spec) {
        free(spec->name);
        free(spec->description);
        free(spec->target.cgroup);
        free(spec->target.unit);
        free(spec->target.tids);
        free(spec->options.source);
        PTD_FOREACH(function, spec->functions, spec->n_functions)
                ptd_function_spec_clear(function);
        free(spec->functions);
        *spec = PTD_SPEC_INIT;
}

int ptd_read_tids(yajl_val list, ptd_target_spec *target, ptd_violation *violation) {
        PTD_JSON_FOREACH(element, list) {
                uint64_t number;
                pid_t *tid;

                if (ptd_json_to_u64(element, &number) < 0 || number == 0 || number > INT_MAX)
                        return ptd_violation_set(violation, "tids", "\"tids\" must hold thread ids");

                tid = PTD_APPEND(target->tids, target->n_tids);
                if (!tid)
                        return ptd_error_oom(&violation->error);
                *tid = (pid_t) number;
        }
        if (list && target->n_tids == 0)
                return ptd_violation_set(violation, "tids", "\"tids\" must hold at least one thread id");
        return 0;
}

void ptd_spec_arm(ptd_spec *spec, ptd_trigger_kind kind) {
        spec->on_crash |= kind == PTD_TRIGGER_CRASH;
        spec->on_exit |= kind == PTD_TRIGGER_EXIT;
        spec->on_program |= kind == PTD_TRIGGER_PROGRAM;
}

int ptd_spec_add_function(ptd_spec *spec, ptd_function_spec *function, ptd_error *err) {
        ptd_function_spec *slot;

        if (function->file && (function->file[0] != '/' || strlen(function->file) >= PATH_MAX))
                return ptd_error_set(err, -EINVAL,
                                     "The file of function %.200s needs a full path, not %.200s",
                                     function->name, function->file);
        PTD_FOREACH(other, spec->functions, spec->n_functions)
                if (ptd_function_spec_equal(other, function))
                        return 0;
        if (spec->n_functions == MAX_FUNCTIONS)
                return ptd_error_set(err, -EINVAL, "A recording may have triggers on at most %d functions",
                                     MAX_FUNCTIONS);

        slot = PTD_APPEND(spec->functions, spec->n_functions);
        if (!slot)
                return ptd_error_oom(err);
        *slot = PTD_EXCHANGE(*function, (ptd_function_spec){ 0 });
        return 0;
}

static int read_location(ptd_function_spec *function, yajl_val object, ptd_violation *violation) {
        static const ptd_field fields[] = {
                { "path", NULL, offsetof(ptd_function_location, path), PTD_FIELD_STRING, false },
                { "buildId", NULL, offsetof(ptd_function_location, build_id), PTD_FIELD_STRING, false },
                { "offset", NULL, offsetof(ptd_function_location, offset), PTD_FIELD_NUMBER, false },
                { 0 },
        };
        ptd_function_location *location;
        int r;

        if (function->n_locations == MAX_LOCATIONS)
                return ptd_violation_set(violation, "locations", "A function may have at most %d locations",
                                         MAX_LOCATIONS);

        location = PTD_APPEND(function->locations, function->n_locations);
        if (!location)
                return ptd_error_oom(&violation->error);

        location->offset = PTD_UNSET;
        r = ptd_fields_read(fields, object, location, violation);
        if (r >= 0 && (!location->path || location->offset == PTD_UNSET))
                return ptd_violation_set(violation, "locations",
                                         "A location needs a \"path\" and an \"offset\"");
        return r;
}

typedef struct trigger_object {
        char *kind;
        ptd_function_spec function;
        yajl_val locations;
} trigger_object;

static void trigger_object_clear(trigger_object *trigger) {
        free(trigger->kind);
        ptd_function_spec_clear(&trigger->function);
}

static int read_function(ptd_spec *spec, ptd_trigger_kind kind, trigger_object *trigger,
                         ptd_violation *violation) {
        ptd_error err;

        if (!trigger->function.name || trigger->function.name[0] == '\0')
                return ptd_violation_set(violation, "function", "The trigger needs a function's name");
        if (kind != ptd_function_spec_kind(&trigger->function))
                return ptd_violation_set(violation, "slowNs",
                                         "A slow trigger, and no other, has \"slowNs\"");
        PTD_JSON_FOREACH(location, trigger->locations) {
                int r = read_location(&trigger->function, location, violation);

                if (r < 0)
                        return r;
        }
        if (ptd_spec_add_function(spec, &trigger->function, &err) >= 0)
                return 0;
        return err.code == -ENOMEM ? ptd_error_oom(&violation->error)
                                   : ptd_violation_set(violation, "triggers", "%s", err.message);
}

static int read_trigger(ptd_spec *spec, yajl_val object, ptd_violation *violation) {
        static const ptd_field fields[] = {
                { "kind", NULL, offsetof(trigger_object, kind), PTD_FIELD_STRING, false },
                { "function", NULL, offsetof(trigger_object, function.name), PTD_FIELD_STRING, false },
                { "file", NULL, offsetof(trigger_object, function.file), PTD_FIELD_STRING, false },
                { "slowNs", NULL, offsetof(trigger_object, function.slow_ns), PTD_FIELD_NUMBER, true },
                { "locations", NULL, offsetof(trigger_object, locations), PTD_FIELD_ARRAY, false },
                { 0 },
        };
        PTD_AUTO(trigger_object_clear) trigger_object trigger = { 0 };
        ptd_trigger_kind kind;
        int r;

        r = ptd_fields_read(fields, object, &trigger, violation);
        if (r < 0)
                return r;

        kind = ptd_trigger_kind_from_name(trigger.kind);
        if (!ptd_trigger_kind_can_be_armed(kind))
                return ptd_violation_set(violation, "kind",
                                         "A trigger's kind must be crash, exit, function, slow or program");
        if (ptd_trigger_classes[kind].has_argument)
                return read_function(spec, kind, &trigger, violation);
        ptd_spec_arm(spec, kind);
        return 0;
}

int ptd_spec_read(ptd_spec *spec, yajl_val target, yajl_val options, yajl_val triggers,
                  ptd_violation *violation) {
        int r;

        r = ptd_fields_read(ptd_target_fields, target, &spec->target, violation);
        if (r >= 0)
                r = ptd_read_tids(PTD_STEAL(spec->target.tids_json), &spec->target, violation);
        if (r >= 0)
                r = ptd_fields_read(ptd_option_fields, options, &spec->options, violation);
        PTD_JSON_FOREACH(trigger, triggers)
                if (r >= 0)
                        r = read_trigger(spec, trigger, violation);
        return r;
}

static int check_target(const ptd_target_spec *target, ptd_error *err) {
        if (!!target->cgroup + !!target->unit + !!target->pid + !!target->n_tids + target->all != 1)
                return ptd_error_set(err, -EINVAL, "Give exactly one target, such as a cgroup or a unit");
        if (target->pid > INT_MAX)
                return ptd_error_set(err, -ESRCH, "There is no process %" PRIu64 "; check the number",
                                     target->pid);
        /* An unset shell variable must not select the root cgroup. */
        if (target->cgroup && (target->cgroup[0] == '\0' || strlen(target->cgroup) >= PATH_MAX))
                return ptd_error_set(err, -EINVAL, "Give the cgroup's path as /proc/PID/cgroup shows it");
        return 0;
}

static int check_options(const ptd_options *options, const ptd_target_spec *target, ptd_error *err) {
        if (options->no_cgroup_filter && !(target->pid && options->per_cpu))
                return ptd_error_set(err, -EINVAL, "--no-cgroup-filter needs --pid and --per-cpu");
        if (options->per_cpu && target->n_tids > 0)
                return ptd_error_set(err, -EINVAL, "Threads cannot be recorded per CPU; use --pid instead");
        return 0;
}

static int check_buffer_size(uint64_t size, ptd_error *err) {
        uint64_t below;

        if (size > 0 && size < 4 * PTD_KIB)
                return ptd_error_set(err, -EINVAL,
                                     "The buffer size must be a power of two of at least 4 KiB");
        if ((size & (size - 1)) == 0)
                return 0;

        below = UINT64_C(1) << (63 - __builtin_clzll(size));
        return ptd_error_set(err, -EINVAL, "The buffer size must be a power of two, such as %s or %s",
                             ptd_format_size(below).text, ptd_format_size(PTD_MAX(below, 2 * below)).text);
}

static int respell_source(char **text, ptd_error *err) {
        static const char *const sources[] = { "auto", "intel-pt", "sample" };

        PTD_FOREACH(source, sources, PTD_ELEMENTS(sources))
                if (ptd_words_match(*source, *text))
                        return ptd_set_string(text, *source) < 0 ? ptd_error_oom(err) : 0;
        return ptd_error_set(err, -EINVAL, "'%.64s' is no source; use auto, intel-pt or sample", *text);
}

int ptd_spec_check_values(ptd_spec *spec, ptd_error *err) {
        int r = check_buffer_size(spec->options.buffer_bytes, err);

        if (r >= 0 && spec->options.source)
                r = respell_source(&spec->options.source, err);
        if (r >= 0 && spec->target.unit)
                r = ptd_unit_complete_name(&spec->target.unit, err);
        return r;
}

static char *describe(const ptd_target_spec *target) {
        if (target->cgroup)
                return ptd_format("cgroup %s", target->cgroup);
        if (target->unit)
                return ptd_format("unit %s", target->unit);
        if (target->pid)
                return ptd_format("process %" PRIu64, target->pid);
        if (target->n_tids > 1)
                return ptd_format("thread %d and %zu more", target->tids[0], target->n_tids - 1);
        return target->all ? strdup("all processes") : ptd_format("thread %d", target->tids[0]);
}

/* The last part of a cgroup's path or a unit's name, made fit to be a name. */
static char *name_after(const char *path) {
        const char *end = path + strlen(path), *start;
        char *name;

        while (end > path && end[-1] == '/')
                end--;
        for (start = end; start > path && start[-1] != '/';)
                start--;
        if (end - start > 8 && strncmp(end - 8, ".service", 8) == 0)
                end -= 8;
        while (start < end && !isalnum((unsigned char) *start))
                start++;
        if (start == end)
                return strdup("root");

        name = strndup(start, PTD_MIN(end - start, PTD_NAME_MAX));
        for (char *c = name; c && *c; c++)
                if (!strchr(NAME_CHARACTERS, *c))
                        *c = '_';
        return name;
}

static char *default_name(const ptd_target_spec *target) {
        if (target->cgroup || target->unit)
                return name_after(target->cgroup ? target->cgroup : target->unit);
        if (target->pid)
                return ptd_format("pid-%" PRIu64, target->pid);
        return target->all ? strdup("all") : ptd_format("tid-%d", target->tids[0]);
}

/* A name becomes part of file names and of metric labels. */
static bool is_valid_name(const char *name) {
        return isalnum((unsigned char) name[0]) && strlen(name) <= PTD_NAME_MAX &&
               name[strspn(name, NAME_CHARACTERS)] == '\0';
}

static bool covers_everything(const ptd_target_spec *target) {
        return target->all || (target->cgroup && ptd_cgroup_is_root(target->cgroup)) ||
               (target->unit && ptd_streq(target->unit, "-.slice"));
}

int ptd_spec_complete(ptd_spec *spec, ptd_error *err) {
        int r;

        r = check_target(&spec->target, err);
        if (r >= 0)
                r = check_options(&spec->options, &spec->target, err);
        if (r >= 0)
                r = ptd_spec_check_values(spec, err);
        if (r < 0)
                return r;

        /* Where every process is recorded, any user could take snapshots. */
        if (!covers_everything(&spec->target))
                spec->on_program = true;

        spec->description = describe(&spec->target);
        if (!spec->name)
                spec->name = default_name(&spec->target);
        if (!spec->description || !spec->name)
                return ptd_error_oom(err);

        if (!is_valid_name(spec->name))
                return ptd_error_set(
                        err, -EINVAL,
                        "'%.200s' cannot name a recording; start with a letter or digit, and use up to %d of those and ._-@:+",
                        spec->name, PTD_NAME_MAX);
        return 0;
}

void ptd_target_drop_thread(ptd_target_spec *target, pid_t tid) {
        size_t kept = 0;

        PTD_FOREACH(listed, target->tids, target->n_tids)
                if (*listed != tid)
                        target->tids[kept++] = *listed;
        target->n_tids = kept;
}

void ptd_target_write(const ptd_target_spec *target, ptd_json *json) {
        ptd_fields_write(ptd_target_fields, target, json);
        if (target->n_tids == 0)
                return;

        ptd_json_begin_array(json, "tids");
        PTD_FOREACH(tid, target->tids, target->n_tids)
                ptd_json_i64(json, NULL, *tid);
        ptd_json_end_array(json);
}

void ptd_spec_print(const ptd_spec *spec, FILE *file) {
        ptd_fields_print(ptd_target_fields, &spec->target, file);
        ptd_fields_print(ptd_option_fields, &spec->options, file);
        if (spec->on_crash)
                fputs("on = crash\n", file);
        if (spec->on_exit)
                fputs("on = exit\n", file);
        PTD_FOREACH(function, spec->functions, spec->n_functions) {
                fputs("on = ", file);
                ptd_function_spec_print(function, file);
                fputc('\n', file);
        }
        if (spec->on_program)
                fputs("on = program\n", file);
}

bool ptd_spec_equal(const ptd_spec *a, const ptd_spec *b) {
        if (a->n_functions != b->n_functions)
                return false;
        for (size_t i = 0; i < a->n_functions; i++)
                if (!ptd_function_spec_equal(&a->functions[i], &b->functions[i]))
                        return false;
        return ptd_fields_equal(ptd_target_fields, &a->target, &b->target) &&
               ptd_fields_equal(ptd_option_fields, &a->options, &b->options) && a->on_crash == b->on_crash &&
               a->on_exit == b->on_exit && a->on_program == b->on_program;
}
