#include "ctl/bundle/listing.h"

#include <inttypes.h>

#include "ctl/output.h"
#include "ctl/verb.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define RAW_LINE_BYTES 19 /* 0x, sixteen digits and a newline */
#define RAW_LINES_PER_WRITE 3072

int ctl_listing_init(ctl_listing *listing, ptd_trace *trace, ctl_listing_style style, ptd_error *err) {
        *listing = (ctl_listing){ .style = style };
        if (ctl_common.json && !(listing->json = ptd_json_new(stdout, false)))
                return ptd_error_oom(err);
        return style.raw ? 0 : ptd_symbols_new(ptd_trace_bundle(trace), &listing->symbols, err);
}

void ctl_listing_clear(ctl_listing *listing) {
        ptd_json_freep(&listing->json);
        ptd_symbols_freep(&listing->symbols);
}

int ctl_listing_begin_thread(ctl_listing *listing, ptd_thread *thread, ptd_error *err) {
        const char *name = ptd_thread_name(thread);

        if (!listing->json && !listing->style.raw)
                printf("%s%sthread %" PRId64 "%s%s%s of process %" PRId64 "%s\n",
                       listing->thread ? "\n" : "", ctl_paint(CTL_BOLD), ptd_thread_tid(thread),
                       name ? " (" : "", PTD_ESCAPED(name ?: ""), name ? ")" : "", ptd_thread_pid(thread),
                       ctl_paint(CTL_PLAIN));
        listing->thread = thread;
        listing->heading.function = NULL;
        listing->after_event = false;
        return ptd_event_mark_find(thread, &listing->event, err);
}

int ctl_listing_print_addresses(const uint64_t *addresses, size_t count, void *userdata PTD_UNUSED) {
        static char pairs[256][2], buffer[RAW_LINES_PER_WRITE * RAW_LINE_BYTES];
        /* Neighbours nearly always share all but their last four digits. */
        char prefix[16] = "0x000000000000";
        uint64_t prefix_of = 0;

        if (!pairs[0][0])
                for (int i = 0; i < 256; i++) {
                        pairs[i][0] = "0123456789abcdef"[i >> 4];
                        pairs[i][1] = "0123456789abcdef"[i & 15];
                }

        for (size_t done = 0; done < count;) {
                char *out = buffer;

                for (size_t end = PTD_MIN(count, done + RAW_LINES_PER_WRITE); done < end; done++) {
                        uint64_t address = addresses[done];

                        if (PTD_UNLIKELY(address >> 16 != prefix_of)) {
                                prefix_of = address >> 16;
                                for (int i = 0; i < 6; i++)
                                        memcpy(prefix + 12 - 2 * i, pairs[prefix_of >> 8 * i & 0xff], 2);
                        }
                        memcpy(out, prefix, sizeof(prefix));
                        memcpy(out + 14, pairs[address >> 8 & 0xff], 2);
                        memcpy(out + 16, pairs[address & 0xff], 2);
                        out[18] = '\n';
                        out += RAW_LINE_BYTES;
                }
                if (fwrite_unlocked(buffer, out - buffer, 1, stdout) != 1)
                        return ptd_errno();
        }
        return 0;
}

/* An instruction, with all that the symbols know of it. */
typedef struct described {
        ptd_location location;
        const ptd_source_line *sources;
        size_t n_sources;
        ptd_instruction instruction;
        bool disassembled;
} described;

static void describe(const ctl_listing *listing, const ptd_item *item, described *ret) {
        ptd_symbols_locate(listing->symbols, ptd_thread_process(listing->thread), item->address,
                           item->time_ns, &ret->location);
        ret->n_sources = ptd_location_source(&ret->location, &ret->sources);
        ret->disassembled = ptd_location_instruction(&ret->location, item->address, &ret->instruction);
}

static void print_source(const ptd_source_line *source) {
        if (source->path && source->line > 0)
                printf(" at %s:%u", PTD_ESCAPED(basename(source->path)), source->line);
}

