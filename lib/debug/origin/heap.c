#include "lib/debug/origin/heap.h"

#include "lib/base/bisect.h"
#include "lib/base/text.h"
#include "lib/debug/values/lifter.h"

#define NONE (-1)
#define MAX_HOPS 4096
/* glibc keeps a block's size, with three flags, in the word before it. */
#define CHUNK_HEADER_BYTES 8
#define MAX_CHUNK_BYTES (UINT64_C(1) << 40)

static const struct heap_function {
        const char *name;
        int freed, size, count; /* the registers that have them */
        bool allocates, fills;
} functions[] = {
        { "malloc", NONE, PTD_RDI, NONE, true, false },
        { "calloc", NONE, PTD_RDI, PTD_RSI, true, true },
        { "realloc", PTD_RDI, PTD_RSI, NONE, true, true },
        { "aligned_alloc", NONE, PTD_RSI, NONE, true, false },
        { "memalign", NONE, PTD_RSI, NONE, true, false },
        { "posix_memalign", NONE, NONE, NONE, true, false },
        { "free", PTD_RDI, NONE, NONE, false, false },
        /* C++'s operators, which an allocator may serve without malloc() and free(). */
        { "_Znwm", NONE, PTD_RDI, NONE, true, false },
        { "_Znam", NONE, PTD_RDI, NONE, true, false },
        { "_ZdlPv", PTD_RDI, NONE, NONE, false, false },
        { "_ZdlPvm", PTD_RDI, NONE, NONE, false, false },
        { "_ZdaPv", PTD_RDI, NONE, NONE, false, false },
};

void ptd_heap_clear(ptd_heap *heap) {
        free(heap->calls);
        *heap = (ptd_heap){ 0 };
}

/* One more than its place in the table, or 0. */
static size_t identify(const ptd_past *past, size_t step) {
        ptd_location location = ptd_step_location(past, step);

        for (size_t i = 0;
             location.entry && location.function->role == PTD_ROLE_PLAIN && i < PTD_ELEMENTS(functions); i++)
                if (ptd_function_matches(location.function, functions[i].name))
                        return i + 1;
        return 0;
}

static ptd_value register_at(const ptd_heap *heap, const ptd_heap_call *call, size_t step, int number) {
        return number == NONE || step == SIZE_MAX
                       ? (ptd_value){ 0 }
                       : ptd_past_register(heap->past, call->thread, step, number, 64);
}

static uint64_t chunk_bytes(const ptd_heap *heap, const ptd_heap_call *call) {
        uint64_t size;

        if (!ptd_skip_prefix(ptd_step_location(heap->past, call->step).function->module, "libc.so"))
                return 0;
        size = ptd_past_memory(heap->past, call->thread, call->step, call->freed.value - CHUNK_HEADER_BYTES,
                               CHUNK_HEADER_BYTES)
                       .value &
               -8;
        return size > CHUNK_HEADER_BYTES && size < MAX_CHUNK_BYTES ? size - CHUNK_HEADER_BYTES : 0;
}

/* sizes has those of the blocks that were allocated, by address. */
static int add_call(ptd_heap *heap, size_t step, const struct heap_function *function, ptd_map *sizes,
                    ptd_error *err) {
        const ptd_excerpt_step *steps = heap->past->model.excerpt.steps, *after;
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };
        ptd_heap_call *call = PTD_APPEND(heap->calls, heap->n_calls);
        ptd_map_entry *entry;
        int r = call ? ptd_dump_stack(heap->past->model.dump, steps[step].thread, steps[step].id, &stack,
                                      err)
                     : ptd_error_oom(err);

        if (r < 0 || !call)
                return r;
        after = ptd_past_nearest(heap->past, steps[step].thread, stack.frames[0].until_id, PTD_FORWARD);
        *call = (ptd_heap_call){ steps[step].thread, step, after ? (size_t) (after - steps) : SIZE_MAX,
                                 .allocates = function->allocates, .fills = function->fills };
        if (function->size != NONE) {
                call->allocated = register_at(heap, call, call->end_step, PTD_RAX);
                call->allocated_bytes =
                        register_at(heap, call, step, function->size).value *
                        (function->count == NONE ? 1 : register_at(heap, call, step, function->count).value);
        }

        call->freed = register_at(heap, call, step, function->freed);
        call->frees = call->freed.value != 0 &&
                      (!call->allocates ||
                       (call->allocated.value != 0 && call->allocated.value != call->freed.value));
        if (call->frees) {
                entry = ptd_map_find(sizes, call->freed.value);
                call->freed_bytes = entry && entry->number ? entry->number : chunk_bytes(heap, call);
                ptd_map_remove(sizes, call->freed.value);
        }
        if (call->allocated.value == 0)
                return 0;
        entry = ptd_map_ensure(sizes, call->allocated.value);
        if (!entry)
                return ptd_error_oom(err);
        entry->number = call->allocated_bytes;
        return 0;
}

