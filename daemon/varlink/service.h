/* What the methods of io.ptd.Control work on. */
#pragma once

#include "daemon/recording/yield.h"
#include "daemon/varlink/resume.h"
#include "daemon/varlink/server.h"

/* A bundle that goes when its connection does. */
typedef struct ptd_temporary {
        ptd_connection *owner;
        char name[NAME_MAX + 1];
} ptd_temporary;

typedef struct ptd_service {
        ptd_registry *registry;
        ptd_housekeeping *housekeeping;
        int (*reload)(void *userdata, ptd_error *err);
        void *userdata;

        ptd_server server; /* whose userdata is the service */
        ptd_yield yield;
        ptd_resume resume;
        LIST_HEAD(, ptd_unit_request) unit_requests; /* which wait for systemd */
        ptd_temporary *temporaries;
        size_t n_temporaries;
} ptd_service;
