/* gdb finds a thread's callers only by unwinding its stack, and tells frames apart by their addresses. The
 * trace knows the callers even where nothing of the stack is known. So the return addresses, and the stack
 * and frame pointers that lead to them, are put where the unwind tables make gdb look.
 *
 * A frame whose address is not known gets a stand-in, in a range that the process does not use. It depends
 * only on the frame's callers, so it stays the same while gdb steps. */
#include "lib/debug/gdb/target.h"
#include "lib/debug/history/frame-rule.h"
#include "lib/symbols/call-site.h"

#define STAND_IN_TOP UINT64_C(0xfacade0000000000)
/* For those that must lie below a true frame. Linux maps nothing there unless it is asked to. */
#define LOW_STAND_IN_TOP UINT64_C(0xfacade00000)
#define STAND_IN_BYTES (UINT64_C(1) << 36)
/* For a frame whose size the tables do not give. It has room for a signal's context. */
#define STAND_IN_FRAME_BYTES 1024
#define STAND_IN_BASE_DISTANCE 64
#define MAX_FRAMES 65536

typedef struct laid_frame {
        ptd_tree_frame tree;
        ptd_frame_rule rule;
        uint64_t address; /* the canonical frame address; 0 until it is chosen */
} laid_frame;

typedef struct frame_layout {
        ptd_gdb_target *target;
        size_t thread;
        uint64_t id;
        laid_frame *frames; /* innermost first */
        size_t n_frames;
} frame_layout;

static void frame_layout_clear(frame_layout *l) {
        free(l->frames);
}

bool ptd_is_stand_in(uint64_t address) {
        return STAND_IN_TOP - address < STAND_IN_BYTES || LOW_STAND_IN_TOP - address < STAND_IN_BYTES;
}

static bool has_fixed_size(const ptd_frame_rule *rule) {
        return rule->base == PTD_REGISTER_SP && !rule->indirect;
}

static void rule_at(const frame_layout *l, uint64_t address, ptd_frame_rule *ret) {
        ptd_frame_rule_at(l->target->debuggee->analysis->symbols, l->target->debuggee->process, address,
                          ret);
}

/* Where handlers return to in the C library. */
static uint64_t find_trampoline(const frame_layout *l) {
        const ptd_image *image = &l->target->debuggee->image;

        PTD_FOREACH(loaded, image->files, image->n_files)
                PTD_FOREACH(segment, loaded->segments, loaded->n_segments) {
                        uint64_t start = loaded->bias + segment->p_vaddr;
                        size_t size = 0;
                        const uint8_t *bytes = segment->p_type == PT_LOAD && segment->p_flags & PF_X
                                                       ? ptd_loaded_file_constants(loaded, start, &size)
                                                       : NULL;
                        const uint8_t *found =
                                bytes ? memmem(bytes, size, ptd_sigreturn_code, sizeof(ptd_sigreturn_code))
                                      : NULL;
                        ptd_frame_rule rule = { 0 };

                        if (found)
                                rule_at(l, start + (found - bytes), &rule);
                        if (rule.signal)
                                return start + (found - bytes);
                }
        return 0;
}

static int add_frame(frame_layout *l, ptd_tree_frame tree) {
        laid_frame *frame = PTD_APPEND(l->frames, l->n_frames);

        if (!frame)
                return -ENOMEM;
        frame->tree = tree;
        /* gdb takes a return address for the last byte of the call, except above a signal's frame. */
        rule_at(l, tree.address - !(frame == l->frames || frame[-1].rule.signal), &frame->rule);
        return 0;
}

static int add_frames(frame_layout *l, const ptd_tree_stack *stack) {
        ptd_gdb_target *target = l->target;
        int r = 0;

        for (size_t i = 0; r == 0 && i < PTD_MIN(stack->n_frames, MAX_FRAMES); i++) {
                const ptd_tree_frame *frame = &stack->frames[i];

                r = add_frame(l, *frame);
                if (r < 0 || !frame->handler || frame->trampoline)
                        continue;
                target->trampoline = target->trampoline ?: find_trampoline(l);
                if (target->trampoline != 0)
                        r = add_frame(l, (ptd_tree_frame){ target->trampoline, .until_id = PTD_NO_ITEM });
        }
        return r;
}

