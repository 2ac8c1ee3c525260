#include "lib/decode/cache.h"

#include "lib/decode/model.h"

#define BUDGET_BYTES (24 * PTD_MIB)
#define SLOT_LIMIT 256

static void decode_slot(ptd_job *job, unsigned worker_number) {
        ptd_slot *slot = (ptd_slot *) job;
        ptd_worker *worker = ptd_trace_worker(slot->trace, worker_number);

        slot->decoded.path.keep = true;
        slot->result =
                worker ? ptd_segment_decode(worker, slot->track, &slot->segment, &slot->decoded) : -ENOMEM;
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

ptd_slot *ptd_cache_hold(ptd_trace *trace, const ptd_track *track, size_t number) {
        ptd_cache *cache = &trace->cache;
        ptd_slot *slot = NULL;

        for (size_t i = 0; i < cache->n_slots && !slot; i++)
                if (cache->slots[i]->number == number && cache->slots[i]->track == track)
                        slot = cache->slots[i];

        if (!slot) {
                slot = free_slot(cache);
                if (!slot)
                        return NULL;
                slot->job.run = decode_slot;
                slot->trace = trace;
                slot->track = track;
                slot->number = number;
                slot->segment = track->index.segments[number];
                slot->started = false;
        }
        cache->n_in_use += slot->users++ == 0;
        return slot;
}

void ptd_slot_prefetch(ptd_slot *slot) {
        if (!PTD_EXCHANGE(slot->started, true))
                ptd_pool_submit(&slot->trace->pool, &slot->job);
}

int ptd_slot_wait(ptd_slot *slot) {
        if (PTD_EXCHANGE(slot->started, true))
                ptd_pool_wait(&slot->trace->pool, &slot->job);
        else
                decode_slot(&slot->job, 0);
        return slot->result;
}

void ptd_slot_release(ptd_slot *slot, bool wanted_again) {
        ptd_cache *cache = &slot->trace->cache;

        if (--slot->users > 0)
                return;

        ptd_pool_wait(&slot->trace->pool, &slot->job);
        if (slot->result < 0)
                slot->track = NULL;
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
        *cache = (ptd_cache){};
}
