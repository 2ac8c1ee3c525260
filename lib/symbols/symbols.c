#include "lib/symbols/symbols.h"

#include <inttypes.h>
#include <pthread.h>
#include <zlib.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/symbols/c-library.h"
#include "lib/symbols/jit-names.h"
#include "lib/symbols/module.h"
#include "lib/symbols/names.h"
#include "lib/symbols/source-file.h"

typedef struct known_function {
        ptd_function public;
        const ptd_symbol_range *range; /* NULL if it is not bounded, or a JIT's */
        bool jit;
} known_function;

/* A range of a module that has been looked at. */
typedef struct part {
        char *label, *symbol;
        known_function *function;
} part;

typedef struct slot {
        ptd_module module;
        bool loaded;
        const ptd_symbol_range *last_range; /* that was found, or NULL */
        ptd_map parts; /* by range index; n_ranges stands for all code outside the ranges */
} slot;

struct ptd_symbols {
        const ptd_bundle *bundle;
        bool quotes_sources;
        known_function **functions; /* by id; atomic, and one of the tables */

        pthread_mutex_t lock; /* for the rest */
        slot *slots;          /* by file index */
        /* Each is twice as long as the one before, which another thread may still be reading. */
        known_function **tables[32];
        size_t n_tables, n_functions;
        ptd_map jit_names; /* by the address of a process */
        ptd_map jit_parts; /* by a hash of the label, or the next free key */
        size_t jit_lines_left;
};

#define UNKNOWN_FUNCTION_ID 0
/* Of all processes. Each takes 80 bytes. */
#define MAX_JIT_LINES 2000000

static bool make_room_for_function(ptd_symbols *symbols) {
        known_function **table;

        if (symbols->n_functions < ((size_t) 1 << symbols->n_tables) / 2)
                return true;
        if (symbols->n_tables == PTD_ELEMENTS(symbols->tables) ||
            !(table = calloc((size_t) 1 << symbols->n_tables, sizeof(known_function *))))
                return false;
        for (size_t i = 0; i < symbols->n_functions; i++)
                table[i] = symbols->functions[i];
        symbols->tables[symbols->n_tables++] = table;
        __atomic_store_n(&symbols->functions, table, __ATOMIC_RELEASE);
        return true;
}

static known_function *add_function(ptd_symbols *symbols, ptd_function public,
                                    const ptd_symbol_range *range) {
        known_function *f = make_room_for_function(symbols) ? malloc(sizeof(*f)) : NULL;

        if (!f)
                return NULL;
        *f = (known_function){ .public = public, .range = range };
        f->public.id = symbols->n_functions++;
        return symbols->functions[f->public.id] = f;
}

int ptd_symbols_new(const ptd_bundle *bundle, ptd_symbols **ret, ptd_error *err) {
        PTD_AUTO(ptd_symbols_freep) ptd_symbols *symbols = calloc(1, sizeof(*symbols));

        if (!symbols)
                return ptd_error_oom(err);
        symbols->bundle = bundle;
        symbols->lock = (pthread_mutex_t) PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
        symbols->jit_lines_left = MAX_JIT_LINES;
        symbols->slots = calloc(bundle->n_files + 1, sizeof(slot));
        if (!symbols->slots ||
            !add_function(symbols, (ptd_function){ .name = "[unknown]", .module = "" }, NULL))
                return ptd_error_oom(err);

        *ret = PTD_STEAL(symbols);
        return 0;
}

static void part_free(part *p) {
        if (!p)
                return;
        free(p->label);
        free(p->symbol);
        free(p);
}
PTD_DEFINE_CLEANUP(part, part_free)

void ptd_symbols_free(ptd_symbols *symbols) {
        if (!symbols)
                return;
        PTD_FOREACH(s, symbols->slots, symbols->bundle->n_files) {
                PTD_MAP_FOREACH(part, p, &s->parts)
                        part_free(p);
                ptd_map_clear(&s->parts);
                ptd_module_clear(&s->module);
        }
        PTD_MAP_FOREACH(ptd_jit_names, names, &symbols->jit_names)
                ptd_jit_names_free(names);
        PTD_MAP_FOREACH(part, p, &symbols->jit_parts)
                part_free(p);
        ptd_map_clear(&symbols->jit_names);
        ptd_map_clear(&symbols->jit_parts);
        PTD_FOREACH(f, symbols->functions, symbols->n_functions)
                free(*f);
        PTD_FOREACH(table, symbols->tables, symbols->n_tables)
                free(*table);
        free(symbols->slots);
        free(symbols);
}

