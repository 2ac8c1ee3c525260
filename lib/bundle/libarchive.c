#include "lib/bundle/libarchive.h"

#include <dlfcn.h>

int ptd_libarchive_load(ptd_libarchive *ret, ptd_error *err) {
        void *library = dlopen("libarchive.so.13", RTLD_LAZY);
        bool whole = library;

#define RESOLVE(name) whole = whole && (ret->name = dlsym(library, "archive_" #name));
        LIBARCHIVE_FUNCTIONS(RESOLVE)

        if (!whole)
                return ptd_error_set(err, -ELIBACC,
                                     "Packed bundles need libarchive (%s); install libarchive13", dlerror());
        return 0;
}
