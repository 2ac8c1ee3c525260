/* What `doctor` has found so far: printed as it comes, and kept for the report. */
#pragma once

#include "lib/base/json.h"
#include "lib/decode/timeline/scan.h"

typedef enum ctl_verdict {
        CTL_VERDICT_OK,
        CTL_VERDICT_WARNING, /* ptd records, but some feature is missing or went untested */
        CTL_VERDICT_FAILED,
} ctl_verdict;

typedef struct ctl_checklist {
        ptd_json *json; /* NULL for text */
        unsigned counts[CTL_VERDICT_FAILED + 1];
        FILE *report; /* writes to text */
        char *text;
        size_t size;
        ptd_trace *evidence; /* of the first self-test that failed, or else of the last one */
        bool self_test_failed;
} ctl_checklist;

/* Begins the report with a description of the machine. */
int ctl_checklist_open(ctl_checklist *list, ptd_error *err);
void ctl_checklist_clear(ctl_checklist *list);

void ctl_checklist_add(ctl_checklist *list, const char *name, ctl_verdict verdict, const char *message);

/* Writes a packed bundle of the evidence, if there is any, with the text beside it as doctor.txt. */
int ctl_checklist_save(ctl_checklist *list, const char *path, ptd_error *err);
