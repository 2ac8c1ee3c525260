#include "lib/bundle/description.h"
#include "lib/bundle/fields.h"

static void write_members(const field *members, const void *object, ptd_json *json);

static bool is_zero(const field *f, const void *object) {
        const void *value = FIELD_AT(const void, object, f->offset);

        switch (f->type) {
        case FIELD_ID:
                return *(const int64_t *) value < 1;
        case FIELD_BOOL:
                return !*(const bool *) value;
        case FIELD_STRING:
                return !*(char *const *) value;
        case FIELD_TRIGGER_KIND:
                return !ptd_trigger_record_kind_name(value);
        case FIELD_OBJECT:
                for (const field *member = f->members; member->key; member++)
                        if (!is_zero(member, value))
                                return false;
                return true;
        case FIELD_ARRAY:
        case FIELD_SUPPLEMENT:
                return *FIELD_AT(const size_t, object, f->count_offset) == 0;
        default:
                return *(const uint64_t *) value == 0;
        }
}

static void write_object(const char *key, const field *members, const void *object, ptd_json *json) {
        ptd_json_begin_object(json, key);
        write_members(members, object, json);
        ptd_json_end_object(json);
}

static void write_value(const field *f, const char *key, const void *object, ptd_json *json) {
        const void *value = FIELD_AT(const void, object, f->offset);

        switch (f->type) {
        case FIELD_NUMBER:
        case FIELD_ID:
                ptd_json_u64(json, key, *(const uint64_t *) value);
                break;
        case FIELD_ADDRESS:
                ptd_json_address(json, key, *(const uint64_t *) value);
                break;
        case FIELD_CLOCK:
                ptd_json_decimal(json, key, *(const uint64_t *) value);
                break;
        case FIELD_BOOL:
                ptd_json_bool(json, key, *(const bool *) value);
                break;
        case FIELD_STRING:
                ptd_json_string(json, key, *(char *const *) value ?: "unknown");
                break;
        case FIELD_TRIGGER_KIND:
                ptd_json_string(json, key, ptd_trigger_record_kind_name(value));
                break;
        case FIELD_OBJECT:
                write_object(key, f->members, value, json);
                break;
        case FIELD_ARRAY:
        case FIELD_SUPPLEMENT:
                ptd_json_begin_array(json, key);
                for (size_t i = 0; i < *FIELD_AT(const size_t, object, f->count_offset); i++) {
                        const char *item = *(char *const *) value + i * f->item_size;

                        if (field_is_plain(f->members))
                                write_value(f->members, NULL, item, json);
                        else
                                write_object(NULL, f->members, item, json);
                }
                ptd_json_end_array(json);
                break;
        }
}

static void write_members(const field *members, const void *object, ptd_json *json) {
        for (const field *f = members; f->key; f++)
                if (f->presence != FIELD_OPTIONAL || !is_zero(f, object))
                        write_value(f, f->key, object, json);
}

void ptd_description_write(const ptd_bundle *bundle, ptd_json *json) {
        ptd_bundle view = *bundle;

        /* LLDB divides by timeMult. */
        if (!view.conversion.mult)
                view.conversion = (ptd_tsc_conversion){ 0 };
        /* The reader makes these up from the kernel's image. */
        if (view.kernel)
                view.n_processes = view.n_files = 0;

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "type", ptd_bundle_type_names[view.type]);
        write_members(ptd_lldb_fields, &view, json);

        ptd_json_begin_object(json, "ptd");
        ptd_json_u64(json, "version", view.n_mapping_lists > 0 ? PTD_BUNDLE_VERSION : 1);
        write_members(ptd_own_fields, &view, json);
        ptd_json_end_object(json);
        ptd_json_end_object(json);
}

static void write_groups(const field *members, const ptd_bundle *bundle, ptd_json *json) {
        for (const field *f = members; f->key; f++)
                if (f->type == FIELD_OBJECT && !is_zero(f, bundle))
                        write_value(f, f->key, bundle, json);
}

void ptd_description_write_summary(const ptd_bundle *bundle, ptd_json *json) {
        ptd_json_string(json, "type", ptd_bundle_type_names[bundle->type]);
        write_groups(ptd_lldb_fields, bundle, json);
        write_groups(ptd_own_fields, bundle, json);
}
