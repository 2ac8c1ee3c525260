/* Every call in a thread's history, so that the stack can be looked up at any instruction. It takes 32 bytes
 * for each call. */
#pragma once

#include "lib/analysis/stack/analysis.h"

typedef struct ptd_tree_frame {
        /* Where it goes on: a return address, or the instruction that a signal interrupted. The innermost
         * frame has none. */
        uint64_t address;
        bool interrupted;
        bool handler;    /* a signal put it there */
        bool trampoline; /* the handler has returned, and the way back to the kernel is running */
        /* The items that ran in it have ids in [from_id, until_id); 0 and PTD_NO_ITEM if that is unknown. */
        uint64_t from_id, until_id;
        /* Its canonical frame address, if it is one of those that were unwound from an image; or 0. */
        uint64_t frame_address;
} ptd_tree_frame;

/* Innermost first. */
typedef struct ptd_tree_stack {
        ptd_tree_frame *frames;
        size_t n_frames;
} ptd_tree_stack;

static inline void ptd_tree_stack_clear(ptd_tree_stack *stack) {
        free(stack->frames);
        *stack = (ptd_tree_stack){ 0 };
}

/* A zeroed one is empty. */
typedef struct ptd_call_tree {
        ptd_analysis *analysis;
        ptd_thread *thread;
        struct ptd_tree_call *calls; /* in the order of their starts */
        size_t n_calls;
        struct ptd_tree_exit *exits; /* from the outermost known frame */
        size_t n_exits;
        uint64_t first_id; /* of what was read; 0 if that is the whole history */

        /* The stack of an image, and how it lines up with the stack at that time. */
        ptd_tree_stack unwound;
        uint64_t unwound_id;
        size_t unwound_exit; /* the end of the stretch that it lies in */
        size_t first_older;  /* of the frames that the history never saw */
} ptd_call_tree;

/* Reads the history from a time on, or with 0 all of it. */
int ptd_call_tree_build(ptd_call_tree *tree, ptd_analysis *analysis, ptd_thread *thread, uint64_t from_ns,
                        ptd_error *err);
/* Whether reading more of the history would add no caller to the stack at an instruction. */
bool ptd_call_tree_suffices(const ptd_call_tree *tree, uint64_t id);
void ptd_call_tree_clear(ptd_call_tree *tree);

/* Unwinds an image of the stack. time_ns chooses the mappings. */
int ptd_call_tree_add_image(ptd_call_tree *tree, const ptd_stack_image *image, uint64_t time_ns);
/* Says that the image is from just before an item, so that it supplies the callers that are older than the
 * history. */
int ptd_call_tree_join_image(ptd_call_tree *tree, uint64_t id);
/* The image's own stack if it is at that address, and else one frame. */
int ptd_call_tree_image_stack(const ptd_call_tree *tree, uint64_t address, ptd_tree_stack *ret);

/* The stack just before an instruction, or with PTD_NO_ITEM at the end. It has at least one frame. */
int ptd_call_tree_stack(ptd_call_tree *tree, uint64_t id, ptd_tree_stack *ret);
