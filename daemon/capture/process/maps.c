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

#define CHUNK_BYTES (256 * PTD_KIB)

typedef struct patches {
        pid_t pid, tid;
        ptd_page_range searched[256], *runs;
        size_t n_searched, count;
} patches;

static void patches_clear(void *data) {
        free(((patches *) data)->runs);
}

static int add_patched_page(patches *p, uint64_t address, bool first) {
        if (first || p->count == 0 || p->runs[p->count - 1].end != address) {
                if (!PTD_APPEND(p->runs, p->count))
                        return -ENOMEM;
                p->runs[p->count - 1].start = address;
        }
        p->runs[p->count - 1].end = address + PTD_PAGE_BYTES;
        return 0;
}

static int search_range(patches *p, int fd, const ptd_page_range *range) {
        uint64_t entries[512];

        for (uint64_t address = range->start; address < range->end;) {
                size_t count = PTD_MIN(PTD_ELEMENTS(entries),
                                       ptd_round_to_pages(range->end - address) / PTD_PAGE_BYTES);
                ssize_t size = count * sizeof(*entries);

                if (pread(fd, entries, size, address / PTD_PAGE_BYTES * sizeof(*entries)) != size)
                        return -ESRCH;
                for (size_t i = 0; i < count; i++, address += PTD_PAGE_BYTES)
                        if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) && !(entries[i] & PAGE_OF_FILE) &&
                            add_patched_page(p, address, address == range->start) < 0)
                                return -ENOMEM;
        }
        return 0;
}

static int open_in_process(pid_t pid, pid_t tid, const char *name) {
        char path[32];
        int fd;

        if (!ptd_guarded_call_enter(PTD_HAZARD_PROCESS, pid))
                return -ETIMEDOUT;
        snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
        fd = open(path, O_RDONLY | O_CLOEXEC);
        return fd < 0 ? -ESRCH : fd;
}

static int list_patches(void *data) {
        patches *p = data;
        PTD_AUTO(ptd_closep) int fd = open_in_process(p->pid, p->tid, "pagemap");
        int r = PTD_MIN(fd, 0);

        PTD_FOREACH(range, p->searched, p->n_searched)
                r = r ?: search_range(p, fd, range);
        return r;
}

int ptd_find_private_pages(pid_t pid, pid_t tid, const ptd_page_range *ranges, size_t count, ptd_pages_fn fn,
                           void *userdata) {
        static const ptd_guarded_call call = { .run = list_patches,
                                               .discard = patches_clear,
                                               .size = sizeof(patches) };
        int r = 0, n_runs = 0;

        for (size_t done = 0; r >= 0 && done < count;) {
                PTD_AUTO(patches_clear) patches p = { .pid = pid, .tid = tid };

                while (done < count && p.n_searched < PTD_ELEMENTS(p.searched))
                        p.searched[p.n_searched++] = ranges[done++];
                r = ptd_guarded_call_run(&call, &p);
                for (size_t i = 0; fn && r >= 0 && i < p.count; i++)
                        r = fn(p.runs[i].start, p.runs[i].end, userdata);
                n_runs += (int) p.count;
        }
        return r < 0 ? r : n_runs;
}

/* A mapping may reach terabytes past the end of its file. */
static uint64_t bytes_in_file(const ptd_code_query *mapping, uint64_t file_bytes) {
        return PTD_MIN(mapping->end - mapping->start, file_bytes - PTD_MIN(file_bytes, mapping->offset));
}

int ptd_find_patched_pages(const ptd_code_query *mapping, uint64_t file_bytes, ptd_pages_fn fn,
                           void *userdata) {
        ptd_page_range range = { mapping->start, mapping->start + bytes_in_file(mapping, file_bytes) };

        return ptd_find_private_pages(mapping->pid, mapping->tid, &range, 1, fn, userdata);
}

typedef struct memory_read {
        pid_t pid, tid;
        uint64_t address;
        size_t size;
        uint8_t *bytes;
} memory_read;

static void memory_read_clear(void *data) {
        free(((memory_read *) data)->bytes);
}

static int read_memory(void *data) {
        memory_read *m = data;
        PTD_AUTO(ptd_closep) int fd = open_in_process(m->pid, m->tid, "mem");

        if (fd < 0)
                return fd;
        m->bytes = malloc(m->size);
        if (!m->bytes)
                return -ENOMEM;
        return pread(fd, m->bytes, m->size, (off_t) m->address) == (ssize_t) m->size ? 0 : -ESRCH;
}

typedef struct page_comparison {
        ptd_comparison_fn fn;
        void *userdata;
        ptd_page_range equal; /* the run that fn is still to hear of */
} page_comparison;

static int flush_equal(page_comparison *c) {
        ptd_page_range run = PTD_EXCHANGE(c->equal, (ptd_page_range){ 0 });

        return run.start < run.end ? c->fn(run.start, run.end, NULL, c->userdata) : 0;
}

static int compare_chunk(page_comparison *c, const memory_read *m, const uint8_t *expected) {
        int r = 0;

        for (size_t at = 0, end; r == 0 && at < m->size; at = end) {
                for (end = at; end < m->size && memcmp(m->bytes + end, expected + end, PTD_PAGE_BYTES) != 0;)
                        end += PTD_PAGE_BYTES;
                if (end > at) {
                        r = flush_equal(c)
                                    ?: c->fn(m->address + at, m->address + end, m->bytes + at, c->userdata);
                        continue;
                }
                end += PTD_PAGE_BYTES;
                c->equal = (ptd_page_range){ c->equal.start ?: m->address + at, m->address + end };
        }
        return r;
}

int ptd_compare_memory(const ptd_code_query *mapping, const ptd_blob *file, ptd_comparison_fn fn,
                       void *userdata) {
        static const ptd_guarded_call call = { .run = read_memory,
                                               .discard = memory_read_clear,
                                               .size = sizeof(memory_read) };
        uint64_t in_file = bytes_in_file(mapping, file->size);
        PTD_AUTO(ptd_freep) uint8_t *expected = malloc(CHUNK_BYTES);
        page_comparison c = { .fn = fn, .userdata = userdata };
        int r = expected ? 0 : -ENOMEM;

        for (uint64_t done = 0; r == 0 && done < in_file; done += CHUNK_BYTES) {
                size_t size = PTD_MIN(in_file - done, CHUNK_BYTES);
                PTD_AUTO(memory_read_clear)
                memory_read m = { mapping->pid, mapping->tid, mapping->start + done,
                                  ptd_round_to_pages(size), NULL };

                /* The rest of a file's last page reads as zeros. */
                memset(expected + size, 0, m.size - size);
                r = ptd_guarded_call_run(&call, &m) ?: ptd_blob_read_at(file, mapping->offset + done, expected, size)
                                                    ?: compare_chunk(&c, &m, expected);
        }
        return flush_equal(&c) ?: r;
}
