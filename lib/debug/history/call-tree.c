#include "lib/debug/history/call-tree.h"

#include "lib/analysis/stack/walk.h"
#include "lib/base/bisect.h"
#include "lib/debug/history/items.h"
#include "lib/symbols/unwinder.h"

#define NO_PARENT UINT32_MAX

typedef struct ptd_tree_call {
        uint64_t from_id, until_id;
        uint64_t return_address;
        uint32_t parent;
        bool handler, trampoline;
} ptd_tree_call;

/* A return to a caller that had not been seen before, or else the end of a stretch. */
typedef struct ptd_tree_exit {
        uint64_t from_id; /* of what runs afterwards */
        bool reveals;
        uint64_t address; /* 0 until it has been looked up */
} ptd_tree_exit;

typedef struct tree_builder {
        ptd_call_tree *tree;
        uint32_t top;
        uint64_t break_id; /* of the item that ended the last stretch */
        bool stretch_begins;
} tree_builder;

void ptd_call_tree_clear(ptd_call_tree *tree) {
        free(tree->calls);
        free(tree->exits);
        ptd_tree_stack_clear(&tree->unwound);
        *tree = (ptd_call_tree){ 0 };
}

static int add_exit(ptd_call_tree *tree, uint64_t from_id, bool reveals) {
        ptd_tree_exit *exit = PTD_APPEND(tree->exits, tree->n_exits);

        if (!exit)
                return -ENOMEM;
        *exit = (ptd_tree_exit){ from_id, reveals, 0 };
        return 0;
}

static int add_call(tree_builder *b, const ptd_frame *frame, uint64_t from_id) {
        ptd_tree_call *call =
                b->tree->n_calls < NO_PARENT ? PTD_APPEND(b->tree->calls, b->tree->n_calls) : NULL;

        if (!call)
                return -ENOMEM;
        *call = (ptd_tree_call){ from_id, PTD_NO_ITEM,    frame->return_address,
                                 b->top,  frame->handler, frame->sigreturn };
        b->top = b->tree->n_calls - 1;
        return 0;
}

/* A call or return changes the stack for the items after it. What the kernel did to the stack is noticed
 * only at the instruction that it already holds for. */
static int take_step(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        tree_builder *b = userdata;
        bool by_kernel = ptd_walk_follower(stack)->stopped;
        uint64_t from_id = stack->now.id + !by_kernel;

        b->tree->first_id = PTD_MIN(b->tree->first_id, stack->now.id);
        switch (step->kind) {
        case PTD_STEP_STRETCH:
                b->stretch_begins = stack->now.id != b->break_id;
                /* Until now the last stretch may have been the end, whose frames stay open. */
                for (; b->top != NO_PARENT; b->top = b->tree->calls[b->top].parent)
                        b->tree->calls[b->top].until_id = stack->now.id + !b->stretch_begins;
                return b->tree->n_calls > 0 ? add_exit(b->tree, stack->now.id + !b->stretch_begins, false)
                                            : 0;
        case PTD_STEP_BREAK:
                b->break_id = stack->now.id;
                b->stretch_begins = true;
                return 0;
        case PTD_STEP_REVEAL:
                return add_exit(b->tree, from_id, !by_kernel) ?: add_call(b, ptd_stack_top(stack), from_id);
        case PTD_STEP_ENTER:
                return add_call(b, ptd_stack_top(stack),
                                PTD_EXCHANGE(b->stretch_begins, false) ? stack->now.id : from_id);
        case PTD_STEP_LEAVE:
                if (b->top != NO_PARENT && !b->stretch_begins) {
                        b->tree->calls[b->top].until_id = from_id;
                        b->top = b->tree->calls[b->top].parent;
                }
                return 0;
        default:
                return 0;
        }
}

int ptd_call_tree_build(ptd_call_tree *tree, ptd_analysis *analysis, ptd_thread *thread, uint64_t from_ns,
                        ptd_error *err) {
        tree_builder b = { tree, NO_PARENT, PTD_NO_ITEM, false };
        ptd_walk_options options = {
                .from_ns = from_ns, .keep_stubs = true, .fn = take_step, .userdata = &b
        };

        *tree = (ptd_call_tree){ .analysis = analysis,
                                 .thread = thread,
                                 .first_id = from_ns != 0 ? PTD_NO_ITEM : 0 };
        return ptd_trace_is_sampled(analysis->trace) ? 0 : ptd_walk(analysis, thread, &options, err);
}

/* The image supplies the older callers, as far back as the stretch that it was joined to. */
bool ptd_call_tree_suffices(const ptd_call_tree *tree, uint64_t id) {
        size_t k = PTD_BISECT(i, 0, tree->n_exits, tree->exits[i].from_id <= id);

        while (k < tree->n_exits && tree->exits[k].reveals)
                k++;
        return tree->first_id == 0 ||
               (id > tree->first_id && tree->first_older > 0 && k == tree->unwound_exit);
}

static int add_frame(ptd_tree_stack *stack, ptd_tree_frame frame) {
        if (!PTD_APPEND(stack->frames, stack->n_frames))
                return -ENOMEM;
        stack->frames[stack->n_frames - 1] = frame;
        return 0;
}

