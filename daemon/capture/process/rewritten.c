#include "daemon/capture/process/rewritten.h"

#define HUGE_PAGE_BYTES (2 * PTD_MIB)
/* Of changed code that one write may add to the daemon's memory, and of all that one process may have. */
#define MAX_KEPT_BYTES (256 * PTD_KIB)
#define MAX_KEPT_REGIONS 256

/* Where a file's code lies, or would lie if its mapping went on. */
typedef struct code_origin {
        ptd_code *code;
        uint64_t bias; /* an address less its offset in the file */
} code_origin;

typedef struct reread {
        ptd_known_process *process;
        code_origin origin;
        uint64_t start, end;
        uint64_t from_ns;
        const ptd_clock *clock;
        size_t kept_bytes; /* how much more it may keep */
        bool anonymous;    /* the mapping that is being read */
} reread;

static bool is_file(const ptd_region *region) {
        return region && !region->backing->missing && !ptd_blob_present(&ptd_region_code(region)->bytes);
}

static code_origin origin_of(const ptd_region *region) {
        return (code_origin){ ptd_region_code(region), region->start - region->offset };
}

/* The file that is mapped at an address, or that was last. */
static code_origin find_origin(const ptd_address_space *space, uint64_t address) {
        const ptd_region *live = ptd_address_space_find(space, address);

        if (is_file(live))
                return origin_of(live);
        for (size_t i = space->n_past; live && i-- > 0;)
                if (space->past[i].start <= address && address < space->past[i].end &&
                    is_file(&space->past[i]))
                        return origin_of(&space->past[i]);
        return (code_origin){ 0 };
}

static pid_t live_thread(const ptd_known_process *process) {
        const ptd_known_thread *thread;

        TAILQ_FOREACH(thread, &process->threads, siblings)
                if (!thread->exit_ns)
                        return thread->tid;
        return 0;
}

static int take_pages(uint64_t start, uint64_t end, const uint8_t *other_bytes, void *userdata) {
        PTD_AUTO(ptd_code_unrefp) ptd_code *kept = NULL;
        reread *r = userdata;
        /* A write that began before the bytes were read takes them back. */
        ptd_region region = { .start = start,
                              .end = end,
                              .offset = start - r->origin.bias,
                              .backing = &r->origin.code->backing,
                              .from_ns = r->from_ns,
                              .moved = r->anonymous && !other_bytes,
                              .scanned_ns = ptd_clock_now(r->clock) };

        if (other_bytes) {
                if (end - start > r->kept_bytes)
                        return -ENOSPC;
                r->kept_bytes -= end - start;
                kept = ptd_code_from_memory(r->origin.code, other_bytes, end - start);
                if (!kept)
                        return -ENOMEM;
                region.backing = &kept->backing;
                region.offset = 0;
        }
        return ptd_address_space_map(&r->process->space, region);
}

/* The kernel does not report munmap(), so the place may hold the program's data by now, or a JIT's code. */
static int reread_if_code(const ptd_code_query *now, void *userdata) {
        PTD_AUTO(ptd_blob_clear) ptd_blob file = { 0 };
        reread *r = userdata;
        ptd_code_query part = *now;

        part.start = PTD_MAX(r->start, now->start);
        part.end = PTD_MIN(r->end, now->end);
        part.offset = part.start - r->origin.bias;
        if (part.start >= part.end || now->writable || r->origin.code->file.fd < 0 ||
            ptd_mapped_file_check(&r->origin.code->file, &file) < 0)
                return 0;
        r->anonymous = ptd_is_anonymous(now);
        return ptd_compare_memory(&part, &file, take_pages, r);
}

static int read_again(reread *r) {
        pid_t tid = live_thread(r->process);

        return tid && ptd_maps_read(r->process->pid, tid, reread_if_code, r) == -ENOMEM ? -ENOMEM : 0;
}

static size_t room_to_keep(const ptd_address_space *space) {
        size_t count = 0;

        PTD_FOREACH(region, space->live, space->n_live)
                count += ptd_blob_present(&ptd_region_code(region)->bytes);
        PTD_FOREACH(region, space->past, space->n_past)
                count += ptd_blob_present(&ptd_region_code(region)->bytes);
        return count < MAX_KEPT_REGIONS ? MAX_KEPT_BYTES : 0;
}

