#include "lib/convert/export/call-lines.h"

#include <zlib.h>

#include "lib/base/text.h"

#define CONTEXT_LINES 2
#define MAX_TEXT_LENGTH 200

/* What one instruction of a file belongs to. */
typedef struct origin {
        const ptd_function *function;
        uint32_t line; /* from 1 among all that are known; 0 for none */
} origin;

typedef struct step {
        uint64_t id;
        origin origin;
} step;

typedef struct lined_call {
        const ptd_function *function;
        uint32_t slice, last_line;
} lined_call;

typedef struct known_line {
        uint32_t file, number;
} known_line;

struct ptd_call_lines {
        const ptd_export *export;
        ptd_source_line *files; /* a line of each */
        size_t n_files;
        known_line *known;
        size_t n_known;
        origin *origins;
        size_t n_origins;
        /* To indexes from 1: by a hash of the path, by file and number, and by binary and offset. */
        ptd_map path_index, line_index, origin_index;

        /* Of the current thread. */
        step *steps; /* the newest first, and taken from the end */
        size_t n_steps;
        uint64_t oldest_id; /* 0 if all instructions were read */
        lined_call *calls;
        size_t n_calls, calls_room;
        uint64_t *pairs;
        size_t n_pairs;
        ptd_map paired;
};

ptd_call_lines *ptd_call_lines_new(const ptd_export *export) {
        ptd_call_lines *lines = calloc(1, sizeof(*lines));

        if (lines)
                lines->export = export;
        return lines;
}

void ptd_call_lines_free(ptd_call_lines *lines) {
        if (!lines)
                return;
        free(lines->files);
        free(lines->known);
        free(lines->origins);
        ptd_map_clear(&lines->path_index);
        ptd_map_clear(&lines->line_index);
        ptd_map_clear(&lines->origin_index);
        free(lines->steps);
        free(lines->calls);
        free(lines->pairs);
        ptd_map_clear(&lines->paired);
        free(lines);
}

/* Where two hashes collide, the file is listed again, which does no harm. */
static int number_file(ptd_call_lines *lines, const ptd_source_line *source, uint32_t *ret) {
        const char *path = source->path;
        ptd_map_entry *entry =
                ptd_map_ensure(&lines->path_index, crc32_z(0, (const uint8_t *) path, strlen(path)));

        if (!entry)
                return -ENOMEM;
        if (entry->number == 0 || !ptd_streq(lines->files[entry->number - 1].path, path)) {
                ptd_source_line *added = PTD_APPEND(lines->files, lines->n_files);

                if (!added)
                        return -ENOMEM;
                *added = *source;
                entry->number = lines->n_files;
        }
        *ret = entry->number - 1;
        return 0;
}

static int number_line(ptd_call_lines *lines, const ptd_source_line *source, uint32_t *ret) {
        known_line line = { .number = source->line }, *added;
        ptd_map_entry *entry;

        if (number_file(lines, source, &line.file) < 0)
                return -ENOMEM;
        entry = ptd_map_ensure(&lines->line_index, (uint64_t) line.file << 32 | line.number);
        if (!entry)
                return -ENOMEM;
        if (entry->number == 0) {
                added = PTD_APPEND(lines->known, lines->n_known);
                if (!added)
                        return -ENOMEM;
                *added = line;
                entry->number = lines->n_known;
        }
        *ret = entry->number;
        return 0;
}

/* Inlined code counts for the line of the function itself into which it was inlined. */
static int find_origin(ptd_call_lines *lines, const ptd_process *process, const ptd_item *item,
                       origin *ret) {
        const ptd_mapping *mapping = ptd_symbols_find_mapping(process, item->address, item->time_ns);
        const ptd_source_line *sources;
        ptd_location location;
        ptd_map_entry *entry;
        origin *added;
        size_t count;

        if (!mapping)
                return 0;
        entry = ptd_map_ensure(&lines->origin_index,
                               mapping->file << 40 ^ (item->address - mapping->start + mapping->offset));
        if (!entry)
                return -ENOMEM;
        if (entry->number != 0) {
                *ret = lines->origins[entry->number - 1];
                return 0;
        }

        ptd_symbols_locate(ptd_analysis_symbols(lines->export->analysis), process, item->address,
                           item->time_ns, &location);
        count = ptd_location_source(&location, &sources);
        ret->function = location.function;
        if (count > 0 && sources[count - 1].path && sources[count - 1].line != 0 &&
            number_line(lines, sources + count - 1, &ret->line) < 0)
                return -ENOMEM;
        added = PTD_APPEND(lines->origins, lines->n_origins);
        if (!added)
                return -ENOMEM;
        *added = *ret;
        entry->number = lines->n_origins;
        return 0;
}

static int read_steps(ptd_call_lines *lines, ptd_cursor *cursor, ptd_thread *thread,
                      size_t max_instructions) {
        ptd_window window = lines->export->window;
        int r = ptd_cursor_go_to_time(cursor, thread, window.until_ns);

        for (; r > 0; r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);
                step *added;

                if (item->kind != PTD_ITEM_INSTRUCTION)
                        continue;
                if (item->time_ns < window.since_ns)
                        break;
                if (lines->n_steps == max_instructions) {
                        lines->oldest_id = item->id;
                        break;
                }
                added = PTD_APPEND(lines->steps, lines->n_steps);
                if (!added)
                        return -ENOMEM;
                *added = (step){ .id = item->id };
                if (find_origin(lines, ptd_thread_process(thread), item, &added->origin) < 0)
                        return -ENOMEM;
        }
        return r;
}

