/* Runs the code with symbolic stack and frame pointers: from its function's start to the place or, failing
 * that, from the place to a return. Compilers give an instruction the same frame on every path, so one path
 * is enough. But what follows a call that never returns is no path, so the one with the fewest calls counts.
 */
#include "lib/symbols/frame-layout.h"

#include "lib/symbols/disassemble.h"
#include "lib/symbols/module.h"

#define WORD 8
/* The psABI has the stack pointer so aligned at a call. */
#define CALL_ALIGNMENT 16
#define MAX_INSTRUCTIONS 4096
/* For all places of a module. Real ones take some hundreds each. */
#define MAX_MODULE_INSTRUCTIONS (32 << 20)
#define MAX_OPEN_PATHS 128
#define MAX_FRAME_BYTES (1 << 30)

/* A register's value at the start of the walk, plus an offset. Zeroed, it is unknown. */
typedef struct value {
        ZydisRegister origin;
        int64_t offset;
} value;

typedef struct pointers {
        value sp, bp, bp_loaded_from;
} pointers;

typedef struct code_path {
        uint64_t at; /* in the file */
        pointers now;
        pointers highest;   /* when the stack pointer first was. A tail call's callee leaves them so. */
        value bp_stored_at; /* the value that it had at the start */
        value call_sp;      /* at the first call */
} code_path;

typedef struct path_list {
        code_path items[MAX_OPEN_PATHS];
        size_t count;
} path_list;

typedef struct walk {
        const ptd_location *place;
        bool to_return;      /* or else to the place */
        uint64_t start, end; /* in the file; no instruction runs on past the end */
        path_list open, after_calls;
        ptd_map seen; /* the stack pointer's offset, by file offset */
} walk;

static const value first_sp = { ZYDIS_REGISTER_RSP, 0 }, first_bp = { ZYDIS_REGISTER_RBP, 0 };
static const ptd_frame_layout unknown_layout = { PTD_FRAME_UNKNOWN, PTD_FRAME_UNKNOWN, PTD_FRAME_UNKNOWN,
                                                 false };

static value plus(value v, int64_t offset) {
        return (value){ v.origin, v.offset + offset };
}

static int32_t distance(value from, value to) {
        int64_t bytes = to.offset - from.offset;

        return from.origin && from.origin == to.origin && llabs(bytes) < MAX_FRAME_BYTES ? (int32_t) bytes
                                                                                         : PTD_FRAME_UNKNOWN;
}

static bool is_same(value a, value b) {
        return distance(a, b) == 0;
}

static value value_of(const code_path *p, ZydisRegister which) {
        return which == ZYDIS_REGISTER_RSP ? p->now.sp : which == ZYDIS_REGISTER_RBP ? p->now.bp : (value){};
}

static value address_of(const code_path *p, const ZydisDecodedOperand *operand) {
        return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE
                       ? plus(value_of(p, operand->mem.base), operand->mem.disp.value)
                       : (value){};
}

static ZydisRegister register_of(const ZydisDecodedOperand *operand) {
        return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? operand->reg.value : ZYDIS_REGISTER_NONE;
}

static void set(code_path *p, ZydisRegister which, value v) {
        if (which == ZYDIS_REGISTER_RSP) {
                p->now.sp = v;
        } else if (which == ZYDIS_REGISTER_RBP) {
                p->now.bp = v;
                p->now.bp_loaded_from = (value){};
        }
}

static void load(code_path *p, ZydisRegister which, value address) {
        set(p, which, is_same(address, p->bp_stored_at) ? first_bp : (value){});
        if (which == ZYDIS_REGISTER_RBP)
                p->now.bp_loaded_from = address;
}

static void store(code_path *p, ZydisRegister which, value address) {
        if (is_same(value_of(p, which), first_bp) && !p->bp_stored_at.origin)
                p->bp_stored_at = address;
}

static void pop(code_path *p, ZydisRegister which) {
        p->now.sp.offset += WORD;
        load(p, which, plus(p->now.sp, -WORD));
}

