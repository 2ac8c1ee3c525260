#include <yajl/yajl_parse.h>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static int descend(void *depth) {
        return ++*(unsigned *) depth <= PTD_JSON_MAX_DEPTH;
}

static int ascend(void *depth) {
        --*(unsigned *) depth;
        return true;
}

/* Without this callback yajl would refuse integers above INT64_MAX. */
static int accept_number(void *depth PTD_UNUSED, const char *text PTD_UNUSED, size_t size PTD_UNUSED) {
        return true;
}

static int explain(yajl_handle parser, const char *text, size_t offset, ptd_error *err) {
        char *message = (char *) yajl_get_error(parser, 0, NULL, 0);
        size_t line = 1;
        int r;

        if (!message)
                return ptd_error_oom(err);

        for (size_t i = 0; i < offset; i++)
                line += text[i] == '\n';
        r = ptd_error_set(err, -EBADMSG, "invalid JSON on line %zu (%.*s)", line,
                          (int) strcspn(message, "\n"), message);
        yajl_free_error(parser, (unsigned char *) message);
        return r;
}

/* yajl's tree is freed by recursion, so the depth has to be known before one is built. */
static int check(const char *text, ptd_error *err) {
        static const yajl_callbacks callbacks = {
                .yajl_number = accept_number,
                .yajl_start_map = descend,
                .yajl_end_map = ascend,
                .yajl_start_array = descend,
                .yajl_end_array = ascend,
        };
        unsigned depth = 0;
        yajl_handle parser = yajl_alloc(&callbacks, NULL, &depth);
        yajl_status status;
        size_t offset;
        int r = 0;

        if (!parser)
                return ptd_error_oom(err);

        yajl_config(parser, yajl_allow_comments, 1);
        status = yajl_parse(parser, (const unsigned char *) text, strlen(text));
        offset = yajl_get_bytes_consumed(parser);
        if (status == yajl_status_ok)
                status = yajl_complete_parse(parser);

        if (status == yajl_status_client_canceled)
                r = ptd_error_set(err, -EBADMSG, "JSON nested more than %d levels deep", PTD_JSON_MAX_DEPTH);
        else if (status != yajl_status_ok)
                r = explain(parser, text, offset, err);
        yajl_free(parser);
        return r;
}

int ptd_json_parse(const char *text, yajl_val *ret, ptd_error *err) {
        yajl_val tree;
        int r;

        if (ptd_skip_prefix(text, "\xff\xfe") || ptd_skip_prefix(text, "\xfe\xff"))
                return ptd_error_set(err, -EBADMSG, "UTF-16 text; save it as UTF-8");

        text = ptd_skip_bom(text);
        r = check(text, err);
        if (r < 0)
                return r;

        tree = yajl_tree_parse(text, NULL, 0);
        if (!tree)
                return ptd_error_oom(err);

        *ret = tree;
        return 0;
}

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

int ptd_json_to_u64(yajl_val value, uint64_t *ret) {
        if (YAJL_IS_NUMBER(value))
                return ptd_parse_u64(value->u.number.r, ret);
        if (YAJL_IS_STRING(value))
                return ptd_parse_u64(value->u.string, ret);
        return -EINVAL;
}
