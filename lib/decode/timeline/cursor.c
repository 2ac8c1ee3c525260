#include "lib/decode/timeline/emitter.h"
#include "lib/decode/timeline/model.h"
#include "lib/decode/timeline/scan.h"

/* A skip of at least so many items decodes one chunk in so many, and takes the others to be like it. */
#define SKIP_MIN_ITEMS 10000000
#define SKIP_STRIDE 64

struct ptd_cursor {
        ptd_thread *thread;
        ptd_chunk_layout layout;
        ptd_emitter emitter;
        /* Some consecutive items of the thread. The cursor is on one of them, or item is NULL. */
        const ptd_item *item;
        ptd_item window[2 * PTD_BATCH_ITEMS];
        size_t n_items;
        uint64_t first_wanted;   /* the id at which the window is to start */
        ptd_sample_list samples; /* if there are any, they take the window's place */
};

int ptd_cursor_new(ptd_thread *thread, ptd_cursor **ret, ptd_error *err) {
        ptd_cursor *cursor = calloc(1, sizeof(*cursor));

        if (!cursor)
                return ptd_error_oom(err);
        cursor->thread = thread;
        if (thread->trace->bundle->type != PTD_BUNDLE_SAMPLE)
                cursor->samples = thread->samples;
        *ret = cursor;
        return 0;
}

int ptd_cursor_new_with_samples(ptd_thread *thread, ptd_cursor **ret, ptd_error *err) {
        int r = ptd_cursor_new(thread, ret, err);

        if (r >= 0)
                (*ret)->samples = thread->samples;
        return r;
}

void ptd_cursor_free(ptd_cursor *cursor) {
        if (!cursor)
                return;
        ptd_layout_clear(&cursor->layout);
        free(cursor);
}

/* 1 if the layout holds that chunk, 0 if there is none. */
static int open_chunk(ptd_cursor *c, size_t number) {
        int r;

        if (c->layout.timeline && c->layout.number == number)
                return 1;
        r = ptd_timeline_reach(&c->thread->timeline, number);
        if (r <= 0)
                return r;
        r = ptd_layout_open(&c->layout, &c->thread->timeline, &c->thread->trace->cache, number);
        return r < 0 ? r : 1;
}

static int fill_window(const ptd_item *items, size_t count, void *userdata) {
        ptd_cursor *c = userdata;

        for (size_t i = 0; i < count && c->n_items < PTD_ELEMENTS(c->window); i++)
                if (items[i].id >= c->first_wanted)
                        c->window[c->n_items++] = items[i];
        return c->n_items == PTD_ELEMENTS(c->window);
}

/* Moves to an item of the open chunk, with as many as possible at hand in the direction of travel. */
static int move_to(ptd_cursor *c, uint32_t ordinal, ptd_direction direction) {
        uint64_t id = c->layout.first_id + ordinal;

        if (c->n_items == 0 || id - c->window[0].id >= c->n_items) {
                uint32_t before =
                        direction == PTD_BACKWARD ? PTD_MIN(ordinal, PTD_ELEMENTS(c->window) - 1) : 0;

                c->n_items = 0;
                c->first_wanted = id - before;
                c->emitter.options.level = PTD_SCAN_ALL;
                c->emitter.fn = fill_window;
                c->emitter.userdata = c;
                c->emitter.result = 0;
                c->emitter.undelivered = 0;
                ptd_emit_chunk(&c->emitter, &c->layout, ordinal - before);
                ptd_emitter_flush(&c->emitter);
        }
        c->item = &c->window[id - c->window[0].id];
        return 1;
}

/* Moves to the item that many after the start of a chunk, or before its end. */
static int move_by(ptd_cursor *c, size_t chunk, uint64_t distance, ptd_direction direction) {
        for (;; chunk += direction == PTD_BACKWARD ? 1 : -1) {
                int r = open_chunk(c, chunk);

                if (r <= 0)
                        return r;
                if (distance < c->layout.n_items)
                        return move_to(
                                c, direction == PTD_FORWARD ? distance : c->layout.n_items - 1 - distance,
                                direction);
                distance -= c->layout.n_items;
                if (direction == PTD_FORWARD && chunk == 0)
                        return 0;
        }
}

static int move_from_current(ptd_cursor *c, int64_t offset) {
        size_t chunk = ptd_id_chunk(c->item->id);
        uint32_t ordinal = ptd_id_ordinal(c->item->id);
        int r;

        if (offset >= 0)
                return move_by(c, chunk, ordinal + (uint64_t) offset, PTD_FORWARD);
        r = open_chunk(c, chunk);
        if (r <= 0)
                return r;
        return move_by(c, chunk, c->layout.n_items - 1 - ordinal - (uint64_t) offset, PTD_BACKWARD);
}

static int seek_sample(ptd_cursor *c, int64_t offset, ptd_whence whence) {
        uint64_t from = whence == PTD_SEEK_START ? 1 : c->samples.count;

        if (whence == PTD_SEEK_CURRENT && !c->item)
                return 0;
        return ptd_cursor_go_to_id(c, (whence == PTD_SEEK_CURRENT ? c->item->id : from) + offset);
}