/* "libc.so.6`read+12 at read.c:26", then each function inlined there, whenever any of that changes. */
static void print_heading(ctl_listing *listing, const described *d) {
        const ptd_location *at = &d->location;
        ptd_source_line source = d->n_sources > 0 ? d->sources[0] : (ptd_source_line){ 0 };

        if (at->function == listing->heading.function && at->label == listing->heading.label &&
            d->n_sources == listing->heading.depth && source.path == listing->heading.source.path &&
            source.line == listing->heading.source.line)
                return;
        listing->heading.function = at->function;
        listing->heading.label = at->label;
        listing->heading.depth = d->n_sources;
        listing->heading.source = source;

        printf("  %s%s", ctl_paint(CTL_CYAN), PTD_ESCAPED(at->function->module));
        if (at->label)
                printf("`%s", PTD_ESCAPED(at->label));
        if (at->offset > 0)
                printf(" + %" PRIu64, at->offset);
        for (size_t i = d->n_sources; i-- > 0;) {
                if (i + 1 < d->n_sources)
                        printf(" [inlined] %s", PTD_ESCAPED(d->sources[i].function ?: "?"));
                print_source(&d->sources[i]);
        }
        printf("%s\n", ctl_paint(CTL_PLAIN));
}

/* Code that the bundle lacks may still have a name, as a JIT's does. */
static const char *name_of_gap(const ctl_listing *listing, const ptd_item *item) {
        ptd_location location;

        if (!listing->symbols || item->fault != PTD_FAULT_MISSING_CODE)
                return NULL;
        ptd_symbols_locate(listing->symbols, ptd_thread_process(listing->thread), item->address,
                           item->time_ns, &location);
        return location.label;
}

static void print_notice(const ptd_item *item, const char *name) {
        bool error = item->kind == PTD_ITEM_ERROR, gap = ptd_item_is_gap(item);

        printf("%s(%s) %s", ctl_paint(gap ? CTL_RED : CTL_DIM),
               error ? "error"
               : gap ? "gap"
                     : "event",
               error ? ptd_fault_name(item->fault) : ptd_event_name(item->event));
        if (item->event == PTD_EVENT_CPU_CHANGED)
                printf(" to %" PRId32, item->cpu);
        else if (item->event == PTD_EVENT_CLOCK_TICK)
                printf(" %" PRIu64, item->tsc);
        else if (item->address || item->fault == PTD_FAULT_MISSING_CODE)
                printf(" at 0x%016" PRIx64, item->address);
        if (name)
                printf(" in %s", PTD_ESCAPED(name));
        if (item->cause)
                printf(": %s", PTD_ESCAPED(item->cause));
        printf("%s\n", ctl_paint(CTL_PLAIN));
}

static void mark_event(ctl_listing *listing, const ptd_item *item) {
        bool after = ptd_event_mark_precedes(&listing->event, item->id, item->time_ns);

        if (PTD_EXCHANGE(listing->after_event, after) == after)
                return;
        printf("%s--- %s the event ---%s\n", ctl_paint(CTL_BOLD), after ? "after" : "before",
               ctl_paint(CTL_PLAIN));
        listing->heading.function = NULL;
}

static void print_text(ctl_listing *listing, const ptd_item *item) {
        bool instruction = item->kind == PTD_ITEM_INSTRUCTION;
        described d;

        mark_event(listing, item);
        if (instruction) {
                describe(listing, item, &d);
                print_heading(listing, &d);
        } else if (ptd_item_is_gap(item))
                listing->heading.function = NULL;

        printf("    %s%" PRIu64 ":%s ", ctl_paint(CTL_DIM), item->id, ctl_paint(CTL_PLAIN));
        if (listing->style.time)
                printf("[%s] ", item->time_ns ? ptd_format_moment(item->time_ns, listing->event.time_ns).text
                                              : "no time");
        if (!instruction) {
                print_notice(item, name_of_gap(listing, item));
                return;
        }

        printf("0x%016" PRIx64 "  ", item->address);
        if (listing->style.kind)
                printf("%-18s", ptd_flow_name(item->flow));
        puts(d.disassembled ? d.instruction.text : "(unknown)");
}

