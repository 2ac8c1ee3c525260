#include "lib/symbols/jit-names.h"

#include "lib/base/bisect.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* A file's time is that of the kernel's last tick. */
#define FILE_CLOCK_TICK_NS (10 * PTD_NS_PER_MSEC)

/* The lines that cover some addresses. */
typedef struct cover {
        uint32_t last; /* an index plus one; 0 if there is none */
        bool contested;
} cover;

/* A segment tree over the intervals between bounds, so that no overlap makes it slow. Interval i is node
 * n_bounds + i, and has the lines of all nodes on the way to the root. */
struct ptd_jit_names {
        ptd_perf_map_line *lines;
        uint64_t *bounds; /* sorted */
        size_t n_bounds;
        cover *nodes;
};

void ptd_jit_names_free(ptd_jit_names *names) {
        if (!names)
                return;
        free(names->lines);
        free(names->bounds);
        free(names->nodes);
        free(names);
}
PTD_DEFINE_CLEANUP(ptd_jit_names, ptd_jit_names_free)

static bool have_one_name(const ptd_perf_map_line *a, const ptd_perf_map_line *b) {
        return a->name_length == b->name_length && memcmp(a->name, b->name, a->name_length) == 0;
}

static void merge(const ptd_jit_names *names, cover *into, cover other) {
        into->contested = into->contested || other.contested ||
                          (into->last && other.last &&
                           !have_one_name(&names->lines[into->last - 1], &names->lines[other.last - 1]));
        into->last = PTD_MAX(into->last, other.last);
}

static size_t count_bounds_up_to(const ptd_jit_names *names, uint64_t address) {
        return PTD_BISECT(i, 0, names->n_bounds, names->bounds[i] <= address);
}

static size_t leaf_at(const ptd_jit_names *names, uint64_t address) {
        return names->n_bounds + count_bounds_up_to(names, address) - 1;
}

static void add_to_tree(ptd_jit_names *names, size_t index) {
        const ptd_perf_map_line *line = &names->lines[index];
        const cover added = { .last = index + 1 };

        for (size_t low = leaf_at(names, line->start), high = leaf_at(names, line->end); low < high;
             low /= 2, high /= 2) {
                if (low % 2)
                        merge(names, &names->nodes[low++], added);
                if (high % 2)
                        merge(names, &names->nodes[--high], added);
        }
}

static int compare_bounds(const void *a, const void *b) {
        return PTD_COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

ptd_jit_names *ptd_jit_names_new(const ptd_blob *text, size_t *max_lines) {
        PTD_AUTO(ptd_jit_names_freep) ptd_jit_names *names = calloc(1, sizeof(*names));
        size_t total = *max_lines > 0 ? ptd_perf_map_count(text) : 0;
        size_t count = PTD_MIN(total, *max_lines), offset = 0;
        ptd_perf_map_line line;

        *max_lines -= count;
        if (!names || !(names->lines = calloc(count + 1, sizeof(*names->lines))) ||
            !(names->bounds = calloc(2 * count + 1, sizeof(*names->bounds))) ||
            !(names->nodes = calloc(4 * count + 1, sizeof(*names->nodes))))
                return NULL;

        for (size_t left = total; left > 0 && ptd_perf_map_next(text, &offset, &line); left--)
                if (left <= count) {
                        names->lines[count - left] = line;
                        names->bounds[names->n_bounds++] = line.start;
                        names->bounds[names->n_bounds++] = line.end;
                }
        PTD_SORT(names->bounds, names->n_bounds, compare_bounds);
        for (size_t i = 0; i < names->n_bounds / 2; i++)
                add_to_tree(names, i);
        return PTD_STEAL(names);
}

ptd_jit_name ptd_jit_names_find(const ptd_jit_names *names, uint64_t address) {
        size_t passed = count_bounds_up_to(names, address);
        cover found = { 0 };

        for (size_t node = passed > 0 ? names->n_bounds + passed - 1 : 0; node > 0; node /= 2)
                merge(names, &found, names->nodes[node]);
        return (ptd_jit_name){
                .line = found.last ? &names->lines[found.last - 1] : NULL,
                .contested = found.contested,
                .start = passed > 0 ? names->bounds[passed - 1] : 0,
                .end = passed < names->n_bounds ? names->bounds[passed] : UINT64_MAX,
        };
}

uint64_t ptd_jit_names_settled_ns(const ptd_bundle *bundle, const ptd_process *process) {
        uint64_t changed_ns = process->perf_map.modified_realtime_ns + FILE_CLOCK_TICK_NS;
        uint64_t end_ns = bundle->recording.end_ns;

        if (!process->perf_map.modified_realtime_ns || changed_ns > bundle->recording.end_realtime_ns ||
            end_ns == 0)
                return UINT64_MAX;
        return end_ns - PTD_MIN(end_ns - 1, bundle->recording.end_realtime_ns - changed_ns);
}

bool ptd_jit_names_apply(const ptd_bundle *bundle, const ptd_process *process, const ptd_mapping *mapping) {
        /* An earlier program had the same pid, and so the same file. */
        return process->perf_map.text.data && ptd_file_is_jit(&bundle->files[mapping->file]) &&
               (process->n_execs == 0 || mapping->until_ns == 0 ||
                mapping->until_ns > process->execs_ns[process->n_execs - 1]);
}

static bool begins_with(const char *text, const char *typed, const char *ends) {
        const char *rest = text ? ptd_skip_prefix(text, typed) : NULL;

        return rest && strchr(ends, *rest);
}

/* .NET has "int32 [Assembly] Shop.Cart::Total(int32)[Tier]", which its own stack traces show as
 * Shop.Cart.Total. */
static bool is_dotnet_method(const char *name, const char *typed) {
        const char *colons = strstr(name, "::"), *type = colons ? memrchr(name, ' ', colons - name) : NULL;

        if (!type || type == name || type[-1] != ']' || strncmp(type + 1, typed, colons - type - 1) != 0)
                return false;
        typed += colons - type - 1;
        typed = ptd_skip_prefix(typed, "::") ?: ptd_skip_prefix(typed, ".");
        return typed && begins_with(colons + strlen("::"), typed, "([");
}

bool ptd_jit_name_matches(const char *name, const char *typed) {
        const char *python = ptd_skip_prefix(name, "py::");
        const char *script = ptd_skip_prefix(name, "JS:") ?: ptd_skip_prefix(name, "LazyCompile:");
        const char *blank = strchr(name, ' '), *parameters = strchr(name, '(');

        if (begins_with(name, typed, "") || is_dotnet_method(name, typed))
                return true;
        if (python)
                return begins_with(python, typed, ":");
        /* V8 marks the tier that compiled it. */
        if (script)
                return begins_with(script + strspn(script, "*~^+"), typed, " ");
        return parameters && begins_with(blank && blank < parameters ? blank + 1 : name, typed, "(");
}
