#include "lib/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <time.h>

#define BLANKS " \t\r\n"

typedef struct unit {
        const char *name;
        uint64_t factor;
} unit;

/* clang-format off */
static const unit size_units[] = {
        { "", 1 }, { "b", 1 }, { "byte", 1 }, { "bytes", 1 },
        { "k", PTD_KIB }, { "kb", PTD_KIB }, { "kib", PTD_KIB },
        { "m", PTD_MIB }, { "mb", PTD_MIB }, { "mib", PTD_MIB },
        { "g", PTD_GIB }, { "gb", PTD_GIB }, { "gib", PTD_GIB },
        { "t", 1024 * PTD_GIB }, { "tb", 1024 * PTD_GIB }, { "tib", 1024 * PTD_GIB },
        { 0 },
};

#define SECONDS(n) ((n) * PTD_NS_PER_SEC)

static const unit duration_units[] = {
        { "ns", 1 }, { "nsec", 1 },
        { "us", PTD_NS_PER_USEC }, { "usec", PTD_NS_PER_USEC },
        { "\u00b5s", PTD_NS_PER_USEC }, { "\u03bcs", PTD_NS_PER_USEC },
        { "ms", PTD_NS_PER_MSEC }, { "msec", PTD_NS_PER_MSEC },
        { "s", SECONDS(1) }, { "sec", SECONDS(1) }, { "second", SECONDS(1) }, { "seconds", SECONDS(1) },
        { "m", SECONDS(60) }, { "min", SECONDS(60) }, { "minute", SECONDS(60) }, { "minutes", SECONDS(60) },
        { "h", SECONDS(3600) }, { "hour", SECONDS(3600) }, { "hours", SECONDS(3600) },
        { "d", SECONDS(86400) }, { "day", SECONDS(86400) }, { "days", SECONDS(86400) },
        { "w", SECONDS(604800) }, { "week", SECONDS(604800) }, { "weeks", SECONDS(604800) },
        { 0 },
};

static const unit truth_values[] = {
        { "yes", true }, { "true", true }, { "on", true }, { "1", true },
        { "no", false }, { "false", false }, { "off", false }, { "0", false },
        { 0 },
};
/* clang-format on */

static const char *skip_blanks(const char *text) {
        return text + strspn(text, BLANKS);
}

static const unit *find_unit(const unit *units, const char *text) {
        text = skip_blanks(text);
        for (const unit *u = units; u->name; u++) {
                size_t length = strlen(u->name);

                if (strncasecmp(text, u->name, length) == 0 && !*skip_blanks(text + length))
                        return u;
        }
        return NULL;
}

static int parse_digits(const char **text, int base, uint64_t *ret) {
        char *end;

        /* strtoull() would take a sign. */
        if (!isdigit((unsigned char) **text))
                return -EINVAL;

        errno = 0;
        *ret = strtoull(*text, &end, base);
        *text = end;
        return errno ? -ERANGE : 0;
}

int ptd_parse_u64(const char *text, uint64_t *ret) {
        uint64_t value;
        int r;

        text = skip_blanks(text);
        r = parse_digits(&text, strncasecmp(text, "0x", 2) == 0 ? 16 : 10, &value);
        if (r < 0)
                return r;
        if (*skip_blanks(text))
                return -EINVAL;

        *ret = value;
        return 0;
}

static int parse_quantity(const char *text, const unit *units, uint64_t *ret) {
        uint64_t whole, fraction = 0, scale = 1;
        unsigned __int128 value;
        const unit *u;
        int r;

        text = skip_blanks(text);
        r = parse_digits(&text, 10, &whole);
        if (r < 0)
                return r;

        if (*text == '.')
                for (text++; isdigit((unsigned char) *text) && scale <= UINT64_MAX / 10; text++) {
                        fraction = 10 * fraction + (*text - '0');
                        scale *= 10;
                }

        u = find_unit(units, text);
        /* "4.096" bytes is 4096 to some readers and nonsense to the rest. */
        if (!u || (u->factor == 1 && scale > 1))
                return -EINVAL;

        value = (unsigned __int128) whole * u->factor + (unsigned __int128) fraction * u->factor / scale;
        if (value > UINT64_MAX)
                return -ERANGE;

        *ret = value;
        return 0;
}

int ptd_parse_size(const char *text, uint64_t *ret_bytes) {
        return ptd_parse_u64(text, ret_bytes) == 0 ? 0 : parse_quantity(text, size_units, ret_bytes);
}

int ptd_parse_duration(const char *text, uint64_t *ret_ns) {
        uint64_t value;

        if (ptd_parse_u64(text, &value) == 0 && value == 0) {
                *ret_ns = 0;
                return 0;
        }
        return parse_quantity(text, duration_units, ret_ns);
}

int ptd_parse_bool(const char *text, bool *ret) {
        const unit *u = find_unit(truth_values, text);

        if (!u)
                return -EINVAL;
        *ret = u->factor;
        return 0;
}

ptd_quantity ptd_format_size(uint64_t bytes) {
        static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB" };
        uint64_t factor = 1;
        ptd_quantity q;
        size_t i = 0;

        for (; i + 1 < PTD_ELEMENTS(names) && bytes / factor >= 1024; i++)
                factor *= 1024;
        snprintf(q.text, sizeof(q.text), "%.*f %s", bytes % factor != 0, (double) bytes / factor, names[i]);
        return q;
}

/* A profile has many thousands of numbers, on which printf() would spend most of its time. Returns the end.
 */
static char *put_digits(char *out, uint64_t value, int group, int n_marks, char mark) {
        char digits[sizeof(ptd_quantity)], *first = digits + sizeof(digits);

        for (int in_group = 0; value > 0 || in_group == 0; in_group++, value /= 10) {
                if (in_group == group && n_marks-- > 0) {
                        *--first = mark;
                        in_group = 0;
                }
                *--first = (char) ('0' + value % 10);
        }
        return mempcpy(out, first, digits + sizeof(digits) - first);
}

ptd_quantity ptd_format_duration(uint64_t ns) {
        static const unit steps[] = {
                { "d", SECONDS(86400) },
                { "h", SECONDS(3600) },
                { "min", SECONDS(60) },
                { "s", SECONDS(1) },
                { "ms", PTD_NS_PER_MSEC },
                { "us", PTD_NS_PER_USEC },
                { "ns", 1 },
        };
        const unit *u = steps;
        ptd_quantity q;
        uint64_t step;
        int decimals;

        while (u->factor > 1 && ns < u->factor)
                u++;
        decimals = u->factor == 1 ? 0 : (ns < 10 * u->factor) + (ns < 100 * u->factor);
        step = u->factor / (decimals == 2 ? 100 : decimals == 1 ? 10 : 1);
        stpcpy(stpcpy(put_digits(q.text, ns / step + (2 * (ns % step) >= step), decimals, decimals > 0, '.'),
                      " "),
               u->name);
        return q;
}

ptd_quantity ptd_format_clock(uint64_t ns) {
        ptd_quantity q;

        snprintf(q.text, sizeof(q.text), "%" PRIu64 ".%09" PRIu64, ns / PTD_NS_PER_SEC, ns % PTD_NS_PER_SEC);
        return q;
}

ptd_quantity ptd_format_count(uint64_t count) {
        ptd_quantity q = { 0 };

        put_digits(q.text, count, 3, INT_MAX, ',');
        return q;
}

uint64_t ptd_now_ns(int clock) {
        struct timespec now;

        clock_gettime(clock, &now);
        return now.tv_sec * PTD_NS_PER_SEC + now.tv_nsec;
}
