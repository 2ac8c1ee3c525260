/* Lending the PT unit to other programs. It is taken back once the last borrower has gone and the unit is
 * free again. */
#pragma once

#include "daemon/manager.h"

int ptd_yield_init(ptd_manager *manager);
void ptd_yield_begin(ptd_manager *manager);
void ptd_yield_end(ptd_manager *manager);
