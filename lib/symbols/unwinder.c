#include "lib/symbols/unwinder.h"

#include <ucontext.h>

#include "lib/base/bisect.h"
#include "lib/base/text.h"
#include "lib/symbols/call-site.h"
#include "lib/symbols/frame-layout.h"
#include "lib/symbols/module.h"

#define WORD sizeof(uint64_t)
/* Words of the image that are tried as the return address of a frame whose size varies. */
#define MAX_SEARCHED_WORDS 256
/* Go makes a fault or a preemption look like a call from the instruction that was due. */
#define GO_INTERRUPTIONS " sigpanic asyncPreempt "

static Dwarf_Frame *find_row(const ptd_unwinder *u) {
        ptd_module *module = u->location.module;

        return module ? ptd_cfi_find(&module->cfi, &module->binary, &module->debug, u->location.link_address)
                      : NULL;
}

static void locate(ptd_unwinder *u) {
        Dwarf_Frame *row;

        ptd_symbols_locate(u->symbols, u->process, ptd_unwinder_address(u), u->time_ns, &u->location);
        row = find_row(u);
        u->trampoline = (row && ptd_cfi_is_signal_frame(row)) ||
                        (!u->interrupted && ptd_location_precedes_sigreturn(&u->location));
}

void ptd_unwinder_begin(ptd_unwinder *u, ptd_symbols *symbols, const ptd_process *process, uint64_t time_ns,
                        const ptd_stack_image *image) {
        *u = (ptd_unwinder){ symbols, process, time_ns, image, image->registers, .interrupted = true };
        locate(u);
}

/* names has a blank before and after each. Go's assembly functions end in ".abi0". */
static bool is_go_runtime(const ptd_function *function, const char *names) {
        const char *name = ptd_skip_prefix(function->name, "runtime.");
        char word[32];

        return name && snprintf(word, sizeof(word), " %.*s ", (int) strcspn(name, "."), name) > 0 &&
               (!strchr(name, '.') || strstr(name, ".abi0")) && strstr(names, word);
}

static uint64_t stack_pointer(const ptd_registers *registers) {
        return registers->values[PTD_REGISTER_SP];
}

static bool return_from(const ptd_unwinder *u, uint64_t slot, ptd_registers *caller) {
        uint64_t address;

        ptd_registers_set(caller, PTD_REGISTER_SP, slot + WORD);
        if (!ptd_stack_image_read(u->image, slot, &address))
                return false;
        ptd_registers_set(caller, PTD_REGISTER_IP, address);
        return true;
}

static void load_frame_pointer(const ptd_unwinder *u, uint64_t slot, ptd_registers *caller) {
        uint64_t value;

        caller->known &= ~(1U << PTD_REGISTER_BP);
        if (ptd_stack_image_read(u->image, slot, &value))
                ptd_registers_set(caller, PTD_REGISTER_BP, value);
}

/* Without a table, a word counts as a return address only if it follows a call. Go makes up calls. */
static bool is_caller(const ptd_unwinder *u, const ptd_registers *caller) {
        uint64_t address = caller->values[PTD_REGISTER_IP];
        ptd_call_site site;
        ptd_location to;

        ptd_symbols_locate(u->symbols, u->process, address, u->time_ns, &to);
        return to.file && (!to.file->content.data || is_go_runtime(u->location.function, GO_INTERRUPTIONS) ||
                           is_go_runtime(to.function, " goexit ") ||
                           ptd_call_site_find(u->symbols, u->process, address, u->time_ns, &site));
}

static bool follow_frame_pointer(const ptd_unwinder *u, ptd_registers *caller) {
        uint64_t frame = u->registers.values[PTD_REGISTER_BP];

        *caller = (ptd_registers){ 0 };
        if (!ptd_registers_know(&u->registers, PTD_REGISTER_BP) || !return_from(u, frame + WORD, caller))
                return false;
        load_frame_pointer(u, frame, caller);
        return is_caller(u, caller);
}

/* Where the code keeps no frame pointer, the register is some caller's, and would skip those in between. So
 * it is the last resort. */
