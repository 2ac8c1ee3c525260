/* What the verbs debug and gdbserver share. */
#pragma once

#include "ctl/debug/process.h"
#include "lib/debug/gdb/server.h"

/* For CTL_OPTIONS_FROM. */
extern const ctl_option ctl_server_options[];

typedef struct ctl_gdb_server {
        ptd_trace *trace;
        ptd_analysis *analysis;
        ctl_process process;
        ptd_gdb_target target;
        size_t thread; /* the one that gdb starts in */
} ctl_gdb_server;

/* Clear it on failure too. */
int ctl_gdb_server_open(ctl_gdb_server *server, const char *operand, ptd_error *err);
void ctl_gdb_server_clear(ctl_gdb_server *server);
