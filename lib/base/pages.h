/* Large pieces of memory. Faulting in small pages often takes longer than the work that fills them. */
#pragma once

#include "lib/base/macro.h"

/* Zeroed, and aligned for anything. What stays untouched costs nothing, but beyond the first small_bytes it
 * comes in huge pages, if the kernel has them. NULL if memory is short. */
void *ptd_pages_new(size_t size_bytes, size_t small_bytes);
void ptd_pages_free(void *pages);

/* For a program that will fill many megabytes and then end: has malloc() take huge pages, and keep them. */
void ptd_pages_widen_heap(void);
