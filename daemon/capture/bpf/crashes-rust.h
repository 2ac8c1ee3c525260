/* For crashes.bpf.c: tells a page fault of the unwinder, which runs for a Rust panic. */
#pragma once

#include "daemon/capture/bpf/crashes-tasks.h"

#ifdef __bpf__
#include <linux/auxvec.h>
#include <linux/elf.h>

#define MAX_AUXILIARY_WORDS 40
#define MAX_SEGMENTS 24
#define MAX_TABLES_PER_INDEX 16
#ifndef PT_GNU_EH_FRAME
#define PT_GNU_EH_FRAME (PT_LOOS + 0x474e550)
#endif

/* Pages of code that are not the unwinder's. They are apart, since there are many. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 4096);
        __type(key, process_key);
        __type(value, __u8);
} other_pages SEC(".maps");

/* A program's .eh_frame_hdr. Zeroed if it has none. */
typedef struct frame_index {
        __u64 start, size;
} frame_index;

struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, 1024);
        __type(key, process_key);
        __type(value, frame_index);
} frame_indexes SEC(".maps");

static long check_unwinder(struct task_struct *task, struct vm_area_struct *area, bool *ret) {
        const __u64 libgcc_s = 0x735f63636762696c;
        __u64 name;

        (void) task;
        bpf_probe_read_kernel(&name, sizeof(name), BPF_CORE_READ(area, vm_file, f_path.dentry, d_name.name));
        *ret = name == libgcc_s;
        return 0;
}

static __always_inline bool is_in_shared_unwinder(__u64 instruction) {
        process_key page = key_of(instruction & ~(PAGE_BYTES - 1));
        bool is_unwinder = false;

        if (bpf_map_lookup_elem(&other_pages, &page) ||
            bpf_find_vma(bpf_get_current_task_btf(), instruction, check_unwinder, &is_unwinder, 0) < 0)
                return false;
        mark_seen(HAD_ALTERNATE_STACK);
        if (!is_unwinder || was_seen(HAS_UNWOUND))
                bpf_map_update_elem(&other_pages, &page, &(__u8){ 0 }, BPF_ANY);
        return is_unwinder;
}

__noinline __u64 auxiliary_value(__u64 type) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 vector = (__u64) BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, saved_auxv);
        __u64 pair[2];

        for (int i = 0; i < MAX_AUXILIARY_WORDS; i += 2)
                if (bpf_probe_read_kernel(pair, sizeof(pair), (const __u64 *) vector + i) == 0 &&
                    pair[0] == type)
                        return pair[1];
        return 0;
}

/* The program's headers lie in the first page of its first segment. */
static __noinline void find_frame_index(frame_index *ret) {
        __u64 headers = auxiliary_value(AT_PHDR), count = auxiliary_value(AT_PHNUM), lowest = -1;
        Elf64_Phdr segment;

        for (__u64 i = 0; i < MAX_SEGMENTS && i < count; i++) {
                bpf_probe_read_user(&segment, sizeof(segment), (const Elf64_Phdr *) headers + i);
                if (segment.p_type == PT_LOAD && segment.p_offset == 0)
                        lowest = segment.p_vaddr;
                if (segment.p_type == PT_GNU_EH_FRAME && lowest != -1ULL) {
                        *ret = (frame_index){ (headers & ~(PAGE_BYTES - 1)) - lowest + segment.p_vaddr,
                                              segment.p_memsz };
                        return;
                }
        }
}

/* A child of fork() shares this with its parent. It has no page of the program mapped at first, so it may
 * never be able to read the headers. */
static __always_inline process_key key_of_program(void) {
        struct task_struct *task = bpf_get_current_task_btf();

        return (process_key){ (__u64) BPF_CORE_READ(task, mm, exe_file), BPF_CORE_READ(task, mm, end_code) };
}

/* A static program has the unwinder among its own code, but nothing else reads its unwind tables. The index
 * begins with the distance to those, and ends with that to the entry of the last function. While either is
 * not in memory, it reads as 0. */
__noinline int is_in_unwind_tables(__u64 address) {
        const process_key key = key_of_program();
        const frame_index *known = bpf_map_lookup_elem(&frame_indexes, &key);
        frame_index index = {};
        __s32 first, last;

        if (known) {
                index = *known;
        } else {
                find_frame_index(&index);
                bpf_map_update_elem(&frame_indexes, &key, &index, BPF_ANY);
        }
        if (address - index.start < index.size)
                return true;
        /* The tables lie next to their index, and most faults far from both. */
        if (address - (index.start - MAX_TABLES_PER_INDEX * index.size) >=
            2 * MAX_TABLES_PER_INDEX * index.size)
                return false;
        bpf_probe_read_user(&first, sizeof(first), (const void *) (index.start + sizeof(first)));
        bpf_probe_read_user(&last, sizeof(last), (const void *) (index.start + index.size - sizeof(last)));
        return first && last && address >= index.start + sizeof(first) + first &&
               address <= index.start + last;
}
#endif
