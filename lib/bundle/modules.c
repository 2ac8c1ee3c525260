#include "lib/bundle/modules.h"

#include <ctype.h>
#include <zlib.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/bundle/mapping-lists.h"
#include "lib/bundle/path.h"
#include "lib/format/elf.h"

#define DEFAULT_KERNEL_ADDRESS UINT64_C(0xffffffff81000000)
/* A missing module's size is unknown. Gaps are named after it up to the next module, or this far. */
#define MISSING_MODULE_BYTES (256 * PTD_MIB)
/* For a file without a build id, LLDB's uuid is a CRC. */
#define CRC_UUID_DIGITS 8

/* The layout of each file, by index; without segments where it is not ELF. */
typedef struct layouts {
        ptd_elf *items;
        size_t count;
} layouts;

static void layouts_clear(layouts *l) {
        PTD_FOREACH(elf, l->items, l->count)
                ptd_elf_clear(elf);
        free(l->items);
}

static int add_layout(layouts *l, const ptd_file *file) {
        ptd_elf *elf = PTD_APPEND(l->items, l->count);

        return !elf || ptd_elf_inspect(&file->content, elf) == -ENOMEM ? -ENOMEM : 0;
}

static void normalize_build_id(char *id) {
        char *out = id;

        for (; *id; id++)
                if (*id != '-')
                        *out++ = tolower((unsigned char) *id);
        *out = '\0';
}

static bool build_id_matches(const char *stated, const char *found) {
        if (!stated || !*stated)
                return true;
        return found ? ptd_streq(stated, found) : strlen(stated) == CRC_UUID_DIGITS;
}

/* Maps the next file that has no layout yet. */
static int load_file(ptd_bundle *bundle, layouts *l, int dir_fd) {
        ptd_file *file = &bundle->files[l->count];
        const char *path = file->content.path;
        int mapped = path ? ptd_blob_map(&file->content, dir_fd, path) : 0;
        ptd_error why;
        ptd_elf *elf;

        if (add_layout(l, file) < 0)
                return -ENOMEM;
        elf = &l->items[l->count - 1];
        if (file->build_id)
                normalize_build_id(file->build_id);

        if (!path)
                return file->missing ? 0 : ptd_file_set_missing(file, "the bundle has no copy of it");
        if (mapped == -EBADFD)
                ptd_error_format(&why, mapped, "%s is not a regular file", path);
        else if (mapped < 0)
                ptd_error_format(&why, mapped, "%s cannot be read: %m", path);
        else if (elf->n_segments == 0 && !ptd_bundle_holds(bundle, &file->content))
                /* Or a foreign bundle could have any of its reader's files shown and copied as code. */
                ptd_error_format(&why, 0, "%s lies outside the bundle and is not a loadable ELF file", path);
        else if (!build_id_matches(file->build_id, elf->build_id))
                ptd_error_format(&why, 0, "%s has build id %s, not %s", path, elf->build_id ?: "none",
                                 file->build_id);
        else
                return ptd_set_string(&file->build_id, elf->build_id)
                               ?: ptd_set_string(&file->missing, NULL);

        ptd_elf_clear(elf);
        file->damaged = true;
        return ptd_file_set_missing(file, why.message);
}

typedef struct module_loader {
        ptd_bundle *bundle;
        int dir_fd;
        layouts layouts;
        ptd_map by_hash; /* of a module's names, to an earlier module that has them */
        ptd_map files;   /* from that hash to its file's index */
        size_t n_mappings;
} module_loader;

static void loader_clear(module_loader *l) {
        layouts_clear(&l->layouts);
        ptd_map_clear(&l->by_hash);
        ptd_map_clear(&l->files);
}

static uint64_t hash_string(uint64_t hash, const char *text) {
        return text ? crc32_z(hash, (const uint8_t *) text, strlen(text)) : hash;
}

static bool same_module(const ptd_listed_module *a, const ptd_listed_module *b) {
        return ptd_streq(a->system_path, b->system_path) && ptd_streq(a->file ?: "", b->file ?: "") &&
               ptd_streq(a->uuid ?: "", b->uuid ?: "");
}

