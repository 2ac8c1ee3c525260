/* The directory in which "ptctl ship" keeps what has yet to arrive, and remembers what it has packed.
 *
 *     outbox/NAME.tar.zst, outbox/NAME.ptd-label.json    until they have arrived
 *     packed/NAME                                        the label that last went to the outbox
 *
 * Each file appears whole, and in that order, so ptctl may be killed at any time. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/map.h"

typedef struct ctl_spool {
        int fd;
        char *path, *outbox; /* absolute */
        ptd_map retries;     /* from the time of a bundle that could not be packed to when to try again */
} ctl_spool;

/* Creates and locks it. Close it whether or not this succeeds. */
int ctl_spool_open(ctl_spool *spool, const char *path, ptd_error *err);
void ctl_spool_close(ctl_spool *spool);

typedef struct ctl_spool_backlog {
        size_t n_deferred; /* bundles that wait in the store, since the outbox is full */
        size_t n_failed;   /* each is named on stderr */
} ctl_spool_backlog;

/* Puts the store's new triggered bundles in the outbox, and the labels that have changed. */
int ctl_spool_fill(ctl_spool *spool, const char *store, ctl_spool_backlog *ret, ptd_error *err);

typedef enum ctl_parcel_kind {
        CTL_PARCEL_BUNDLE,
        CTL_PARCEL_LABEL, /* only those whose bundles have left the outbox */
} ctl_parcel_kind;

/* Writes the names of the outbox's files of a kind, one on each line. Returns how many there are. */
int ctl_spool_list(const ctl_spool *spool, ctl_parcel_kind kind, FILE *names, ptd_error *err);
