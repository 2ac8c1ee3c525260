/* Importing perf.data. What comes out must be a bundle that the reader accepts. */
#include "lib/bundle/description.h"
#include "lib/convert/import/import.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL, *reread = ptd_bundle_new();
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        const char *text = NULL;
        ptd_error err;

        if (ptd_import_perf(data, size, NULL, &bundle, &err) < 0)
                return 0;

        /* The writer would give them their paths. */
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                cpu->stream.packets.path = strdup("packets");

        ptd_description_write(bundle, json);
        if (ptd_json_text(json, &text, NULL) == 0 && ptd_description_read(text, reread, &err) < 0) {
                fprintf(stderr, "%s\n", err.message);
                abort();
        }
        return 0;
}
