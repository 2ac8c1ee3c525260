#include "lib/decode/timeline/cache.h"

#define BUDGET_BYTES (24 * PTD_MIB)
#define SLOT_LIMIT 256

static void decode_slot(ptd_pool_job *job, unsigned worker_number) {
        ptd_slot *slot = (ptd_slot *) job;
        ptd_decoder *decoder = ptd_jobs_decoder(slot->cache->jobs, worker_number);

        slot->decoded.path.keep = true;
        if (!decoder)
                slot->result = -ENOMEM;
        else if (slot->section)
                slot->result = ptd_section_decode(decoder, slot->track, &slot->segment, slot->sections,
                                                  slot->section, &slot->decoded);
        else
                slot->result = ptd_segment_decode(decoder, slot->track, &slot->segment, &slot->decoded);
}

static ptd_slot *least_wanted(const ptd_cache *cache, const ptd_slot *except) {
        ptd_slot *found = NULL;

        for (size_t i = 0; i < cache->n_slots; i++) {
                ptd_slot *slot = cache->slots[i];

                if (slot->users == 0 && slot != except && (!except || slot->bytes > 0) &&
                    (!found || slot->last_used < found->last_used))
                        found = slot;
        }
        return found;
}

static void shrink(ptd_cache *cache, const ptd_slot *except) {
        ptd_slot *slot;

        while (cache->bytes > BUDGET_BYTES + except->bytes && (slot = least_wanted(cache, except))) {
                cache->bytes -= PTD_EXCHANGE(slot->bytes, 0);
                ptd_decoded_clear(&slot->decoded);
                slot->track = NULL;
        }
}

static ptd_slot *free_slot(ptd_cache *cache) {
        ptd_slot *slot = least_wanted(cache, NULL), **entry;

        if (slot && (slot->last_used == 0 || cache->bytes > BUDGET_BYTES || cache->n_slots >= SLOT_LIMIT)) {
                shrink(cache, slot);
                return slot;
        }

        slot = calloc(1, sizeof(*slot));
        entry = slot ? PTD_APPEND(cache->slots, cache->n_slots) : NULL;
        if (!entry) {
                free(slot);
                return NULL;
        }
        return *entry = slot;
}

static uint64_t segment_key(const ptd_cache *cache, const ptd_track *track, size_t number) {
        return (uint64_t) (track - cache->tracks->items) << 32 | number;
}

static ptd_slot *find_slot(const ptd_cache *cache, const ptd_chunk *chunk, const ptd_section *section,
                           ptd_interest interest) {
        for (size_t i = 0; i < cache->n_slots; i++) {
                ptd_slot *slot = cache->slots[i];

                if (slot->number == chunk->segment && slot->track == chunk->track &&
                    (!slot->section || slot->section == section) &&
                    ptd_interest_covers(slot->decoded.path.interest, interest))
                        return slot;
        }
        return NULL;
}

static size_t bytes_to_decode(const ptd_slot *slot) {
        size_t size = slot->segment.end - slot->segment.offset;

        return slot->section ? (slot->section->end_offset ?: size) - slot->section->entrance.offset : size;
}

ptd_slot *ptd_cache_hold(ptd_cache *cache, const ptd_chunk *chunk, ptd_interest interest) {
        const ptd_track *track = chunk->track;
        const ptd_sections *sections =
                ptd_map_get(&cache->sections, segment_key(cache, track, chunk->segment));
        const ptd_section *section =
                sections ? ptd_sections_find(sections, chunk->slice - track->lane->slices) : NULL;
        ptd_slot *slot = find_slot(cache, chunk, section, interest);

        if (!slot) {
                slot = free_slot(cache);
                if (!slot)
                        return NULL;
                slot->job.run = decode_slot;
                slot->cache = cache;
                slot->track = track;
                slot->number = chunk->segment;
                slot->segment = track->index.segments[chunk->segment];
                slot->sections = sections;
                slot->section = section;
                slot->decoded.path.interest = interest;
                slot->started = false;
                cache->tracks->work_bytes += bytes_to_decode(slot);
        }
        cache->n_in_use += slot->users++ == 0;
        return slot;
}

void ptd_slot_prefetch(ptd_slot *slot) {
        if (!PTD_EXCHANGE(slot->started, true))
                ptd_pool_submit(&slot->cache->jobs->pool, &slot->job);
}

int ptd_slot_wait(ptd_slot *slot) {
        if (PTD_EXCHANGE(slot->started, true))
                ptd_pool_wait(&slot->cache->jobs->pool, &slot->job);
        else
                decode_slot(&slot->job, 0);
        return slot->result;
}

/* If memory is short for that, the segment is decoded whole again. */
static void keep_sections(ptd_slot *slot) {
        PTD_AUTO(ptd_freep) ptd_sections *kept = malloc(sizeof(*kept));
        ptd_cache *cache = slot->cache;
        ptd_map_entry *entry =
                kept ? ptd_map_ensure(&cache->sections, segment_key(cache, slot->track, slot->number))
                     : NULL;

        /* Another slot may have decoded the segment at the same time. */
        if (!entry || entry->pointer)
                return;
        *kept = PTD_EXCHANGE(slot->decoded.sections, (ptd_sections){});
        entry->pointer = PTD_STEAL(kept);
}

void ptd_slot_release(ptd_slot *slot, bool wanted_again) {
        ptd_cache *cache = slot->cache;

        if (--slot->users > 0)
                return;

        ptd_pool_wait(&slot->cache->jobs->pool, &slot->job);
        if (slot->result < 0)
                slot->track = NULL;
        else if (slot->decoded.sections.count > 0)
                keep_sections(slot);
        slot->last_used = wanted_again ? ++cache->uses : 0;
        cache->n_in_use--;
        cache->bytes -= slot->bytes;
        slot->bytes = ptd_decoded_memory_bytes(&slot->decoded);
        cache->bytes += slot->bytes;
}

void ptd_cache_clear(ptd_cache *cache) {
        for (size_t i = 0; i < cache->n_slots; i++) {
                ptd_decoded_clear(&cache->slots[i]->decoded);
                free(cache->slots[i]);
        }
        free(cache->slots);
        PTD_MAP_FOREACH(ptd_sections, sections, &cache->sections) {
                ptd_sections_clear(sections);
                free(sections);
        }
        ptd_map_clear(&cache->sections);
        *cache = (ptd_cache){};
}
