/* Findings that blame an instruction. None is made unless the kernel or the trace shows that it faulted. */
#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/why/private.h"
#include "lib/base/units.h"
#include "lib/symbols/disassemble.h"

/* The kernel maps nothing below vm.mmap_min_addr, which is at least this. */
#define NULL_PAGE_END 4096
/* A stray return that the thread outlives by more instructions was not what killed it. */
#define STRAY_AFTERMATH 1000
/* How far below the stack pointer a push, the red zone or a probe reaches, and how large a frame can be. */
#define BELOW_STACK_BYTES (64 * PTD_KIB)
#define MAX_FRAME_BYTES (8 * PTD_MIB)
#define OVERFLOW_DEPTH 10000

static bool is_memory_fault(const ptd_why *why) {
        return why->fired && !why->trigger->signal_sent &&
               (why->trigger->signal == SIGSEGV || why->trigger->signal == SIGBUS);
}

static bool can_raise(const ptd_decoded *d, uint64_t signal) {
        ZydisMnemonic mnemonic = d->instruction.mnemonic;

        if (signal == SIGFPE)
                return mnemonic == ZYDIS_MNEMONIC_DIV || mnemonic == ZYDIS_MNEMONIC_IDIV;
        if (signal == SIGILL)
                return mnemonic == ZYDIS_MNEMONIC_UD2 || d->instruction.meta.isa_ext != ZYDIS_ISA_EXT_BASE;
        PTD_FOREACH(operand, d->operands, d->instruction.operand_count)
                if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN)
                        return mnemonic != ZYDIS_MNEMONIC_NOP;
        return mnemonic == ZYDIS_MNEMONIC_HLT;
}

/* The address of the instruction that faulted, if one did. */
static bool find_faulting_address(const ptd_why *why, uint64_t *ret) {
        uint64_t signal = why->trigger->signal;
        ptd_symbol_context context;
        ptd_decoded decoded;

        if (!why->fired || why->trigger->signal_sent ||
            !(signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
              (signal == SIGTRAP && why->trigger->signal_code != 0)))
                return false;
        *ret = why->trigger->address;
        if (why->trigger->signal_code != 0)
                return true;

        /* A bundle that does not say who raised the signal leaves only the trace to go by. */
        if (!why->reached || why->tail.items->flow == PTD_FLOW_FAR_CALL)
                return false;
        if (why->tail.interrupted)
                *ret = why->tail.due_address;
        context = ptd_why_context(why, *ret, why->end_ns);
        return ptd_location_decode(&context.location, &decoded) && can_raise(&decoded, signal);
}

ptd_phrase ptd_why_fault_detail(const ptd_why *why) {
        const ptd_trigger_record *trigger = why->trigger;
        const char *what = "";

        if (trigger->signal == SIGFPE && trigger->signal_code == FPE_INTDIV)
                return ptd_phrase_format(" (a division by zero, or one that overflows)");
        if (trigger->signal == SIGSEGV && trigger->signal_code == SI_KERNEL)
                return ptd_phrase_format(
                        " (a general protection fault, as from a wild or misaligned pointer)");
        if (!trigger->has_fault_address || !is_memory_fault(why))
                return (ptd_phrase){ "" };

        if (trigger->fault_address < NULL_PAGE_END)
                what = ", a null pointer";
        else if (trigger->signal == SIGBUS)
                what = trigger->signal_code == BUS_ADRERR ? ", which its file cannot supply" : "";
        else if (trigger->signal_code == SEGV_MAPERR)
                what = ", where nothing is mapped";
        else if (trigger->signal_code == SEGV_ACCERR)
                what = ", which is protected";
        return ptd_phrase_format(" (address 0x%" PRIx64 "%s)", trigger->fault_address, what);
}

bool ptd_why_stray_was_fatal(const ptd_why *why) {
        const ptd_stray_return *stray = &why->backtrace.stray;
        const ptd_tail *tail = &why->tail;

        if (tail->count == 0 || stray->address == 0 || stray->target == stray->expected ||
            (why->fired && why->trigger->panic))
                return false;
        if (ptd_why_crashed(why) && !why->trigger->signal_sent &&
            stray->at.id >= tail->items[PTD_MIN(tail->count, STRAY_AFTERMATH) - 1].id)
                return why->reached || stray->at.id == tail->items->id;
        return stray->at.id == tail->items->id && stray->expected != 0 &&
               !ptd_why_context(why, stray->target, stray->at.time_ns).location.file;
}

