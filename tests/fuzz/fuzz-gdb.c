/* What gdb sends. The first byte says whether there is a core dump. */
#include <fcntl.h>

#include "lib/debug/gdb/server.h"
#include "tests/fuzz/crash.h"

#define STEPS 300

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_blob_clear) ptd_blob content = { 0 };
        PTD_AUTO(ptd_core_freep) ptd_core *core = NULL;
        PTD_AUTO(ptd_debuggee_freep) ptd_debuggee *debuggee = NULL;
        PTD_AUTO(ptd_dump_freep) ptd_dump *dump = NULL;
        PTD_AUTO(ptd_gdb_target_clear) ptd_gdb_target target = { 0 };
        PTD_AUTO(ptd_fclosep) FILE *in = NULL, *out = NULL;

        if (size < 2)
                return 0;
        in = fmemopen((void *) (data + 1), size - 1, "r");
        out = fopen("/dev/null", "we");
        if (!in || !out || ptd_debuggee_new(fuzz_analysis(), NULL, &debuggee, NULL) < 0)
                abort();
        target.debuggee = debuggee;
        if (ptd_gdb_target_start(&target, 0, PTD_NO_ITEM, NULL) < 0)
                abort();

        /* The usual number of instructions would take a hundred times as long as the rest. */
        if (data[0] & 1) {
                if (ptd_blob_map(&content, AT_FDCWD, FUZZ_CORE) < 0 ||
                    ptd_core_new(&content, "core", &core, NULL) < 0 ||
                    ptd_dump_new(core, debuggee, &dump, NULL) < 0 ||
                    ptd_past_new(dump, STEPS, &target.past, NULL) < 0)
                        abort();
                target.dump = dump;
                target.past->model.excerpt.whole = true;
        }
        if (ptd_gdb_serve(&target, 0, in, out, NULL) < 0)
                abort();
        return 0;
}
