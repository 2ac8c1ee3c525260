#include "daemon/config/configuration.h"

#include <ctype.h>
#include <dirent.h>
#include <ini.h>

#include "daemon/base/log.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* A container's cgroup path alone can fill inih's default of 200 bytes. */
#define LINE_LIMIT_BYTES 4096
#define MAX_SETTINGS 32
#define COMMENT_PREFIXES "#;"
#define NO_BREAK_SPACE "\xC2\xA0"

static const ptd_field daemon_fields[] = {
        { NULL, "budget", offsetof(ptd_config, budget_bytes), PTD_FIELD_SIZE, true },
        { NULL, "socket", offsetof(ptd_config, socket), PTD_FIELD_STRING, false },
        { NULL, "state-dir", offsetof(ptd_config, state_dir), PTD_FIELD_STRING, false },
        { NULL, "log-level", offsetof(ptd_config, log_level), PTD_FIELD_STRING, false },
        { 0 },
};

static const ptd_field store_fields[] = {
        { NULL, "max-size", offsetof(ptd_retention, max_size_bytes), PTD_FIELD_SIZE, false },
        { NULL, "max-age", offsetof(ptd_retention, max_age_ns), PTD_FIELD_DURATION, false },
        { NULL, "keep-free", offsetof(ptd_retention, keep_free_bytes), PTD_FIELD_SIZE, false },
        { 0 },
};

typedef enum section {
        SECTION_DAEMON,
        SECTION_STORE,
        SECTION_RECORDING
} section;

typedef struct parser {
        ptd_config *config;
        const char *path;
        FILE *file;
        int line;

        section section;
        int section_line;
        const ptd_field *seen[MAX_SETTINGS]; /* in this section */
        size_t n_seen;

        int result;
        int error_line;
        ptd_error error;
} parser;

void ptd_config_clear(ptd_config *config) {
        free(config->socket);
        free(config->state_dir);
        free(config->log_level);
        PTD_FOREACH(standing, config->recordings, config->n_recordings) {
                ptd_spec_clear(&standing->spec);
                free(standing->origin);
        }
        free(config->recordings);
        *config = PTD_CONFIG_INIT;
}

static ptd_spec *current_spec(const parser *p) {
        return &p->config->recordings[p->config->n_recordings - 1].spec;
}

/* Cuts off blanks and quotes, in place. Quotes protect nothing, so what is left reads the same without them.
 */
static char *unquote(char *text) {
        for (;;) {
                char *end;

                while (isspace((unsigned char) *text))
                        text++;
                end = strchr(COMMENT_PREFIXES, *text) ? text : text + strlen(text);
                while (end > text && isspace((unsigned char) end[-1]))
                        end--;
                *end = '\0';

                if (end - text < 2 || !strchr("\"'", *text) || end[-1] != *text)
                        return text;
                end[-1] = '\0';
                text++;
        }
}

static int end_section(parser *p) {
        const ptd_target_spec *target;
        int r;

        p->n_seen = 0;
        if (p->section != SECTION_RECORDING)
                return 0;

        target = &current_spec(p)->target;
        if (!!target->cgroup + !!target->unit + target->all != 1)
                r = ptd_error_set(&p->error, -EINVAL,
                                  "A recording needs exactly one of unit, cgroup and all");
        else
                r = ptd_spec_complete(current_spec(p), &p->error);
        if (r < 0)
                p->error_line = p->section_line;
        return r;
}

static int begin_recording(parser *p, const char *name) {
        ptd_config *config = p->config;
        ptd_standing *standing;

        if (name[0] == '\0')
                return ptd_error_set(&p->error, -EINVAL, "A recording needs a name, as in [recording web]");
        PTD_FOREACH(other, config->recordings, config->n_recordings)
                if (ptd_streq(other->spec.name, name))
                        return ptd_error_set(&p->error, -EINVAL,
                                             "Recording %s is already defined at %s; rename or remove one",
                                             name, other->origin);
        if (config->n_recordings == PTD_MAX_RECORDINGS)
                return ptd_error_set(&p->error, -EINVAL, "There may be at most %d recordings",
                                     PTD_MAX_RECORDINGS);

        standing = PTD_APPEND(config->recordings, config->n_recordings);
        if (!standing)
                return ptd_error_oom(&p->error);

        *standing = (ptd_standing){ .spec = PTD_SPEC_INIT, .origin = ptd_format("%s:%d", p->path, p->line) };
        standing->spec.name = strdup(name);
        p->section = SECTION_RECORDING;
        return standing->origin && standing->spec.name ? 0 : ptd_error_oom(&p->error);
}