const ptd_bundle *ptd_symbols_bundle(const ptd_symbols *symbols) {
        return symbols->bundle;
}

static slot *load_slot(ptd_symbols *symbols, const ptd_file *file) {
        slot *s = &symbols->slots[file - symbols->bundle->files];

        if (!PTD_EXCHANGE(s->loaded, true))
                ptd_module_load(&s->module, file, symbols->bundle->directory);
        return s;
}

static char *make_label(const ptd_module *module, const ptd_symbol_range *range) {
        const char *module_name = ptd_module_name(module);
        PTD_AUTO(ptd_freep) char *name = NULL;

        if (!range)
                return ptd_format(module_name[0] == '[' ? "%s" : "[%s]", module_name);
        if (!range->symbols->name)
                return ptd_format("%s+0x%" PRIx64, module_name, range->start);
        name = ptd_demangle(range->symbols->name, true);
        return name && range->symbols->stub ? ptd_format("%s@plt", name) : PTD_STEAL(name);
}

static ptd_function_role role_of(const ptd_symbol_range *range) {
        if (!range || !range->symbols->name)
                return PTD_ROLE_PLAIN;
        if (!range->symbols->stub)
                return ptd_symbol_role(range->symbols->name);
        return ptd_streq(range->symbols->name, PTD_BINDER_NAME) ? PTD_ROLE_BINDER : PTD_ROLE_STUB;
}

static part *make_part(ptd_symbols *symbols, slot *s, const ptd_symbol_range *range,
                       known_function *parent) {
        PTD_AUTO(part_freep) part *p = calloc(1, sizeof(*p));
        const char *name = range ? range->symbols->name : NULL;

        if (!p || !(p->label = make_label(&s->module, range)))
                return NULL;
        if (name)
                p->symbol = ptd_format("%.*s%s", (int) strcspn(name, "@"), name,
                                       range->symbols->stub ? "@plt" : "");

        p->function = parent;
        if (!parent) {
                ptd_function public = {
                        .name = p->label,
                        .symbol = p->symbol,
                        .module = ptd_module_name(&s->module),
                        .role = role_of(range),
                        .bounded = range != NULL,
                        .static_libc = range && s->module.has_static_libc &&
                                       ptd_c_library_holds(&s->module.table, range),
                };

                p->function = add_function(symbols, public, range);
        }
        return p->function ? PTD_STEAL(p) : NULL;
}

static size_t key_of(const slot *s, const ptd_symbol_range *range) {
        return range ? (size_t) (range - s->module.table.ranges) : s->module.table.n_ranges;
}

static part *ensure_part(ptd_symbols *symbols, slot *s, const ptd_symbol_range *range,
                         known_function *parent) {
        ptd_map_entry *entry = ptd_map_ensure(&s->parts, key_of(s, range));

        if (entry && !entry->pointer)
                entry->pointer = make_part(symbols, s, range, parent);
        return entry ? entry->pointer : NULL;
}

/* NULL if memory is short. */
static part *find_part(ptd_symbols *symbols, slot *s, const ptd_symbol_range *range) {
        part *p = ptd_map_get(&s->parts, key_of(s, range));
        const ptd_symbol_range *parent;

        if (p)
                return p;
        parent = range ? ptd_symbol_table_parent(&s->module.table, range) : NULL;
        p = ensure_part(symbols, s, parent, NULL);
        return p && parent != range ? ensure_part(symbols, s, range, p->function) : p;
}

static bool range_holds(const ptd_symbol_range *range, uint64_t address) {
        return range && address >= range->start && address < range->end;
}