bool ptd_find_smashed_return(ptd_why *why) {
        const ptd_stray_return *stray = &why->backtrace.stray;
        ptd_symbol_context from, to;

        if (why->stack != &why->backtrace.at_stray)
                return false;
        from = ptd_why_context(why, stray->address, stray->at.time_ns);
        to = ptd_why_context(why, stray->target, stray->at.time_ns);
        return PTD_CONCLUDE(why, "smashed-return",
                            "%s returned to %s instead of %s: its return address was overwritten.",
                            ptd_context_who(&from).text,
                            to.location.file ? ptd_context_who(&to).text : ptd_context_phrase(&to).text,
                            why->stack->n_frames > 1
                                    ? ptd_short_name(why->stack->frames[1].function->name).text
                                    : "its caller");
}

static bool conclude_bad_jump(ptd_why *why, ptd_phrase who, uint64_t target) {
        if (target < NULL_PAGE_END)
                return PTD_CONCLUDE(why, "null-call", "%s called a null function pointer.", who.text);
        return PTD_CONCLUDE(why, "wild-call",
                            "%s called 0x%" PRIx64 ", where there is no code: a bad function pointer.",
                            who.text, target);
}

/* The trace has the very call or jump. */
static bool find_traced_bad_call(ptd_why *why) {
        const ptd_item *last = why->tail.items;
        ptd_symbol_context from;

        if (why->tail.count == 0 || (last->flow != PTD_FLOW_CALL && last->flow != PTD_FLOW_JUMP) ||
            !last->indirect || (why->fired && !why->reached && last->target != why->trigger->address) ||
            !(is_memory_fault(why) || (last->target < NULL_PAGE_END && why->tail.interrupted)) ||
            ptd_why_context(why, last->target, last->time_ns).location.file)
                return false;
        from = ptd_why_context(why, last->address, last->time_ns);
        return conclude_bad_jump(why, ptd_context_who(&from), last->target);
}

/* The stack has only the last call. If that was a direct one, its callee went on to jump. */
static bool conclude_from_caller(ptd_why *why, size_t frame) {
        const ptd_symbol_context *caller = &why->frame_contexts[frame + 1];
        ptd_phrase who = ptd_context_who(caller);
        uint64_t target = ptd_context_call_target(caller);

        if (target != 0)
                who = ptd_phrase_format(
                        "%s called %s, which", who.text,
                        ptd_short_name(ptd_why_context(why, target, why->end_ns).location.function->name)
                                .text);
        return conclude_bad_jump(why, who, why->stack->frames[frame].address);
}

bool ptd_find_bad_call(ptd_why *why) {
        const ptd_frame_list *stack = why->stack;
        uint64_t address;

        if (find_traced_bad_call(why))
                return true;
        if (!ptd_why_crashed(why) || !why->frame_contexts)
                return false;

        if (is_memory_fault(why) && find_faulting_address(why, &address) &&
            !why->frame_contexts->location.file) {
                if (stack->n_frames > 1)
                        return conclude_from_caller(why, 0);
                return PTD_CONCLUDE(why, "stopped",
                                    "The thread jumped to 0x%" PRIx64
                                    ", where there is no code: a return address "
                                    "or a function pointer was overwritten.",
                                    address);
        }

        /* The program's own handler may have run since. */
        for (size_t i = 1; i + 1 < stack->n_frames; i++)
                if (stack->frames[i - 1].start == PTD_START_SIGNAL && !why->frame_contexts[i].location.file)
                        return conclude_from_caller(why, i);
        return false;
}

/* Memory next to the stack pointer is missing only at the end of the stack. Above the stack pointer, that
 * end is told from the other one by lying below all that could be read. */
static bool hit_end_of_stack(const ptd_why *why) {
        const ptd_task_state *state = &ptd_thread_task(why->activity.thread)->state;
        uint64_t address = why->trigger->fault_address, pointer;
        ptd_stack_image image;

        if (!ptd_thread_state_image(state, &why->analysis->bundle->stacks, &image) ||
            !ptd_registers_know(&image.registers, PTD_REGISTER_SP))
                return why->stack->depth >= OVERFLOW_DEPTH && address >= NULL_PAGE_END;
        pointer = image.registers.values[PTD_REGISTER_SP];
        if (address < pointer)
                return pointer - address <= BELOW_STACK_BYTES;
        return address - pointer < MAX_FRAME_BYTES && (image.n_words == 0 || address < image.words->address);
}

