#include "daemon/capture/process/scan.h"

#include "lib/base/text.h"

typedef struct code_scan {
        const ptd_processes *table;
        pid_t pid;
        ptd_address_space *found;
        /* A process that has the same program and the same first library at the same places. Addresses are
         * random, so the two descend from one. */
        const ptd_address_space *relative;
        ptd_region first_files[2];
        size_t n_first_files;
} code_scan;

static const ptd_address_space *find_relative(const code_scan *scan) {
        const ptd_known_process *newest = NULL;

        PTD_MAP_FOREACH(ptd_known_process, process, &scan->table->by_pid)
                if (process->pid != scan->pid && !process->exit_ns && process->space.n_shared > 0 &&
                    (!newest || process->scanned_ns > newest->scanned_ns) &&
                    ptd_address_space_has(&process->space, &scan->first_files[0]) &&
                    ptd_address_space_has(&process->space, &scan->first_files[1]))
                        newest = process;
        return newest ? &newest->space : NULL;
}

/* Looking a file up takes a thousand times as long as this. */
static ptd_code *borrow_code(const code_scan *scan, ptd_code_query *mapping) {
        const ptd_region *region =
                scan->relative ? ptd_address_space_find(scan->relative, mapping->start) : NULL;
        ptd_code *code = region ? ptd_region_code(region) : NULL;
        const char *rest = code ? ptd_skip_prefix(mapping->path, code->path) : NULL;

        /* The relative's memory was found to be a file's code, moved to huge pages. */
        if (code && !code->backing.missing && region->moved && ptd_is_anonymous(mapping) &&
            region->start == mapping->start && region->end == mapping->end && code->file.fd >= 0) {
                mapping->offset = region->offset;
                return ptd_code_ref(code);
        }
        if (!rest || (*rest && !ptd_streq(rest, PTD_DELETED)) || code->backing.missing ||
            mapping->writable || region->end != mapping->end || region->offset != mapping->offset ||
            !ptd_mapped_file_answers(&code->file, mapping))
                return NULL;
        return ptd_code_ref(code);
}

static int refuse_other(PTD_UNUSED uint64_t start, PTD_UNUSED uint64_t end, const uint8_t *other_bytes,
                        PTD_UNUSED void *userdata) {
        return other_bytes ? -ESTALE : 0;
}

/* Writing to a file of an overlay's lower layer makes a new one with the same path and, from Linux 6.8 on,
 * the same inode. A process that has mapped it keeps the old bytes. */
static bool was_overwritten(const ptd_code *code, const ptd_code_query *mapping) {
        PTD_AUTO(ptd_blob_clear) ptd_blob file = { 0 };

        return code->file.backing_inode && code->file.fd >= 0 &&
               code->file.opened.st_ctime >= ptd_process_start_time(mapping->pid) &&
               ptd_mapped_file_check(&code->file, &file) >= 0 &&
               ptd_compare_memory(mapping, &file, refuse_other, NULL) == -ESTALE;
}

static ptd_code *look_up_code(const code_scan *scan, const ptd_code_query *mapping) {
        PTD_AUTO(ptd_code_unrefp) ptd_code *code = ptd_code_get(scan->table->cache, mapping);

        if (code && was_overwritten(code, mapping))
                return ptd_code_get_missing(code->cache, code->path, PTD_CODE_REPLACED);
        return PTD_STEAL(code);
}

static int add_mapping(const ptd_code_query *listed, void *userdata) {
        ptd_code_query copy = *listed, *mapping = &copy;
        PTD_AUTO(ptd_code_unrefp) ptd_code *code = NULL;
        code_scan *scan = userdata;
        ptd_region region;

        /* Every process lists it, but the kernel emulates calls to it. */
        if (ptd_streq(mapping->path, "[vsyscall]"))
                return 0;
        code = borrow_code(scan, mapping) ?: look_up_code(scan, mapping);
        if (!code)
                return -ENOMEM;
        region = (ptd_region){ .start = mapping->start,
                               .end = mapping->end,
                               .offset = mapping->offset,
                               .backing = &code->backing,
                               .moved = ptd_is_anonymous(mapping) && !code->backing.missing };
        if (!code->backing.missing && scan->n_first_files < 2) {
                scan->first_files[scan->n_first_files++] = region;
                if (scan->n_first_files == 2)
                        scan->relative = find_relative(scan);
        }

        /* They come in order, unless the process changes them meanwhile. */
        if (scan->found->n_live > 0 && scan->found->n_live < PTD_MAX_LIVE_REGIONS &&
            scan->found->live[scan->found->n_live - 1].end <= region.start)
                return ptd_address_space_overlay(scan->found, region);
        return ptd_address_space_map(scan->found, region);
}

int ptd_scan_code(const ptd_processes *table, pid_t pid, pid_t tid, ptd_address_space *ret) {
        code_scan scan = { .table = table, .pid = pid, .found = ret };
        int r = ptd_maps_read(pid, tid, add_mapping, &scan);

        if (r >= 0)
                ptd_address_space_share(ret, scan.relative);
        return r;
}
