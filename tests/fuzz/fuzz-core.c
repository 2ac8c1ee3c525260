/* A core dump: its headers and notes, matching it with a bundle, and the values that follow from it. */
#include "lib/debug/origin/trail.h"
#include "lib/debug/variables/arguments.h"
#include "tests/fuzz/crash.h"

#define STEPS 300

static void read_all(const ptd_core *core) {
        PTD_FOREACH(segment, core->segments, core->n_segments) {
                size_t size = 0;
                const uint8_t *bytes = ptd_core_memory(core, segment->start, &size);

                assert(!bytes || (bytes >= core->content.data &&
                                  size <= core->content.size - (size_t) (bytes - core->content.data)));
        }
        PTD_FOREACH(file, core->files, core->n_files)
                assert(strlen(file->path) < core->content.size);
}

static void follow(ptd_past *past) {
        PTD_AUTO(ptd_why_values_clear) ptd_why_values values = { 0 };
        PTD_AUTO(ptd_heap_clear) ptd_heap heap = { 0 };
        ptd_bad_value suspect;
        ptd_trail trail;

        if (ptd_heap_init(&heap, past, NULL) == 0 && ptd_bad_value_find(&heap, &suspect, NULL) > 0)
                ptd_trail_follow(&trail, &heap, &suspect);
        ptd_add_arguments(past, &values, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        ptd_blob content = { PTD_BLOB_BORROWED, (uint8_t *) data, .size = size };
        PTD_AUTO(ptd_core_freep) ptd_core *core = NULL;
        PTD_AUTO(ptd_debuggee_freep) ptd_debuggee *debuggee = NULL;
        PTD_AUTO(ptd_dump_freep) ptd_dump *dump = NULL;
        PTD_AUTO(ptd_past_freep) ptd_past *past = NULL;

        if (ptd_core_new(&content, "core", &core, NULL) < 0)
                return 0;
        read_all(core);
        if (ptd_debuggee_new(fuzz_analysis(), NULL, &debuggee, NULL) < 0)
                abort();
        if (ptd_dump_new(core, debuggee, &dump, NULL) == 0 && ptd_past_new(dump, STEPS, &past, NULL) == 0)
                follow(past);
        return 0;
}