/* Such an instruction touches nothing but the stack. */
static bool only_grows_stack(const ptd_location *location) {
        ptd_decoded d;

        return ptd_location_decode(location, &d) && d.operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY &&
               (d.instruction.mnemonic == ZYDIS_MNEMONIC_PUSH ||
                (d.instruction.mnemonic == ZYDIS_MNEMONIC_CALL &&
                 d.operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE));
}

/* The function that recursed, rather than the one that happened to take the last page. */
static size_t find_recursion(const ptd_why *why) {
        const ptd_frame_list *stack = why->stack;
        uint64_t most = 1;
        size_t best = 0;

        for (size_t i = ptd_why_own_frame(why, 0); i < stack->n_frames; i = ptd_why_own_frame(why, i + 1)) {
                uint64_t count = 0;

                PTD_FOREACH(frame, stack->frames, stack->n_frames)
                        count += frame->function == stack->frames[i].function ? frame->count : 0;
                if (count > most + most / 2) {
                        most = count;
                        best = i;
                }
        }
        return best;
}

bool ptd_conclude_stack_overflow(ptd_why *why) {
        ptd_phrase who = ptd_why_blame(why, find_recursion(why));

        if (why->stack->depth <= 1)
                return PTD_CONCLUDE(why, "stack-overflow", "%s overflowed the stack.", who.text);
        return PTD_CONCLUDE(why, "stack-overflow", "%s overflowed the stack, %s%s calls deep.", who.text,
                            why->stack->whole ? "" : "at least ", ptd_format_count(why->stack->depth).text);
}

bool ptd_find_stack_overflow(ptd_why *why) {
        uint64_t address;

        if (!is_memory_fault(why) || !find_faulting_address(why, &address) || !why->frame_contexts)
                return false;
        if (why->trigger->has_fault_address ? hit_end_of_stack(why)
                                            : only_grows_stack(&why->frame_contexts->location))
                return ptd_conclude_stack_overflow(why);
        return !why->trigger->has_fault_address && why->stack->depth >= OVERFLOW_DEPTH &&
               PTD_CONCLUDE(why, "stack-overflow",
                            "%s faulted %s calls deep: the stack has probably overflowed.",
                            ptd_why_blame(why, 0).text, ptd_format_count(why->stack->depth).text);
}

bool ptd_find_fault(ptd_why *why) {
        ptd_phrase detail = ptd_why_fault_detail(why), how;
        ptd_symbol_context context;
        ptd_instruction instruction;
        uint64_t address;
        bool known;

        if (!find_faulting_address(why, &address))
                return false;
        context = ptd_why_context(why, address, why->end_ns);
        /* A breakpoint stops the thread after it has run. */
        known = why->trigger->signal != SIGTRAP &&
                ptd_location_instruction(&context.location, address, &instruction);

        /* musl's checks end so. So does abort() in the first process of a container, which ignores its own
         * SIGABRT. */
        if (known && ptd_streq(instruction.mnemonic, "hlt")) {
                if (ptd_conclude_abort(why))
                        return true;
                detail = ptd_phrase_format(" (an instruction that only the kernel may run)");
        }
        /* A branch to an address that is not canonical faults without running. */
        if (known && is_memory_fault(why) && ptd_streq(instruction.mnemonic, "ret"))
                return PTD_CONCLUDE(why, "smashed-return",
                                    "%s could not return: its return address was overwritten.",
                                    ptd_context_who(&context).text);

        if (known)
                how = ptd_phrase_format("faulted on: %s%s", instruction.text, detail.text);
        else
                how = ptd_phrase_format("%s%s.",
                                        why->trigger->signal == SIGTRAP ? "hit a breakpoint instruction"
                                                                        : "faulted",
                                        detail.text);
        /* The sentence begins with whichever of the two has a name. */
        if (why->activity.callee.text[0] && !why->activity.context.location.function->symbol) {
                ptd_phrase caller = ptd_why_blame(why, 0);
                char *last = caller.text + strlen(caller.text) - 1;

                if (*last == ',')
                        *last = '\0';
                return PTD_CONCLUDE(why, "fault", "%s faulted%s%s%s, and was called by %s.",
                                    why->activity.callee.text, known ? " on: " : "",
                                    known ? instruction.text : "", detail.text, caller.text);
        }
        if (why->activity.callee.text[0])
                return PTD_CONCLUDE(why, "fault", "%s called %s, which %s", ptd_why_blame(why, 0).text,
                                    why->activity.callee.text, how.text);
        return PTD_CONCLUDE(why, "fault", "%s %s", ptd_why_blame(why, 0).text, how.text);
}
