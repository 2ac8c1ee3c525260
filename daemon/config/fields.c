#include "daemon/config/fields.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/base/units.h"

#define MEMBER(type, base, field) (*(type *) ((char *) (base) + (field)->offset))

static const struct {
        const char *in_json, *in_text;
} expected[] = {
        [PTD_FIELD_BOOL] = { "true or false", "yes or no" },
        [PTD_FIELD_NUMBER] = { "a whole number", "a whole number" },
        [PTD_FIELD_SIZE] = { "a number of bytes", "a size such as 64K or 4 MiB" },
        [PTD_FIELD_DURATION] = { "a number of nanoseconds", "a duration such as 30s, 5min or 7d" },
        [PTD_FIELD_STRING] = { "a string", "some text" },
        [PTD_FIELD_OBJECT] = { "an object", NULL },
        [PTD_FIELD_ARRAY] = { "an array", NULL },
};

static int store_number(const ptd_field *field, uint64_t number, void *target) {
        if (number == PTD_UNSET || (number == 0 && field->positive))
                return -ERANGE;

        MEMBER(uint64_t, target, field) = number;
        return 0;
}

static int read_value(const ptd_field *field, yajl_val value, void *target) {
        uint64_t number;

        switch (field->type) {
        case PTD_FIELD_BOOL:
                MEMBER(bool, target, field) = YAJL_IS_TRUE(value);
                return YAJL_IS_TRUE(value) || YAJL_IS_FALSE(value) ? 0 : -EINVAL;
        case PTD_FIELD_STRING:
                return YAJL_IS_STRING(value)
                               ? ptd_set_string(&MEMBER(char *, target, field), value->u.string)
                               : -EINVAL;
        case PTD_FIELD_OBJECT:
        case PTD_FIELD_ARRAY:
                MEMBER(yajl_val, target, field) = value;
                return value->type == (field->type == PTD_FIELD_OBJECT ? yajl_t_object : yajl_t_array)
                               ? 0
                               : -EINVAL;
        default:
                return ptd_json_to_u64(value, &number) < 0 ? -EINVAL : store_number(field, number, target);
        }
}

static const ptd_field *find_key(const ptd_field *table, const char *key) {
        PTD_FOREACH_FIELD(field, table)
                if (field->key && ptd_streq(field->key, key))
                        return field;
        return NULL;
}

int ptd_fields_read(const ptd_field *table, yajl_val object, void *target, ptd_violation *violation) {
        for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++) {
                const char *key = object->u.object.keys[i];
                const ptd_field *field = find_key(table, key);
                yajl_val value = object->u.object.values[i];
                int r;

                if (!field)
                        return ptd_violation_set(
                                violation, key,
                                "\"%.64s\" is no parameter here; see the interface description", key);

                r = YAJL_IS_NULL(value) ? 0 : read_value(field, value, target);
                if (r == -ENOMEM)
                        return ptd_error_oom(&violation->error);
                if (r < 0)
                        return ptd_violation_set(violation, key, "\"%s\" must be %s%s", key,
                                                 expected[field->type].in_json,
                                                 field->positive ? " above 0" : "");
        }
        return 0;
}

static bool is_set(const ptd_field *field, const void *source) {
        switch (field->type) {
        case PTD_FIELD_BOOL:
                return MEMBER(const bool, source, field);
        case PTD_FIELD_STRING:
                return MEMBER(char *const, source, field);
        case PTD_FIELD_OBJECT:
        case PTD_FIELD_ARRAY:
                return false;
        default:
                return MEMBER(const uint64_t, source, field) != PTD_UNSET &&
                       (MEMBER(const uint64_t, source, field) > 0 || !field->positive);
        }
}

void ptd_fields_write(const ptd_field *table, const void *source, ptd_json *json) {
        PTD_FOREACH_FIELD(field, table) {
                if (!field->key || !is_set(field, source))
                        continue;

                if (field->type == PTD_FIELD_BOOL)
                        ptd_json_bool(json, field->key, true);
                else if (field->type == PTD_FIELD_STRING)
                        ptd_json_string(json, field->key, MEMBER(char *const, source, field));
                else
                        ptd_json_u64(json, field->key, MEMBER(const uint64_t, source, field));
        }
}