static bool follow_code(const ptd_unwinder *u, ptd_registers *caller) {
        const ptd_frame_layout layout = ptd_frame_layout_find(&u->location, !u->interrupted);
        uint64_t bp = u->registers.values[PTD_REGISTER_BP], slot;
        bool knows_bp = ptd_registers_know(&u->registers, PTD_REGISTER_BP);

        if (layout.from_bp != PTD_FRAME_UNKNOWN && knows_bp)
                slot = bp + layout.from_bp;
        else if (layout.from_sp != PTD_FRAME_UNKNOWN)
                slot = stack_pointer(&u->registers) + layout.from_sp;
        else
                return follow_frame_pointer(u, caller);

        *caller = (ptd_registers){ 0 };
        if (!return_from(u, slot, caller) || !is_caller(u, caller))
                return (u->image->end == 0 || slot < u->image->end) && follow_frame_pointer(u, caller);
        if (layout.keeps_bp && knows_bp)
                ptd_registers_set(caller, PTD_REGISTER_BP, bp);
        else if (layout.saved_bp != PTD_FRAME_UNKNOWN)
                load_frame_pointer(u, slot + layout.saved_bp, caller);
        return true;
}

/* A call to where there is no code has pushed its return address, and nothing else has happened. */
static bool leave_bad_call(const ptd_unwinder *u, ptd_registers *caller) {
        ptd_call_site site;

        *caller = u->registers;
        return return_from(u, stack_pointer(&u->registers), caller) &&
               ptd_call_site_find(u->symbols, u->process, caller->values[PTD_REGISTER_IP], u->time_ns,
                                  &site);
}

/* A JIT's map tells where its functions begin, and there the frame pointer is still the caller's. */
static bool leave_jit_entry(const ptd_unwinder *u, ptd_registers *caller) {
        *caller = u->registers;
        return return_from(u, stack_pointer(&u->registers), caller);
}

/* To be seen in stacks, each Python function runs in a copy of a few instructions. They push a word, which
 * from 3.14 on is the frame pointer, call the interpreter, and pop it. */
static bool leave_python_trampoline(const ptd_unwinder *u, ptd_registers *caller) {
        uint64_t sp = stack_pointer(&u->registers);
        bool pushed = !u->interrupted || u->registers.values[PTD_REGISTER_IP] + 1 != u->location.end;
        ptd_call_site site;

        *caller = u->registers;
        if (pushed && caller->values[PTD_REGISTER_BP] == sp)
                load_frame_pointer(u, sp, caller);
        return return_from(u, sp + pushed * WORD, caller) &&
               ptd_call_site_find(u->symbols, u->process, caller->values[PTD_REGISTER_IP], u->time_ns,
                                  &site);
}

/* The tables of Go and musl do not describe the kernel's frame for a handler. */
static bool leave_signal_frame(const ptd_unwinder *u, ptd_registers *caller) {
        static const struct {
                unsigned number, slot;
        } saved[] = { { PTD_REGISTER_IP, REG_RIP },
                      { PTD_REGISTER_SP, REG_RSP },
                      { PTD_REGISTER_BP, REG_RBP } };
        uint64_t slots = stack_pointer(&u->registers) + offsetof(ucontext_t, uc_mcontext.gregs), value;

        *caller = (ptd_registers){ 0 };
        PTD_FOREACH(one, saved, PTD_ELEMENTS(saved))
                if (ptd_stack_image_read(u->image, slots + one->slot * WORD, &value))
                        ptd_registers_set(caller, one->number, value);
        return ptd_registers_know(caller, PTD_REGISTER_IP);
}

static bool calls_this_function(const ptd_unwinder *u, const ptd_call_site *site) {
        ptd_location target;
        const char *symbol = u->location.function->symbol;

        ptd_symbols_locate(u->symbols, u->process, site->target, u->time_ns, &target);
        if (target.function->role == PTD_ROLE_STUB && target.function->symbol && symbol)
                return ptd_streq(ptd_skip_prefix(target.function->symbol, symbol) ?: "", "@plt");
        return target.function == u->location.function;
}

/* Of a thread that sleeps, /proc gives only the stack pointer. The frame pointer lies as far above that as
 * the prologue says. If the frame has grown since, it lies further up, below the return address of a call to
 * this very function. */