static int begin_section(parser *p, const char *line) {
        static const char recording[] = "recording";
        char copy[LINE_LIMIT_BYTES], *title, *close;
        int r;

        r = end_section(p);
        if (r < 0)
                return r;

        snprintf(copy, sizeof(copy), "%s", line + 1);
        close = strchr(copy, ']');
        if (!close || !strchr(COMMENT_PREFIXES, close[1 + strspn(close + 1, " \t\n")]))
                return ptd_error_set(&p->error, -EINVAL, "A section's title stands alone, as in [daemon]");
        *close = '\0';
        title = unquote(copy);

        p->section_line = p->line;
        if (strcasecmp(title, "daemon") == 0)
                p->section = SECTION_DAEMON;
        else if (strcasecmp(title, "store") == 0)
                p->section = SECTION_STORE;
        else if (strncasecmp(title, recording, strlen(recording)) == 0 &&
                 strchr(" \t", title[strlen(recording)]))
                return begin_recording(p, unquote(title + strlen(recording)));
        else
                return ptd_error_set(&p->error, -EINVAL,
                                     "[%.200s] is no section; use [daemon], [store] or [recording NAME]",
                                     title);
        return 0;
}

/* Text that was copied from a web page often has no-break spaces, and a line may end in a bare CR. */
static void plain_spaces(char *text) {
        for (char *at = text; (at = strstr(at, NO_BREAK_SPACE));)
                memset(at, ' ', strlen(NO_BREAK_SPACE));
        for (char *at = text; (at = strchr(at, '\r'));)
                *at = at[1] == '\n' ? ' ' : '\n';
}

/* fgets() for inih, which tells its handler no line numbers, cuts a section's title to 49 bytes and hides an
 * empty section. */
static char *read_line(char *buffer, int size, void *userdata) {
        parser *p = userdata;
        const char *start;

        if (p->result < 0 || !fgets(buffer, size, p->file))
                return NULL;

        p->error_line = ++p->line;
        start = ptd_skip_bom(buffer);
        while (isspace((unsigned char) *start))
                start++;
        if (strcspn(buffer, "\n") >= LINE_LIMIT_BYTES)
                p->result = ptd_error_set(&p->error, -EINVAL, "A line may have at most %d bytes",
                                          LINE_LIMIT_BYTES - 1);
        else if (*start == '[')
                p->result = begin_section(p, start);
        return p->result < 0 ? NULL : buffer;
}

#define TRIGGER_CHOICES "use crash, exit, function:NAME, slow:TIME:NAME or program"

static int add_trigger(ptd_spec *spec, const char *word, ptd_error *err) {
        PTD_AUTO(ptd_function_spec_clear) ptd_function_spec function = { 0 };
        const char *argument;
        ptd_trigger_kind kind = ptd_trigger_kind_parse(word, &argument);
        int r;

        if (kind == PTD_TRIGGER_UNKNOWN)
                return ptd_error_set(err, -EINVAL, "'%.200s' is no trigger; " TRIGGER_CHOICES, word);
        if (!argument) {
                ptd_spec_arm(spec, kind);
                return 0;
        }
        r = ptd_function_spec_parse(kind, argument, &function, err);
        return r < 0 ? r : ptd_spec_add_function(spec, &function, err);
}

static int set_triggers(parser *p, char *list) {
        char *state;
        int r = 0;

        if (list[0] == '\0')
                return ptd_error_set(&p->error, -EINVAL, "on names no trigger; " TRIGGER_CHOICES);
        for (char *word = strtok_r(list, ", \t", &state); word && r >= 0;
             word = strtok_r(NULL, ", \t", &state))
                r = add_trigger(current_spec(p), word, &p->error);
        return r;
}

static int set_field(parser *p, const ptd_field *field, const char *value, void *target) {
        PTD_FOREACH(seen, p->seen, p->n_seen)
                if (*seen == field)
                        return ptd_error_set(&p->error, -EINVAL,
                                             "%s is set twice in this section; remove one", field->setting);

        p->seen[p->n_seen++] = field;
        return ptd_field_parse(field, value, target, &p->error);
}

static int set(parser *p, const char *key, char *value) {
        ptd_spec *spec = p->section == SECTION_RECORDING ? current_spec(p) : NULL;
        const struct {
                section section;
                const char *title;
                const ptd_field *table;
                void *target;
        } places[] = {
                { SECTION_DAEMON, "daemon", daemon_fields, p->config },
                { SECTION_STORE, "store", store_fields, &p->config->retention },
                { SECTION_RECORDING, "recording NAME", ptd_target_fields, spec ? &spec->target : NULL },
                { SECTION_RECORDING, "recording NAME", ptd_option_fields, spec ? &spec->options : NULL },
        };

        if (spec && ptd_words_match(key, "on"))
                return set_triggers(p, value);

        PTD_FOREACH(place, places, PTD_ELEMENTS(places)) {
                const ptd_field *field = ptd_fields_find_setting(place->table, key);

                if (field && place->section == p->section)
                        return set_field(p, field, value, place->target);
                if (field)
                        return ptd_error_set(&p->error, -EINVAL, "%s belongs under [%s]", field->setting,
                                             place->title);
        }
        return ptd_error_set(&p->error, -EINVAL, "'%.200s' is no setting of this section; see ptd.conf(5)",
                             key);
}

