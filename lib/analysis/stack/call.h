/* One call of a function, and the events that a list of calls is made of. */
#pragma once

#include "lib/analysis/history/off-cpu.h"
#include "lib/decode/timeline/scan.h"
#include "lib/symbols/symbols.h"

typedef enum ptd_call_start {
        PTD_START_CALL,
        PTD_START_TAIL_CALL, /* it took the place of the call that ended just before */
        PTD_START_SIGNAL,    /* a signal handler */
        /* The rest continue a call, so the true start is earlier than start_ns. */
        PTD_START_EARLIER, /* before the history, the window or a gap's end */
        PTD_START_RESUMED, /* its coroutine was switched back in */
        PTD_START_SAMPLED,
} ptd_call_start;

typedef enum ptd_call_end {
        PTD_END_RETURN,
        PTD_END_TAIL_CALL,
        PTD_END_UNWOUND, /* by longjmp(), an exception or exec */
        /* After the rest the call may have gone on, so its true end is later than end_ns. */
        PTD_END_SUSPENDED, /* its coroutine was switched out */
        PTD_END_GAP,
        PTD_END_OPEN, /* the history or the window ends */
        PTD_END_SAMPLED,
} ptd_call_end;

/* Stable names, as in ptctl's JSON. */
const char *ptd_call_start_name(ptd_call_start start);
const char *ptd_call_end_name(ptd_call_end end);

typedef struct ptd_call {
        const ptd_function *function;
        const ptd_function *stub;   /* the PLT entry that it was called through, or NULL */
        uint64_t call_site;         /* 0 if unknown */
        uint64_t first_id, last_id; /* of the items that began and ended it; 0 for samples */
        uint64_t start_ns, end_ns;  /* on the bundle's clock; 0 without one */
        /* These include the callees. */
        uint64_t off_cpu_ns;
        uint64_t instructions; /* 0 in a sampled bundle */
        uint64_t samples;      /* 0 in an instruction trace */
        uint32_t depth;        /* 0 is the outermost */
        uint8_t start;         /* ptd_call_start */
        uint8_t end;           /* ptd_call_end */
        bool incomplete;       /* it outlasted a gap, so it ran more instructions than it counts */
} ptd_call;

/* Whether the trace holds only a part of the call. */
static inline bool ptd_call_is_partial(const ptd_call *call) {
        return call->start != PTD_START_SAMPLED &&
               (call->start >= PTD_START_EARLIER || call->end >= PTD_END_SUSPENDED);
}

/* Whether next, the first call after this one's end, is the tail call that it ended in. There is none if
 * the history breaks off in a PLT entry on the way. */
bool ptd_call_continues(const ptd_call *call, const ptd_call *next);
/* Makes a call last through the tail call that it ended in. */
void ptd_call_extend(ptd_call *call, const ptd_call *tail);

typedef enum ptd_call_event_kind {
        PTD_CALL_ENTER,
        PTD_CALL_LEAVE,
        PTD_CALL_GAP, /* at depth 0 every call was left before it; otherwise those that are open outlast it
                       */
        PTD_CALL_OFF_CPU, /* inside the calls that are open */
        PTD_CALL_BLOCK,   /* likewise; it stands for the ENTERs and LEAVEs of many calls */
} ptd_call_event_kind;

typedef struct ptd_call_block ptd_call_block;

typedef struct ptd_call_event {
        ptd_call_event_kind kind;
        uint32_t depth;    /* calls that are open around it */
        uint64_t time_ns;  /* never decreases; 0 without a clock */
        uint64_t position; /* instructions, or samples, before it: a time axis for a trace without a clock */
        const ptd_call *call; /* ENTER and LEAVE. It is whole at ENTER already, end and totals included. */
        const ptd_call_block *block;
        const char *cause; /* GAP; lives as long as the trace */
        uint64_t until_ns; /* OFF_CPU */
        bool preempted;    /* OFF_CPU: the thread could have run on */
} ptd_call_event;

typedef struct ptd_window {
        uint64_t since_ns, until_ns; /* 0 is open-ended */
} ptd_window;

/* The event and its call last until fn returns, which must not start another analysis of the trace. Any
 * result but 0 ends the stream and is returned by it. */
typedef int (*ptd_call_fn)(const ptd_call_event *event, void *userdata);
