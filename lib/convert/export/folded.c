#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/convert/export/slices.h"

/* A recursive program can have new stacks without end. Past this many they are written out and forgotten;
 * readers of the format add up lines that repeat. */
#define MAX_STACKS (1 << 19)

typedef struct stack {
        uint32_t parent, name;
        uint64_t weight;
} stack;

typedef struct folder {
        ptd_slicer slicer;
        bool by_time;
        FILE *file;
        ptd_thread *thread;
        stack *stacks; /* the first is the thread itself */
        size_t n_stacks;
        ptd_map children; /* from a parent and a name to an index into stacks */
        uint32_t current;
        uint64_t weighed; /* the time or position up to which stacks have their weight */
        uint32_t *path;   /* the names of one stack, innermost first */
        size_t n_path;
} folder;

static void folder_clear(folder *state) {
        ptd_slicer_clear(&state->slicer);
        free(state->stacks);
        ptd_map_clear(&state->children);
        free(state->path);
}

/* A semicolon would end the frame, and a last word that is a number would be taken for a weight. */
static void put_frame(FILE *file, const char *name) {
        const char *space = strrchr(name, ' ');
        bool ends_in_number = space && space[1 + strspn(space + 1, "0123456789.")] == '\0';

        for (const char *at = name; *at; at++)
                if (*at == ';' || (at == space && ends_in_number))
                        fprintf(file, "\\x%02x", *at);
                else
                        putc_unlocked(*at, file);
}

static int find_path(folder *state, uint32_t index) {
        for (state->n_path = 0; index != 0; index = state->stacks[index].parent) {
                uint32_t *name = PTD_APPEND(state->path, state->n_path);

                if (!name)
                        return -ENOMEM;
                *name = state->stacks[index].name;
        }
        return 0;
}

static int put_stacks(folder *state) {
        const ptd_slice_name *names = state->slicer.names;
        char thread[1024];

        ptd_escape_into(thread, sizeof(thread), ptd_export_thread_name(state->thread));
        for (size_t i = 1; i < state->n_stacks; i++) {
                if (state->stacks[i].weight == 0 && names[state->stacks[i].name].kind != PTD_SLICE_GAP)
                        continue;
                if (find_path(state, i) < 0)
                        return -ENOMEM;
                put_frame(state->file, thread);
                fprintf(state->file, "-%" PRIi64, ptd_thread_tid(state->thread));
                for (size_t depth = state->n_path; depth-- > 0;) {
                        fputc(';', state->file);
                        put_frame(state->file, names[state->path[depth]].text);
                }
                fprintf(state->file, " %" PRIu64 "\n", state->stacks[i].weight);
        }
        return ptd_export_file_status(state->file);
}

static int descend(folder *state, uint32_t name) {
        ptd_map_entry *child = ptd_map_ensure(&state->children, (uint64_t) state->current << 32 | name);

        if (!child)
                return -ENOMEM;
        if (child->number == 0) {
                stack *added = PTD_APPEND(state->stacks, state->n_stacks);

                if (!added)
                        return -ENOMEM;
                *added = (stack){ .parent = state->current, .name = name };
                child->number = state->n_stacks - 1;
        }
        state->current = child->number;
        return 0;
}

/* Writes all stacks, and keeps only those that lead to the current one. */
static int drain(folder *state) {
        int r = put_stacks(state) ?: find_path(state, state->current);

        state->n_stacks = 1;
        state->current = 0;
        ptd_map_clear(&state->children);
        for (size_t depth = state->n_path; r >= 0 && depth-- > 0;)
                r = descend(state, state->path[depth]);
        return r;
}

static void weigh(folder *state, uint64_t time, uint64_t position) {
        uint64_t now = state->by_time ? time : position;

        state->stacks[state->current].weight += now - state->weighed;
        state->weighed = now;
}

static int begin(const ptd_slice *slice, void *userdata) {
        folder *state = userdata;
        int r;

        weigh(state, slice->start, slice->position);
        r = state->n_stacks >= MAX_STACKS + slice->depth ? drain(state) : 0;
        return r < 0 ? r : descend(state, slice->name);
}

static int end(const ptd_slice *slice, void *userdata) {
        folder *state = userdata;

        weigh(state, slice->end, slice->position);
        state->current = state->stacks[state->current].parent;
        return 0;
}

static int put_thread(ptd_thread *thread, void *userdata, ptd_error *err) {
        folder *state = userdata;
        const ptd_slice_sink sink = { .begin = begin, .end = end, .userdata = state };

        state->thread = thread;
        return ptd_slicer_run(&state->slicer, thread, &sink, err) ?: drain(state);
}

int ptd_export_folded(ptd_export *export, bool by_time, FILE *file, ptd_error *err) {
        PTD_AUTO(folder_clear)
        folder state = { .slicer = ptd_slicer_make(export), .by_time = by_time, .file = file };

        if (by_time && !state.slicer.clocked)
                return ptd_error_set(err, -ENODATA, "The trace has no clock; leave out --weight time");
        if (!PTD_APPEND(state.stacks, state.n_stacks))
                return ptd_error_oom(err);
        return ptd_export_each_thread(export, put_thread, &state, err);
}
