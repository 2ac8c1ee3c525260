/* Runs a fuzz target on the files that are named, without libFuzzer. */
#include "lib/base/file.h"
#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv) {
        for (int i = 1; i < argc; i++) {
                PTD_AUTO(ptd_freep) char *data = NULL;
                size_t size = 0;
                int r = ptd_read_file(AT_FDCWD, argv[i], PTD_GIB, &data, &size);

                if (r < 0) {
                        fprintf(stderr, "%s: %s\n", argv[i], strerror(-r));
                        return EXIT_FAILURE;
                }
                LLVMFuzzerTestOneInput((const uint8_t *) data, size);
        }
        printf("%d inputs\n", argc - 1);
        return EXIT_SUCCESS;
}