/* The address of the frame that an instruction ran in, from the registers then; or 0. */
static uint64_t address_at(const frame_layout *l, uint64_t id, const ptd_frame_rule *rule) {
        uint64_t base;

        return !rule->indirect && ptd_gdb_target_register(l->target, l->thread, id, rule->base, &base)
                       ? base + rule->offset
                       : 0;
}

/* The same for the first or the last instruction that ran in a frame. */
static uint64_t address_at_edge(const frame_layout *l, uint64_t id, ptd_direction inward) {
        const ptd_excerpt_step *step =
                l->target->past ? ptd_past_nearest(l->target->past, l->thread, id, inward) : NULL;
        ptd_frame_rule rule;

        if (!step)
                return 0;
        rule_at(l, step->address, &rule);
        return address_at(l, step->id, &rule);
}

static uint64_t true_address(const frame_layout *l, const laid_frame *frame) {
        const ptd_gdb_target *target = l->target;
        const ptd_tree_frame *tree = &frame->tree;
        uint64_t address = 0;

        if (frame == l->frames)
                address = address_at(l, l->id, &frame->rule);
        else if (has_fixed_size(&frame->rule) && frame[-1].address != 0)
                address = frame[-1].address + frame->rule.offset;

        if (address == 0 && tree->from_id != 0)
                address = address_at_edge(l, tree->from_id, PTD_FORWARD);
        if (address == 0 && tree->until_id != PTD_NO_ITEM)
                address = address_at_edge(l, tree->until_id, PTD_BACKWARD);
        if (address == 0 && target->dump && target->dump->threads[l->thread].grade >= target->least)
                address = tree->frame_address;
        return address;
}

/* gdb stops unwinding at a frame that lies below its callee. So only the innermost run of true addresses is
 * kept, with low stand-ins inside it and high ones outside. */
static void choose_addresses(frame_layout *l) {
        size_t first_true = 0, end_true;
        uint64_t depth = 0;

        PTD_FOREACH(frame, l->frames, l->n_frames)
                frame->address = true_address(l, frame);
        for (size_t i = l->n_frames - 1; i > 0; i--)
                if (l->frames[i - 1].address == 0 && l->frames[i].address != 0 &&
                    has_fixed_size(&l->frames[i].rule))
                        l->frames[i - 1].address = l->frames[i].address - l->frames[i].rule.offset;

        while (first_true < l->n_frames && l->frames[first_true].address == 0)
                first_true++;
        for (end_true = first_true; end_true < l->n_frames && l->frames[end_true].address != 0;)
                end_true++;

        for (size_t i = l->n_frames; i-- > 0;) {
                if (i >= end_true || first_true == l->n_frames)
                        l->frames[i].address = STAND_IN_TOP - depth;
                else if (i < first_true)
                        l->frames[i].address = LOW_STAND_IN_TOP - depth;
                depth += has_fixed_size(&l->frames[i].rule) ? (uint64_t) l->frames[i].rule.offset
                                                            : STAND_IN_FRAME_BYTES;
        }
}

static int put_word(ptd_frame_overlay *overlay, uint64_t address, uint64_t value) {
        ptd_map_entry *entry = ptd_map_ensure(&overlay->words, address);

        if (!entry)
                return -ENOMEM;
        entry->number = value;
        return 0;
}

/* homes has, for each register, the address where an inner frame saved it; 0 while it is in the register. */
static int put_register(ptd_frame_overlay *overlay, const uint64_t *homes, unsigned number, uint64_t value) {
        if (homes[number] != 0)
                return put_word(overlay, homes[number], value);
        ptd_registers_set(&overlay->registers, number, value);
        return 0;
}

