#include "ctl/debug/serve.h"

#include "ctl/debug/core-file.h"

static const char *core;
static bool no_core;
static ctl_number from_id;

const ctl_option ctl_server_options[] = {
        { "core", CTL_STRING, &core, "FILE",
          "Recover values from this core dump (default: the one that the bundle points to)" },
        { "no-core", CTL_FLAG, &no_core, NULL, "Use no core dump" },
        { "from-id", CTL_NUMBER, &from_id, "ID",
          "Start at this instruction of the thread, and not at the event" },
        CTL_OPTIONS_FROM(ctl_thread_options),
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

int ctl_gdb_server_open(ctl_gdb_server *server, const char *operand, ptd_error *err) {
        ptd_thread *thread = NULL;
        int r;

        if (core && no_core)
                return ctl_usage_error(err, "Give --core or --no-core, but not both");
        r = ctl_open_trace_and_core(&server->process, operand, no_core ? NULL : core ?: CTL_CORE_AUTO, core,
                                    &server->trace, err);
        if (r >= 0)
                r = ctl_named_thread(server->trace, &thread, err);
        if (r >= 0)
                r = ptd_analysis_new(server->trace, &server->analysis, err);
        if (r >= 0)
                r = ctl_process_join(&server->process, server->analysis, thread, core, err);
        if (r < 0)
                return r;

        server->thread =
                thread ? ptd_debuggee_find_thread(server->process.debuggee, ptd_thread_tid(thread)) : 0;
        if (server->thread == SIZE_MAX)
                return ptd_error_set(err, -ESRCH,
                                     "That thread ended before its process began another program");
        server->target =
                (ptd_gdb_target){ .debuggee = server->process.debuggee, .dump = server->process.dump };
        return ptd_gdb_target_start(&server->target, server->thread,
                                    from_id.given ? from_id.value : PTD_NO_ITEM, err);
}

void ctl_gdb_server_clear(ctl_gdb_server *server) {
        ptd_gdb_target_clear(&server->target);
        ctl_process_clear(&server->process);
        ptd_analysis_freep(&server->analysis);
        ptd_trace_freep(&server->trace);
}
