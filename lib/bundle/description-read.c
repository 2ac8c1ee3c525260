#include <inttypes.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/bundle/description.h"
#include "lib/bundle/fields.h"
#include "lib/bundle/mapping-lists.h"

/* Where in the document a value is, for messages. */
typedef struct place {
        const struct place *parent;
        const char *key; /* NULL for an element of an array */
        size_t index;
} place;

static int read_value(const field *f, yajl_val value, void *object, const place *at, ptd_error *err);

static void append_place(char *text, size_t size, const place *at) {
        size_t length;

        if (!at)
                return;

        append_place(text, size, at->parent);
        length = strlen(text);
        if (at->key)
                snprintf(text + length, size - length, "%s%s", at->parent ? "." : "", at->key);
        else
                snprintf(text + length, size - length, "[%zu]", at->index);
}

static int refuse(const place *at, const char *complaint, ptd_error *err) {
        char text[256] = "";

        append_place(text, sizeof(text), at);
        return ptd_error_set(err, -EBADMSG, "%s %s", text, complaint);
}

static int read_number(const field *f, yajl_val value, uint64_t *ret, const place *at, ptd_error *err) {
        uint64_t max = f->max ?: f->type == FIELD_ID ? INT64_MAX : UINT64_MAX;
        char complaint[64];

        if (ptd_json_to_u64(value, ret) == 0 && *ret <= max)
                return 0;
        snprintf(complaint, sizeof(complaint), "must be a whole number from 0 to %" PRIu64, max);
        return refuse(at, complaint, err);
}

static int read_trigger_kind(yajl_val value, ptd_trigger_record *trigger, const place *at, ptd_error *err) {
        if (!YAJL_IS_STRING(value))
                return refuse(at, "must be a string", err);

        trigger->kind = ptd_trigger_kind_from_name(value->u.string);
        if (trigger->kind == PTD_TRIGGER_UNKNOWN &&
            ptd_set_string(&trigger->unknown_kind, value->u.string) < 0)
                return ptd_error_oom(err);
        return 0;
}

