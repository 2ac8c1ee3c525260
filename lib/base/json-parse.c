/* Builds yajl's tree from its parser's callbacks, since yajl_tree_parse() bounds no depth and crashes when
 * memory is short. */
#include <yajl/yajl_parse.h>

#include "lib/base/array.h"
#include "lib/base/json-memory.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

typedef struct parse {
        ptd_json_memory memory;
        yajl_val root;
        yajl_val open[PTD_JSON_MAX_DEPTH];
        size_t depth;
} parse;

static void parse_clear(parse *p) {
        ptd_json_memory_clear(&p->memory);
        yajl_tree_free(p->root);
}

static void *checked(parse *p, void *allocated) {
        return ptd_json_memory_check(&p->memory, allocated);
}

/* A value joins the tree before it is filled in, so that freeing the root always frees everything. */
static yajl_val add_value(parse *p, yajl_type type) {
        yajl_val parent = p->depth > 0 ? p->open[p->depth - 1] : NULL;
        yajl_val *place = &p->root;

        if (YAJL_IS_OBJECT(parent))
                place = &parent->u.object.values[parent->u.object.len - 1];
        else if (parent)
                place = checked(p, PTD_APPEND(parent->u.array.values, parent->u.array.len));

        *place = checked(p, calloc(1, sizeof(**place)));
        (*place)->type = type;
        return *place;
}

static int on_null(void *p) {
        add_value(p, yajl_t_null);
        return true;
}

static int on_boolean(void *p, int value) {
        add_value(p, value ? yajl_t_true : yajl_t_false);
        return true;
}

/* Only the text is kept, since yajl's integers end at INT64_MAX. */
static int on_number(void *p, const char *text, size_t size) {
        yajl_val value = add_value(p, yajl_t_number);

        value->u.number.r = checked(p, strndup(text, size));
        return true;
}

static int on_string(void *p, const unsigned char *text, size_t size) {
        yajl_val value = add_value(p, yajl_t_string);

        value->u.string = checked(p, strndup((const char *) text, size));
        return true;
}

static int on_key(void *userdata, const unsigned char *text, size_t size) {
        parse *p = userdata;
        yajl_val object = p->open[p->depth - 1];
        size_t n_values = object->u.object.len;
        const char **key;

        checked(p, PTD_APPEND(object->u.object.values, n_values));
        key = checked(p, PTD_APPEND(object->u.object.keys, object->u.object.len));
        *key = checked(p, strndup((const char *) text, size));
        return true;
}

static int descend(parse *p, yajl_type type) {
        yajl_val container;

        if (p->depth == PTD_JSON_MAX_DEPTH)
                return false;

        container = add_value(p, type);
        p->open[p->depth++] = container;
        return true;
}

static int on_object(void *p) {
        return descend(p, yajl_t_object);
}

static int on_array(void *p) {
        return descend(p, yajl_t_array);
}

static int on_end(void *userdata) {
        parse *p = userdata;

        p->depth--;
        return true;
}

static int explain(yajl_handle parser, const char *text, size_t offset, ptd_error *err) {
        const char *message = (const char *) yajl_get_error(parser, 0, NULL, 0);
        size_t line = 1;

        for (size_t i = 0; i < offset; i++)
                line += text[i] == '\n';
        return ptd_error_set(err, -EBADMSG, "invalid JSON on line %zu (%.*s)", line,
                             (int) strcspn(message, "\n"), message);
}

static int run_parser(parse *p, const char *text, ptd_error *err) {
        static const yajl_callbacks callbacks = {
                .yajl_null = on_null,
                .yajl_boolean = on_boolean,
                .yajl_number = on_number,
                .yajl_string = on_string,
                .yajl_start_map = on_object,
                .yajl_map_key = on_key,
                .yajl_end_map = on_end,
                .yajl_start_array = on_array,
                .yajl_end_array = on_end,
        };
        yajl_alloc_funcs allocator = ptd_json_memory_allocator(&p->memory);
        yajl_handle parser;
        yajl_status status;
        size_t offset;

        if (setjmp(p->memory.exhausted) != 0)
                return ptd_error_oom(err);

        parser = yajl_alloc(&callbacks, &allocator, p);
        yajl_config(parser, yajl_allow_comments, 1);
        status = yajl_parse(parser, (const unsigned char *) text, strlen(text));
        offset = yajl_get_bytes_consumed(parser);
        if (status == yajl_status_ok)
                status = yajl_complete_parse(parser);

        if (status == yajl_status_client_canceled)
                return ptd_error_set(err, -EBADMSG, "JSON nested more than %d levels deep",
                                     PTD_JSON_MAX_DEPTH);
        return status == yajl_status_ok ? 0 : explain(parser, text, offset, err);
}

int ptd_json_parse(const char *text, yajl_val *ret, ptd_error *err) {
        PTD_AUTO(parse_clear) parse p = { 0 };
        int r;

        if (ptd_skip_prefix(text, "\xff\xfe") || ptd_skip_prefix(text, "\xfe\xff"))
                return ptd_error_set(err, -EBADMSG, "UTF-16 text; save it as UTF-8");

        r = run_parser(&p, ptd_skip_bom(text), err);
        if (r < 0)
                return r;

        *ret = PTD_STEAL(p.root);
        return 0;
}