int ptd_call_lines_begin_thread(ptd_call_lines *lines, ptd_thread *thread, size_t max_instructions,
                                ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new(thread, &cursor, err);

        lines->n_steps = lines->n_calls = lines->n_pairs = lines->oldest_id = 0;
        ptd_map_clear(&lines->paired);
        if (r < 0)
                return r;
        r = read_steps(lines, cursor, thread, max_instructions);
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

static int add_pair(ptd_call_lines *lines, uint32_t slice, uint32_t line) {
        for (unsigned half = 0; half < 2; half++) {
                uint64_t *added = PTD_APPEND(lines->pairs, lines->n_pairs);

                if (!added)
                        return -ENOMEM;
                *added = half == 0 ? slice : line;
        }
        return 0;
}

bool ptd_call_lines_wait_before(const ptd_call_lines *lines, uint64_t end_id) {
        return lines->n_steps > 0 && lines->steps[lines->n_steps - 1].id < end_id;
}

/* Gives the instructions before an item to the innermost call. Those of a PLT entry on its way are not its
 * own. */
static inline int take_steps(ptd_call_lines *lines, uint64_t end_id) {
        lined_call *call = lines->n_calls > 0 ? lines->calls + lines->n_calls - 1 : NULL;

        for (; ptd_call_lines_wait_before(lines, end_id); lines->n_steps--) {
                origin ran = lines->steps[lines->n_steps - 1].origin;
                ptd_map_entry *entry;

                if (!call || call->slice == PTD_NO_SLICE || ran.function != call->function ||
                    ran.line == 0 || PTD_EXCHANGE(call->last_line, ran.line) == ran.line)
                        continue;
                entry = ptd_map_ensure(&lines->paired, (uint64_t) call->slice << 32 | ran.line);
                if (!entry || (entry->number++ == 0 && add_pair(lines, call->slice, ran.line) < 0))
                        return -ENOMEM;
        }
        return 0;
}

int ptd_call_lines_enter(ptd_call_lines *lines, const ptd_call *call, uint32_t slice) {
        /* A call begins with its caller's instruction. */
        int r = take_steps(lines, call->first_id + (call->start <= PTD_START_TAIL_CALL));

        if (r < 0 || (lines->n_calls == lines->calls_room && !PTD_APPEND(lines->calls, lines->calls_room)))
                return -ENOMEM;
        lines->calls[lines->n_calls++] = (lined_call){ .function = call->function, .slice = slice };
        return 0;
}

int ptd_call_lines_leave(ptd_call_lines *lines, const ptd_call *call) {
        int r = take_steps(lines, call->last_id + 1);
        lined_call left = lines->calls[--lines->n_calls];

        if (r < 0 || left.last_line == 0)
                return r;
        if (call->first_id < lines->oldest_id && add_pair(lines, left.slice, 0) < 0)
                return -ENOMEM;
        return add_pair(lines, left.slice, left.last_line);
}

size_t ptd_call_lines_pairs(const ptd_call_lines *lines, const uint64_t **ret) {
        *ret = lines->pairs;
        return lines->n_pairs;
}

static bool ran_near(const ptd_call_lines *lines, uint32_t file, uint32_t number) {
        for (uint32_t near = number - PTD_MIN(number, CONTEXT_LINES); near <= number + CONTEXT_LINES; near++)
                if (ptd_map_find(&lines->line_index, (uint64_t) file << 32 | near))
                        return true;
        return false;
}

static void describe_text(const ptd_call_lines *lines, uint32_t file, ptd_json *json) {
        PTD_AUTO(ptd_freep)
        char *content =
                ptd_symbols_source_file(ptd_analysis_symbols(lines->export->analysis), lines->files + file);
        char *rest = content, *line, key[16];

        for (uint32_t number = 1; (line = strsep(&rest, "\n")); number++) {
                if (!ran_near(lines, file, number))
                        continue;
                line[PTD_MIN(strcspn(line, "\r"), MAX_TEXT_LENGTH)] = '\0';
                snprintf(key, sizeof(key), "%u", number);
                ptd_json_string(json, key, line);
        }
}

void ptd_call_lines_describe(const ptd_call_lines *lines, ptd_json *json) {
        ptd_json_begin_array(json, "lines");
        PTD_FOREACH(line, lines->known, lines->n_known) {
                ptd_json_u64(json, NULL, line->file);
                ptd_json_u64(json, NULL, line->number);
        }
        ptd_json_end_array(json);

        ptd_json_begin_array(json, "files");
        for (uint32_t file = 0; file < lines->n_files; file++) {
                ptd_json_begin_object(json, NULL);
                ptd_json_string(json, "path", PTD_ESCAPED(lines->files[file].path));
                ptd_json_begin_object(json, "text");
                describe_text(lines, file, json);
                ptd_json_end_object(json);
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}
