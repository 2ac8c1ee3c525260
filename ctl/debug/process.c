#include "ctl/debug/process.h"

#include "ctl/debug/core-file.h"
#include "ctl/output.h"

static int tolerate(int r, bool required, const ptd_error *err) {
        if (r >= 0 || required)
                return r;
        ctl_warn("warning: %s. Going on without values.", err->message);
        return 0;
}

int ctl_open_trace_and_core(ctl_process *process, const char *operand, const char *core_name, bool required,
                            ptd_trace **ret, ptd_error *err) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        int r;

        /* Only to find the bundle's own core dump is it opened before the sandbox. */
        process->core_name = core_name;
        if (!core_name || !ptd_streq(core_name, CTL_CORE_AUTO))
                return (core_name ? ctl_map_core(core_name, &process->content, err) : 0)
                               ?: ctl_open_trace(operand, ret, err);
        r = ctl_open_bundle(operand, &bundle, err);
        if (r < 0)
                return r;

        process->core_name = "The file that the bundle points to";
        r = ctl_map_own_core(bundle, &process->content, err);
        if (r < 0)
                ptd_blob_clear(&process->content);
        else if (required && !ptd_blob_present(&process->content))
                r = ptd_error_set(err, -ENOENT,
                                  "The bundle points to no core dump; name the file with --core");
        return tolerate(r, required, err) ?: ctl_trace_of(PTD_STEAL(bundle), ret, err);
}

int ctl_process_join(ctl_process *process, ptd_analysis *analysis, ptd_thread *thread, bool required,
                     ptd_error *err) {
        int r = ptd_debuggee_new(analysis, thread, &process->debuggee, err);

        if (r < 0 || !ptd_blob_present(&process->content))
                return r;
        r = ptd_core_new(&process->content, process->core_name, &process->core, err)
                    ?: ptd_dump_new(process->core, process->debuggee, &process->dump, err);
        return tolerate(r, required, err);
}

void ctl_process_clear(ctl_process *process) {
        ptd_dump_free(process->dump);
        ptd_debuggee_free(process->debuggee);
        ptd_core_free(process->core);
        ptd_blob_clear(&process->content);
        *process = (ctl_process){ 0 };
}
