#include "daemon/capture/process/space.h"

static void drop_oldest(ptd_region *regions, size_t *count, size_t n_dropped) {
        if (n_dropped == 0)
                return;
        PTD_FOREACH(region, regions, n_dropped)
                ptd_code_unref(region->code);
        *count -= n_dropped;
        memmove(regions, regions + n_dropped, *count * sizeof(*regions));
}

void ptd_space_clear(ptd_space *space) {
        drop_oldest(space->live, &space->n_live, space->n_live);
        drop_oldest(space->past, &space->n_past, space->n_past);
        free(space->live);
        free(space->past);
        *space = (ptd_space){ 0 };
}

/* Appends the part of a region from start to end, if that is not empty. */
static int add_part(ptd_region **regions, size_t *count, ptd_region region, uint64_t start, uint64_t end) {
        ptd_region *part;

        if (start >= end)
                return 0;
        part = PTD_APPEND(*regions, *count);
        if (!part)
                return -ENOMEM;
        *part = region;
        part->offset += start - region.start;
        part->start = start;
        part->end = end;
        ptd_code_ref(part->code);
        return 0;
}

static void remember(ptd_space *space, ptd_region region, uint64_t start, uint64_t end, uint64_t until_ns) {
        if (region.from_ns >= until_ns || region.scanned_ns > until_ns)
                return;
        if (space->n_past >= PTD_MAX_PAST_REGIONS)
                drop_oldest(space->past, &space->n_past, space->n_past / 2);
        region.until_ns = until_ns;
        add_part(&space->past, &space->n_past, region, PTD_MAX(start, region.start),
                 PTD_MIN(end, region.end));
}

/* With only_scanned_ns set, it leaves alone what that scan did not find. */
static void cut(ptd_space *space, uint64_t start, uint64_t end, uint64_t time_ns, uint64_t only_scanned_ns) {
        size_t kept = 0;

        /* What is left of a region goes to the end of the array, where the loop meets and keeps it. */
        for (size_t i = 0; i < space->n_live; i++) {
                ptd_region region = space->live[i];

                if (region.end <= start || region.start >= end ||
                    (only_scanned_ns && region.scanned_ns != only_scanned_ns)) {
                        space->live[kept++] = region;
                        continue;
                }
                remember(space, region, start, end, time_ns);
                add_part(&space->live, &space->n_live, region, region.start, start);
                add_part(&space->live, &space->n_live, region, end, region.end);
                ptd_code_unref(region.code);
        }
        space->n_live = kept;
}

void ptd_space_unmap(ptd_space *space, uint64_t start, uint64_t end, uint64_t time_ns) {
        cut(space, start, end, time_ns, 0);
}

void ptd_space_retract(ptd_space *space, uint64_t start, uint64_t end, uint64_t scanned_ns) {
        cut(space, start, end, 0, scanned_ns);
}

int ptd_space_map(ptd_space *space, ptd_region region) {
        ptd_space_unmap(space, region.start, region.end, region.from_ns);
        if (space->n_live >= PTD_MAX_LIVE_REGIONS) {
                /* The kernel does not report munmap(), so a JIT's regions pile up. They are gaps anyway. */
                size_t kept = 0;

                PTD_FOREACH(old, space->live, space->n_live)
                        if (old->code->file.missing)
                                ptd_code_unref(old->code);
                        else
                                space->live[kept++] = *old;
                space->n_live = kept;
                drop_oldest(space->live, &space->n_live, kept - PTD_MIN(kept, PTD_MAX_LIVE_REGIONS / 2));
        }
        return add_part(&space->live, &space->n_live, region, region.start, region.end);
}

int ptd_space_inherit(ptd_space *space, const ptd_space *parent, uint64_t from_ns) {
        PTD_FOREACH(region, parent->live, parent->n_live) {
                ptd_region copy = *region;

                copy.from_ns = from_ns;
                if (add_part(&space->live, &space->n_live, copy, copy.start, copy.end) < 0)
                        return -ENOMEM;
        }
        return 0;
}

const ptd_region *ptd_space_find(const ptd_space *space, uint64_t address) {
        PTD_FOREACH(region, space->live, space->n_live)
                if (region->start <= address && address < region->end)
                        return region;
        return NULL;
}

bool ptd_space_overlaps(const ptd_space *space, const ptd_region *region) {
        PTD_FOREACH(known, space->live, space->n_live)
                if (known->start < region->end && region->start < known->end)
                        return true;
        return false;
}

bool ptd_space_has(const ptd_space *space, const ptd_region *region) {
        for (uint64_t address = region->start; address < region->end;) {
                const ptd_region *known = ptd_space_find(space, address);

                if (!known || known->code != region->code ||
                    (!known->code->file.missing &&
                     known->start - known->offset != region->start - region->offset))
                        return false;
                address = known->end;
        }
        return true;
}
