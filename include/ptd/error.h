/* How libptd reports failure. */
#pragma once

#define PTD_PUBLIC __attribute__((visibility("default")))

/* A function that can fail returns a negative errno and, if it is given a ptd_error, fills it in.
 * Outputs change only on success. The library never prints or exits. */
typedef struct ptd_error {
        int code;           /* the negative errno that was returned */
        char message[1020]; /* one sentence for a person; safe to print on a terminal */
} ptd_error;
