#include "lib/base/json.h"
#include "lib/base/units.h"

yajl_val ptd_json_get(yajl_val object, const char *key) {
        const char *path[] = { key, NULL };
        yajl_val value = object ? yajl_tree_get(object, path, yajl_t_any) : NULL;

        return YAJL_IS_NULL(value) ? NULL : value;
}

const char *ptd_json_get_string(yajl_val object, const char *key) {
        yajl_val value = ptd_json_get(object, key);

        return YAJL_GET_STRING(value);
}

uint64_t ptd_json_get_u64(yajl_val object, const char *key, uint64_t fallback) {
        uint64_t value;

        return ptd_json_to_u64(ptd_json_get(object, key), &value) < 0 ? fallback : value;
}

bool ptd_json_get_bool(yajl_val object, const char *key) {
        yajl_val value = ptd_json_get(object, key);

        return YAJL_IS_TRUE(value);
}

/* Tools that know only floating point write 6 as 6.0. */
static int parse_whole_number(const char *text, uint64_t *ret) {
        const char *point = strchr(text, '.');
        char digits[32];

        if (!point || point[1 + strspn(point + 1, "0")])
                return ptd_parse_u64(text, ret);

        snprintf(digits, sizeof(digits), "%.*s", (int) (point - text), text);
        return ptd_parse_u64(digits, ret);
}

int ptd_json_to_u64(yajl_val value, uint64_t *ret) {
        if (YAJL_IS_NUMBER(value))
                return parse_whole_number(value->u.number.r, ret);
        if (YAJL_IS_STRING(value))
                return ptd_parse_u64(value->u.string, ret);
        return -EINVAL;
}

int ptd_json_copy(yajl_val value, yajl_val *ret) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = value ? ptd_json_new(NULL, false) : NULL;
        const char *text;
        size_t size;

        *ret = NULL;
        if (!value)
                return 0;
        ptd_json_value(json, NULL, value);
        return ptd_json_text(json, &text, &size) ?: ptd_json_parse(text, ret, NULL);
}
