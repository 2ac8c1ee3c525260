#include "ctl/store/label.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/bundle/pack.h"
#include "lib/control/paths.h"

static int read_text(const char *path, char **ret) {
        PTD_AUTO(ptd_freep) char *inside = ptd_format("%s/" PTD_STORE_LABEL, path);
        PTD_AUTO(ptd_closep) int fd = -1;
        int r = inside ? ptd_read_file(AT_FDCWD, inside, PTD_STORE_LABEL_LIMIT_BYTES, ret, NULL) : -ENOMEM;

        if (r != -ENOTDIR)
                return r;
        fd = ptd_open_regular(AT_FDCWD, path, NULL);
        if (fd < 0)
                return fd;
        return ptd_bundle_is_packed(fd)
                       ? ptd_bundle_read_extra(fd, PTD_STORE_LABEL, PTD_STORE_LABEL_LIMIT_BYTES, ret)
                       : ptd_read_file(AT_FDCWD, path, PTD_STORE_LABEL_LIMIT_BYTES, ret, NULL);
}

int ctl_label_read(const char *path, yajl_val *ret) {
        PTD_AUTO(yajl_tree_freep) yajl_val label = NULL;
        PTD_AUTO(ptd_freep) char *text = NULL;
        int r = read_text(path, &text) ?: ptd_json_parse(text, &label, NULL);

        if (r < 0)
                return r;
        if (!YAJL_IS_OBJECT(label) || !ptd_json_get(label, "timeNs"))
                return -EBADMSG;
        *ret = PTD_STEAL(label);
        return 0;
}

/* Without the name, a store into which a person unpacks the copy does not take it for its own to prune. */
int ctl_label_to_file(yajl_val label, ptd_blob *ret) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        PTD_AUTO(ptd_blob_clear) ptd_blob file = { .storage = PTD_BLOB_HEAP };
        const char *text;
        int r;

        ptd_json_begin_object(json, NULL);
        for (size_t i = 0; i < label->u.object.len; i++)
                if (!ptd_streq(label->u.object.keys[i], "name"))
                        ptd_json_value(json, label->u.object.keys[i], label->u.object.values[i]);
        ptd_json_end_object(json);
        r = ptd_json_text(json, &text, &file.size);
        if (r < 0)
                return r;

        file.data = (const uint8_t *) strdup(text);
        file.path = strdup(PTD_STORE_LABEL);
        if (!file.data || !file.path)
                return -ENOMEM;
        *ret = PTD_EXCHANGE(file, (ptd_blob){ 0 });
        return 0;
}

int ctl_label_export(const char *path, ptd_blob *ret) {
        PTD_AUTO(yajl_tree_freep) yajl_val label = NULL;
        int r = ctl_label_read(path, &label);

        return r < 0 ? r : ctl_label_to_file(label, ret);
}
