/* Loading the BPF programs that are built into the daemon. */
#pragma once

#include <bpf/libbpf.h>

#include "lib/base/error.h"

typedef struct ptd_bpf_image {
        const char *start, *end;
} ptd_bpf_image;

/* Defines a ptd_bpf_image with what clang made of a source in this folder. */
#define PTD_BPF_EMBED(image, source)                                                                 \
        __asm__(".pushsection .rodata\n.balign 8\n" #image "_start:\n"                               \
                ".incbin \"daemon/capture/bpf/" source ".bpf.ebpf\"\n" #image "_end:\n.popsection"); \
        extern const char image##_start[] __attribute__((visibility("hidden")));                     \
        extern const char image##_end[] __attribute__((visibility("hidden")));                       \
        static const ptd_bpf_image image = { image##_start, image##_end }

/* A zeroed one is not loaded. */
typedef struct ptd_bpf_object {
        struct bpf_object *object;
        void *globals; /* the programs' one global variable */
        size_t globals_bytes;
} ptd_bpf_object;

/* Whether a kernel, as uname() names it, may lack "mm: Fix copy_from_user_nofault()". Reading user memory
 * then takes a lock that the interrupted code may hold, and every CPU ends up spinning on it. */
bool ptd_bpf_may_hang(const char *release, const char *version);

/* Maps that the source gives no size get n_entries. -EOPNOTSUPP or -EACCES where the host does not allow it.
 */
int ptd_bpf_load(const ptd_bpf_image *image, uint32_t n_entries, ptd_bpf_object *ret, ptd_error *err);
/* Leaves out the programs in a list that ends with NULL. */
int ptd_bpf_load_without(const ptd_bpf_image *image, const char *const *left_out, uint32_t n_entries,
                         ptd_bpf_object *ret, ptd_error *err);
void ptd_bpf_unload(ptd_bpf_object *bpf);

/* Descriptors, which stay the object's. */
int ptd_bpf_program(const ptd_bpf_object *bpf, const char *name);
int ptd_bpf_map(const ptd_bpf_object *bpf, const char *name);

/* The programs see the ids of the host's pid namespace, and perf records those of the daemon's. */
bool ptd_bpf_sees_same_pids(void);
