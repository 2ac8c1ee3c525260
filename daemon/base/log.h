/* Logging: to the journal under systemd, and otherwise to standard error. Safe on any thread. */
#pragma once

#include <syslog.h>

#include "lib/base/macro.h"

/* Each has a MESSAGE_ID that never changes, and a text in systemd/ptd.catalog. */
typedef enum ptd_log_kind {
        PTD_LOG_OTHER, /* has none */
        PTD_LOG_READY,
        PTD_LOG_RELOADED,
        PTD_LOG_CONFIG_REFUSED,
        PTD_LOG_HOST_UNFIT,
        PTD_LOG_RECORDING_STARTED,
        PTD_LOG_RECORDING_WAITING,
        PTD_LOG_RECORDING_NOTICE,
        PTD_LOG_RECORDING_STOPPED,
        PTD_LOG_BUNDLE_WRITTEN,
        PTD_LOG_BUNDLE_TRIGGERED,
        PTD_LOG_SNAPSHOT_LOST,
        PTD_LOG_TRIGGERS_SUPPRESSED,
        PTD_LOG_BUNDLE_KEPT,
        PTD_LOG_BUNDLE_REMOVED,
        PTD_LOG_BUNDLE_PRUNED,
        PTD_LOG_PT_LENT,
        PTD_LOG_PT_TAKEN_BACK,
        PTD_N_LOG_KINDS,
} ptd_log_kind;

/* What an entry is about, as fields of the journal. NULL and 0 leave a field out. */
typedef struct ptd_log_fields {
        ptd_log_kind kind;
        const char *recording, *unit, *trigger, *signature;
        const char *finding, *function, *explanation;
        const char *directory, *bundle; /* PTD_BUNDLE is the path that they make */
        int64_t pid;
        uint64_t signal;
        int error; /* a negative errno */
} ptd_log_fields;

#define PTD_LOG_AS(name, ...) (&(const ptd_log_fields){ .kind = PTD_LOG_##name, __VA_ARGS__ })

void ptd_log_open(void);
/* Starts the thread that writes, so that a reader who stalls holds up nobody. Entries wait until then. */
int ptd_log_start(void);
/* Messages less urgent than max_priority are dropped. */
void ptd_log_set_level(int max_priority);
/* The priority for "error", "warning", "notice", "info" or "debug" in any letter case; or -EINVAL. */
int ptd_log_parse_level(const char *text);
#define PTD_LOG_LEVELS "error, warning, notice, info or debug"

/* Control characters are escaped, so any name may be passed. fields may be NULL. */
void ptd_log_with(int priority, const ptd_log_fields *fields, const char *format, ...) PTD_PRINTF(3, 4);
#define ptd_log(priority, ...) ptd_log_with((priority), NULL, __VA_ARGS__)