static int add_seen_frames(const ptd_call_tree *tree, uint64_t id, ptd_tree_stack *stack) {
        size_t after = PTD_BISECT(i, 0, tree->n_calls, tree->calls[i].from_id <= id);
        ptd_tree_frame frame = { .until_id = PTD_NO_ITEM };

        for (uint32_t at = after - 1; at != NO_PARENT; at = tree->calls[at].parent) {
                const ptd_tree_call *call = &tree->calls[at];

                if (call->until_id <= id && call->until_id != PTD_NO_ITEM)
                        continue;
                frame.from_id = call->from_id;
                frame.until_id = call->until_id;
                frame.handler = call->handler;
                frame.trampoline = call->trampoline;
                if (add_frame(stack, frame) < 0)
                        return -ENOMEM;
                frame.address = call->return_address;
                frame.interrupted = call->handler;
        }
        return stack->n_frames > 0 ? 0 : add_frame(stack, frame);
}

/* Returns the number of the exit that ends the stretch. */
static int64_t add_revealed_frames(ptd_call_tree *tree, uint64_t id, ptd_tree_stack *stack) {
        size_t k = PTD_BISECT(i, 0, tree->n_exits, tree->exits[i].from_id <= id);

        for (; k < tree->n_exits && tree->exits[k].reveals; k++) {
                ptd_tree_exit *exit = &tree->exits[k];
                ptd_item item = { .target = exit->address };
                int r = exit->address == 0 ? ptd_thread_item(tree->thread, exit->from_id - 1, &item) : 0;

                exit->address = item.target;
                stack->frames[stack->n_frames - 1].until_id = exit->from_id;
                if (r >= 0)
                        r = add_frame(stack, (ptd_tree_frame){ exit->address, .until_id = PTD_NO_ITEM });
                if (r < 0)
                        return r;
        }
        return (int64_t) k;
}

static int add_unwound_callers(const ptd_call_tree *tree, size_t first, ptd_tree_stack *stack) {
        for (size_t k = first; k < tree->unwound.n_frames; k++) {
                stack->frames[stack->n_frames - 1].handler |= tree->unwound.frames[k].interrupted;
                if (add_frame(stack, tree->unwound.frames[k]) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Frames are counted from the outermost, as far in as they were open when the image was taken. */
static int add_unwound_frames(const ptd_call_tree *tree, ptd_tree_stack *stack) {
        for (size_t i = stack->n_frames, k = tree->first_older; i-- > 0 && k-- > 0;) {
                ptd_tree_frame *frame = &stack->frames[i];

                if (frame->from_id > tree->unwound_id ||
                    (frame->until_id <= tree->unwound_id && frame->until_id != PTD_NO_ITEM) ||
                    (i + 1 < stack->n_frames && frame[1].address != tree->unwound.frames[k + 1].address))
                        break;
                frame->frame_address = tree->unwound.frames[k].frame_address;
        }
        return add_unwound_callers(tree, tree->first_older, stack);
}

int ptd_call_tree_stack(ptd_call_tree *tree, uint64_t id, ptd_tree_stack *ret) {
        int64_t exit;

        ret->n_frames = 0;
        exit = add_seen_frames(tree, id, ret) ?: add_revealed_frames(tree, id, ret);
        if (exit < 0)
                return (int) exit;
        return tree->first_older > 0 && (size_t) exit == tree->unwound_exit ? add_unwound_frames(tree, ret)
                                                                            : 0;
}

int ptd_call_tree_add_image(ptd_call_tree *tree, const ptd_stack_image *image, uint64_t time_ns) {
        ptd_tree_stack *stack = &tree->unwound;
        bool after_frame = false;
        ptd_unwinder u;

        ptd_unwinder_begin(&u, tree->analysis->symbols, ptd_thread_process(tree->thread), time_ns, image);
        do {
                if (after_frame)
                        stack->frames[stack->n_frames - 1].frame_address =
                                u.registers.values[PTD_REGISTER_SP];
                after_frame = !u.trampoline || u.depth == 0;
                if (after_frame &&
                    add_frame(stack, (ptd_tree_frame){ u.registers.values[PTD_REGISTER_IP], u.interrupted,
                                                       .until_id = PTD_NO_ITEM }) < 0)
                        return -ENOMEM;
        } while (ptd_unwinder_next(&u));
        return 0;
}

int ptd_call_tree_image_stack(const ptd_call_tree *tree, uint64_t address, ptd_tree_stack *ret) {
        const ptd_tree_stack *unwound = &tree->unwound;

        ret->n_frames = 0;
        if (add_frame(ret, (ptd_tree_frame){ .until_id = PTD_NO_ITEM }) < 0)
                return -ENOMEM;
        if (unwound->n_frames == 0 || unwound->frames[0].address != address)
                return 0;
        ret->frames[0].frame_address = unwound->frames[0].frame_address;
        return add_unwound_callers(tree, 1, ret);
}

int ptd_call_tree_join_image(ptd_call_tree *tree, uint64_t id) {
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack seen = { 0 };
        int64_t exit = add_seen_frames(tree, id, &seen) ?: add_revealed_frames(tree, id, &seen);

        if (exit < 0)
                return (int) exit;

        /* Where the two disagree, as on a smashed stack, the image is not used. */
        if (tree->unwound.n_frames < seen.n_frames)
                return 0;
        for (size_t i = 1; i < seen.n_frames; i++)
                if (seen.frames[i].address != tree->unwound.frames[i].address)
                        return 0;
        tree->unwound_id = id;
        tree->unwound_exit = exit;
        tree->first_older = seen.n_frames;
        return 0;
}
