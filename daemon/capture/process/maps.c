#include "daemon/capture/process/maps.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "daemon/capture/host/guarded-call.h"
#include "daemon/capture/host/system.h"

/* Of the executable lines of one process. What lies beyond is a gap. */
#define MAX_LISTING_BYTES (16 * PTD_MIB)

/* In an entry of /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

static char *skip_field(char *text) {
        text += strcspn(text, " ");
        return text + strspn(text, " ");
}

bool ptd_maps_parse_line(char *line, ptd_code_query *ret) {
        char *permissions = skip_field(line), *offset = skip_field(permissions);
        char *inode = skip_field(skip_field(offset)), *path = skip_field(inode), *dash;

        if (strcspn(permissions, " ") != 4 || permissions[2] != 'x')
                return false;
        path[strcspn(path, "\n")] = '\0';
        *ret = (ptd_code_query){
                .start = strtoull(line, &dash, 16),
                .offset = strtoull(offset, NULL, 16),
                .writable = permissions[1] == 'w',
                .inode = strtoull(inode, NULL, 10),
                .path = path,
        };
        ret->end = strtoull(dash + 1, NULL, 16);
        return ret->start < ret->end;
}

uint64_t ptd_maps_inode_of(int fd) {
        void *page = mmap(NULL, PTD_PAGE_BYTES, PROT_NONE, MAP_PRIVATE, fd, 0);
        PTD_AUTO(ptd_fclosep) FILE *file = NULL;
        PTD_AUTO(ptd_freep) char *line = NULL;
        size_t capacity = 0;
        uint64_t inode = 0;

        if (page == MAP_FAILED)
                return 0;
        file = fopen("/proc/self/maps", "re");
        while (file && !inode && getline(&line, &capacity, file) > 0)
                if (strtoull(line, NULL, 16) == (uintptr_t) page)
                        inode = strtoull(skip_field(skip_field(skip_field(skip_field(line)))), NULL, 10);
        munmap(page, PTD_PAGE_BYTES);
        return inode;
}

typedef struct listing {
        pid_t pid, tid;
        ptd_code_query *mappings; /* which own their paths */
        size_t count;
} listing;

static void listing_clear(void *data) {
        listing *l = data;

        PTD_FOREACH(mapping, l->mappings, l->count)
                free((char *) mapping->path);
        free(l->mappings);
}

static int list_mappings(void *data) {
        PTD_AUTO(ptd_fclosep) FILE *file = NULL;
        PTD_AUTO(ptd_freep) char *line = NULL;
        size_t capacity = 0, total = 0;
        listing *l = data;
        char path[32];

        if (!ptd_guarded_call_enter(PTD_HAZARD_PROCESS, l->pid))
                return -ETIMEDOUT;
        snprintf(path, sizeof(path), "/proc/%d/maps", l->tid);
        file = fopen(path, "re");
        if (!file)
                return errno == ENOENT ? -ESRCH : ptd_errno();

        while (total < MAX_LISTING_BYTES) {
                ptd_code_query mapping, *slot;

                if (getline(&line, &capacity, file) <= 0)
                        return feof(file) ? 0 : ptd_errno();
                if (!ptd_maps_parse_line(line, &mapping))
                        continue;
                slot = PTD_APPEND(l->mappings, l->count);
                if (!slot)
                        return -ENOMEM;
                *slot = mapping;
                slot->pid = l->pid;
                slot->tid = l->tid;
                slot->path = strdup(mapping.path);
                if (!slot->path)
                        return -ENOMEM;
                total += strlen(line);
        }
        return 0;
}

int ptd_maps_read(pid_t pid, pid_t tid, ptd_maps_fn fn, void *userdata) {
        static const ptd_guarded_call call = { .run = list_mappings,
                                               .discard = listing_clear,
                                               .size = sizeof(listing) };
        PTD_AUTO(listing_clear) listing l = { .pid = pid, .tid = tid };
        int r = ptd_guarded_call_run(&call, &l);

        for (size_t i = 0; r >= 0 && i < l.count; i++)
                r = fn(&l.mappings[i], userdata);
        return r;
}

typedef struct page_run {
        uint64_t start, end;
} page_run;

typedef struct patches {
        pid_t pid, tid;
        page_run searched;
        page_run *runs;
        size_t count;
} patches;

static void patches_clear(void *data) {
        free(((patches *) data)->runs);
}

static int add_patched_page(patches *p, uint64_t address) {
        if (p->count == 0 || p->runs[p->count - 1].end != address) {
                if (!PTD_APPEND(p->runs, p->count))
                        return -ENOMEM;
                p->runs[p->count - 1].start = address;
        }
        p->runs[p->count - 1].end = address + PTD_PAGE_BYTES;
        return 0;
}

static int list_patches(void *data) {
        PTD_AUTO(ptd_closep) int fd = -1;
        uint64_t entries[512];
        patches *p = data;
        char path[32];

        if (!ptd_guarded_call_enter(PTD_HAZARD_PROCESS, p->pid))
                return -ETIMEDOUT;
        snprintf(path, sizeof(path), "/proc/%d/pagemap", p->tid);
        fd = open(path, O_RDONLY | O_CLOEXEC);

        for (uint64_t address = p->searched.start; address < p->searched.end;) {
                size_t count = PTD_MIN(PTD_ELEMENTS(entries),
                                       ptd_round_to_pages(p->searched.end - address) / PTD_PAGE_BYTES);
                ssize_t size = count * sizeof(*entries);

                if (fd < 0 || pread(fd, entries, size, address / PTD_PAGE_BYTES * sizeof(*entries)) != size)
                        return -ESRCH;
                for (size_t i = 0; i < count; i++, address += PTD_PAGE_BYTES)
                        if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) && !(entries[i] & PAGE_OF_FILE) &&
                            add_patched_page(p, address) < 0)
                                return -ENOMEM;
        }
        return 0;
}

int ptd_find_patched_pages(const ptd_code_query *mapping, uint64_t file_bytes, ptd_pages_fn fn,
                           void *userdata) {
        static const ptd_guarded_call call = { .run = list_patches,
                                               .discard = patches_clear,
                                               .size = sizeof(patches) };
        /* A mapping may reach terabytes past the end of its file. */
        uint64_t size =
                PTD_MIN(mapping->end - mapping->start, file_bytes - PTD_MIN(file_bytes, mapping->offset));
        PTD_AUTO(patches_clear)
        patches p = { .pid = mapping->pid,
                      .tid = mapping->tid,
                      .searched = { mapping->start, mapping->start + size } };
        int r = ptd_guarded_call_run(&call, &p);

        for (size_t i = 0; fn && r >= 0 && i < p.count; i++)
                r = fn(p.runs[i].start, p.runs[i].end, userdata);
        return r < 0 ? r : (int) p.count;
}
