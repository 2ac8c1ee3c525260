/* A description that is accepted must be written as one that is accepted, and that then stays the same. */
#include "lib/bundle/description.h"
#include "tests/fuzz/fuzz.h"

/* NULL if the text is refused. */
static char *rewrite(const char *text) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        const char *written = NULL;
        ptd_error err;

        if (ptd_description_read(text, bundle, &err) < 0)
                return NULL;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                ptd_process_sort_mappings(process);
                PTD_FOREACH(m, process->mappings, process->n_mappings)
                        assert(m->start == m->end || ptd_process_find_mapping(process, m->start, 0));
        }

        ptd_description_write(bundle, json);
        return ptd_json_text(json, &written, NULL) < 0 ? NULL : strdup(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_freep) char *text = strndup((const char *) data, size);
        PTD_AUTO(ptd_freep) char *once = rewrite(text);
        PTD_AUTO(ptd_freep) char *twice = once ? rewrite(once) : NULL;
        PTD_AUTO(ptd_freep) char *thrice = twice ? rewrite(twice) : NULL;

        assert(!once || (thrice && ptd_streq(twice, thrice)));
        return 0;
}
