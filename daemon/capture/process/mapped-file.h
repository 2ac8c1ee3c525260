/* All that touches a file which a traced process has mapped. Each call is a guarded call (guarded-call.h),
 * so it gives -ETIMEDOUT where the file system hangs. */
#pragma once

#include <sys/stat.h>

#include "daemon/capture/process/maps.h"
#include "lib/base/blob.h"

/* Of a larger file only the loaded segments and the symbols are kept, and only if each are smaller. */
#define PTD_MAX_CODE_BYTES PTD_GIB

typedef struct ptd_mapped_file {
        int fd; /* or -1 */
        struct stat opened;
        uint64_t backing_inode; /* on an overlay, what a mapping of it reports; or 0 */
        uint64_t size;
        char *build_id;
        const char *missing; /* why there is no content, as a literal; or NULL */
} ptd_mapped_file;

/* Files that the caller holds already and would take for the mapping, so that they need no opening. */
typedef struct ptd_known_files {
        struct stat items[4];
        size_t count;
} ptd_known_files;

/* Of a known file, ret has only `opened`. -ESTALE if another file has taken the mapped one's place. */
int ptd_mapped_file_find(const ptd_code_query *query, const ptd_known_files *known, ptd_mapped_file *ret);
void ptd_mapped_file_clear(ptd_mapped_file *file);

bool ptd_mapped_file_same(const ptd_mapped_file *file, const struct stat *other);
/* Whether it has the build id, or else the inode, that the kernel reported. */
bool ptd_mapped_file_answers(const ptd_mapped_file *file, const ptd_code_query *query);

/* -ESTALE if it was changed after it was opened. Otherwise gives its content, with a descriptor of its own,
 * unless ret is NULL. Reading and dropping that blob are guarded calls too. */
int ptd_mapped_file_check(const ptd_mapped_file *file, ptd_blob *ret);
/* Hands its descriptor to such a blob, of a file that may be appended to meanwhile. */
ptd_blob ptd_mapped_file_take_growing(ptd_mapped_file *file);

/* For a guarded call. Opens a regular file through its O_PATH descriptor, so that it cannot have become a
 * device or a FIFO meanwhile. */
int ptd_handle_open(int handle);