/* Processes that list the same module share one file, and so one control-flow graph. */
static int file_of_module(module_loader *l, ptd_listed_module *module, size_t *ret) {
        uint64_t hash =
                hash_string(hash_string(hash_string(0, module->system_path), module->file), module->uuid);
        ptd_map_entry *earlier = ptd_map_ensure(&l->by_hash, hash), *index = ptd_map_ensure(&l->files, hash);
        ptd_file *file;
        ptd_error why;
        int r;

        if (!earlier || !index)
                return -ENOMEM;
        if (earlier->pointer && same_module(earlier->pointer, module)) {
                *ret = index->number;
                return 0;
        }

        earlier->pointer = module;
        *ret = index->number = l->bundle->n_files;
        file = PTD_APPEND(l->bundle->files, l->bundle->n_files);
        if (!file)
                return -ENOMEM;

        r = ptd_set_string(&file->system_path, module->system_path);
        r = r ?: ptd_set_string(&file->build_id, module->uuid);
        r = r ?: ptd_set_string(&file->content.path, module->file ?: module->system_path);
        r = r ?: load_file(l->bundle, &l->layouts, l->dir_fd);
        if (r < 0 || !ptd_blob_present(&file->content) || l->layouts.items[*ret].n_segments > 0)
                return r;

        file->damaged = true;
        ptd_error_format(&why, 0, "%s is not a loadable ELF file", file->content.path);
        return ptd_file_set_missing(file, why.message);
}

static int add_mapping(ptd_process *process, size_t file, uint64_t start, uint64_t size, uint64_t offset) {
        ptd_mapping *mapping = PTD_APPEND(process->mappings, process->n_mappings);

        if (!mapping)
                return -ENOMEM;
        *mapping = (ptd_mapping){
                .start = start,
                .end = start + PTD_MIN(size, UINT64_MAX - start),
                .offset = offset,
                .file = file,
        };
        return 0;
}

static int compare_modules(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_listed_module *) a)->load_address,
                           ((const ptd_listed_module *) b)->load_address);
}

static int map_modules(module_loader *l, ptd_process *process) {
        PTD_SORT(process->modules, process->n_modules, compare_modules);

        PTD_FOREACH(module, process->modules, process->n_modules) {
                bool last = module + 1 == process->modules + process->n_modules;
                uint64_t room = last ? UINT64_MAX : module[1].load_address - module->load_address;
                const ptd_elf *elf;
                size_t file;
                int r = file_of_module(l, module, &file);

                if (r < 0)
                        return r;

                elf = &l->layouts.items[file];
                if (elf->n_segments == 0)
                        r = add_mapping(process, file, module->load_address,
                                        PTD_MIN(room, MISSING_MODULE_BYTES), 0);
                PTD_FOREACH(s, elf->segments, elf->n_segments)
                        if (s->executable && r == 0)
                                r = add_mapping(process, file,
                                                module->load_address +
                                                        (s->address - elf->segments[0].address),
                                                s->size, s->offset);
                if (r < 0)
                        return r;
                if (l->n_mappings + process->n_mappings > PTD_MODULES_MAX_MAPPINGS)
                        return -E2BIG;
        }
        l->n_mappings += process->n_mappings;
        return 0;
}

static int add_kernel_process(ptd_bundle *bundle) {
        ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);
        ptd_listed_module *module = process ? PTD_APPEND(process->modules, process->n_modules) : NULL;

        if (!module)
                return -ENOMEM;
        module->load_address = bundle->kernel_image.load_address ?: DEFAULT_KERNEL_ADDRESS;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_task *task = PTD_APPEND(process->tasks, process->n_tasks);

                if (!task)
                        return -ENOMEM;
                task->tid = cpu->id;
        }
        return ptd_set_string(&process->name, "kernel")
                       ?: ptd_set_string(&module->system_path, bundle->kernel_image.file);
}

int ptd_modules_load(ptd_bundle *bundle, int dir_fd) {
        PTD_AUTO(loader_clear) module_loader l = { .bundle = bundle, .dir_fd = dir_fd };
        int r = bundle->kernel ? add_kernel_process(bundle) : 0;

        while (r == 0 && l.layouts.count < bundle->n_files)
                r = load_file(bundle, &l.layouts, dir_fd);

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                if (r == 0 && process->n_mappings == 0)
                        r = map_modules(&l, process);
                ptd_process_sort_mappings(process);
        }
        return r;
}

