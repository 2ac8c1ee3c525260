/* The daemon's state, as the interface has it. */
#pragma once

#include "daemon/varlink/service.h"

/* As a Recording. Returns the number of records that it has lost. */
uint64_t ptd_write_recording(const ptd_recording *recording, ptd_json *json, const char *key);
/* The members that Status and Metrics share. */
void ptd_write_state(const ptd_service *service, ptd_json *json);
/* The members of Status's reply. */
void ptd_write_status(const ptd_service *service, ptd_json *json);
/* The members of Probe's reply. */
void ptd_write_checks(const ptd_service *service, const ptd_check *store, ptd_json *json);
