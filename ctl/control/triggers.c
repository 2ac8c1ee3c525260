#include "ctl/control/triggers.h"

#include "ctl/control/function.h"
#include "lib/base/array.h"

static ctl_strings triggers;

const ctl_option ctl_trigger_options[] = {
        { "on", CTL_STRINGS, &triggers, "TRIGGER",
          "Snapshot on \"crash\", \"exit\", \"function:NAME[@FILE]\" or \"slow:TIME:NAME[@FILE]\"" },
        { 0 },
};

bool ctl_triggers_given(void) {
        return triggers.count > 0;
}

/* Returns the kind. function->name stays NULL for one without a function. */
static int parse(const char *text, ptd_function_spec *function, ptd_error *err) {
        const char *argument;
        ptd_trigger_kind kind = ptd_trigger_kind_parse(text, &argument);
        ptd_error problem;

        if (kind == PTD_TRIGGER_UNKNOWN)
                return ctl_usage_error(
                        err,
                        "There is no trigger \"%s\"; use --on crash, --on exit, --on function:NAME or "
                        "--on slow:TIME:NAME",
                        text);
        if (argument && ptd_function_spec_parse(kind, argument, function, &problem) < 0)
                return ctl_usage_error(err, "%s", problem.message);
        return kind;
}

int ctl_triggers_check(ptd_error *err) {
        PTD_FOREACH(trigger, triggers.items, triggers.count) {
                PTD_AUTO(ptd_function_spec_clear) ptd_function_spec function = { 0 };
                int r = parse(*trigger, &function, err);

                if (r < 0)
                        return r;
        }
        return 0;
}

bool ctl_triggers_need_processes(void) {
        PTD_FOREACH(trigger, triggers.items, triggers.count) {
                PTD_AUTO(ptd_function_spec_clear) ptd_function_spec function = { 0 };

                if (parse(*trigger, &function, NULL) >= 0 && function.name && !function.file)
                        return true;
        }
        return false;
}

int ctl_triggers_write(ptd_json *json, yajl_val pids, bool may_be_idle, ptd_error *err) {
        PTD_FOREACH(trigger, triggers.items, triggers.count) {
                PTD_AUTO(ptd_function_spec_clear) ptd_function_spec function = { 0 };
                int r = parse(*trigger, &function, err);

                if (r < 0)
                        return r;
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "kind", ptd_trigger_kind_name(r));
                r = function.name ? ctl_function_write(json, &function, pids, may_be_idle, err) : 0;
                if (r < 0)
                        return r;
                ptd_json_end_object(json);
        }
        return 0;
}
