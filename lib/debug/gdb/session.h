/* One connection with gdb. Between server.c and the files that answer its requests. Each handler gets what
 * follows the request's name, and adds its reply to the link; an empty one means "not supported". */
#pragma once

#include "lib/debug/gdb/packet.h"
#include "lib/debug/gdb/target.h"

typedef struct ptd_gdb_session {
        ptd_gdb_target *target;
        size_t selected; /* the thread whose registers are read */
        size_t resumed;  /* the thread that steps, or SIZE_MAX for the selected one */
        bool done;
        ptd_error *err;
        ptd_gdb_link link;
} ptd_gdb_session;

static inline int ptd_gdb_reply(ptd_gdb_session *s, const char *text) {
        ptd_packet_add(&s->link, text, strlen(text));
        return 0;
}

#define PTD_GDB_REFUSED "E01"

static inline uint64_t ptd_gdb_tid(const ptd_gdb_session *s, size_t thread) {
        return ptd_thread_tid(s->target->debuggee->threads[thread].thread);
}

/* files.c */
int ptd_gdb_transfer(ptd_gdb_session *s, const char *arguments);
int ptd_gdb_file_request(ptd_gdb_session *s, const char *arguments);

/* run.c */
int ptd_gdb_run(ptd_gdb_session *s, size_t thread, ptd_direction direction, bool step);
int ptd_gdb_first_stop(ptd_gdb_session *s, const char *arguments);
int ptd_gdb_insert_point(ptd_gdb_session *s, const char *arguments);
int ptd_gdb_remove_point(ptd_gdb_session *s, const char *arguments);
int ptd_gdb_monitor(ptd_gdb_session *s, const char *arguments);
