/* An addon for node whose one function follows a null pointer. It declares what it needs of Node-API. */
#include <stddef.h>

typedef void *callback(void *env, void *info);
int napi_create_function(void *env, const char *name, size_t length, callback *fn, void *data, void **ret);
int napi_create_int32(void *env, int value, void **ret);
void *napi_register_module_v1(void *env, void *exports);

static int *volatile quota;

static void *read_quota(void *env, void *info) {
        (void) info;
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the crash is what it is for. */
        napi_create_int32(env, *quota, &info);
        return info;
}

void *napi_register_module_v1(void *env, void *exports) {
        napi_create_function(env, NULL, 0, read_quota, NULL, &exports);
        return exports;
}