int ptd_cursor_seek(ptd_cursor *cursor, int64_t offset, ptd_whence whence) {
        int r;

        if (cursor->samples.count > 0)
                return seek_sample(cursor, offset, whence);
        switch (whence) {
        case PTD_SEEK_START:
                r = ptd_timeline_reach(&cursor->thread->timeline, SIZE_MAX);
                if (r < 0 || offset < 0 || cursor->thread->timeline.n_chunks == 0)
                        return r;
                return move_by(cursor, cursor->thread->timeline.n_chunks - 1, offset, PTD_FORWARD);
        case PTD_SEEK_END:
                return offset > 0 ? 0 : move_by(cursor, 0, -(uint64_t) offset, PTD_BACKWARD);
        case PTD_SEEK_CURRENT:
                return cursor->item ? move_from_current(cursor, offset) : 0;
        default:
                return -EINVAL;
        }
}

int ptd_cursor_skip_back(ptd_cursor *cursor, uint64_t distance) {
        uint64_t n_items = 0;

        if (!cursor->item || cursor->samples.count > 0 || distance < SKIP_MIN_ITEMS)
                return ptd_cursor_seek(cursor, -(int64_t) distance, PTD_SEEK_CURRENT);

        for (size_t i = 0, chunk = ptd_id_chunk(cursor->item->id) + 1;; i++, chunk++) {
                bool counts = i % SKIP_STRIDE == 0;
                int r = counts ? open_chunk(cursor, chunk)
                               : ptd_timeline_reach(&cursor->thread->timeline, chunk);

                if (r <= 0)
                        return r;
                if (counts) {
                        n_items = cursor->layout.n_items;
                        ptd_layout_close(&cursor->layout, false);
                }
                if (distance <= n_items)
                        return move_by(cursor, chunk, 0, PTD_BACKWARD);
                distance -= n_items;
        }
}

int ptd_cursor_next(ptd_cursor *cursor, ptd_direction direction) {
        const ptd_item *edge = cursor->window + (direction == PTD_FORWARD ? cursor->n_items - 1 : 0);
        int step = direction == PTD_FORWARD ? 1 : -1;

        if (cursor->n_items > 0 && cursor->item && cursor->item != edge) {
                cursor->item += step;
                return 1;
        }
        return ptd_cursor_seek(cursor, step, PTD_SEEK_CURRENT);
}

int ptd_cursor_has_id(ptd_cursor *cursor, uint64_t id) {
        int r;

        if (cursor->samples.count > 0)
                return id - 1 < cursor->samples.count;
        r = id >> (PTD_CHUNK_BITS + PTD_ORDINAL_BITS) ? 0 : open_chunk(cursor, ptd_id_chunk(id));
        return r <= 0 ? r : ptd_id_ordinal(id) < cursor->layout.n_items;
}

int ptd_cursor_go_to_id(ptd_cursor *cursor, uint64_t id) {
        int r = ptd_cursor_has_id(cursor, id);

        if (r <= 0)
                return r;
        if (cursor->samples.count == 0)
                return move_to(cursor, ptd_id_ordinal(id), PTD_FORWARD);
        cursor->item = &cursor->samples.items[id - 1];
        return 1;
}

const ptd_item *ptd_cursor_item(const ptd_cursor *cursor) {
        return cursor->item;
}

static const ptd_item *current(const ptd_cursor *cursor) {
        static const ptd_item nothing = { .kind = PTD_ITEM_EVENT, .cpu = -1 };

        return cursor->item ? cursor->item : &nothing;
}

uint64_t ptd_cursor_id(const ptd_cursor *cursor) {
        return current(cursor)->id;
}

ptd_item_kind ptd_cursor_kind(const ptd_cursor *cursor) {
        return current(cursor)->kind;
}

uint64_t ptd_cursor_address(const ptd_cursor *cursor) {
        return current(cursor)->address;
}

ptd_flow ptd_cursor_flow(const ptd_cursor *cursor) {
        return current(cursor)->flow;
}

ptd_event ptd_cursor_event(const ptd_cursor *cursor) {
        return current(cursor)->event;
}

ptd_fault ptd_cursor_fault(const ptd_cursor *cursor) {
        return current(cursor)->fault;
}

const char *ptd_cursor_cause(const ptd_cursor *cursor) {
        return current(cursor)->cause;
}

bool ptd_cursor_cpu(const ptd_cursor *cursor, uint32_t *ret) {
        if (current(cursor)->cpu < 0)
                return false;
        *ret = current(cursor)->cpu;
        return true;
}

bool ptd_cursor_hardware_clock(const ptd_cursor *cursor, uint64_t *ret_tsc) {
        if (current(cursor)->tsc == 0)
                return false;
        *ret_tsc = current(cursor)->tsc;
        return true;
}

bool ptd_cursor_time(const ptd_cursor *cursor, uint64_t *ret_ns) {
        if (current(cursor)->time_ns == 0)
                return false;
        *ret_ns = current(cursor)->time_ns;
        return true;
}

uint64_t ptd_thread_last_ns(ptd_thread *thread) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;

        if (ptd_cursor_new(thread, &cursor, NULL) < 0 || ptd_cursor_seek(cursor, 0, PTD_SEEK_END) <= 0)
                return 0;
        return current(cursor)->time_ns;
}
