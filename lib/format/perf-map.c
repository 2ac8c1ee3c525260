#include "lib/format/perf-map.h"

#include <ctype.h>

/* The line ends in a newline, which stops strtoull(). Returns what follows the blanks after the number. */
static const char *read_number(const char *text, uint64_t *ret) {
        char *end;

        if (!isxdigit((unsigned char) *text))
                return NULL;
        errno = 0;
        *ret = strtoull(text, &end, 16);
        if (errno != 0 || !isblank((unsigned char) *end))
                return NULL;
        while (isblank((unsigned char) *end))
                end++;
        return end;
}

static bool read_line(const char *text, const char *newline, ptd_perf_map_line *ret) {
        uint64_t start, size;
        size_t length;

        text = read_number(text, &start);
        text = text ? read_number(text, &size) : NULL;
        if (!text || start + size <= start)
                return false;

        length = strnlen(text, PTD_MIN(newline - text, PTD_PERF_MAP_MAX_NAME));
        while (length > 0 && isspace((unsigned char) text[length - 1]))
                length--;
        *ret = (ptd_perf_map_line){ start, start + size, text, (int) length };
        return length > 0;
}

bool ptd_perf_map_next(const ptd_blob *text, size_t *offset, ptd_perf_map_line *ret) {
        while (*offset < text->size) {
                const char *line = (const char *) text->data + *offset;
                const char *newline = memchr(line, '\n', text->size - *offset);

                if (!newline)
                        break;
                *offset += newline + 1 - line;
                if (read_line(line, newline, ret))
                        return true;
        }
        return false;
}

size_t ptd_perf_map_count(const ptd_blob *text) {
        ptd_perf_map_line line;
        size_t count = 0;

        for (size_t offset = 0; ptd_perf_map_next(text, &offset, &line);)
                count++;
        return count;
}
