/* Makes small bundles in memory, with libipt's encoder, and checks what holds for every trace. */
#pragma once

#include <intel-pt.h>

#include "lib/decode/timeline/scan.h"
#include "lib/format/records.h"
#include "tests/unit/unit.h"

/* In made bundles a nanosecond is one TSC tick, and an MTC comes every 100. */
#define MADE_MTC_NS 100

typedef struct made_stream {
        uint8_t *bytes;
        size_t size;
        struct pt_encoder *encoder;
} made_stream;

made_stream made_stream_new(void);
/* Adds packets, as words: psb psbend ovf pad cbr:N cyc:N tsc:N tma:N mtc:N (times and counts in decimal),
 * tnt:TNT long:TNT, tip:A pge:A pgd:A fup:A (addresses in hex; none is suppressed), mode:64 mode:32 tsx:N
 * pip vmcs ptw ptw:ip, and byte:XX. sync:N is a whole header at a time, and sync:N,A one in mid-run. */
void made_packets(made_stream *stream, const char *format, ...) PTD_PRINTF(2, 3);
void made_packet(made_stream *stream, struct pt_packet packet);
/* Hands the bytes over. */
ptd_blob made_stream_finish(made_stream *stream);
ptd_blob made_blob(const char *packets);

/* Has no process yet. */
ptd_bundle *made_bundle(void);
/* A process with one thread of the same id. It moves when the next is added. */
ptd_process *made_process(ptd_bundle *bundle, int64_t pid);
ptd_task *made_task(ptd_process *process, int64_t tid);
/* Maps bytes, or a missing file if they are NULL. */
ptd_mapping *made_mapping(ptd_bundle *bundle, ptd_process *process, uint64_t address, const void *code,
                          size_t size);
/* Switches are words: +TID@TIME for in and -TID@TIME for out. A pid is its tid rounded down to tens. */
ptd_cpu *made_cpu(ptd_bundle *bundle, const char *packets, const char *switches);
ptd_cpu *made_cpu_of(ptd_bundle *bundle, ptd_blob packets, const ptd_switch *switches, size_t count);
void made_pause(ptd_bundle *bundle, uint64_t from_ns, uint64_t until_ns, bool switches_stopped);

/* The usual program, at 0x1000:
 *
 *   1000 nop       1006 call 1010   1010 nop   1012 jmp *%rax   1016 jmp 1016
 *   1001 nop       100b syscall     1011 ret   1014 call *%rax  1018 (no instruction)
 *   1002 jz 1000   100d nop
 *   1004 jz 1012   100e jmp 1000 */
ptd_process *made_program(ptd_bundle *bundle, int64_t pid);
/* Thread 10, which runs that program. */
ptd_bundle *made_thread_bundle(const char *packets);

typedef struct made_items {
        ptd_item *items;
        size_t count;
} made_items;

/* Opens a view of a bundle that leaves it to the caller. Close it with made_close(). */
ptd_trace *made_open(const ptd_bundle *bundle, ptd_trace_options options);
void made_close(ptd_trace *trace);
/* Drops what is decoded, as a larger trace would, so that shared segments are read by sections. */
void made_empty_cache(ptd_trace *trace);
made_items made_scan(ptd_thread *thread, ptd_scan_options options);

/* But for the count of instructions since the item before. */
bool made_same_item(const ptd_item *a, const ptd_item *b);
bool made_leaves_function(const ptd_file *file, uint64_t from, uint64_t to, void *userdata);

/* Against the items of a scan for calls with that function. */
void check_pairing(ptd_trace *trace, ptd_thread *thread, const made_items *calls);
/* How many it has seen. */
extern size_t made_paired_calls;

/* Checks that engines, jobs, sections, levels, the cursor and the counts all agree, for every thread. */
void check_consistent(const ptd_bundle *bundle, ptd_trace_options options);
/* Checks that too, and gives a thread's timeline as words: addresses in hex, and the names of events and
 * faults, but for clock ticks and sync points. Valid until the next call. */
const char *made_timeline(const ptd_bundle *bundle, int64_t tid);
ptd_trace_stats made_stats(const ptd_bundle *bundle);

/* Thread 10 runs the usual program. */
#define CHECK_TIMELINE(packets, expected)                                                   \
        do {                                                                                \
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *made_ = made_thread_bundle(packets); \
                CHECK_STRING(made_timeline(made_, 10), expected);                           \
        } while (0)