int ptd_heap_init(ptd_heap *heap, ptd_past *past, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map known = { 0 }, sizes = { 0 };
        const ptd_excerpt *excerpt = &past->model.excerpt;
        int r = 0;

        *heap = (ptd_heap){ .past = past };
        for (size_t step = excerpt->first; r == 0 && step < excerpt->n_steps; step++) {
                size_t n_known = known.count;
                ptd_map_entry *entry;

                if (excerpt->steps[step].kind != PTD_EXCERPT_INSTRUCTION)
                        continue;
                entry = ptd_map_ensure(&known, excerpt->steps[step].address);
                if (!entry)
                        return ptd_error_oom(err);
                if (known.count > n_known)
                        entry->number = identify(past, step);
                if (entry->number != 0)
                        r = add_call(heap, step, &functions[entry->number - 1], &sizes, err);
        }
        return r;
}

static size_t count_before(const ptd_heap *heap, size_t step) {
        return PTD_BISECT(i, 0, heap->n_calls, heap->calls[i].step < step);
}

const ptd_heap_call *ptd_heap_call_at(const ptd_heap *heap, size_t thread, size_t step) {
        size_t n_ended = 0;

        /* They nest only as operator new and realloc() call the others. */
        for (size_t i = count_before(heap, step + 1); i-- > 0 && n_ended < 4;) {
                if (heap->calls[i].thread != thread)
                        continue;
                if (heap->calls[i].end_step > step)
                        return &heap->calls[i];
                n_ended++;
        }
        return NULL;
}

static bool covers(ptd_value start, uint64_t size, uint64_t address) {
        return start.value != 0 && address - start.value < PTD_MAX(size, 1);
}

const ptd_heap_call *ptd_heap_allocation(const ptd_heap *heap, size_t step, uint64_t address) {
        for (size_t i = count_before(heap, step); i-- > 0;) {
                const ptd_heap_call *call = &heap->calls[i];

                if (call->end_step <= step && covers(call->allocated, call->allocated_bytes, address))
                        return call;
                if (call->frees && covers(call->freed, call->freed_bytes, address))
                        break;
        }
        return NULL;
}

/* Whether a pointer is a copy of one that led into the block before that call freed it. */
static bool existed_before(const ptd_heap *heap, ptd_holder pointer, const ptd_heap_call *call) {
        for (size_t n_hops = 0; n_hops < MAX_HOPS; n_hops++) {
                ptd_hop hop = ptd_flow_back(heap->past, &pointer);
                const ptd_heap_call *inside;

                if (hop.kind == PTD_HOP_OLDER || (hop.kind <= PTD_HOP_KERNEL && hop.step < call->step))
                        return covers(call->freed, call->freed_bytes,
                                      ptd_holder_value(heap->past, &pointer).value);
                if (hop.kind > PTD_HOP_COMPUTED)
                        return false;
                inside = ptd_heap_call_at(heap, hop.source.thread, hop.step);
                /* An allocator also saves and restores its caller's registers. */
                if (inside && !hop.stack_operation &&
                    (pointer.number == PTD_RAX || pointer.number == PTD_IN_MEMORY))
                        return false;
                pointer = hop.source;
        }
        return false;
}

const ptd_heap_call *ptd_heap_earlier_free(const ptd_heap *heap, const ptd_holder *pointer,
                                           uint64_t address) {
        ptd_value start = ptd_holder_value(heap->past, pointer);
        bool reused = false;

        for (size_t i = count_before(heap, pointer->step); i-- > 0;) {
                const ptd_heap_call *call = &heap->calls[i];

                if (call->frees && call->end_step <= pointer->step &&
                    (covers(call->freed, call->freed_bytes, address) ||
                     (call->freed_bytes == 0 && call->freed.value == start.value)))
                        return !reused || existed_before(heap, *pointer, call) ? call : NULL;
                reused |= call->allocates &&
                          (call->allocated.grade == PTD_UNKNOWN ||
                           covers(call->allocated, call->allocated_bytes ?: MAX_CHUNK_BYTES, address));
        }
        return NULL;
}
