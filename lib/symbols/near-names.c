#include "lib/symbols/near-names.h"

#include <ctype.h>

#include "lib/symbols/names.h"

#define MAX_COMPARED 96
#define FAR 100
/* A name that only contains the wanted one ranks below any misspelling. */
#define CONTAINED 10
#define MIN_CONTAINED_LENGTH 4

/* The edit distance without regard to case, in which swapping two letters is one edit. FAR if it is too
 * large for a slip. */
static unsigned edits(const char *wanted, const char *other, size_t length) {
        size_t n = strlen(wanted), limit = PTD_MIN(1 + n / 6, 3);
        uint8_t rows[3][MAX_COMPARED + 1];

        if (n > MAX_COMPARED || length > MAX_COMPARED || PTD_MAX(n, length) - PTD_MIN(n, length) > limit)
                return FAR;
        for (size_t i = 0; i <= n; i++) {
                uint8_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

                for (size_t j = 0; j <= length; j++) {
                        size_t best = i + j;

                        if (i > 0 && j > 0) {
                                size_t change =
                                        above[j - 1] + (strncasecmp(wanted + i - 1, other + j - 1, 1) != 0);

                                best = PTD_MIN(change, PTD_MIN(above[j], row[j - 1]) + (size_t) 1);
                        }
                        if (i > 1 && j > 1 && wanted[i - 1] == other[j - 2] && wanted[i - 2] == other[j - 1])
                                best = PTD_MIN(best, two_above[j - 2] + (size_t) 1);
                        row[j] = (uint8_t) best;
                }
        }
        return rows[n % 3][length] <= limit ? rows[n % 3][length] : FAR;
}

/* What follows the namespaces of C++ and Rust, or the package and receiver of Go. */
static const char *last_part(const char *name) {
        const char *part = name;

        for (const char *c = name; *c && c[1]; c++)
                if (*c == ':' || *c == '.')
                        part = c + 1;
        return part;
}

/* Demangling every symbol would take seconds. Its identifiers stand in it, each after its length. */
static unsigned mangled_distance(const char *wanted, const char *symbol) {
        unsigned best = FAR;

        for (const char *c = symbol; *c;) {
                char *start;
                size_t length;

                if (!isdigit((unsigned char) *c)) {
                        c++;
                        continue;
                }
                length = strtoul(c, &start, 10);
                length = strnlen(start, length);
                best = PTD_MIN(best, edits(wanted, start, length) + 1);
                c = start + length;
        }
        return best;
}

static unsigned distance(const char *wanted, const char *symbol) {
        const char *part = last_part(symbol);
        unsigned whole, of_part;

        if (ptd_symbol_is_mangled(symbol))
                return mangled_distance(last_part(wanted), symbol);
        whole = edits(wanted, symbol, strcspn(symbol, "@"));
        of_part = edits(last_part(wanted), part, strcspn(part, "@")) + 1;
        if (whole < FAR || of_part < FAR)
                return PTD_MIN(whole, of_part);
        if (strlen(wanted) >= MIN_CONTAINED_LENGTH && strcasestr(symbol, wanted))
                return CONTAINED + strlen(symbol) - strlen(wanted);
        return FAR;
}

void ptd_near_names_offer(ptd_near_names *near, const char *wanted, const char *symbol) {
        unsigned own = distance(wanted, symbol);
        PTD_AUTO(ptd_freep) char *name = NULL;
        size_t at = near->count;

        while (at > 0 && near->items[at - 1].distance > own)
                at--;
        if (own >= FAR || at == PTD_MAX_NEAR_NAMES || strstr(symbol, ".cold"))
                return;
        name = ptd_demangle(symbol, false);
        if (!name)
                return;
        name[strcspn(name, "@")] = '\0';
        if (strlen(name) >= sizeof(near->items->name))
                return;
        for (size_t i = 0; i < near->count; i++)
                if (ptd_streq(near->items[i].name, name))
                        return;

        near->count = PTD_MIN(near->count + 1, PTD_MAX_NEAR_NAMES);
        memmove(near->items + at + 1, near->items + at, (near->count - at - 1) * sizeof(*near->items));
        snprintf(near->items[at].name, sizeof(near->items->name), "%s", name);
        near->items[at].distance = own;
}

ptd_near_phrase ptd_near_names_phrase(const ptd_near_names *near) {
        ptd_near_phrase phrase = { "did you mean" };

        for (size_t i = 0; i < near->count; i++) {
                size_t length = strlen(phrase.text);
                bool last = i + 1 == near->count;

                snprintf(phrase.text + length, sizeof(phrase.text) - length, "%s%s%s",
                         i == 0 ? " "
                         : last ? " or "
                                : ", ",
                         near->items[i].name, last ? "?" : "");
        }
        return phrase;
}
