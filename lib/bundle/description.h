/* trace.json, to and from the model. None of this touches the files that it names. */
#pragma once

#include "lib/base/json.h"
#include "lib/bundle/bundle.h"

#define PTD_DESCRIPTION_MAX_BYTES (128 * PTD_MIB)

/* Fills an empty bundle, which the caller frees on failure too. The message is a clause about the text. */
int ptd_description_read(const char *text, ptd_bundle *bundle, ptd_error *err);

void ptd_description_write(const ptd_bundle *bundle, ptd_json *json);
/* Adds the type and all that is no list, such as the recording and the trigger, to an open object. */
void ptd_description_write_summary(const ptd_bundle *bundle, ptd_json *json);

/* Writes the JSON Schema of descriptions. */
void ptd_description_schema(ptd_json *json);
