/* Who may use the daemon and read its files, and which privileges it keeps. */
#pragma once

#include <sys/socket.h>

#include "lib/base/error.h"

#define PTD_GROUP "ptd"

typedef struct ptd_access {
        uid_t own_uid;
        bool has_group;
        gid_t group;
} ptd_access;

/* Looks up the group, and sees to it that new files are readable by that group and by no other. */
void ptd_access_init(ptd_access *access);

/* Whether the peer of a connected socket is root, the daemon's user or a member of the group. */
bool ptd_access_allows(const ptd_access *access, int fd);

/* Drops CAP_SYS_ADMIN for good if perf events work without it. Call it before any thread starts. */
int ptd_drop_privileges(ptd_error *err);
/* For the calling thread and the programs that it starts, even if they run as root. */
int ptd_thread_drop_all_privileges(void);
