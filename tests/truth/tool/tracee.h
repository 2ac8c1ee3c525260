/* Writing the log, and looking into a stopped process. */
#pragma once

#include "tests/truth/tool/log.h"
#include "tests/truth/tool/tool.h"

void log_open(const char *path);
void log_close(void);
void log_write(log_record record, const void *payload);
/* With size 0, the instruction was due but did not run. */
void log_instruction(uint64_t address, const uint8_t *bytes, size_t size);

/* Returns how many bytes could be read. */
size_t tracee_read(pid_t tid, uint64_t address, void *buffer, size_t size);
pid_t tracee_pid(pid_t tid);
/* Where a function of the main program is in memory. */
uint64_t tracee_find_function(pid_t tid, const char *name);
void tracee_log_name(pid_t tid);
/* Logs the executable mappings that are not in *known, which is the process's own and starts as NULL. */
void tracee_log_mappings(pid_t tid, char **known);
