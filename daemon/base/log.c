#include "daemon/base/log.h"

#include <stdarg.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>

#include "lib/base/text.h"

static int threshold = LOG_WARNING;
static bool to_journal;

/* $JOURNAL_STREAM is inherited by children whose standard error leads elsewhere, so its value counts. */
static bool stderr_is_journal(void) {
        const char *stream = getenv("JOURNAL_STREAM");
        char ours[64];
        struct stat st;

        if (!stream || fstat(STDERR_FILENO, &st) < 0)
                return false;

        snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
        return ptd_streq(stream, ours);
}

void ptd_log_open(int max_priority) {
        threshold = max_priority;
        to_journal = stderr_is_journal();
}

void ptd_log(int priority, const char *format, ...) {
        char raw[2048], text[2048];
        va_list arguments;

        if (priority > threshold)
                return;

        va_start(arguments, format);
        vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);
        ptd_escape_into(text, sizeof(text), raw);

        if (to_journal)
                sd_journal_print(priority, "%s", text);
        else
                fprintf(stderr, "ptd: %s\n", text);
}
