/* The tracepoints that reveal a crash. */
#pragma once

#include "lib/base/macro.h"

typedef struct ptd_tracepoint {
        uint64_t id; /* 0 if it could not be found */
        /* Of the one int that is needed from its record. RHEL 9 and real-time kernels have more fields
         * before it than others. */
        size_t field_offset;
} ptd_tracepoint;

typedef struct ptd_tracepoints {
        ptd_tracepoint signal_deliver;  /* with the signal */
        ptd_tracepoint signal_code;     /* the same, with si_code */
        ptd_tracepoint signal_generate; /* with the signal */
        ptd_tracepoint oom_mark_victim; /* with the victim */
        /* Before Linux 6.16, that of an exit comes after the memory is gone. */
        bool exit_comes_early;
} ptd_tracepoints;

/* Takes the text of a format file, and a field's declaration such as "int sig;". */
ptd_tracepoint ptd_tracepoint_parse(const char *format, const char *declaration);
/* Where tracefs is not mounted, this needs CAP_SYS_ADMIN for a mount that nobody else sees. */
void ptd_tracepoints_find(ptd_tracepoints *ret);