/* False for an instruction that it does not know. */
static bool run_known(code_path *p, const ptd_decoded *d) {
        const ZydisDecodedOperand *to = &d->operands[0], *from = &d->operands[1];
        ZydisMnemonic mnemonic = d->instruction.mnemonic;

        if (d->instruction.operand_width != 64)
                return false;
        switch (mnemonic) {
        case ZYDIS_MNEMONIC_PUSH:
        case ZYDIS_MNEMONIC_PUSHFQ:
                p->now.sp.offset -= WORD;
                store(p, mnemonic == ZYDIS_MNEMONIC_PUSH ? register_of(to) : ZYDIS_REGISTER_NONE, p->now.sp);
                return true;
        case ZYDIS_MNEMONIC_POP:
        case ZYDIS_MNEMONIC_POPFQ:
                pop(p, mnemonic == ZYDIS_MNEMONIC_POP ? register_of(to) : ZYDIS_REGISTER_NONE);
                return true;
        case ZYDIS_MNEMONIC_LEAVE:
                p->now.sp = p->now.bp;
                pop(p, ZYDIS_REGISTER_RBP);
                return true;
        case ZYDIS_MNEMONIC_LEA:
                set(p, register_of(to), address_of(p, from));
                return true;
        case ZYDIS_MNEMONIC_ADD:
        case ZYDIS_MNEMONIC_SUB:
                if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                        return false;
                set(p, register_of(to),
                    plus(value_of(p, register_of(to)),
                         mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s));
                return true;
        case ZYDIS_MNEMONIC_MOV:
                if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
                        store(p, register_of(from), address_of(p, to));
                else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
                        load(p, register_of(to), address_of(p, from));
                else
                        set(p, register_of(to), value_of(p, register_of(from)));
                return true;
        default:
                return false;
        }
}

static void run(code_path *p, const ptd_decoded *d) {
        if (run_known(p, d))
                return;
        PTD_FOREACH(operand, d->operands, d->instruction.operand_count)
                if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                        set(p,
                            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                                             register_of(operand)),
                            (value){});
}

static void add_path(path_list *list, const code_path *p, uint64_t at) {
        if (list->count == MAX_OPEN_PATHS)
                return;
        list->items[list->count] = *p;
        list->items[list->count++].at = at;
}

/* A path that has run on into the next function returns without the word that aligns a call. */
static bool may_return(const code_path *p) {
        int32_t above_call = distance(p->call_sp, p->now.sp);

        return is_same(p->now.sp, p->highest.sp) &&
               (above_call == PTD_FRAME_UNKNOWN || above_call % CALL_ALIGNMENT == WORD);
}

static bool is_goal(const walk *w, const code_path *p, const ptd_decoded *d) {
        const ZydisDecodedOperand *target = &d->operands[0];

        if (!w->to_return)
                return w->place->file_offset - p->at < d->instruction.length;
        /* A jump through the GOT is a tail call. */
        return may_return(p) &&
               (d->instruction.mnemonic == ZYDIS_MNEMONIC_RET ||
                (d->instruction.mnemonic == ZYDIS_MNEMONIC_JMP &&
                 target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_RIP));
}

static void branch(walk *w, code_path *p, uint64_t target) {
        const ptd_map_entry *seen = ptd_map_find(&w->seen, target);

        /* A loop that probes a large frame page by page. */
        if (seen && target < p->at && seen->number != (uint64_t) p->now.sp.offset)
                p->now.sp = (value){};
        else if (w->to_return || (target >= w->start && target < w->end))
                add_path(&w->open, p, target);
}

/* Adds the paths that go on from an instruction. */
static void step(walk *w, code_path p, const ptd_decoded *d) {
        uint64_t next = p.at + d->instruction.length;
        const ZydisDecodedOperand *target = &d->operands[0];
        path_list *list = &w->open;

        switch (d->instruction.meta.category) {
        case ZYDIS_CATEGORY_CALL:
                p.call_sp = p.call_sp.origin ? p.call_sp : p.now.sp;
                list = &w->after_calls;
                break;
        case ZYDIS_CATEGORY_COND_BR:
        case ZYDIS_CATEGORY_UNCOND_BR:
                if (target->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && target->imm.is_relative)
                        branch(w, &p, next + target->imm.value.u);
                if (d->instruction.mnemonic == ZYDIS_MNEMONIC_JMP)
                        return;
                break;
        case ZYDIS_CATEGORY_RET:
        case ZYDIS_CATEGORY_INTERRUPT:
                return;
        default:
                if (d->instruction.mnemonic == ZYDIS_MNEMONIC_HLT ||
                    d->instruction.mnemonic == ZYDIS_MNEMONIC_UD2)
                        return;
                run(&p, d);
                if (p.now.sp.origin &&
                    (p.now.sp.origin != p.highest.sp.origin || p.now.sp.offset > p.highest.sp.offset))
                        p.highest = p.now;
        }
        if (next != w->end)
                add_path(list, &p, next);
}