static const ptd_symbol_range *find_range(slot *s, uint64_t address) {
        if (!range_holds(s->last_range, address))
                s->last_range = ptd_symbol_table_find(&s->module.table, address);
        return s->last_range;
}

/* Narrows the location's bounds to so many bytes before and from the address. */
static void narrow(ptd_location *location, uint64_t address, uint64_t before, uint64_t after) {
        location->start = address - PTD_MIN(before, address - location->start);
        location->end = address + PTD_MIN(after, location->end - address);
}

static void locate_in_module(ptd_symbols *symbols, slot *s, uint64_t address, ptd_location *location) {
        const ptd_symbol_table *table = &s->module.table;
        uint64_t linked = location->link_address;
        const ptd_symbol_range *range = find_range(s, linked);
        const part *p = find_part(symbols, s, range);

        if (!p)
                return;
        location->function = &p->function->public;
        if (!range) {
                size_t index = ptd_symbol_table_search(table, linked);

                narrow(location, address, linked - (index > 0 ? table->ranges[index - 1].end : 0),
                       index < table->n_ranges ? table->ranges[index].start - linked : UINT64_MAX);
                return;
        }
        location->label = p->label;
        location->offset = linked - range->start;
        location->entry = location->offset == 0 && p->function->range == range;
        narrow(location, address, location->offset, range->end - linked);
}

static part *make_jit_part(ptd_symbols *symbols, const char *label, size_t name_length) {
        PTD_AUTO(part_freep) part *p = calloc(1, sizeof(*p));

        if (!p || !(p->label = strdup(label)) || !(p->symbol = strndup(label, name_length)))
                return NULL;
        p->function = add_function(
                symbols,
                (ptd_function){
                        .name = p->label, .symbol = p->symbol, .module = PTD_JIT_MODULE, .bounded = true },
                NULL);
        if (!p->function)
                return NULL;
        p->function->jit = true;
        return PTD_STEAL(p);
}

/* Code of one name is one function, however often and in whichever process it was compiled. */
static part *find_jit_part(ptd_symbols *symbols, const ptd_perf_map_line *line, bool guess) {
        char label[PTD_PERF_MAP_MAX_NAME + sizeof(PTD_JIT_GUESS)];
        int length = snprintf(label, sizeof(label), "%.*s%s", line->name_length, line->name,
                              guess ? PTD_JIT_GUESS : "");
        uint64_t key = crc32_z(0, (const uint8_t *) label, length) << 32;
        ptd_map_entry *entry;

        while ((entry = ptd_map_ensure(&symbols->jit_parts, key)) && entry->pointer &&
               !ptd_streq(((part *) entry->pointer)->label, label))
                key++;
        if (entry && !entry->pointer)
                entry->pointer = make_jit_part(symbols, label, line->name_length);
        return entry ? entry->pointer : NULL;
}

static void locate_in_jit_code(ptd_symbols *symbols, const ptd_process *process, uint64_t address,
                               uint64_t time_ns, ptd_location *location) {
        ptd_map_entry *names = ptd_map_ensure(&symbols->jit_names, (uintptr_t) process);
        ptd_jit_name found;
        const part *p;

        if (names && !names->pointer)
                names->pointer = ptd_jit_names_new(&process->perf_map.text, &symbols->jit_lines_left);
        if (!names || !names->pointer)
                return;
        found = ptd_jit_names_find(names->pointer, address);
        narrow(location, address, address - found.start, found.end - address);
        if (!found.line)
                return;

        p = find_jit_part(symbols, found.line,
                          found.contested && time_ns < ptd_jit_names_settled_ns(symbols->bundle, process));
        if (!p)
                return;
        location->function = &p->function->public;
        location->label = p->label;
        location->offset = address - found.line->start;
        location->entry = location->offset == 0;
}

const ptd_mapping *ptd_symbols_find_mapping(const ptd_process *process, uint64_t address, uint64_t time_ns) {
        /* An interpolated time may lie just outside the mapping's own. */
        return ptd_process_find_mapping(process, address, time_ns)
                       ?: ptd_process_find_mapping(process, address, 0);
}

