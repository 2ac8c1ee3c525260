/* All of libptd. */
#pragma once

#include <ptd/code.h>
#include <ptd/cursor.h>
#include <ptd/error.h>
#include <ptd/read.h>
#include <ptd/trace.h>
#include <ptd/trigger.h>
