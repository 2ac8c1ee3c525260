#include "lib/convert/import/bytes.h"

bool ptd_bytes_split(ptd_bytes *bytes, uint64_t size, ptd_bytes *ret) {
        if (size > bytes->size)
                return false;
        *ret = (ptd_bytes){ bytes->data, size };
        bytes->data += size;
        bytes->size -= size;
        return true;
}

bool ptd_bytes_take(ptd_bytes *bytes, void *ret, size_t size) {
        ptd_bytes front;

        if (!ptd_bytes_split(bytes, size, &front))
                return false;
        memcpy(ret, front.data, size);
        return true;
}

const char *ptd_bytes_string(ptd_bytes bytes) {
        return memchr(bytes.data, 0, bytes.size) ? (const char *) bytes.data : NULL;
}
