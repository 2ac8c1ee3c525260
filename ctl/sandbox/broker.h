/* A process that keeps the user's rights, parses nothing, and does a few things for the confined ptctl. It
 * trusts no request: each is checked against what the verb asked for before it saw the bundle. */
#pragma once

#include <limits.h>

#include "lib/base/error.h"

#define CTL_MAX_OUTPUTS 4

typedef struct ctl_broker_output {
        const char *path;
        char *scratch; /* a hidden directory beside it, in which it is made; NULL if that failed */
        int error;     /* why */
} ctl_broker_output;

typedef struct ctl_broker_rules {
        ctl_broker_output outputs[CTL_MAX_OUTPUTS];
        size_t n_outputs;
        char *temporary; /* ptctl's TMPDIR, or NULL */
        const char *pager;
        bool sources;
} ctl_broker_rules;

typedef enum ctl_request_kind {
        CTL_REQUEST_READ,     /* a descriptor for the binary or source file at the path in text */
        CTL_REQUEST_DOWNLOAD, /* the path of the debug file that debuginfod has for the build id in text */
        CTL_REQUEST_PAGE,     /* a descriptor that leads to the pager */
        CTL_REQUEST_OPEN,     /* a descriptor for writing through an output */
        CTL_REQUEST_PUBLISH,  /* makes the entry of an output's scratch directory that text names the output
                               */
} ctl_request_kind;

/* A request, and the answer too. */
typedef struct ctl_broker_message {
        ctl_request_kind kind;
        uint32_t output; /* index */
        uint32_t replace;
        int32_t result;
        char text[PATH_MAX];
} ctl_broker_message;

/* fd is a descriptor to pass along, or -1. */
int ctl_broker_send(int socket_fd, const ctl_broker_message *message, int fd);
/* -EPIPE once the other side is gone. *ret_fd is -1 if no descriptor came. */
int ctl_broker_receive(int socket_fd, ctl_broker_message *ret, int *ret_fd);

/* Runs a shell command, and returns the descriptor that leads to its input. */
int ctl_spawn_pager(const char *command, pid_t *ret_pid);
int ctl_open_output(const char *path);

/* Makes the rules' directories and sends a message with the path or the error of each: the outputs' first,
 * then the temporary one. Answers until ptctl hangs up or dies. Then it removes them, hangs up itself, and
 * waits for the pager. */
_Noreturn void ctl_broker_serve(ctl_broker_rules *rules, int socket_fd);
