/* The lines of a call tree, as text or as one JSON object each. There may be millions. */
#pragma once

#include "ctl/analysis/subject.h"
#include "lib/analysis/waits/wait.h"

#define CTL_TREE_BUFFER_SIZE 65536
#define CTL_TREE_MAX_CAUSES 16

/* A function's name, ready to be copied out. */
typedef struct ctl_tree_name {
        char *text;
        uint32_t length;
        bool is_made_up; /* the function has no symbol */
} ctl_tree_name;

typedef struct ctl_tree_gaps {
        const char *cause;
        uint64_t unlisted;
} ctl_tree_gaps;

typedef struct ctl_tree {
        const ctl_subject *subject;
        ptd_thread *thread;
        ptd_event_mark event;
        bool event_shown;
        bool thread_shown;
        bool any_shown;
        ctl_tree_gaps gaps[CTL_TREE_MAX_CAUSES]; /* of the thread */
        size_t n_causes;
        const ctl_tree_gaps *last_line; /* if that was a gap */

        ctl_tree_name *names; /* by function id */
        size_t n_names;
        char zero_padded[1000][4], blank_padded[1000][4]; /* the numbers below 1,000 */
        ptd_json *json;
        char buffer[CTL_TREE_BUFFER_SIZE];
        size_t used;
} ctl_tree;

void ctl_tree_init(ctl_tree *tree, const ctl_subject *subject);
void ctl_tree_clear(ctl_tree *tree);

/* The thread gets a heading with its first line. */
int ctl_tree_begin_thread(ctl_tree *tree, ptd_thread *thread, ptd_error *err);
/* For any event but a LEAVE or a block. These return a negative errno. */
int ctl_tree_print(ctl_tree *tree, const ptd_call_event *event, uint32_t depth);
/* Only for text, after the line of the block's caller. */
int ctl_tree_print_block(ctl_tree *tree, const ptd_call_block *block);
/* Says how many of the thread's gaps had no line of their own. */
int ctl_tree_end_thread(ctl_tree *tree);
int ctl_tree_flush(ctl_tree *tree);

/* For the tree's own files. */
bool ctl_tree_is_after_event(const ctl_tree *tree, const ptd_call_event *event);
bool ctl_tree_explain_wait(const ctl_tree *tree, const ptd_call_event *event, ptd_wait *ret);
int ctl_tree_json_heading(ctl_tree *tree);
int ctl_tree_print_json(ctl_tree *tree, const ptd_call_event *event, uint32_t depth);
