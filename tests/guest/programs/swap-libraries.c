/* swap-libraries LIBRARY...: stops itself, then loads, calls and unloads each. Fails unless they share an
 * address. */
#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Returns where it was loaded. */
static unsigned long use_library(const char *path) {
        void *library = dlopen(path, RTLD_NOW);
        void (*entry)(void) = library ? dlsym(library, "entry") : NULL;
        struct link_map *map;
        unsigned long address;

        if (!entry || dlinfo(library, RTLD_DI_LINKMAP, &map) < 0)
                errx(EXIT_FAILURE, "%s", dlerror());

        address = map->l_addr;
        entry();
        dlclose(library);
        return address;
}

int main(int argc, char **argv) {
        unsigned long address;

        if (argc < 2)
                errx(2, "Usage: swap-libraries LIBRARY...");

        raise(SIGSTOP);
        address = use_library(argv[1]);
        for (int i = 2; i < argc; i++)
                if (use_library(argv[i]) != address)
                        errx(EXIT_FAILURE, "%s got another address", argv[i]);
        _exit(EXIT_SUCCESS);
}
