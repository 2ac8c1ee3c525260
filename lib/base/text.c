#include "lib/base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <wchar.h>

#define ESCAPE_LENGTH 4 /* \xNN */

static locale_t utf8_locale;

static void open_utf8_locale(void) {
        utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t) 0);
}

/* The length of the UTF-8 character at text, or 0 if it is none. The caller's locale plays no part. */
static size_t decode_character(const char *text, wchar_t *ret) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        locale_t previous;
        size_t length;

        *ret = (unsigned char) *text;
        if (*ret < 0x80)
                return 1;

        pthread_once(&once, open_utf8_locale);
        previous = uselocale(utf8_locale);
        length = mbrtowc(ret, text, strnlen(text, 4), &(mbstate_t){ 0 });
        uselocale(previous);
        return length <= 4 && *ret <= 0x10ffff ? length : 0;
}

static bool steers_terminal(wchar_t c) {
        bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
        bool reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

        return control || reorders;
}

/* Copies as much of text as fits, and returns the rest. */
static const char *escape_some(char *buffer, size_t size, const char *text, bool keep_controls) {
        char *out = buffer;

        while (*text) {
                wchar_t c;
                size_t length = decode_character(text, &c);
                bool keep = length > 0 && (keep_controls || !steers_terminal(c));

                if ((keep ? length : ESCAPE_LENGTH) >= size - (out - buffer))
                        break;
                if (keep) {
                        out = mempcpy(out, text, length);
                        text += length;
                } else
                        out += sprintf(out, "\\x%02x", (unsigned char) *text++);
        }
        *out = '\0';
        return text;
}

static char *escape_all(const char *text, bool keep_controls) {
        size_t size = ESCAPE_LENGTH * strlen(text) + 1;
        char *buffer = malloc(size);

        if (buffer)
                escape_some(buffer, size, text, keep_controls);
        return buffer;
}

char *ptd_escape_into(char *buffer, size_t size, const char *text) {
        escape_some(buffer, size, text, false);
        return buffer;
}

char *ptd_escape(const char *text) {
        return escape_all(text, false);
}

char *ptd_valid_utf8(const char *text) {
        return escape_all(text, true);
}

void ptd_fputs_escaped(const char *text, FILE *file) {
        char buffer[256];

        while (*text) {
                text = escape_some(buffer, sizeof(buffer), text, false);
                fputs(buffer, file);
        }
}

char *ptd_format(const char *format, ...) {
        va_list arguments;
        char *text;
        int r;

        va_start(arguments, format);
        r = vasprintf(&text, format, arguments);
        va_end(arguments);
        return r < 0 ? NULL : text;
}

int ptd_set_string(char **target, const char *text) {
        char *copy = text ? strdup(text) : NULL;

        if (text && !copy)
                return -ENOMEM;
        free(*target);
        *target = copy;
        return 0;
}

const char *ptd_skip_prefix(const char *text, const char *prefix) {
        size_t length = strlen(prefix);

        return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

const char *ptd_skip_bom(const char *text) {
        return ptd_skip_prefix(text, "\xef\xbb\xbf") ?: text;
}
