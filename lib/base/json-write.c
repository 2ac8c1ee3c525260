#include <inttypes.h>
#include <math.h>

#include "lib/base/json-memory.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

struct ptd_json {
        yajl_gen generator;
        ptd_json_memory memory; /* of the generator */
        FILE *file;
        bool pretty;
        int error;
        /* Kept here rather than in yajl, whose own buffer does not survive a failed allocation. */
        char *text;
        size_t size, capacity;
};

static void fail(ptd_json *json, int error) {
        if (!json->error)
                json->error = error;
}

static void append(ptd_json *json, const char *text, size_t size) {
        if (json->size + size >= json->capacity) {
                size_t capacity = 2 * (json->size + size) + 256;
                char *grown = realloc(json->text, capacity);

                if (!grown) {
                        fail(json, -ENOMEM);
                        return;
                }
                json->text = grown;
                json->capacity = capacity;
        }
        *(char *) mempcpy(json->text + json->size, text, size) = '\0';
        json->size += size;
}

static void print(void *userdata, const char *text, size_t size) {
        ptd_json *json = userdata;

        if (!json->file)
                append(json, text, size);
        else if (fwrite_unlocked(text, 1, size, json->file) != size)
                fail(json, ptd_errno());
}

/* It allocates nothing later, since it prints through a callback. */
static yajl_gen new_generator(ptd_json_memory *memory) {
        yajl_alloc_funcs allocator = ptd_json_memory_allocator(memory);

        if (setjmp(memory->exhausted) != 0)
                return NULL;
        return yajl_gen_alloc(&allocator);
}

ptd_json *ptd_json_new(FILE *file, bool pretty) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = malloc(sizeof(*json));

        if (!json)
                return NULL;

        *json = (ptd_json){ .file = file, .pretty = pretty };
        json->generator = new_generator(&json->memory);
        if (!json->generator)
                return NULL;

        yajl_gen_config(json->generator, yajl_gen_beautify, pretty);
        yajl_gen_config(json->generator, yajl_gen_indent_string, "  ");
        yajl_gen_config(json->generator, yajl_gen_print_callback, print, json);
        return PTD_STEAL(json);
}

void ptd_json_free(ptd_json *json) {
        if (!json)
                return;
        ptd_json_memory_clear(&json->memory);
        free(json->text);
        free(json);
}

int ptd_json_finish(ptd_json *json) {
        if (!json)
                return -ENOMEM;

        /* yajl ends a pretty document with a newline by itself. */
        yajl_gen_reset(json->generator, json->file && !json->pretty ? "\n" : NULL);
        return json->error;
}

int ptd_json_text(ptd_json *json, const char **ret, size_t *ret_size) {
        int r = ptd_json_finish(json);

        if (r < 0)
                return r;

        *ret = json->text ?: "";
        if (ret_size)
                *ret_size = json->size;
        return 0;
}

static void check(ptd_json *json, yajl_gen_status status) {
        if (status != yajl_gen_status_ok)
                fail(json, -EINVAL);
}

static bool is_ascii(const char *text) {
        while (*text && (unsigned char) *text < 0x80)
                text++;
        return !*text;
}

static void put_string(ptd_json *json, const char *text) {
        PTD_AUTO(ptd_freep) char *valid = NULL;

        if (!is_ascii(text)) {
                valid = ptd_valid_utf8(text);
                text = valid;
        }
        if (text)
                check(json, yajl_gen_string(json->generator, (const unsigned char *) text, strlen(text)));
        else
                fail(json, -ENOMEM);
}

/* Whether a value may follow. */
static bool put_key(ptd_json *json, const char *key) {
        if (!json || json->error)
                return false;
        if (key)
                put_string(json, key);
        return true;
}

static void put_number(ptd_json *json, const char *key, const char *text) {
        if (put_key(json, key))
                check(json, yajl_gen_number(json->generator, text, strlen(text)));
}

void ptd_json_begin_object(ptd_json *json, const char *key) {
        if (put_key(json, key))
                check(json, yajl_gen_map_open(json->generator));
}

void ptd_json_end_object(ptd_json *json) {
        if (put_key(json, NULL))
                check(json, yajl_gen_map_close(json->generator));
}

void ptd_json_begin_array(ptd_json *json, const char *key) {
        if (put_key(json, key))
                check(json, yajl_gen_array_open(json->generator));
}

void ptd_json_end_array(ptd_json *json) {
        if (put_key(json, NULL))
                check(json, yajl_gen_array_close(json->generator));
}

void ptd_json_string(ptd_json *json, const char *key, const char *value) {
        if (!value && !key)
                ptd_json_null(json, NULL);
        else if (value && put_key(json, key))
                put_string(json, value);
}

void ptd_json_u64(ptd_json *json, const char *key, uint64_t value) {
        char text[24];

        snprintf(text, sizeof(text), "%" PRIu64, value);
        put_number(json, key, text);
}

void ptd_json_i64(ptd_json *json, const char *key, int64_t value) {
        if (put_key(json, key))
                check(json, yajl_gen_integer(json->generator, value));
}

void ptd_json_double(ptd_json *json, const char *key, double value) {
        char text[32];

        if (!isfinite(value)) {
                ptd_json_null(json, key);
                return;
        }
        /* yajl's twenty digits would show 0.1 as 0.10000000000000000555. */
        snprintf(text, sizeof(text), "%.15g", value);
        put_number(json, key, text);
}

void ptd_json_bool(ptd_json *json, const char *key, bool value) {
        if (put_key(json, key))
                check(json, yajl_gen_bool(json->generator, value));
}

void ptd_json_null(ptd_json *json, const char *key) {
        if (put_key(json, key))
                check(json, yajl_gen_null(json->generator));
}

void ptd_json_address(ptd_json *json, const char *key, uint64_t value) {
        char text[24];

        snprintf(text, sizeof(text), "0x%016" PRIx64, value);
        ptd_json_string(json, key, text);
}

void ptd_json_decimal(ptd_json *json, const char *key, uint64_t value) {
        char text[24];

        snprintf(text, sizeof(text), "%" PRIu64, value);
        ptd_json_string(json, key, text);
}

void ptd_json_value(ptd_json *json, const char *key, yajl_val value) {
        if (YAJL_IS_OBJECT(value)) {
                ptd_json_begin_object(json, key);
                for (size_t i = 0; i < value->u.object.len; i++)
                        ptd_json_value(json, value->u.object.keys[i], value->u.object.values[i]);
                ptd_json_end_object(json);
        } else if (YAJL_IS_ARRAY(value)) {
                ptd_json_begin_array(json, key);
                PTD_JSON_FOREACH(element, value)
                        ptd_json_value(json, NULL, element);
                ptd_json_end_array(json);
        } else if (YAJL_IS_STRING(value))
                ptd_json_string(json, key, value->u.string);
        else if (YAJL_IS_NUMBER(value))
                put_number(json, key, value->u.number.r);
        else if (YAJL_IS_TRUE(value) || YAJL_IS_FALSE(value))
                ptd_json_bool(json, key, YAJL_IS_TRUE(value));
        else
                ptd_json_null(json, key);
}
