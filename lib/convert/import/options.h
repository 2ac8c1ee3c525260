/* What the caller of an import may choose. */
#pragma once

typedef struct ptd_import_options {
        /* Told, a sentence at a time, what the bundle will lack. May be NULL. */
        void (*warn)(const char *message, void *userdata);
        void *userdata;
        /* For ptd_import_find_binaries(); either may be NULL. */
        const char *build_id_cache; /* perf's, usually ~/.debug */
        const char *root;           /* a copy of the traced host's files */
} ptd_import_options;
