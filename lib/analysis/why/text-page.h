/* What text.c shares with the files that print one of its sections. */
#pragma once

#include "lib/analysis/why/private.h"
#include "lib/analysis/why/why.h"

#define PTD_WHY_TIME_WIDTH 10
/* Of a stack on one line. */
#define PTD_WHY_STACK_WIDTH 100

/* The sections share their columns, so everything is laid out twice: first only to measure it. */
typedef struct ptd_why_page {
        const ptd_why *why;
        ptd_why_style style;
        FILE *file; /* NULL while measuring */
        int name_width, place_width;
} ptd_why_page;

void ptd_why_print_heading(const ptd_why_page *p, const char *heading, const char *note);
/* How many of the innermost frames are worth showing. */
size_t ptd_count_from_main(const ptd_frame_list *stack);

void ptd_why_print_others(const ptd_why_page *p);
void ptd_why_print_delay(const ptd_why_page *p);
