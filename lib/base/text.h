/* Names from traced programs are arbitrary bytes. These make text of them. */
#pragma once

#include "lib/base/macro.h"

/* Writes \xNN for each byte of invalid UTF-8, of a control character and of a bidirectional override.
 * The result is cut to fit and always terminated. Returns buffer. */
char *ptd_escape_into(char *buffer, size_t size, const char *text);
/* The same, whole, for the caller to free. NULL if memory is short. */
char *ptd_escape(const char *text);
void ptd_fputs_escaped(const char *text, FILE *file);

/* An escaped copy of up to 1 KiB that lasts to the end of the block, for an argument of printf(). */
#define PTD_ESCAPED(text) ptd_escape_into((char[1024]){ 0 }, 1024, (text))

/* Like ptd_escape(), but keeps all valid UTF-8: for formats that quote control characters themselves. */
char *ptd_valid_utf8(const char *text);

/* asprintf() that returns the string, or NULL. */
char *ptd_format(const char *format, ...) PTD_PRINTF(1, 2);

/* Frees *target and stores a copy of text, which may be NULL. Returns 0 or -ENOMEM. */
int ptd_set_string(char **target, const char *text);

/* The text after the prefix, or NULL if it does not start so. */
const char *ptd_skip_prefix(const char *text, const char *prefix);
/* The text after a UTF-8 byte order mark, if it has one. */
const char *ptd_skip_bom(const char *text);
