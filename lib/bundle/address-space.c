#include "lib/bundle/address-space.h"

static bool is_missing(const ptd_region *region) {
        return region->backing && region->backing->missing;
}

static void drop_oldest(ptd_region *regions, size_t *count, size_t n_dropped) {
        if (n_dropped == 0)
                return;
        PTD_FOREACH(region, regions, n_dropped)
                ptd_backing_unref(region->backing);
        *count -= n_dropped;
        memmove(regions, regions + n_dropped, *count * sizeof(*regions));
}

void ptd_address_space_clear(ptd_address_space *space) {
        drop_oldest(space->live, &space->n_live, space->n_live);
        drop_oldest(space->past, &space->n_past, space->n_past);
        free(space->live);
        free(space->past);
        *space = (ptd_address_space){ 0 };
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
        ptd_backing_ref(part->backing);
        return 0;
}

static void remember(ptd_address_space *space, ptd_region region, uint64_t start, uint64_t end,
                     uint64_t until_ns) {
        if (region.from_ns >= until_ns || region.scanned_ns > until_ns)
                return;
        if (space->n_past >= PTD_MAX_PAST_REGIONS)
                drop_oldest(space->past, &space->n_past, space->n_past / 2);
        region.until_ns = until_ns;
        add_part(&space->past, &space->n_past, region, PTD_MAX(start, region.start),
                 PTD_MIN(end, region.end));
}

/* With only_scanned_ns set, it leaves alone what that scan did not find. */
static void cut(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t time_ns,
                uint64_t only_scanned_ns) {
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
                ptd_backing_unref(region.backing);
        }
        space->n_live = kept;
}

void ptd_address_space_unmap(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t time_ns) {
        cut(space, start, end, time_ns, 0);
}

void ptd_address_space_retract(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t scanned_ns) {
        cut(space, start, end, 0, scanned_ns);
}

int ptd_address_space_overlay(ptd_address_space *space, ptd_region region) {
        return add_part(&space->live, &space->n_live, region, region.start, region.end);
}

int ptd_address_space_map(ptd_address_space *space, ptd_region region) {
        ptd_address_space_unmap(space, region.start, region.end, region.from_ns);
        if (space->n_live >= PTD_MAX_LIVE_REGIONS) {
                /* The kernel does not report munmap(), so a JIT's regions pile up. They are gaps anyway. */
                size_t kept = 0;

                PTD_FOREACH(old, space->live, space->n_live)
                        if (is_missing(old))
                                ptd_backing_unref(old->backing);
                        else
                                space->live[kept++] = *old;
                space->n_live = kept;
                drop_oldest(space->live, &space->n_live, kept - PTD_MIN(kept, PTD_MAX_LIVE_REGIONS / 2));
        }
        return ptd_address_space_overlay(space, region);
}

int ptd_address_space_end(ptd_address_space *space, uint64_t time_ns) {
        PTD_FOREACH(region, space->live, space->n_live) {
                ptd_region ended = *region;

                ended.until_ns = time_ns;
                if (add_part(&space->past, &space->n_past, ended, ended.start, ended.end) < 0)
                        return -ENOMEM;
        }
        drop_oldest(space->live, &space->n_live, space->n_live);
        return 0;
}

int ptd_address_space_inherit(ptd_address_space *space, const ptd_address_space *parent, uint64_t from_ns) {
        PTD_FOREACH(region, parent->live, parent->n_live) {
                ptd_region copy = *region;

                copy.from_ns = PTD_MAX(copy.from_ns, from_ns);
                if (ptd_address_space_overlay(space, copy) < 0)
                        return -ENOMEM;
        }
        return 0;
}

const ptd_region *ptd_address_space_find(const ptd_address_space *space, uint64_t address) {
        PTD_FOREACH(region, space->live, space->n_live)
                if (region->start <= address && address < region->end)
                        return region;
        return NULL;
}

bool ptd_address_space_overlaps(const ptd_address_space *space, const ptd_region *region) {
        PTD_FOREACH(known, space->live, space->n_live)
                if (known->start < region->end && region->start < known->end)
                        return true;
        return false;
}

bool ptd_address_space_has(const ptd_address_space *space, const ptd_region *region) {
        for (uint64_t address = region->start; address < region->end;) {
                const ptd_region *known = ptd_address_space_find(space, address);

                if (!known || known->backing != region->backing || known->file != region->file ||
                    (!is_missing(known) && known->start - known->offset != region->start - region->offset))
                        return false;
                address = known->end;
        }
        return true;
}

int ptd_address_space_store(const ptd_address_space *space, ptd_process *process,
                            int64_t (*file_of)(ptd_backing *backing, void *userdata), void *userdata) {
        for (size_t i = 0; i < space->n_past + space->n_live; i++) {
                const ptd_region *region =
                        i < space->n_past ? &space->past[i] : &space->live[i - space->n_past];
                int64_t file = region->backing ? file_of(region->backing, userdata) : (int64_t) region->file;
                ptd_mapping *mapping;

                if (file < 0)
                        return (int) file;
                mapping = PTD_APPEND(process->mappings, process->n_mappings);
                if (!mapping)
                        return -ENOMEM;
                *mapping = (ptd_mapping){
                        .start = region->start,
                        .end = region->end,
                        .offset = region->offset,
                        .file = file,
                        .from_ns = region->from_ns,
                        .until_ns = region->until_ns,
                };
        }
        return 0;
}