static bool recover_frame_pointer(ptd_unwinder *u) {
        const ptd_stack_image *image = u->image;
        uint64_t slot = stack_pointer(&u->registers) + ptd_location_frame_size(&u->location) + WORD;
        size_t first = PTD_BISECT(i, 0, image->n_words, image->words[i].address < slot);

        if (ptd_registers_know(&u->registers, PTD_REGISTER_BP) || !u->location.label)
                return false;
        PTD_FOREACH(word, image->words + first, PTD_MIN(image->n_words - first, MAX_SEARCHED_WORDS)) {
                ptd_call_site site;

                if (ptd_call_site_find(u->symbols, u->process, word->value, u->time_ns, &site) &&
                    (word->address == slot || calls_this_function(u, &site))) {
                        ptd_registers_set(&u->registers, PTD_REGISTER_BP, word->address - WORD);
                        return true;
                }
        }
        return false;
}

static bool follow_row(ptd_unwinder *u, Dwarf_Frame *row, ptd_registers *caller) {
        ptd_cfi_result result = ptd_cfi_step(row, u->image, &u->registers, caller);

        if (result == PTD_CFI_NEEDS_REGISTER && recover_frame_pointer(u))
                result = ptd_cfi_step(row, u->image, &u->registers, caller);
        if (result == PTD_CFI_OUTERMOST)
                u->end = PTD_UNWIND_WHOLE;

        /* Go's tables do not say that it saves the frame pointer. One that points into the frame that has
         * just been left cannot be the caller's. */
        if (ptd_registers_know(caller, PTD_REGISTER_BP) &&
            caller->values[PTD_REGISTER_BP] == stack_pointer(caller) - 2 * WORD)
                load_frame_pointer(u, caller->values[PTD_REGISTER_BP], caller);
        return result == PTD_CFI_CALLER;
}

static bool find_caller(ptd_unwinder *u, ptd_registers *caller) {
        /* These move to another stack, and only the frame pointer still leads to the goroutine's. */
        bool switched =
                !u->interrupted && is_go_runtime(u->location.function, " systemstack morestack asmcgocall ");
        Dwarf_Frame *row = find_row(u);
        bool jit = u->location.file && ptd_file_is_jit(u->location.file), found;

        if (switched)
                return follow_frame_pointer(u, caller);
        if (u->trampoline && !(row && ptd_cfi_is_signal_frame(row)))
                found = leave_signal_frame(u, caller);
        else if (row)
                found = follow_row(u, row, caller);
        else if (jit && u->interrupted && u->location.entry)
                found = leave_jit_entry(u, caller);
        else if (!u->location.file || (u->interrupted && u->location.entry))
                found = leave_bad_call(u, caller);
        else if (jit && ptd_skip_prefix(u->location.function->name, "py::"))
                found = leave_python_trampoline(u, caller);
        else
                found = follow_code(u, caller);

        /* A handler may have a stack of its own. Otherwise callers lie higher. */
        return found && (u->trampoline || stack_pointer(caller) > stack_pointer(&u->registers));
}

bool ptd_unwinder_next(ptd_unwinder *u) {
        bool interrupted = u->trampoline || is_go_runtime(u->location.function, GO_INTERRUPTIONS);
        ptd_registers caller = { 0 };

        if (is_go_runtime(u->location.function, " goexit mstart mcall rt0_go ")) {
                u->end = PTD_UNWIND_WHOLE;
                return false;
        }
        /* Each frame takes a word, so a walk that is longer goes round in a circle. */
        if (!ptd_registers_know(&u->registers, PTD_REGISTER_SP) || u->depth > u->image->n_words)
                return false;

        if (!find_caller(u, &caller) ||
            !ptd_symbols_find_mapping(u->process, caller.values[PTD_REGISTER_IP] - !interrupted,
                                      u->time_ns)) {
                if (u->end == PTD_UNWIND_LOST && u->image->end != 0 &&
                    stack_pointer(&caller) > u->image->end)
                        u->end = PTD_UNWIND_CUT;
                return false;
        }

        u->registers = caller;
        u->interrupted = interrupted;
        u->depth++;
        locate(u);
        return true;
}
