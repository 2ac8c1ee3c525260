/* Prints the items of a timeline for decode: as text, as bare addresses, or as one JSON object a line. */
#pragma once

#include "lib/analysis/history/time-zero.h"
#include "lib/base/json.h"
#include "lib/symbols/symbols.h"

typedef struct ctl_listing_style {
        bool raw, kind, time;
} ctl_listing_style;

typedef struct ctl_listing {
        ctl_listing_style style;
        ptd_symbols *symbols; /* NULL for raw output */
        ptd_json *json;       /* NULL for text */
        ptd_thread *thread;
        ptd_event_mark event;
        bool after_event;      /* the last item was */
        uint64_t unshown_gaps; /* that raw output has no place for */
        /* What the last heading said. */
        struct {
                const ptd_function *function;
                const char *label;
                ptd_source_line source;
                size_t depth;
        } heading;
} ctl_listing;

int ctl_listing_init(ctl_listing *listing, ptd_trace *trace, ctl_listing_style style, ptd_error *err);
void ctl_listing_clear(ctl_listing *listing);

int ctl_listing_begin_thread(ctl_listing *listing, ptd_thread *thread, ptd_error *err);
int ctl_listing_print(ctl_listing *listing, const ptd_item *item, ptd_error *err);

/* Prints raw lines in bulk. Fits ptd_address_fn. */
int ctl_listing_print_addresses(const uint64_t *addresses, size_t count, void *userdata);