static int read_members(const field *members, yajl_val value, void *object, const place *at,
                        ptd_error *err) {
        if (field_is_plain(members))
                return read_value(members, value, object, at, err);
        if (!YAJL_IS_OBJECT(value))
                return refuse(at, "must be an object", err);

        for (const field *f = members; f->key; f++) {
                yajl_val member = ptd_json_get(value, f->key);
                place inner = { at, f->key, 0 };
                int r = 0;

                if (member)
                        r = read_value(f, member, object, &inner, err);
                else if (f->presence == FIELD_REQUIRED)
                        r = refuse(&inner, "is missing", err);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int read_array(const field *f, yajl_val list, void *object, const place *at, ptd_error *err) {
        place inner = { .parent = at };

        PTD_JSON_FOREACH(element, list) {
                void *item = ptd_array_append(FIELD_AT(void *, object, f->offset),
                                              FIELD_AT(size_t, object, f->count_offset), f->item_size);
                int r = item ? read_members(f->members, element, item, &inner, err) : ptd_error_oom(err);

                if (r < 0)
                        return r;
                inner.index++;
        }
        return 0;
}

/* Items with the same id take their supplements in order. A supplement that has no item is ignored. */
static int read_supplement(const field *f, yajl_val list, void *object, const place *at, ptd_error *err) {
        char *items = *FIELD_AT(char *, object, f->offset);
        size_t count = *FIELD_AT(size_t, object, f->count_offset);
        PTD_AUTO(ptd_map_clear) ptd_map first = { 0 }; /* from an id to an index, plus one */
        PTD_AUTO(ptd_freep) size_t *next = calloc(count + 1, sizeof(*next));
        place inner = { .parent = at };

        for (size_t i = count; i > 0; i--) {
                uint64_t id = *FIELD_AT(uint64_t, items + (i - 1) * f->item_size, f->members->offset);
                ptd_map_entry *entry = ptd_map_ensure(&first, id);

                if (!entry || !next)
                        return ptd_error_oom(err);
                next[i] = PTD_EXCHANGE(entry->number, i);
        }

        PTD_JSON_FOREACH(element, list) {
                ptd_map_entry *entry =
                        ptd_map_find(&first, ptd_json_get_u64(element, f->members->key, UINT64_MAX));

                if (entry && entry->number > 0) {
                        size_t i = PTD_EXCHANGE(entry->number, next[entry->number]);
                        int r = read_members(f->members, element, items + (i - 1) * f->item_size, &inner,
                                             err);

                        if (r < 0)
                                return r;
                }
                inner.index++;
        }
        return 0;
}

static int read_value(const field *f, yajl_val value, void *object, const place *at, ptd_error *err) {
        void *target = FIELD_AT(void, object, f->offset);

        switch (f->type) {
        case FIELD_BOOL:
                if (!YAJL_IS_TRUE(value) && !YAJL_IS_FALSE(value))
                        return refuse(at, "must be true or false", err);
                *(bool *) target = YAJL_IS_TRUE(value);
                return 0;
        case FIELD_STRING:
                if (!YAJL_IS_STRING(value))
                        return refuse(at, "must be a string", err);
                return ptd_set_string(target, value->u.string) < 0 ? ptd_error_oom(err) : 0;
        case FIELD_TRIGGER_KIND:
                return read_trigger_kind(value, target, at, err);
        case FIELD_OBJECT:
                return read_members(f->members, value, target, at, err);
        case FIELD_ARRAY:
        case FIELD_SUPPLEMENT:
                if (!YAJL_IS_ARRAY(value))
                        return refuse(at, "must be an array", err);
                return (f->type == FIELD_ARRAY ? read_array : read_supplement)(f, value, object, at, err);
        default:
                return read_number(f, value, target, at, err);
        }
}

static int read_type(yajl_val root, ptd_bundle *bundle, ptd_error *err) {
        const char *type = ptd_json_get_string(root, "type");

        if (!type)
                return ptd_error_set(err, -EBADMSG, "it has no \"type\", so it describes no trace");

        for (size_t i = 0; i < PTD_ELEMENTS(ptd_bundle_type_names); i++)
                if (strcasecmp(type, ptd_bundle_type_names[i]) == 0) {
                        bundle->type = i;
                        return 0;
                }
        return ptd_error_set(err, -EBADMSG, "its type is \"%s\", not \"intel-pt\" or \"ptd-sample\"", type);
}

static int check_version(yajl_val own, ptd_error *err) {
        uint64_t version = ptd_json_get_u64(own, "version", 0);

        if (version == 0)
                return ptd_error_set(err, -EBADMSG, "ptd.version is missing, or no number from 1 up");
        if (version > PTD_BUNDLE_VERSION)
                return ptd_error_set(err, -EPROTONOSUPPORT,
                                     "it has format version %" PRIu64
                                     " and this ptd reads up to %d; upgrade ptd",
                                     version, PTD_BUNDLE_VERSION);
        return 0;
}

static int check_cpus(const ptd_bundle *bundle, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map seen = { 0 };

        if (bundle->type == PTD_BUNDLE_INTEL_PT && bundle->n_cpus > 0 && !bundle->kernel &&
            !bundle->conversion.mult)
                return ptd_error_set(err, -EBADMSG,
                                     "per-CPU traces need a tscPerfZeroConversion whose timeMult is not 0");

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_map_entry *entry = ptd_map_ensure(&seen, cpu->id);

                if (!entry)
                        return ptd_error_oom(err);
                if (entry->number++ > 0)
                        return ptd_error_set(err, -EBADMSG, "CPU %" PRIu64 " is listed twice", cpu->id);
                if (bundle->type == PTD_BUNDLE_INTEL_PT && !cpu->stream.packets.path)
                        return ptd_error_set(err, -EBADMSG, "CPU %" PRIu64 " has no iptTrace", cpu->id);
        }
        return 0;
}

static int check_processes(const ptd_bundle *bundle, ptd_error *err) {
        if (bundle->kernel && (bundle->n_processes > 0 || bundle->n_cpus == 0))
                return ptd_error_set(err, -EBADMSG, "a kernel bundle needs cpus and no processes");

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                PTD_FOREACH(m, process->mappings, process->n_mappings)
                        if (m->file >= bundle->n_files || m->start > m->end)
                                return ptd_error_set(err, -EBADMSG,
                                                     "the mapping at %#" PRIx64 " in process %" PRId64 " %s",
                                                     m->start, process->pid,
                                                     m->start > m->end
                                                             ? "ends before it starts"
                                                             : "names a file that is not in ptd.files");
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        if (task->stream.packets.path && bundle->n_cpus > 0)
                                return ptd_error_set(err, -EBADMSG,
                                                     "it has both cpus and an iptTrace for thread %" PRId64,
                                                     task->tid);
        }
        return 0;
}

static int spell_out_lists(ptd_bundle *bundle, ptd_error *err) {
        int r = ptd_bundle_spell_out_lists(bundle);

        if (r == -EBADMSG)
                return ptd_error_set(err, r, "a process names a list that is not in ptd.mappingLists");
        if (r == -E2BIG)
                return ptd_error_set(err, r, "its processes have more than %d mappings", PTD_MAX_MAPPINGS);
        return r < 0 ? ptd_error_oom(err) : 0;
}

int ptd_description_read(const char *text, ptd_bundle *bundle, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val root = NULL;
        yajl_val own;
        int r;

        r = ptd_json_parse(text, &root, err);
        if (r < 0)
                return r;

        /* The version comes first: a newer format may differ anywhere. */
        own = ptd_json_get(root, "ptd");
        r = own ? check_version(own, err) : 0;
        r = r ?: read_type(root, bundle, err);
        r = r ?: read_members(ptd_lldb_fields, root, bundle, NULL, err);
        if (r == 0 && own)
                r = read_members(ptd_own_fields, own, bundle, &(place){ .key = "ptd" }, err);
        if (r < 0)
                return r;

        bundle->kernel = bundle->kernel_image.file;
        if (!bundle->kernel && !ptd_json_get(root, "processes"))
                return ptd_error_set(err, -EBADMSG, "processes is missing");
        return spell_out_lists(bundle, err) ?: check_cpus(bundle, err) ?: check_processes(bundle, err);
}
