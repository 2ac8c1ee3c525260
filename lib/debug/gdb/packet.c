#include "lib/debug/gdb/packet.h"

#include <ctype.h>
#include <stdarg.h>

#include "lib/base/text.h"

#define ESCAPE '}'
#define ESCAPE_MASK 0x20
#define MAX_LINE_BYTES 512

static uint8_t parse_byte(int high, int low) {
        return strtoul((char[]){ (char) high, (char) low, '\0' }, NULL, 16);
}

int ptd_packet_receive(ptd_gdb_link *link) {
        for (int c; (c = getc(link->in)) != EOF;) {
                uint8_t sum = 0;
                size_t size = 0;
                int high, low;
                bool whole;

                /* Acknowledgements, and interrupts: a run is over by the time that one is read. */
                if (c != '$')
                        continue;
                while ((c = getc(link->in)) != EOF && c != '#') {
                        sum += c;
                        link->request[PTD_MIN(size, PTD_PACKET_BYTES)] = (char) c;
                        size++;
                }
                link->request[size <= PTD_PACKET_BYTES ? size : 0] = '\0';
                high = c == EOF ? EOF : getc(link->in);
                low = high == EOF ? EOF : getc(link->in);
                if (low == EOF)
                        break;

                whole = link->quiet || sum == parse_byte(high, low);
                if (!link->quiet && (putc(whole ? '+' : '-', link->out) == EOF || fflush(link->out) != 0))
                        break;
                if (whole)
                        return 1;
        }
        return 0;
}

void ptd_packet_add(ptd_gdb_link *link, const void *data, size_t size) {
        size = PTD_MIN(size, sizeof(link->reply) - link->reply_size);
        memcpy(link->reply + link->reply_size, data, size);
        link->reply_size += size;
}

void ptd_packet_printf(ptd_gdb_link *link, const char *format, ...) {
        char text[MAX_LINE_BYTES];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        ptd_packet_add(link, text, strlen(text));
}

void ptd_packet_add_hex(ptd_gdb_link *link, const void *data, size_t size) {
        for (size_t i = 0; i < size; i++)
                ptd_packet_printf(link, "%02x", ((const uint8_t *) data)[i]);
}

int ptd_packet_send(ptd_gdb_link *link) {
        uint8_t sum = 0;

        putc_unlocked('$', link->out);
        for (size_t i = 0; i < link->reply_size; i++) {
                uint8_t c = link->reply[i];

                if (c == '$' || c == '#' || c == '*' || c == ESCAPE) {
                        sum += putc_unlocked(ESCAPE, link->out);
                        c ^= ESCAPE_MASK;
                }
                sum += putc_unlocked(c, link->out);
        }
        link->reply_size = 0;
        fprintf(link->out, "#%02x", sum);
        return fflush(link->out) == 0 ? 0 : ptd_errno();
}

void ptd_packet_say(ptd_gdb_link *link, const char *format, ...) {
        char text[MAX_LINE_BYTES];
        const char *line;
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        line = PTD_ESCAPED(text);
        ptd_packet_add(link, "O", 1);
        ptd_packet_add_hex(link, line, strlen(line));
        ptd_packet_add_hex(link, "\n", 1);
        ptd_packet_send(link);
}

static void skip_separator(const char **text) {
        if (**text != '\0' && strchr(",:;", **text))
                ++*text;
}

bool ptd_packet_number(const char **text, uint64_t *ret) {
        char *end;

        if (!isxdigit((unsigned char) **text))
                return false;
        errno = 0;
        *ret = strtoull(*text, &end, 16);
        *text = end;
        skip_separator(text);
        return errno == 0;
}

bool ptd_packet_string(const char **text, char *buffer, size_t size) {
        size_t length = 0;

        for (; isxdigit((unsigned char) (*text)[0]) && isxdigit((unsigned char) (*text)[1]); *text += 2) {
                if (length + 1 == size)
                        return false;
                buffer[length++] = (char) parse_byte((*text)[0], (*text)[1]);
        }
        buffer[length] = '\0';
        skip_separator(text);
        return true;
}