static int on_setting(void *userdata, PTD_UNUSED const char *title, const char *key, const char *value) {
        parser *p = userdata;
        char copy[LINE_LIMIT_BYTES];

        snprintf(copy, sizeof(copy), "%s", value);
        p->result = set(p, key, unquote(copy));
        if (p->result >= 0 && p->section == SECTION_RECORDING)
                p->result = ptd_spec_check_values(current_spec(p), &p->error);
        if (p->result >= 0 && p->config->log_level && ptd_log_parse_level(p->config->log_level) < 0)
                p->result = ptd_error_set(&p->error, -EINVAL,
                                          "log-level cannot be '%.200s'; give " PTD_LOG_LEVELS,
                                          p->config->log_level);
        return true;
}

int ptd_config_parse(ptd_config *config, const char *path, const char *text, size_t size, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *copy = strndup(text, size);
        PTD_AUTO(ptd_fclosep) FILE *file = NULL;
        parser p = { .config = config, .path = path };
        int bad_line;

        if (!copy)
                return ptd_error_oom(err);
        if (memchr(text, '\0', size))
                return ptd_error_set(err, -EINVAL,
                                     "%s:1: The file holds NUL bytes, as UTF-16 does; save it as UTF-8",
                                     path);

        plain_spaces(copy);
        p.file = file = fmemopen(copy, size, "r");
        if (!file)
                return ptd_error_oom(err);

        ini_max_line = LINE_LIMIT_BYTES + 1;
        ini_allow_multiline = false;
        ini_inline_comment_prefixes = COMMENT_PREFIXES;
        ini_stop_on_first_error = true;
        bad_line = ini_parse_stream(read_line, &p, on_setting, &p);
        if (bad_line < 0)
                return ptd_error_oom(err);
        if (bad_line > 0)
                return ptd_error_set(err, -EINVAL,
                                     "%s:%d: Write a setting as NAME = VALUE, and start a comment with #",
                                     path, bad_line);

        if (p.result >= 0)
                p.result = end_section(&p);
        return p.result < 0 ? ptd_error_set(err, p.result, "%s:%d: %s", path, p.error_line, p.error.message)
                            : 0;
}

static int load_file(ptd_config *config, const char *path, bool must_exist, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        PTD_AUTO(ptd_freep) char *target = realpath(path, NULL);
        size_t size;
        int r;

        /* As in systemd, a link to /dev/null masks a file. */
        if (target && ptd_streq(target, "/dev/null"))
                return 0;

        r = ptd_read_file(AT_FDCWD, path, PTD_CONFIG_LIMIT_BYTES, &text, &size);
        if (r == -ENOENT && !must_exist)
                return 0;
        if (r == -EFBIG)
                return ptd_error_set(err, -EINVAL,
                                     "%s is larger than 1 MiB; split it into files in ptd.conf.d", path);
        if (r < 0)
                return ptd_error_set(err, r == -ENOMEM ? r : -EINVAL, "Cannot read %s: %s", path,
                                     r == -EBADFD ? "Not a regular file" : strerror(-r));

        return ptd_config_parse(config, path, text, size, err);
}

static int is_drop_in(const struct dirent *entry) {
        const char *suffix = strrchr(entry->d_name, '.');

        return entry->d_name[0] != '.' && suffix && strcasecmp(suffix, ".conf") == 0;
}

static int load_drop_ins(ptd_config *config, const char *path, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *directory = ptd_format("%s.d", path);
        PTD_AUTO(ptd_freep) struct dirent **entries = NULL;
        int count, r = 0;

        if (!directory)
                return ptd_error_oom(err);

        count = scandir(directory, &entries, is_drop_in, alphasort);
        if (count < 0 && errno != ENOENT)
                return ptd_error_set(err, -errno, "Cannot read %s: %m", directory);

        for (int i = 0; i < count; i++) {
                PTD_AUTO(ptd_freep) char *file = ptd_format("%s/%s", directory, entries[i]->d_name);

                if (r >= 0)
                        r = file ? load_file(config, file, true, err) : ptd_error_oom(err);
                free(entries[i]);
        }
        return r;
}

int ptd_config_load(const char *path, bool must_exist, ptd_config *ret, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        int r;

        r = load_file(&config, path, must_exist, err);
        if (r >= 0)
                r = load_drop_ins(&config, path, err);
        if (r < 0)
                return r;

        *ret = PTD_EXCHANGE(config, PTD_CONFIG_INIT);
        return 0;
}

void ptd_config_print(const ptd_config *config, FILE *file) {
        fputs("[daemon]\n", file);
        ptd_fields_print(daemon_fields, config, file);
        fputs("\n[store]\n", file);
        ptd_fields_print(store_fields, &config->retention, file);

        PTD_FOREACH(standing, config->recordings, config->n_recordings) {
                fprintf(file, "\n[recording %s]\n", standing->spec.name);
                ptd_spec_print(&standing->spec, file);
        }
}
