/* A sampled bundle of one thread that has the test program itself mapped, and functions in it to name. */
#pragma once

#include "lib/analysis/stack/calls.h"
#include "lib/analysis/stack/walk.h"
#include "tests/unit/unit.h"

#define FIXTURE_TID 7
#define FIXTURE_PERIOD_NS 1000
/* A sample at this time is of another process, whose thread had the same tid. */
#define FIXTURE_FOREIGN_NS 2001

/* Each is 32 bytes long, and never runs. */
extern const char toy_a[], toy_b[], toy_c[], toy_d[];
extern const char toy_a_cold[] __asm__("toy_a.cold");
extern const char toy_method[] __asm__("_ZN3toy6methodEi");
extern const char toy_longjmp[] __asm__("___longjmp");
extern const char toy_swapcontext[] __asm__("___swapcontext");
extern const char toy_mcall[] __asm__("runtime.mcall");
extern const char toy_gogo[] __asm__("gogo");
/* These begin with a loop of three instructions, each three bytes long. */
extern const char toy_spin[], toy_copy[];

#define AT(function, offset) ((uint64_t) (uintptr_t) (function) + (offset))

typedef struct fixture_sample {
        uint64_t time_ns;
        uint64_t chain[4]; /* innermost first, up to a 0 */
} fixture_sample;

typedef struct fixture {
        ptd_trace *trace;
        ptd_thread *thread;
        ptd_analysis *analysis;
} fixture;

/* The thread is off the CPU in `away`, unless that is zeroed. */
fixture fixture_open(const fixture_sample *samples, size_t count, ptd_window away);
void fixture_close(fixture *f);

ptd_location fixture_locate(const fixture *f, uint64_t address);

#define CALL(from, to) \
        { .address = (from), .target = (to), .flow = PTD_FLOW_CALL, .length = 5 }
#define RETURN(from, to) \
        { .address = (from), .target = (to), .flow = PTD_FLOW_RETURN }
#define JUMP(from, to) \
        { .address = (from), .target = (to), .flow = PTD_FLOW_JUMP, .indirect = true }
#define SYSCALL(from) \
        { .address = (from), .flow = PTD_FLOW_FAR_CALL, .length = 2 }
#define PLAIN(from) \
        { .address = (from) }

/* The steps that these items make: "a(b())" for calls, "^a(" for a revealed one and "|" for a gap, without
 * "toy_". Lasts until the next use. */
const char *fixture_follow(const ptd_item *items, size_t count);
#define FOLLOW(...) fixture_follow((ptd_item[]){ __VA_ARGS__ }, PTD_ELEMENTS(((ptd_item[]){ __VA_ARGS__ })))
