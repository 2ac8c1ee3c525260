/* An x86-64 ELF core dump, as the kernel or gdb's gcore writes it. Only its headers and notes are read; its
 * memory stays in the mapped file. The file is untrusted. */
#pragma once

#include <sys/user.h>

#include "lib/base/array.h"
#include "lib/base/blob.h"

typedef struct ptd_core_thread {
        int32_t tid; /* in the process's own pid namespace */
        int signal;
        struct user_regs_struct registers;
} ptd_core_thread;

typedef struct ptd_core_segment {
        uint64_t start, end;
        uint64_t offset, size; /* of what was dumped, and is still in a file that was cut short */
        bool writable;
} ptd_core_segment;

typedef struct ptd_core_file {
        uint64_t start, end, offset;
        const char *path;
} ptd_core_file;

typedef struct ptd_core {
        ptd_blob content;
        int32_t pid;
        bool cut_short;
        ptd_core_thread *threads; /* at least one; the first took the signal */
        size_t n_threads;
        /* Both are sorted. */
        ptd_core_segment *segments;
        size_t n_segments;
        ptd_core_file *files;
        size_t n_files;
} ptd_core;

/* Takes the content over, on failure too. name is for messages. */
int ptd_core_new(ptd_blob *content, const char *name, ptd_core **ret, ptd_error *err);
void ptd_core_free(ptd_core *core);
PTD_DEFINE_CLEANUP(ptd_core, ptd_core_free)

/* These give NULL if there is none at the address. */
const ptd_core_segment *ptd_core_find_segment(const ptd_core *core, uint64_t address);
const ptd_core_file *ptd_core_find_file(const ptd_core *core, uint64_t address);
/* The dumped bytes from an address to the end of its segment. */
const uint8_t *ptd_core_memory(const ptd_core *core, uint64_t address, size_t *ret_size);
