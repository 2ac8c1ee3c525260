/* A client's message, checked against the interface. Parsing needs no daemon and changes nothing. */
#pragma once

#include "daemon/config/spec.h"
#include "lib/control/paths.h"

typedef enum ptd_method {
        PTD_METHOD_GET_INFO,
        PTD_METHOD_GET_INTERFACE_DESCRIPTION,
        PTD_METHOD_START,
        PTD_METHOD_STOP,
        PTD_METHOD_PAUSE,
        PTD_METHOD_RESUME,
        PTD_METHOD_STATUS,
        PTD_METHOD_SNAPSHOT,
        PTD_METHOD_KEEP,
        PTD_METHOD_RESOLVE,
        PTD_METHOD_LIST,
        PTD_METHOD_REMOVE,
        PTD_METHOD_WATCH,
        PTD_METHOD_YIELD,
        PTD_METHOD_METRICS,
        PTD_METHOD_PROBE,
        PTD_METHOD_RELOAD,
        PTD_N_METHODS,
} ptd_method;

#define PTD_SERVICE_INTERFACE "org.varlink.service"

/* The text of io.ptd.Control.varlink. */
extern const char ptd_interface_description[];

/* The parameters of all methods. Stop's threads are in spec.target. */
typedef struct ptd_request {
        ptd_method method;
        char *name, *bundle, *trigger, *reason, *interface;
        bool all, wait, transient, temporary, compact;
        uint64_t pid, signal;
        ptd_trigger_kind trigger_kind; /* of a snapshot */
        ptd_spec spec;
        yajl_val given_triggers;                  /* a copy, or NULL */
        yajl_val target, options, triggers, tids; /* only while parsing */
} ptd_request;

/* An error reply. Varlink's own errors name what they are about in one more parameter. */
typedef struct ptd_refusal {
        const char *name;
        const char *key;
        char value[256];
        ptd_error error;
} ptd_refusal;

/* Clear the request whether or not this succeeds. */
int ptd_request_parse(yajl_val message, ptd_request *ret, ptd_refusal *refusal);
void ptd_request_clear(ptd_request *request);

/* As in "io.ptd.Control.Start". */
const char *ptd_method_name(ptd_method method);