/* Where a mapping puts its whole file. */
typedef struct module_placement {
        const ptd_mapping *mapping;
        uint64_t start, end;
} module_placement;

static int compare_latest_first(const void *left, const void *right) {
        const ptd_mapping *a = ((const module_placement *) left)->mapping,
                          *b = ((const module_placement *) right)->mapping;

        return PTD_COMPARE(b->until_ns ?: UINT64_MAX, a->until_ns ?: UINT64_MAX)
                       ?: PTD_COMPARE(b->from_ns, a->from_ns) ?: PTD_COMPARE(a->start, b->start);
}

static bool place(const ptd_mapping *mapping, const ptd_elf *elf, module_placement *ret) {
        const ptd_elf_segment *last;
        uint64_t linked, bias;

        if (!ptd_elf_address_of(elf, mapping->offset, &linked))
                return false;

        last = &elf->segments[elf->n_segments - 1];
        bias = mapping->start - linked;
        *ret = (module_placement){ mapping, bias + elf->segments[0].address,
                                   bias + last->address + last->size };
        return true;
}

/* LLDB cannot have one file at two addresses, or two files at one. */
static bool conflicts(const module_placement *p, const module_placement *taken, size_t count) {
        PTD_FOREACH(other, taken, count)
                if (other->mapping->file == p->mapping->file ||
                    (p->start < other->end && other->start < p->end))
                        return true;
        return false;
}

static int describe_module(ptd_listed_module *module, const ptd_file *file, const ptd_elf *elf,
                           uint64_t address) {
        module->load_address = address;
        return ptd_set_string(&module->system_path, file->system_path)
                       ?: ptd_set_string(&module->file, file->content.path)
                       ?: ptd_set_string(&module->uuid, elf->build_id);
}

static int derive_process(const ptd_bundle *bundle, const layouts *l, ptd_process *process) {
        PTD_AUTO(ptd_freep)
        module_placement *placed = calloc(ptd_process_count_mappings(process) + 1, sizeof(*placed));
        PTD_AUTO(ptd_freep) ptd_mapping *listed = NULL;
        size_t count = 0, n_listed = 0;

        if (!placed || ptd_process_spell_out_lists(process, &listed, &n_listed) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < process->n_mappings + n_listed; i++) {
                const ptd_mapping *mapping = i < n_listed ? &listed[i] : &process->mappings[i - n_listed];

                if (mapping->file < l->count)
                        count += place(mapping, &l->items[mapping->file], &placed[count]);
        }
        PTD_SORT(placed, count, compare_latest_first);

        PTD_FOREACH(p, placed, count) {
                size_t file = p->mapping->file;
                ptd_listed_module *module;

                if (conflicts(p, placed, process->n_modules))
                        continue;
                placed[process->n_modules] = *p;
                module = PTD_APPEND(process->modules, process->n_modules);
                if (!module || describe_module(module, &bundle->files[file], &l->items[file], p->start) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int ptd_modules_derive(ptd_bundle *bundle, size_t max_modules) {
        PTD_AUTO(ptd_freep) ptd_process **order = NULL;
        PTD_AUTO(layouts_clear) layouts l = { 0 };
        size_t count = 0;
        int r = 0;

        PTD_FOREACH(file, bundle->files, bundle->n_files)
                r = r ?: add_layout(&l, file);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                count += ptd_process_count_mappings(process);
                while (process->n_modules > 0)
                        ptd_listed_module_clear(&process->modules[--process->n_modules]);
        }
        if (count > max_modules && !(order = ptd_bundle_rank_processes(bundle)))
                return -ENOMEM;

        count = 0;
        for (size_t i = 0; r == 0 && i < bundle->n_processes && count < max_modules; i++) {
                ptd_process *process = order ? order[i] : &bundle->processes[i];

                r = derive_process(bundle, &l, process);
                count += process->n_modules;
        }

        if (r == 0 && bundle->kernel && bundle->n_processes > 0 && bundle->processes->n_modules > 0) {
                bundle->kernel_image.load_address = bundle->processes->modules->load_address;
                r = ptd_set_string(&bundle->kernel_image.file, bundle->processes->modules->file);
        }
        return r;
}
