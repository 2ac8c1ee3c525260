/* Each target defines this, and aborts on what it finds. */
#pragma once

#include <assert.h>

#include "lib/base/macro.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
