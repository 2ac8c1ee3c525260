#include "lib/bundle/address-space.h"

#include "lib/base/bisect.h"

/* Fewer regions are not worth a list. */
#define MIN_SHARED_REGIONS 16
#define MAX_LISTS 256
/* Workers that each load the same libraries come to share them this many at a time. */
#define BATCH_REGIONS 32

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

static void free_if_unused(ptd_region_list *list) {
        if (list->n_references > 0)
                return;
        drop_oldest(list->regions, &list->count, list->count);
        free(list);
}

static void drop_list(ptd_address_space *space, size_t index) {
        ptd_region_list *list = space->shared[index].list;

        memmove(&space->shared[index], &space->shared[index + 1],
                (--space->n_shared - index) * sizeof(*space->shared));
        list->n_references--;
        free_if_unused(list);
}

static int add_list(ptd_address_space *space, ptd_shared_regions shared) {
        ptd_shared_regions *slot;

        for (size_t i = 0; space->n_shared >= MAX_LISTS && i < space->n_shared; i++)
                if (space->shared[i].until_ns != 0)
                        drop_list(space, i);
        slot = PTD_APPEND(space->shared, space->n_shared);
        if (!slot)
                return -ENOMEM;
        *slot = shared;
        shared.list->n_references++;
        return 0;
}

/* The first that ends after an address, or the list's end. */
static const ptd_region *first_after(const ptd_region_list *list, uint64_t address) {
        return &list->regions[PTD_BISECT(i, 0, list->count, list->regions[i].end <= address)];
}

static const ptd_region *first_overlap(const ptd_shared_regions *shared, uint64_t start, uint64_t end) {
        const ptd_region *region = first_after(shared->list, start);

        return shared->until_ns == 0 && region < shared->list->regions + shared->list->count &&
                               region->start < end
                       ? region
                       : NULL;
}

const ptd_region *ptd_address_space_next(const ptd_address_space *space, ptd_region_cursor *cursor) {
        for (; cursor->list < space->n_shared; cursor->list++, cursor->index = 0) {
                const ptd_shared_regions *shared = &space->shared[cursor->list];

                if (shared->until_ns == 0 && cursor->index < shared->list->count)
                        return &shared->list->regions[cursor->index++];
        }
        return cursor->index < space->n_live ? &space->live[cursor->index++] : NULL;
}

