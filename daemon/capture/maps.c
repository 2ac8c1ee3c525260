#include "daemon/capture/maps.h"

#include <fcntl.h>

#include "daemon/capture/system.h"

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

int ptd_maps_read(pid_t pid, pid_t tid, ptd_maps_fn fn, void *userdata) {
        PTD_AUTO(ptd_fclosep) FILE *file = NULL;
        PTD_AUTO(ptd_freep) char *line = NULL;
        size_t capacity = 0;
        char path[32];

        snprintf(path, sizeof(path), "/proc/%d/maps", tid);
        file = fopen(path, "re");
        if (!file)
                return errno == ENOENT ? -ESRCH : ptd_errno();

        while (getline(&line, &capacity, file) > 0) {
                ptd_code_query mapping;
                int r;

                if (!ptd_maps_parse_line(line, &mapping))
                        continue;
                mapping.pid = pid;
                mapping.tid = tid;
                r = fn(&mapping, userdata);
                if (r < 0)
                        return r;
        }
        return feof(file) ? 0 : ptd_errno();
}

int ptd_find_patched_pages(pid_t pid, uint64_t start, uint64_t end, ptd_pages_fn fn, void *userdata) {
        PTD_AUTO(ptd_closep) int fd = -1;
        uint64_t entries[512], run = 0;
        size_t next = 0, count = 0;
        char path[32];
        int found = 0;

        snprintf(path, sizeof(path), "/proc/%d/pagemap", pid);
        fd = open(path, O_RDONLY | O_CLOEXEC);
        for (uint64_t address = start; address <= end; address += PTD_PAGE_BYTES) {
                bool patched = false;

                if (address < end && next == count) {
                        count = PTD_MIN(PTD_ELEMENTS(entries),
                                        ptd_round_to_pages(end - address) / PTD_PAGE_BYTES);
                        next = 0;
                        if (fd < 0 || pread(fd, entries, count * 8, address / PTD_PAGE_BYTES * 8) !=
                                              (ssize_t) count * 8)
                                return -ESRCH;
                }
                if (address < end) {
                        uint64_t entry = entries[next++];

                        patched = entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
                }
                if (patched && !run)
                        run = address;
                if (!patched && run) {
                        int r = fn ? fn(run, address, userdata) : 0;

                        if (r < 0)
                                return r;
                        run = 0;
                        found++;
                }
        }
        return found;
}
