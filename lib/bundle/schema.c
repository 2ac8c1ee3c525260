#include "lib/bundle/description.h"
#include "lib/bundle/fields.h"

static void describe(const field *f, const char *key, ptd_json *json);

static void write_strings(ptd_json *json, const char *key, const char *const *strings, size_t count) {
        ptd_json_begin_array(json, key);
        for (size_t i = 0; i < count; i++)
                ptd_json_string(json, NULL, strings[i]);
        ptd_json_end_array(json);
}

/* Leaves "properties" open. also_required may be NULL. */
static void begin_properties(const field *members, const char *also_required, ptd_json *json) {
        ptd_json_string(json, "type", "object");

        ptd_json_begin_array(json, "required");
        if (also_required)
                ptd_json_string(json, NULL, also_required);
        for (const field *f = members; f->key; f++)
                if (f->presence == FIELD_REQUIRED)
                        ptd_json_string(json, NULL, f->key);
        ptd_json_end_array(json);

        ptd_json_begin_object(json, "properties");
        for (const field *f = members; f->key; f++)
                describe(f, f->key, json);
}

static void describe_items(const field *members, ptd_json *json) {
        if (field_is_plain(members)) {
                describe(members, "items", json);
                return;
        }
        ptd_json_begin_object(json, "items");
        begin_properties(members, NULL, json);
        ptd_json_end_object(json);
        ptd_json_end_object(json);
}

static void describe(const field *f, const char *key, ptd_json *json) {
        ptd_json_begin_object(json, key);
        ptd_json_string(json, "description", f->help);

        switch (f->type) {
        case FIELD_BOOL:
                ptd_json_string(json, "type", "boolean");
                break;
        case FIELD_STRING:
        case FIELD_TRIGGER_KIND:
                ptd_json_string(json, "type", "string");
                break;
        case FIELD_OBJECT:
                begin_properties(f->members, NULL, json);
                ptd_json_end_object(json);
                break;
        case FIELD_ARRAY:
        case FIELD_SUPPLEMENT:
                ptd_json_string(json, "type", "array");
                describe_items(f->members, json);
                break;
        default:
                write_strings(json, "type", (const char *[]){ "integer", "string" }, 2);
                ptd_json_u64(json, "minimum", 0);
                if (f->max)
                        ptd_json_u64(json, "maximum", f->max);
        }
        ptd_json_end_object(json);
}

void ptd_description_schema(ptd_json *json) {
        static const field version = { .type = FIELD_NUMBER,
                                       .help = "Of this format",
                                       .max = PTD_BUNDLE_VERSION };

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "$schema", "https://json-schema.org/draft/2020-12/schema");
        ptd_json_string(json, "title", PTD_BUNDLE_DESCRIPTION);
        ptd_json_string(
                json, "description",
                "LLDB's intel-pt trace description, with ptd's additions. Paths start at this file's "
                "directory. A number may be a decimal or 0x string. Unknown keys are ignored.");
        begin_properties(ptd_lldb_fields, "type", json);

        ptd_json_begin_object(json, "type");
        write_strings(json, "enum", ptd_bundle_type_names, PTD_ELEMENTS(ptd_bundle_type_names));
        ptd_json_end_object(json);

        ptd_json_begin_object(json, "ptd");
        ptd_json_string(json, "description", "What LLDB has no place for");
        begin_properties(ptd_own_fields, "version", json);
        describe(&version, "version", json);
        ptd_json_end_object(json);
        ptd_json_end_object(json);

        ptd_json_end_object(json);
        ptd_json_end_object(json);
}
