#include "daemon/base/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <time.h>
/* Otherwise every entry would name this file as its origin. */
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "lib/base/text.h"

#define QUEUE_LIMIT_BYTES (256 * PTD_KIB)
#define MAX_FIELDS 16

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
        [PTD_LOG_BUNDLE_TRIGGERED] = "931f03a911424d3dbd55fcfee380562a",
        [PTD_LOG_SNAPSHOT_LOST] = "c3c9faaabb564b6bb7dc44c3662264bb",
        [PTD_LOG_TRIGGERS_SUPPRESSED] = "2eb0e279ecc94e36bccb247d5c74e22f",
        [PTD_LOG_BUNDLE_KEPT] = "b0b449cb17f44362bc76bbfae350b126",
        [PTD_LOG_BUNDLE_REMOVED] = "ced10350b0574594ad208288e322d07f",
        [PTD_LOG_BUNDLE_PRUNED] = "fd84b656ae49438cb336dd3a3f1c1e98",
        [PTD_LOG_PT_LENT] = "63555ac184de4e6583c23a794139ab4b",
        [PTD_LOG_PT_TAKEN_BACK] = "6372a342e5eb439eb016bfbfa6978304",
};

/* The journal's fields or one line, each ended by a NUL. */
typedef struct log_text {
        char bytes[12 * PTD_KIB];
        size_t size;
} log_text;

typedef struct queued_entry {
        STAILQ_ENTRY(queued_entry) link;
        size_t size;
        char bytes[];
} queued_entry;

static atomic_int threshold = LOG_WARNING;
static bool to_journal;
static bool to_file; /* which has no reader to wait for */

static struct {
        pthread_mutex_t lock;
        pthread_cond_t changed;
        STAILQ_HEAD(, queued_entry) entries; /* the first may be being written */
        size_t bytes;
        uint64_t n_dropped;
        bool has_thread;
} backlog = { .lock = PTHREAD_MUTEX_INITIALIZER,
              .changed = PTHREAD_COND_INITIALIZER,
              .entries = STAILQ_HEAD_INITIALIZER(backlog.entries) };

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
static PTD_PRINTF(2, 3) void add_field(log_text *entry, const char *format, ...) {
        char raw[4096], *field = entry->bytes + entry->size;
        size_t room = sizeof(entry->bytes) - entry->size;
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);
        if (strlen(raw) < room)
                entry->size += strlen(ptd_escape_into(field, room, raw)) + 1;
}

static void add_text(log_text *entry, const char *name, const char *value) {
        if (value)
                add_field(entry, "%s=%s", name, value);
}

static void compose(log_text *entry, int priority, const ptd_log_fields *fields, const char *message) {
        if (!to_journal) {
                add_field(entry, "ptd: %s", message);
                return;
        }

        add_field(entry, "PRIORITY=%d", priority);
        add_text(entry, "MESSAGE_ID", message_ids[fields->kind]);
        add_text(entry, "MESSAGE", message);
        add_text(entry, "PTD_RECORDING", fields->recording);
        add_text(entry, "PTD_UNIT", fields->unit);
        add_text(entry, "PTD_TRIGGER", fields->trigger);
        add_text(entry, "PTD_SIGNATURE", fields->signature);
        add_text(entry, "PTD_FINDING", fields->finding);
        add_text(entry, "PTD_FUNCTION", fields->function);
        add_text(entry, "PTD_EXPLANATION", fields->explanation);
        if (fields->bundle)
                add_field(entry, "PTD_BUNDLE=%s/%s", fields->directory, fields->bundle);
        if (fields->pid > 0)
                add_field(entry, "PTD_PID=%" PRIi64, fields->pid);
        if (fields->signal > 0)
                add_field(entry, "PTD_SIGNAL=%" PRIu64, fields->signal);
        if (fields->error < 0)
                add_field(entry, "ERRNO=%d", -fields->error);
}

