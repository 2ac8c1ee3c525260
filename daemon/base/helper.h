/* Has ptctl do what the daemon must not: parse a traced program's symbols, or decode. It runs without any
 * capability and cannot gain one, and confines itself before it reads its input. */
#pragma once

#include "daemon/base/worker.h"

#define PTD_HELPER_TIMEOUT_SECONDS 120

/* Runs one call at a time, in order. */
typedef struct ptd_helper ptd_helper;
typedef struct ptd_helper_call ptd_helper_call;

/* result is as from ptd_run_program(). output lasts for the call, and is NULL if result is negative. */
typedef void (*ptd_helper_handler)(int result, const char *output, void *userdata);

/* Call it once the daemon's signals are blocked. name is that of its thread. */
int ptd_helper_new(sd_event *event, const char *name, ptd_helper **ret);
/* The handlers of calls that are not over get -ECANCELED. helper may be NULL. */
void ptd_helper_free(ptd_helper *helper);

/* arguments are ptctl's, ended by NULL, and are copied. input_fd, which may be -1, is taken over, also on
 * failure. Unless this fails, the loop calls the handler once. ret may be NULL. */
int ptd_helper_run(ptd_helper *helper, const char *const arguments[], int input_fd,
                   ptd_helper_handler on_done, void *userdata, ptd_helper_call **ret);
/* The handler will not be called. call may be NULL. */
void ptd_helper_cancel(ptd_helper_call *call);