/* The first live region that overlaps a range, cut to it; its backing is NULL if there is none. */
static ptd_region first_within(const ptd_address_space *space, uint64_t start, uint64_t end) {
        ptd_region first = { .start = UINT64_MAX };

        PTD_FOREACH_LIVE_REGION(region, space)
                if (region->start < end && start < region->end && region->start < first.start)
                        first = *region;
        first.start = PTD_MAX(first.start, start);
        first.end = PTD_MIN(first.end, end);
        return first;
}

static int replace_part(reread *r, uint64_t began_ns) {
        /* If a scan found the file only just now, the past keeps no reference to it. */
        PTD_AUTO(ptd_code_unrefp) ptd_code *file = ptd_code_ref(r->origin.code);
        PTD_AUTO(ptd_code_unrefp)
        ptd_code *gap = ptd_code_get_missing(file->cache, file->path, PTD_CODE_REWRITTEN);
        ptd_region region = {
                .start = r->start, .end = r->end, .offset = r->start - r->origin.bias, .from_ns = began_ns
        };

        if (!gap)
                return -ENOMEM;
        region.backing = &gap->backing;
        return ptd_address_space_map(&r->process->space, region) ?: read_again(r);
}

static int apply_to(const ptd_clock *clock, ptd_known_process *process, uint64_t start, uint64_t end,
                    uint64_t began_ns, uint64_t ended_ns) {
        const ptd_address_space *space = &process->space;

        for (ptd_region old; start < end && (old = first_within(space, start, end)).backing;
             start = old.end) {
                reread r = { process, find_origin(space, old.start), old.start, old.end, ended_ns,
                             clock,   room_to_keep(space),           false };

                /* A JIT's code is a gap as it is, and what was mapped after the write is untouched. */
                if (r.origin.code && (old.from_ns <= ended_ns || old.scanned_ns != 0) &&
                    replace_part(&r, began_ns) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Whether it has the memory that the ancestor had after a time. */
static bool inherited(const ptd_processes *table, const ptd_known_process *process, pid_t ancestor,
                      uint64_t time_ns) {
        for (size_t steps = table->by_pid.count; process && steps > 0; steps--) {
                if (process->pid == ancestor)
                        return true;
                if (process->born_ns < time_ns)
                        return false;
                process = ptd_map_get(&table->by_pid, process->parent);
        }
        return false;
}

int ptd_rewritten_apply(ptd_processes *table, const ptd_clock *clock, pid_t pid, uint64_t start,
                        uint64_t end, uint64_t began_ns, uint64_t ended_ns) {
        const ptd_known_process *written = ptd_map_get(&table->by_pid, pid);

        start &= ~(PTD_PAGE_BYTES - 1);
        end = ptd_round_to_pages(end);
        if (!written || (written->exit_ns && written->exit_ns < began_ns) ||
            !first_within(&written->space, start, end).backing)
                return 0;
        PTD_MAP_FOREACH(ptd_known_process, process, &table->by_pid)
                if (inherited(table, process, pid, began_ns) &&
                    apply_to(clock, process, start, end, began_ns, ended_ns) < 0)
                        return -ENOMEM;
        return 0;
}

int ptd_rewritten_recognize(const ptd_clock *clock, ptd_known_process *process, uint64_t start, uint64_t end,
                            uint64_t since_ns) {
        const ptd_address_space *space = &process->space;
        reread r = { .process = process, .start = start, .end = end, .from_ns = since_ns, .clock = clock };
        PTD_AUTO(ptd_code_unrefp) PTD_UNUSED ptd_code *held = NULL;
        const ptd_region *before, *after;

        if (end - start < HUGE_PAGE_BYTES)
                return 0;
        before = ptd_address_space_find(space, start - 1);
        after = ptd_address_space_find(space, end);
        r.origin = find_origin(space, start);
        if (!r.origin.code && (is_file(before) || is_file(after)))
                r.origin = origin_of(is_file(before) ? before : after);
        if (!r.origin.code)
                return 0;
        held = ptd_code_ref(r.origin.code);
        return read_again(&r);
}