void ptd_address_space_clear(ptd_address_space *space) {
        while (space->n_shared > 0)
                drop_list(space, space->n_shared - 1);
        free(space->shared);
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

void ptd_address_space_unshare(ptd_address_space *space, size_t index) {
        const ptd_shared_regions *shared = &space->shared[index];

        PTD_FOREACH(region, shared->list->regions, shared->list->count) {
                ptd_region own = *region;

                own.from_ns = PTD_MAX(own.from_ns, shared->from_ns);
                own.scanned_ns = shared->scanned_ns ?: own.scanned_ns;
                add_part(&space->live, &space->n_live, own, own.start, own.end);
        }
        drop_list(space, index);
}

/* A list that goes as a whole stays shared, as it does when each of a server's children calls exec. */
static void cut_lists(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t time_ns,
                      bool retracting) {
        for (size_t i = space->n_shared; i-- > 0;) {
                ptd_shared_regions *shared = &space->shared[i];
                const ptd_region_list *list = shared->list;

                if (!first_overlap(shared, start, end))
                        continue;
                if (retracting || start > list->regions[0].start ||
                    end < list->regions[list->count - 1].end ||
                    (shared->scanned_ns ?: list->scanned_ns) > time_ns)
                        ptd_address_space_unshare(space, i);
                else if (shared->from_ns < time_ns)
                        shared->until_ns = time_ns;
                else
                        drop_list(space, i);
        }
}

/* With only_scanned_ns set, it leaves alone what that scan did not find. */
static void cut(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t time_ns,
                uint64_t only_scanned_ns) {
        size_t kept = 0;

        cut_lists(space, start, end, time_ns, only_scanned_ns != 0);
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

/* Whether anything has been at a region's addresses since its from_ns. */
static bool was_used(const ptd_address_space *space, const ptd_region *region) {
        if (region->start == region->end)
                return false;
        PTD_FOREACH(shared, space->shared, space->n_shared)
                if (shared->until_ns > region->from_ns)
                        return true;
        PTD_FOREACH(old, space->past, space->n_past)
                if (old->until_ns > region->from_ns && old->start < region->end && region->start < old->end)
                        return true;
        return ptd_address_space_overlaps(space, region);
}

/* The kernel reports a JIT's whole region again for each page that it gains, and so an executable stack.
 * That would use up the past. */
static bool grow_in_place(ptd_address_space *space, const ptd_region *region) {
        if (!is_missing(region) || region->scanned_ns != 0)
                return false;
        PTD_FOREACH(known, space->live, space->n_live) {
                ptd_region below = { .start = region->start,
                                     .end = known->start,
                                     .from_ns = known->from_ns };
                ptd_region above = { .start = known->end, .end = region->end, .from_ns = known->from_ns };

                if (known->backing != region->backing || known->scanned_ns != 0 || below.start > below.end ||
                    above.start > above.end)
                        continue;
                if (was_used(space, &below) || was_used(space, &above))
                        return false;
                known->start = region->start;
                known->end = region->end;
                known->offset = region->offset;
                return true;
        }
        return false;
}

int ptd_address_space_map(ptd_address_space *space, ptd_region region) {
        if (grow_in_place(space, &region))
                return 0;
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
        cut_lists(space, 0, UINT64_MAX, time_ns, false);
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
        PTD_FOREACH(shared, parent->shared, parent->n_shared) {
                ptd_shared_regions copy = *shared;

                copy.from_ns = PTD_MAX(copy.from_ns, from_ns);
                if (shared->until_ns == 0 && add_list(space, copy) < 0)
                        return -ENOMEM;
        }
        PTD_FOREACH(region, parent->live, parent->n_live) {
                ptd_region copy = *region;

                copy.from_ns = PTD_MAX(copy.from_ns, from_ns);
                if (ptd_address_space_overlay(space, copy) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int compare_regions(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_region *) a)->start, ((const ptd_region *) b)->start);
}

static bool is_alike(const ptd_region *a, const ptd_region *b) {
        return a && a->start == b->start && a->end == b->end && a->offset == b->offset &&
               a->backing == b->backing && a->file == b->file;
}

/* The space's own regions are sorted. */
static void take_list(ptd_address_space *space, ptd_region_list *list, uint64_t from_ns) {
        size_t n_alike = 0, kept = 0;

        PTD_FOREACH(region, space->live, space->n_live)
                n_alike += n_alike < list->count && is_alike(&list->regions[n_alike], region);
        if (n_alike < list->count ||
            add_list(space, (ptd_shared_regions){ .list = list, .from_ns = from_ns }) < 0)
                return;

        n_alike = 0;
        PTD_FOREACH(region, space->live, space->n_live)
                if (n_alike < list->count && is_alike(&list->regions[n_alike], region))
                        ptd_backing_unref(list->regions[n_alike++].backing);
                else
                        space->live[kept++] = *region;
        space->n_live = kept;
}

/* A JIT maps over its regions all the time, which would undo the sharing. */
static bool is_shareable(const ptd_region *region, const ptd_address_space *relative) {
        return !is_missing(region) &&
               (!relative || is_alike(ptd_address_space_find(relative, region->start), region));
}

static void make_list(ptd_address_space *space, const ptd_address_space *relative) {
        ptd_region_list *list;
        size_t count = 0;

        PTD_FOREACH(region, space->live, space->n_live)
                count += is_shareable(region, relative);
        list = count >= MIN_SHARED_REGIONS ? calloc(1, sizeof(*list) + count * sizeof(*list->regions))
                                           : NULL;
        if (!list)
                return;

        PTD_SORT(space->live, space->n_live, compare_regions);
        PTD_FOREACH(region, space->live, space->n_live)
                if (is_shareable(region, relative)) {
                        list->regions[list->count++] = *region;
                        list->scanned_ns = PTD_MAX(list->scanned_ns, region->scanned_ns);
                        ptd_backing_ref(region->backing);
                }
        take_list(space, list, 0);
        free_if_unused(list);
}

/* An array's capacity is a power of two, and at least four. */
static void shrink(ptd_address_space *space, size_t n_before) {
        size_t capacity = 4;

        if (space->n_live >= n_before / 2)
                return;
        while (capacity <= space->n_live)
                capacity *= 2;
        space->live = reallocarray(space->live, capacity, sizeof(*space->live)) ?: space->live;
}

void ptd_address_space_share(ptd_address_space *space, const ptd_address_space *relative) {
        size_t n_before = space->n_live;

        if (n_before < MIN_SHARED_REGIONS)
                return;
        if (relative) {
                PTD_SORT(space->live, space->n_live, compare_regions);
                PTD_FOREACH(shared, relative->shared, relative->n_shared)
                        if (shared->until_ns == 0)
                                take_list(space, shared->list, 0);
                /* What the two have in common, the next relative is likely to have too. */
                make_list(space, relative);
        }
        make_list(space, NULL);
        shrink(space, n_before);
}

/* Nothing has been taken out of the space since then. So a region that came later may be dated back to that
 * time: no code can have run at its addresses in between. */
static uint64_t last_removal_ns(const ptd_address_space *space) {
        uint64_t last_ns = 0;

        PTD_FOREACH(region, space->past, space->n_past)
                last_ns = PTD_MAX(last_ns, region->until_ns);
        PTD_FOREACH(shared, space->shared, space->n_shared)
                last_ns = PTD_MAX(last_ns, shared->until_ns);
        return last_ns;
}

static bool is_added_since(const ptd_region *region, uint64_t since_ns) {
        return !is_missing(region) && region->scanned_ns == 0 && region->from_ns >= since_ns;
}

static size_t count_added_since(const ptd_address_space *space, uint64_t since_ns) {
        size_t count = 0;

        PTD_FOREACH(region, space->live, space->n_live)
                count += is_added_since(region, since_ns);
        return count;
}

/* The space's own regions are sorted. */
static void take_batch(ptd_address_space *space, ptd_region_list *list, uint64_t since_ns) {
        uint64_t first_ns = UINT64_MAX;
        size_t n_alike = 0;

        PTD_FOREACH(region, space->live, space->n_live)
                if (n_alike < list->count && is_alike(&list->regions[n_alike], region) &&
                    is_added_since(region, since_ns)) {
                        first_ns = PTD_MIN(first_ns, region->from_ns);
                        n_alike++;
                }
        if (n_alike == list->count)
                take_list(space, list, first_ns);
}

/* Of the highest addresses, since the kernel gives those out first. The space's own regions are sorted. */
static bool make_batch(ptd_address_space *space, size_t count, uint64_t since_ns) {
        ptd_region_list *list = calloc(1, sizeof(*list) + count * sizeof(*list->regions));
        bool taken;

        if (!list)
                return false;
        *list = (ptd_region_list){ .undated = true, .count = count };
        for (size_t i = space->n_live; count > 0;)
                if (is_added_since(&space->live[--i], since_ns)) {
                        list->regions[--count] = space->live[i];
                        list->regions[count].from_ns = 0;
                        ptd_backing_ref(space->live[i].backing);
                }
        take_batch(space, list, since_ns);
        taken = list->n_references > 0;
        free_if_unused(list);
        return taken;
}

bool ptd_address_space_share_added(ptd_address_space *space, const ptd_address_space *sibling,
                                   uint64_t since_ns, bool all) {
        size_t n_before = space->n_live, fewest = all ? MIN_SHARED_REGIONS : BATCH_REGIONS, count;
        bool made = false;

        if (n_before < fewest || space->n_shared >= MAX_LISTS / 2)
                return false;
        since_ns = PTD_MAX(since_ns, last_removal_ns(space));
        if (count_added_since(space, since_ns) < fewest)
                return false;

        PTD_SORT(space->live, space->n_live, compare_regions);
        for (size_t i = 0; sibling && sibling != space && i < sibling->n_shared; i++)
                if (sibling->shared[i].list->undated)
                        take_batch(space, sibling->shared[i].list, since_ns);
        /* With fewer, it may just be out of step with the sibling's batches. */
        while ((count = count_added_since(space, since_ns)) >= (all ? fewest : 2 * fewest) &&
               make_batch(space, PTD_MIN(count, BATCH_REGIONS), since_ns))
                made = true;
        shrink(space, n_before);
        return made;
}

const ptd_region *ptd_address_space_find(const ptd_address_space *space, uint64_t address) {
        PTD_FOREACH(shared, space->shared, space->n_shared)
                if (first_overlap(shared, address, address + 1))
                        return first_after(shared->list, address);
        PTD_FOREACH(region, space->live, space->n_live)
                if (region->start <= address && address < region->end)
                        return region;
        return NULL;
}

bool ptd_address_space_overlaps(const ptd_address_space *space, const ptd_region *region) {
        PTD_FOREACH(shared, space->shared, space->n_shared)
                if (first_overlap(shared, region->start, region->end))
                        return true;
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

static int store_regions(const ptd_region *regions, size_t count, ptd_mapping **mappings, size_t *n_mappings,
                         ptd_file_of_backing file_of, void *userdata) {
        PTD_FOREACH(region, regions, count) {
                int64_t file = region->backing ? file_of(region->backing, userdata) : (int64_t) region->file;
                ptd_mapping *mapping;

                if (file < 0)
                        return (int) file;
                mapping = PTD_APPEND(*mappings, *n_mappings);
                if (!mapping)
                        return -ENOMEM;
                *mapping = (ptd_mapping){
                        .start = region->start,
                        .end = region->end,
                        .offset = region->offset,
                        .file = file,
                        .from_ns = region->from_ns,
                        .until_ns = region->until_ns,
                        .reach = region->end,
                };
        }
        return 0;
}

int ptd_address_space_store(const ptd_address_space *space, ptd_process *process,
                            ptd_file_of_backing file_of, void *userdata) {
        return store_regions(space->past, space->n_past, &process->mappings, &process->n_mappings, file_of,
                             userdata)
                       ?: store_regions(space->live, space->n_live, &process->mappings, &process->n_mappings,
                                        file_of, userdata);
}

int ptd_region_list_store(const ptd_region_list *list, ptd_mapping_list *ret, ptd_file_of_backing file_of,
                          void *userdata) {
        return store_regions(list->regions, list->count, &ret->mappings, &ret->n_mappings, file_of,
                             userdata);
}