/* What a register that the frame's rule builds on must hold. */
static uint64_t base_of(const frame_layout *l, const laid_frame *frame, const uint64_t *homes,
                        unsigned number) {
        const ptd_frame_rule *rule = &frame->rule;
        uint64_t base = 0;

        if (!rule->indirect && number == rule->base)
                return frame->address - rule->offset;
        if (number == PTD_REGISTER_SP && frame > l->frames)
                return frame[-1].address;
        if (ptd_is_stand_in(frame->address))
                return frame->address - (rule->signal ? STAND_IN_FRAME_BYTES : STAND_IN_BASE_DISTANCE);
        if (homes[number] != 0 ? ptd_gdb_target_memory(l->target, homes[number], sizeof(base), &base)
                               : ptd_gdb_target_register(l->target, l->thread, l->id, number, &base))
                return base;
        /* Only a signal's frame, and a function that has realigned its stack, come to this. */
        return LOW_STAND_IN_TOP - STAND_IN_BYTES / 2 - (frame - l->frames) * STAND_IN_FRAME_BYTES;
}

/* Returns 1 if gdb can go on to the caller. */
static int fill_frame(const frame_layout *l, const laid_frame *frame, uint64_t *homes,
                      ptd_frame_overlay *overlay) {
        const ptd_frame_rule *rule = &frame->rule;
        uint64_t bases[PTD_REGISTERS] = { 0 };
        uint32_t needed = 1U << rule->base;
        int r = put_register(overlay, homes, PTD_REGISTER_IP, frame->tree.address);

        PTD_FOREACH(saved, rule->saved, PTD_REGISTERS)
                if (saved->saved && saved->base != PTD_FROM_FRAME_ADDRESS)
                        needed |= 1U << saved->base;
        for (unsigned number = 0; r == 0 && number < PTD_REGISTERS; number++) {
                if (!(needed >> number & 1))
                        continue;
                bases[number] = base_of(l, frame, homes, number);
                if (number != PTD_REGISTER_SP || frame == l->frames)
                        r = put_register(overlay, homes, number, bases[number]);
        }
        if (r == 0 && rule->indirect)
                r = put_word(overlay, bases[rule->base] + rule->offset, frame->address);

        for (unsigned number = 0; number < PTD_REGISTERS; number++) {
                const ptd_saved_register *saved = &rule->saved[number];

                if (saved->saved)
                        homes[number] = (saved->base == PTD_FROM_FRAME_ADDRESS ? frame->address
                                                                               : bases[saved->base]) +
                                        saved->offset;
        }
        return r ?: rule->saved[PTD_REGISTER_IP].saved;
}

static int fill_overlay(const frame_layout *l, ptd_frame_overlay *overlay) {
        uint64_t homes[PTD_REGISTERS] = { 0 };
        int r = 1;

        for (size_t i = 0; r > 0 && i < l->n_frames; i++)
                r = fill_frame(l, &l->frames[i], homes, overlay);
        return r;
}

int ptd_gdb_target_lay_out_frames(ptd_gdb_target *target, size_t thread, ptd_error *err) {
        PTD_AUTO(frame_layout_clear) frame_layout l = { target, .thread = thread };
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };
        ptd_frame_overlay *overlay = &target->overlay;
        ptd_position position;
        int r;

        if (overlay->ready && overlay->thread == thread)
                return 0;
        ptd_map_clear(&overlay->words);
        *overlay = (ptd_frame_overlay){ .ready = true, .thread = thread };

        r = ptd_replay_position(&target->replay, thread, &position);
        if (r < 0 || position.lost)
                return r < 0 ? ptd_cursor_failure(err, r) : 0;
        l.id = position.item.id;
        r = target->dump ? ptd_dump_stack(target->dump, thread, l.id, &stack, err)
                         : ptd_debuggee_stack(target->debuggee, thread, l.id, &stack, err);
        if (r < 0)
                return r;

        stack.frames[0].address = position.item.address;
        if (add_frames(&l, &stack) < 0 || l.n_frames == 0)
                return ptd_error_oom(err);
        choose_addresses(&l);
        return fill_overlay(&l, overlay) < 0 ? ptd_error_oom(err) : 0;
}
