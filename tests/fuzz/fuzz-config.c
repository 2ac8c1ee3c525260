/* A configuration that is accepted must print as one that is accepted and prints the same. */
#include "daemon/config/configuration.h"
#include "tests/fuzz/fuzz.h"

/* NULL if the text is refused. */
static char *reprint(const char *text, size_t size, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        char *printed = NULL;
        FILE *file;

        if (ptd_config_parse(&config, "ptd.conf", text, size, err) < 0)
                return NULL;

        file = open_memstream(&printed, &size);
        ptd_config_print(&config, file);
        fclose(file);
        return printed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_freep) char *text = calloc(size + 1, 1), *once = NULL, *twice = NULL;
        ptd_error err;

        once = reprint(memcpy(text, data, size), size, &err);
        if (!once)
                return 0;

        twice = reprint(once, strlen(once), &err);
        if (!twice || !ptd_streq(once, twice)) {
                fprintf(stderr, "%s\n%s\n", once, twice ?: err.message);
                abort();
        }
        return 0;
}