/* Not through stdio, whose lock exit() would wait for. */
static void write_out(const char *bytes, size_t size) {
        struct iovec fields[MAX_FIELDS];
        int count = 0;

        for (const char *at = bytes; at < bytes + size && count < MAX_FIELDS; at += strlen(at) + 1)
                fields[count++] = (struct iovec){ .iov_base = (char *) at, .iov_len = strlen(at) };
        if (to_journal) {
                sd_journal_sendv(fields, count);
        } else if (count > 0) {
                fields[1] = (struct iovec){ .iov_base = "\n", .iov_len = 1 };
                while (writev(STDERR_FILENO, fields, 2) < 0 && errno == EINTR)
                        continue;
        }
}

static void report_dropped(uint64_t count) {
        log_text entry = { .size = 0 };
        char message[128];

        snprintf(message, sizeof(message), "Dropped %" PRIu64 " messages while nobody read the log", count);
        compose(&entry, LOG_WARNING, &(const ptd_log_fields){ 0 }, message);
        write_out(entry.bytes, entry.size);
}

/* The lock is held, but not while writing. */
static void write_first(void) {
        queued_entry *entry = STAILQ_FIRST(&backlog.entries);
        uint64_t n_dropped = STAILQ_NEXT(entry, link) ? 0 : PTD_EXCHANGE(backlog.n_dropped, 0);

        pthread_mutex_unlock(&backlog.lock);
        write_out(entry->bytes, entry->size);
        if (n_dropped > 0)
                report_dropped(n_dropped);
        pthread_mutex_lock(&backlog.lock);

        STAILQ_REMOVE_HEAD(&backlog.entries, link);
        backlog.bytes -= entry->size;
        free(entry);
        pthread_cond_broadcast(&backlog.changed);
}

static void *write_for_ever(void *unused) {
        pthread_setname_np(pthread_self(), "ptd-log");
        pthread_mutex_lock(&backlog.lock);
        for (;;)
                if (STAILQ_EMPTY(&backlog.entries))
                        pthread_cond_wait(&backlog.changed, &backlog.lock);
                else
                        write_first();
        return unused;
}

int ptd_log_start(void) {
        pthread_t thread;
        int code = to_file ? 0 : pthread_create(&thread, NULL, write_for_ever, NULL);

        backlog.has_thread = !to_file && code == 0;
        if (backlog.has_thread)
                pthread_detach(thread);
        return -code;
}

/* Waits up to a second for what is left. */
static void close_log(void) {
        struct timespec deadline;

        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec++;
        pthread_mutex_lock(&backlog.lock);
        while (!STAILQ_EMPTY(&backlog.entries))
                if (!backlog.has_thread)
                        write_first();
                else if (pthread_cond_clockwait(&backlog.changed, &backlog.lock, CLOCK_MONOTONIC,
                                                &deadline) != 0)
                        break;
        pthread_mutex_unlock(&backlog.lock);
}

static void enqueue(const log_text *text) {
        queued_entry *entry;

        pthread_mutex_lock(&backlog.lock);
        entry = backlog.bytes < QUEUE_LIMIT_BYTES ? malloc(sizeof(*entry) + text->size) : NULL;
        if (entry) {
                entry->size = text->size;
                memcpy(entry->bytes, text->bytes, text->size);
                STAILQ_INSERT_TAIL(&backlog.entries, entry, link);
                backlog.bytes += text->size;
                pthread_cond_broadcast(&backlog.changed);
        } else {
                backlog.n_dropped++;
        }
        pthread_mutex_unlock(&backlog.lock);
}

void ptd_log_with(int priority, const ptd_log_fields *fields, const char *format, ...) {
        char message[2048];
        va_list arguments;
        log_text entry;

        if (priority > threshold)
                return;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);

        entry.size = 0;
        compose(&entry, priority, fields ?: &(const ptd_log_fields){ 0 }, message);
        if (to_file)
                write_out(entry.bytes, entry.size);
        else
                enqueue(&entry);
}

void ptd_log_open(void) {
        struct stat st;

        atexit(close_log);
        to_journal = stderr_is_journal();
        to_file = fstat(STDERR_FILENO, &st) == 0 && S_ISREG(st.st_mode);
}
