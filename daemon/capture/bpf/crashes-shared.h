/* What crashes.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

/* The signals whose default action is a core dump, as bits: QUIT to FPE, SEGV, XCPU, XFSZ and SYS. */
#define PTD_CORE_SIGNALS 0x830009f8U

/* The keys of the map of what is watched are the ids of cgroups, these with a pid, and 0 for everything. */
#define PTD_WATCH_PROCESS (1ULL << 63)
#define PTD_WATCH_LEVELS 16
/* Its values. */
#define PTD_WATCH_CRASHES 1U
#define PTD_WATCH_EXITS 2U

typedef enum ptd_report_kind {
        PTD_REPORT_PAGE,   /* of a stack; the report that it belongs to follows */
        PTD_REPORT_FAULT,  /* a signal that would dump core, just before its handler runs */
        PTD_REPORT_STORM,  /* the thread faults so often that a tail of the ring for each would slow it down
                            */
        PTD_REPORT_UNWIND, /* the first use of the unwinder, which in Rust is a panic */
        PTD_REPORT_FATAL,  /* such a signal without a handler */
        PTD_REPORT_EXIT,   /* the thread ends its process */
        PTD_REPORT_KILLED, /* the thread ends with its process */
} ptd_report_kind;

typedef enum ptd_runtime {
        PTD_RUNTIME_NONE,
        PTD_RUNTIME_GO,
        PTD_RUNTIME_RUST,
} ptd_runtime;

/* Ids are those of the daemon's pid namespace, and times are on CLOCK_MONOTONIC. */
typedef struct ptd_report_header {
        __u32 kind;
        __s32 tid;
        __u64 time_ns;
} ptd_report_header;

/* A fatal signal also has pages with these for an address. Each holds the names in a path, the last one
 * first, with a NUL after each and one more at the root. */
#define PTD_PAGE_DIRECTORY 1
#define PTD_PAGE_EXECUTABLE 2

typedef struct ptd_page_report {
        ptd_report_header header;
        __u64 address;
        __u8 bytes[4096];
} ptd_page_report;

typedef struct ptd_signal_sender {
        __s32 pid, tid;
        char name[16];
} ptd_signal_sender;

/* A thread's stack from start until end. */
typedef struct ptd_stack_range {
        __u64 start, end;
} ptd_stack_range;

typedef struct ptd_thread_report {
        ptd_report_header header;
        __s32 pid;
        __s32 own_pid, own_tid; /* in its own pid namespace */
        __u32 cpu;
        __u32 repeated;                  /* the process has survived a fault at this instruction before */
        __u32 passed_on;                 /* it has sent itself the signal that its child has just died of */
        __u64 cgroups[PTD_WATCH_LEVELS]; /* its own and those above */

        __u64 registers[17]; /* by DWARF's numbers */
        __s64 syscall;       /* that it was in, or -1 */
        __u32 lock[6];       /* what lies at the address of a futex call */
        /* The first holds the stack pointer. The second is the stack that the thread left to get there. */
        ptd_stack_range stacks[2];

        __u64 blocked;        /* signals, from bit 0 on */
        __u64 handler_blocks; /* those that the handler adds */
        __s32 signal, signal_code;
        __u64 fault_address;
        ptd_signal_sender sender;
        char name[16];    /* with a fatal signal, */
        __u64 core_limit; /* for the core dump */
        __u32 runtime;    /* whose way of ending after a panic an exit is */
        __u32 exit_code;  /* as wait() has it */
} ptd_thread_report;
