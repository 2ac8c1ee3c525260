/* in-library HOW: ends, waits or works inside the C library, two calls below main(). */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEP __attribute__((noinline, noclone))

static char *volatile bytes;
static volatile size_t size = 40;

STEP static int check(void) {
        assert(size == 0);
        return 1;
}

STEP static int measure(void) {
        return (int) strlen(bytes) + 1;
}

STEP static int overrun(void) {
        char room[8];

        bytes = room;
        memset(bytes, 'a', size);
        bytes = NULL;
        return 1;
}

STEP static int release(void) {
        bytes = calloc(1, size);
        bytes += 16;
        free(bytes);
        return 1;
}

STEP static int await_line(void) {
        char line[80];

        return fgets(line, sizeof(line), stdin) != NULL;
}

/* Most pages of its frame are never touched. */
STEP static int format(void) {
        char text[40000];

        while (snprintf(text, sizeof(text), "%zu %g %s", size, (double) size / 7, "words") > 0)
                continue;
        return 1;
}

STEP static int dispatch(const char *how) {
        static const struct {
                const char *name;
                int (*run)(void);
        } ways[] = { { "check", check },     { "measure", measure },       { "overrun", overrun },
                     { "release", release }, { "await_line", await_line }, { "format", format } };

        for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
                if (strcmp(how, ways[i].name) == 0)
                        return ways[i].run() + 1;
        return 0;
}

/* The C library has a function of this name too. */
STEP int warn(const char *how);

int main(int argc, char **argv) {
        return argc == 2 && (dispatch(argv[1]) || warn(argv[1])) ? 0 : 2;
}

STEP static int peek(void);

int warn(const char *how) {
        return strcmp(how, "peek") == 0 && peek() > 0;
}

static int peek(void) {
        return *bytes;
}
