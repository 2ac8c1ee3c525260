#include "daemon/base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/stat.h>
/* Otherwise every entry would name this file as its origin. */
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "lib/base/text.h"

static const char *const message_ids[PTD_N_LOG_KINDS] = {
        [PTD_LOG_READY] = "6233fba74cd64e32aac0f3751f6c8531",
        [PTD_LOG_RELOADED] = "18ac39241d0b4b42afd2f0bb925e6770",
        [PTD_LOG_CONFIG_REFUSED] = "ec68a0e1759a47acb238e95382f6ab84",
        [PTD_LOG_HOST_UNFIT] = "0142f6ea6472464f8ea56eacd9330b5f",
        [PTD_LOG_RECORDING_STARTED] = "2c67dd1d2f764d7b86bb620ea4e2c250",
        [PTD_LOG_RECORDING_WAITING] = "0e9f4bded4974db8bd511aa1d3ff7da2",
        [PTD_LOG_RECORDING_NOTICE] = "70fad7fd363c4918ad7f8f4a85768258",
        [PTD_LOG_RECORDING_STOPPED] = "6cb19a6a5d2b4d4e8a68432ea02a8056",
        [PTD_LOG_BUNDLE_WRITTEN] = "545fe6b37eec409c8ff5c8664c79e920",
        [PTD_LOG_SNAPSHOT_LOST] = "c3c9faaabb564b6bb7dc44c3662264bb",
        [PTD_LOG_TRIGGERS_SUPPRESSED] = "2eb0e279ecc94e36bccb247d5c74e22f",
        [PTD_LOG_BUNDLE_KEPT] = "b0b449cb17f44362bc76bbfae350b126",
        [PTD_LOG_BUNDLE_REMOVED] = "ced10350b0574594ad208288e322d07f",
        [PTD_LOG_BUNDLE_PRUNED] = "fd84b656ae49438cb336dd3a3f1c1e98",
        [PTD_LOG_PT_LENT] = "63555ac184de4e6583c23a794139ab4b",
        [PTD_LOG_PT_TAKEN_BACK] = "6372a342e5eb439eb016bfbfa6978304",
};

/* As sd_journal_sendv() takes it. */
typedef struct journal_entry {
        struct iovec fields[16];
        int n_fields;
        char text[8192];
        size_t used;
} journal_entry;

static atomic_int threshold = LOG_WARNING;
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

void ptd_log_open(void) {
        to_journal = stderr_is_journal();
}

void ptd_log_set_level(int max_priority) {
        threshold = max_priority;
}

int ptd_log_parse_level(const char *text) {
        static const char *const names[] = {
                [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_NOTICE] = "notice",
                [LOG_INFO] = "info", [LOG_DEBUG] = "debug",
        };

        for (int priority = LOG_ERR; priority <= LOG_DEBUG; priority++)
                if (strcasecmp(names[priority], text) == 0)
                        return priority;
        return -EINVAL;
}

/* A field that finds no room is left out. */
static PTD_PRINTF(2, 3) void add_field(journal_entry *entry, const char *format, ...) {
        char raw[4096], *field = entry->text + entry->used;
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);
        if (strlen(raw) >= sizeof(entry->text) - entry->used)
                return;

        ptd_escape_into(field, sizeof(entry->text) - entry->used, raw);
        entry->fields[entry->n_fields++] = (struct iovec){ .iov_base = field, .iov_len = strlen(field) };
        entry->used += strlen(field);
}

static void add_text(journal_entry *entry, const char *name, const char *value) {
        if (value)
                add_field(entry, "%s=%s", name, value);
}

static void send_to_journal(int priority, const ptd_log_fields *fields, const char *message) {
        journal_entry entry = { 0 };

        add_field(&entry, "PRIORITY=%d", priority);
        add_text(&entry, "MESSAGE_ID", message_ids[fields->kind]);
        add_text(&entry, "MESSAGE", message);
        add_text(&entry, "PTD_RECORDING", fields->recording);
        add_text(&entry, "PTD_UNIT", fields->unit);
        add_text(&entry, "PTD_TRIGGER", fields->trigger);
        if (fields->bundle)
                add_field(&entry, "PTD_BUNDLE=%s/%s", fields->directory, fields->bundle);
        if (fields->pid > 0)
                add_field(&entry, "PTD_PID=%" PRIi64, fields->pid);
        if (fields->signal > 0)
                add_field(&entry, "PTD_SIGNAL=%" PRIu64, fields->signal);
        if (fields->error < 0)
                add_field(&entry, "ERRNO=%d", -fields->error);
        sd_journal_sendv(entry.fields, entry.n_fields);
}

void ptd_log_with(int priority, const ptd_log_fields *fields, const char *format, ...) {
        char raw[2048], text[2048];
        va_list arguments;

        if (priority > threshold)
                return;

        va_start(arguments, format);
        vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);

        if (to_journal)
                send_to_journal(priority, fields ?: &(const ptd_log_fields){ 0 }, raw);
        else
                fprintf(stderr, "ptd: %s\n", ptd_escape_into(text, sizeof(text), raw));
}