static bool is_equal(const ptd_field *field, const void *a, const void *b) {
        if (!is_set(field, a) || !is_set(field, b))
                return is_set(field, a) == is_set(field, b);
        if (field->type == PTD_FIELD_STRING)
                return ptd_streq(MEMBER(char *const, a, field), MEMBER(char *const, b, field));
        return field->type == PTD_FIELD_BOOL ||
               MEMBER(const uint64_t, a, field) == MEMBER(const uint64_t, b, field);
}

bool ptd_fields_equal(const ptd_field *table, const void *a, const void *b) {
        PTD_FOREACH_FIELD(field, table)
                if (!is_equal(field, a, b))
                        return false;
        return true;
}

bool ptd_words_match(const char *a, const char *b) {
        for (;; a++, b++) {
                a += strspn(a, "-_ \t");
                b += strspn(b, "-_ \t");
                if (tolower((unsigned char) *a) != tolower((unsigned char) *b))
                        return false;
                if (*a == '\0')
                        return true;
        }
}

const ptd_field *ptd_fields_find_setting(const ptd_field *table, const char *setting) {
        PTD_FOREACH_FIELD(field, table)
                if (field->setting && ptd_words_match(field->setting, setting))
                        return field;
        return NULL;
}

static int parse_value(const ptd_field *field, const char *text, void *target) {
        uint64_t number;
        int r;

        switch (field->type) {
        case PTD_FIELD_BOOL:
                return ptd_parse_bool(text, &MEMBER(bool, target, field));
        case PTD_FIELD_STRING:
                return text[0] ? ptd_set_string(&MEMBER(char *, target, field), text) : -EINVAL;
        case PTD_FIELD_SIZE:
                r = ptd_parse_size(text, &number);
                break;
        case PTD_FIELD_DURATION:
                r = ptd_parse_duration(text, &number);
                break;
        default:
                r = ptd_parse_u64(text, &number);
        }
        return r < 0 ? r : store_number(field, number, target);
}

int ptd_field_parse(const ptd_field *field, const char *text, void *target, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *escaped = ptd_escape(text);
        int r;

        if (!escaped)
                return ptd_error_oom(err);
        /* Such a path could not be printed back, and is far likelier a slip than meant. */
        if (field->type == PTD_FIELD_STRING && !ptd_streq(escaped, text))
                return ptd_error_set(
                        err, -EINVAL,
                        "%s has a control character or is not UTF-8, in '%.200s'; retype it, and "
                        "save the file as UTF-8",
                        field->setting, text);

        r = parse_value(field, text, target);
        if (r == -ENOMEM)
                return ptd_error_oom(err);
        if (r < 0)
                return ptd_error_set(err, -EINVAL, "%s cannot be '%.200s'; give %s%s", field->setting, text,
                                     expected[field->type].in_text, field->positive ? ", above 0" : "");
        return 0;
}

typedef struct scale {
        uint64_t factor;
        const char *suffix;
} scale;

/* In the largest unit that loses nothing. The last unit's factor is 1. */
static void print_exactly(uint64_t number, const scale *units, FILE *file) {
        while (number % units->factor != 0)
                units++;
        fprintf(file, "%" PRIu64 "%s", number / units->factor, number > 0 ? units->suffix : "");
}

static void print_value(const ptd_field *field, const void *source, FILE *file) {
        static const scale sizes[] = { { PTD_GIB, "G" }, { PTD_MIB, "M" }, { PTD_KIB, "K" }, { 1, "" } };
        static const scale durations[] = {
                { 86400 * PTD_NS_PER_SEC, "d" }, { 3600 * PTD_NS_PER_SEC, "h" },
                { 60 * PTD_NS_PER_SEC, "min" },  { PTD_NS_PER_SEC, "s" },
                { PTD_NS_PER_MSEC, "ms" },       { 1, "ns" },
        };

        if (field->type == PTD_FIELD_BOOL)
                fputs("yes", file);
        else if (field->type == PTD_FIELD_STRING)
                ptd_fputs_escaped(MEMBER(char *const, source, field), file);
        else if (field->type == PTD_FIELD_NUMBER)
                fprintf(file, "%" PRIu64, MEMBER(const uint64_t, source, field));
        else
                print_exactly(MEMBER(const uint64_t, source, field),
                              field->type == PTD_FIELD_SIZE ? sizes : durations, file);
}

void ptd_fields_print(const ptd_field *table, const void *source, FILE *file) {
        PTD_FOREACH_FIELD(field, table) {
                if (!field->setting || !is_set(field, source))
                        continue;

                fprintf(file, "%s = ", field->setting);
                print_value(field, source, file);
                fputc('\n', file);
        }
}
