#include "daemon/capture/snapshot/patches.h"

#include "daemon/capture/process/rewritten.h"
#include "lib/base/bisect.h"
#include "lib/base/text.h"
#include "lib/bundle/mapping-lists.h"

typedef struct patch_search {
        ptd_bundle *bundle;
        ptd_process *process;
        bool moves_known;
        ptd_process believed;    /* has the present mappings of files, sorted */
        ptd_page_range *unmoved; /* where the process still maps those files */
        size_t n_unmoved;
        size_t covered_file, cover; /* the last file that needed a stand-in, and that */
} patch_search;

static void patch_search_clear(patch_search *search) {
        free(search->believed.mappings);
        free(search->unmoved);
}

static int list_believed(patch_search *search) {
        ptd_process *process = search->process, *believed = &search->believed;
        size_t kept = 0;

        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                ptd_mapping *copy = PTD_APPEND(believed->mappings, believed->n_mappings);

                if (!copy)
                        return -ENOMEM;
                *copy = *mapping;
        }
        if (ptd_process_spell_out_lists(process, &believed->mappings, &believed->n_mappings) < 0)
                return -ENOMEM;
        PTD_FOREACH(mapping, believed->mappings, believed->n_mappings)
                if (!mapping->until_ns &&
                    search->bundle->files[mapping->file].content.storage == PTD_BLOB_FD)
                        believed->mappings[kept++] = *mapping;
        believed->n_mappings = kept;
        ptd_process_sort_mappings(believed);
        return 0;
}

static int cover(uint64_t start, uint64_t end, void *userdata) {
        patch_search *search = userdata;
        const ptd_mapping *mapping = ptd_process_find_mapping(&search->believed, start, 0);
        ptd_bundle *bundle = search->bundle;
        ptd_mapping *gap;

        if (search->cover == 0 || search->covered_file != mapping->file) {
                ptd_file *file = PTD_APPEND(bundle->files, bundle->n_files);

                if (!file ||
                    ptd_set_string(&file->system_path, bundle->files[mapping->file].system_path) < 0 ||
                    ptd_set_string(&file->missing, PTD_CODE_REWRITTEN) < 0)
                        return -ENOMEM;
                search->covered_file = mapping->file;
                search->cover = bundle->n_files - 1;
        }
        gap = PTD_APPEND(search->process->mappings, search->process->n_mappings);
        if (!gap)
                return -ENOMEM;
        /* Nothing tells when it happened, and the later of two mappings counts. */
        *gap = (ptd_mapping){
                .start = start,
                .end = end,
                .offset = mapping->offset + start - mapping->start,
                .file = search->cover,
                .from_ns = mapping->from_ns + 1,
        };
        return 0;
}

static int cover_if_other(uint64_t start, uint64_t end, const uint8_t *other_bytes, void *userdata) {
        return other_bytes ? cover(start, end, userdata) : 0;
}

static int check_part(patch_search *search, const ptd_code_query *now, const ptd_mapping *mapping) {
        const ptd_file *file = &search->bundle->files[mapping->file];
        ptd_code_query part = *now;
        ptd_page_range *range;

        part.start = PTD_MAX(mapping->start, now->start);
        part.offset = mapping->offset + part.start - mapping->start;
        /* A mapping may reach terabytes past the end of its file. */
        part.end = PTD_MIN(mapping->end, now->end);
        part.end =
                PTD_MIN(part.end, part.start + ptd_round_to_pages(file->content.size -
                                                                  PTD_MIN(file->content.size, part.offset)));
        if (part.start >= part.end)
                return 0;

        /* Anonymous memory, or another part of a file, has been moved over it. */
        if (now->start - now->offset != mapping->start - mapping->offset || now->inode == 0) {
                int r = search->moves_known
                                ? 0
                                : ptd_compare_memory(&part, &file->content, cover_if_other, search);

                return r == -ENOMEM ? r : 0;
        }
        range = PTD_APPEND(search->unmoved, search->n_unmoved);
        if (!range)
                return -ENOMEM;
        *range = (ptd_page_range){ part.start, part.end };
        return 0;
}

/* The kernel does not report munmap(), so only what is code now is looked at. */
static int check_mapping(const ptd_code_query *now, void *userdata) {
        patch_search *search = userdata;
        const ptd_process *believed = &search->believed;
        int r = 0;

        for (size_t i = PTD_BISECT(j, 0, believed->n_mappings, believed->mappings[j].reach <= now->start);
             r == 0 && i < believed->n_mappings && believed->mappings[i].start < now->end; i++)
                r = check_part(search, now, &believed->mappings[i]);
        return r;
}

int ptd_cover_patches(ptd_bundle *bundle, ptd_process *process, bool moves_known) {
        PTD_AUTO(patch_search_clear)
        patch_search search = { .bundle = bundle, .process = process, .moves_known = moves_known };
        pid_t pid = (pid_t) process->pid, tid = 0;
        int r;

        PTD_FOREACH(task, process->tasks, process->n_tasks)
                tid = tid ?: task->exit_ns ? 0 : (pid_t) task->tid;
        if (!tid)
                return 0;
        r = list_believed(&search) ?: ptd_maps_read(pid, tid, check_mapping, &search);
        if (r >= 0)
                r = ptd_find_private_pages(pid, tid, search.unmoved, search.n_unmoved, cover, &search);
        return r == -ENOMEM ? r : 0;
}