static void write_source(ptd_json *json, const ptd_source_line *source) {
        ptd_json_string(json, "source", source->path);
        if (source->line > 0)
                ptd_json_u64(json, "line", source->line);
        if (source->column > 0)
                ptd_json_u64(json, "column", source->column);
}

static void write_description(ptd_json *json, const described *d) {
        ptd_json_string(json, "module", d->location.function->module);
        ptd_json_string(json, "symbol", d->location.label);
        if (d->location.label)
                ptd_json_u64(json, "offset", d->location.offset);
        if (d->disassembled) {
                ptd_json_string(json, "mnemonic", d->instruction.mnemonic);
                ptd_json_string(json, "text", d->instruction.text);
        }
        if (d->n_sources > 0)
                write_source(json, &d->sources[0]);
        if (d->n_sources < 2)
                return;

        /* Each inlined function, innermost first, with the place that it was called from. */
        ptd_json_begin_array(json, "inlined");
        for (size_t i = 0; i + 1 < d->n_sources; i++) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "function", d->sources[i].function);
                write_source(json, &d->sources[i + 1]);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void write_item(const ctl_listing *listing, const ptd_item *item) {
        ptd_json *json = listing->json;
        described d;

        ptd_json_begin_object(json, NULL);
        ptd_json_decimal(json, "id", item->id);
        ptd_json_i64(json, "tid", ptd_thread_tid(listing->thread));
        if (item->time_ns)
                ptd_json_decimal(json, "timeNs", item->time_ns);
        if (item->time_ns && listing->event.time_ns)
                ptd_json_i64(json, "offsetNs", (int64_t) (item->time_ns - listing->event.time_ns));
        if (ptd_event_mark_precedes(&listing->event, item->id, item->time_ns))
                ptd_json_bool(json, "afterEvent", true);
        if (item->cpu >= 0)
                ptd_json_i64(json, "cpu", item->cpu);
        if (item->address || item->kind == PTD_ITEM_INSTRUCTION || item->fault == PTD_FAULT_MISSING_CODE)
                ptd_json_address(json, "address", item->address);

        if (item->kind == PTD_ITEM_INSTRUCTION) {
                ptd_json_string(json, "kind", "instruction");
                ptd_json_string(json, "flow", ptd_flow_name(item->flow));
                if (listing->symbols) {
                        describe(listing, item, &d);
                        write_description(json, &d);
                }
        } else {
                const char *kind = item->kind == PTD_ITEM_ERROR ? "error" : "event";

                ptd_json_string(json, "kind", kind);
                ptd_json_string(json, kind,
                                item->kind == PTD_ITEM_ERROR ? ptd_fault_name(item->fault)
                                                             : ptd_event_name(item->event));
                ptd_json_bool(json, "gap", ptd_item_is_gap(item));
                ptd_json_string(json, "cause", item->cause);
                ptd_json_string(json, "symbol", name_of_gap(listing, item));
                if (item->tsc)
                        ptd_json_decimal(json, "hardwareClock", item->tsc);
        }
        ptd_json_end_object(json);
}

int ctl_listing_print(ctl_listing *listing, const ptd_item *item, ptd_error *err) {
        if (listing->json) {
                write_item(listing, item);
                return ctl_json_finish(listing->json, err);
        }

        if (!listing->style.raw)
                print_text(listing, item);
        else if (item->kind == PTD_ITEM_INSTRUCTION)
                ctl_listing_print_addresses(&item->address, 1, NULL);
        else
                listing->unshown_gaps++;
        return ferror(stdout) ? ptd_error_set(err, ptd_errno(), "Cannot write the output: %m") : 0;
}
