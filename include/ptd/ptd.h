/* All of libptd. */
#pragma once

#include <ptd/cursor.h>
#include <ptd/error.h>
#include <ptd/trace.h>
#include <ptd/trigger.h>