void ptd_symbols_locate(ptd_symbols *symbols, const ptd_process *process, uint64_t address, uint64_t time_ns,
                        ptd_location *ret) {
        const ptd_mapping *mapping = ptd_symbols_find_mapping(process, address, time_ns);
        slot *s;

        *ret = (ptd_location){
                .function = ptd_symbols_function(symbols, UNKNOWN_FUNCTION_ID),
                .start = address,
                .end = address + 1,
        };
        if (!mapping || mapping->file >= symbols->bundle->n_files)
                return;

        ret->file = &symbols->bundle->files[mapping->file];
        pthread_mutex_lock(&symbols->lock);
        s = load_slot(symbols, ret->file);
        ret->module = &s->module;
        ret->start = mapping->start;
        ret->end = mapping->end;
        ret->file_offset = mapping->offset + (address - mapping->start);
        ret->link_address = ptd_module_link_address(ret->module, ret->file_offset);
        locate_in_module(symbols, s, address, ret);
        if (ptd_jit_names_apply(symbols->bundle, process, mapping))
                locate_in_jit_code(symbols, process, address, time_ns, ret);
        pthread_mutex_unlock(&symbols->lock);
}

const ptd_function *ptd_symbols_function(const ptd_symbols *symbols, size_t id) {
        return &__atomic_load_n(&symbols->functions, __ATOMIC_ACQUIRE)[id]->public;
}

int ptd_function_compare(const ptd_function *a, const ptd_function *b) {
        const ptd_symbol_range *x = ((const known_function *) a)->range,
                               *y = ((const known_function *) b)->range;

        return strcmp(a->name, b->name) ?: strcmp(a->module, b->module) ?: PTD_COMPARE(x ? x->start : 0, y ? y->start : 0);
}

bool ptd_function_matches(const ptd_function *function, const char *name) {
        const ptd_symbol_range *range = ((const known_function *) function)->range;

        if (ptd_streq(function->name, name))
                return true;
        if (((const known_function *) function)->jit)
                return ptd_jit_name_matches(function->symbol, name);
        for (size_t i = 0; range && i < range->n_symbols; i++)
                if (range->symbols[i].name && ptd_symbol_matches(range->symbols[i].name, name))
                        return true;
        return false;
}

size_t ptd_location_source(const ptd_location *location, const ptd_source_line **ret) {
        *ret = NULL;
        return location->module ? ptd_module_source(location->module, location->link_address, ret) : 0;
}

void ptd_location_expect_source(const ptd_location *location) {
        if (location->module)
                ptd_module_expect_lines(location->module);
}

void ptd_symbols_quote_sources(ptd_symbols *symbols) {
        symbols->quotes_sources = true;
}

char *ptd_symbols_source_text(const ptd_symbols *symbols, const ptd_source_line *source) {
        return symbols->quotes_sources
                       ? ptd_source_file_read_line(source, symbols->bundle->recording.end_realtime_ns)
                       : NULL;
}

char *ptd_symbols_source_file(const ptd_symbols *symbols, const ptd_source_line *source) {
        return symbols->quotes_sources
                       ? ptd_source_file_read(source, symbols->bundle->recording.end_realtime_ns)
                       : NULL;
}

const char *ptd_symbols_debug_file(ptd_symbols *symbols, const ptd_file *file) {
        slot *s;

        pthread_mutex_lock(&symbols->lock);
        s = load_slot(symbols, file);
        pthread_mutex_unlock(&symbols->lock);
        return ptd_module_debug_file(&s->module);
}

bool ptd_symbols_leaves_function(const ptd_file *file, uint64_t from, uint64_t to, void *userdata) {
        ptd_symbols *symbols = userdata;
        const ptd_symbol_range *range;
        bool leaves;
        slot *s;

        pthread_mutex_lock(&symbols->lock);
        s = load_slot(symbols, file);
        range = find_range(s, ptd_module_link_address(&s->module, from));
        to = ptd_module_link_address(&s->module, to);
        leaves = range ? !range_holds(range, to) : find_range(s, to) != NULL;
        pthread_mutex_unlock(&symbols->lock);
        return leaves;
}