/* Goes on from the paths that the walk has, and returns the first that reaches its goal. */
static bool find_path(walk *w, code_path *ret) {
        ptd_location at = *w->place;
        ptd_map_entry *seen;
        ptd_decoded d;

        while (w->open.count + w->after_calls.count > 0 && w->seen.count < MAX_INSTRUCTIONS) {
                if (w->open.count == 0)
                        while (w->after_calls.count > 0)
                                w->open.items[w->open.count++] =
                                        w->after_calls.items[--w->after_calls.count];
                *ret = w->open.items[--w->open.count];
                at.file_offset = ret->at;
                if (ptd_map_find(&w->seen, ret->at) || !ptd_location_decode(&at, &d) ||
                    d.instruction.machine_mode != ZYDIS_MACHINE_MODE_LONG_64)
                        continue;
                if (is_goal(w, ret, &d))
                        return true;
                seen = ptd_map_ensure(&w->seen, ret->at);
                if (!seen)
                        break;
                seen->number = ret->now.sp.offset;
                step(w, *ret, &d);
        }
        return false;
}

static bool walk_from(const ptd_location *place, code_path first, bool to_return, code_path *ret) {
        walk w = { .place = place, .to_return = to_return };
        bool found;

        if (place->label) {
                w.start = place->file_offset - place->offset;
                w.end = w.start + (place->end - place->start);
        }
        first.now = first.highest = (pointers){ .sp = first_sp, .bp = first_bp };
        if (first.at != w.end && place->module->n_run_instructions < MAX_MODULE_INSTRUCTIONS)
                add_path(&w.open, &first, first.at);
        found = find_path(&w, ret);
        place->module->n_run_instructions += w.seen.count;
        ptd_map_clear(&w.seen);
        return found;
}

static ptd_frame_layout read_from_start(const ptd_location *location) {
        code_path p;

        /* A part that was split off begins within its function's frame. */
        if (!location->function->symbol || location->label != location->function->name ||
            !walk_from(location, (code_path){ .at = location->file_offset - location->offset }, false, &p))
                return unknown_layout;
        return (ptd_frame_layout){
                .from_sp = p.now.sp.offset <= 0 ? distance(p.now.sp, first_sp) : PTD_FRAME_UNKNOWN,
                /* Elsewhere it points at some variable, on this path. */
                .from_bp =
                        is_same(p.now.bp, p.bp_stored_at) ? distance(p.now.bp, first_sp) : PTD_FRAME_UNKNOWN,
                .saved_bp = distance(first_sp, p.bp_stored_at),
                .keeps_bp = is_same(p.now.bp, first_bp),
        };
}

static ptd_frame_layout read_to_return(const ptd_location *location, bool in_call) {
        code_path p = { .at = location->file_offset + in_call, .call_sp = in_call ? first_sp : (value){} };

        if (!walk_from(location, p, true, &p))
                return unknown_layout;
        return (ptd_frame_layout){
                .from_sp = distance(first_sp, p.now.sp),
                .from_bp = distance(first_bp, p.now.sp),
                .saved_bp = distance(p.now.sp, p.highest.bp_loaded_from),
                .keeps_bp = is_same(p.highest.bp, first_bp),
        };
}

ptd_frame_layout ptd_frame_layout_find(const ptd_location *location, bool in_call) {
        ptd_module *module = location->module;
        ptd_frame_layout *layout;
        ptd_map_entry *entry;

        if (!module || !module->binary.elf ||
            !(entry = ptd_map_ensure(&module->frame_layouts, location->file_offset << 1 | in_call)))
                return unknown_layout;
        if (!entry->pointer && (layout = entry->pointer = malloc(sizeof(*layout)))) {
                *layout = read_from_start(location);
                if (layout->from_sp == PTD_FRAME_UNKNOWN && layout->from_bp == PTD_FRAME_UNKNOWN)
                        *layout = read_to_return(location, in_call);
        }
        return entry->pointer ? *(ptd_frame_layout *) entry->pointer : unknown_layout;
}
