#include "lib/debug/origin/suspect.h"

#include <signal.h>

#include "lib/analysis/stack/runtime.h"
#include "lib/base/bisect.h"
#include "lib/debug/values/lifter.h"

#define WIDEST_ACCESS_BYTES 64
/* From a check that fails to the call that reports it, there is only the setting up of arguments. */
#define MAX_STEPS_TO_CHECK 32

bool ptd_address_holder(ptd_past *past, size_t thread, size_t step, const ZydisDecodedOperand *operand,
                        ptd_bad_value *ret) {
        ptd_holder base, index;
        bool has_base = !ptd_step_frames_by(past, step, operand->mem.base) &&
                        ptd_register_holder(thread, step, operand->mem.base, &base);
        bool has_index = ptd_register_holder(thread, step, operand->mem.index, &index);
        bool good_base = !has_base || ptd_is_mapped(past, ptd_holder_value(past, &base));

        if (has_index && good_base)
                *ret = (ptd_bad_value){ index, "The index", .kind = PTD_SCALAR_SIGNED };
        else if (has_index && operand->mem.scale == 1 && ptd_is_mapped(past, ptd_holder_value(past, &index)))
                *ret = (ptd_bad_value){ base, "The index", .kind = PTD_SCALAR_SIGNED };
        else if (has_base)
                *ret = (ptd_bad_value){ base, "The pointer", .kind = PTD_SCALAR_POINTER };
        return has_base || has_index;
}

static bool would_fault(const ptd_past *past, const ZydisDecodedOperand *operand, uint64_t address) {
        const ptd_dump *dump = past->model.dump;
        const ptd_trigger_record *trigger = dump->debuggee->trigger;
        const ptd_core_segment *first = ptd_core_find_segment(dump->core, address);

        if (trigger->has_fault_address && trigger->signal_code != SI_KERNEL)
                return trigger->fault_address - address < WIDEST_ACCESS_BYTES;
        return !first || !ptd_core_find_segment(dump->core, address + PTD_MAX(operand->size / 8, 1) - 1) ||
               (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && !first->writable);
}

static bool suspect_target(const ptd_past *past, size_t step, ptd_bad_value *ret) {
        ZydisInstructionCategory category;
        ptd_decoded d;

        if (!ptd_step_decode(past, step, &d))
                return false;
        category = d.instruction.meta.category;
        *ret = (ptd_bad_value){ .role = category == ZYDIS_CATEGORY_RET ? "The return address"
                                                                       : "The function pointer",
                                .kind = PTD_SCALAR_POINTER };
        return (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_CALL ||
                category == ZYDIS_CATEGORY_UNCOND_BR) &&
               ptd_operand_holder(past, 0, step, &d,
                                  category == ZYDIS_CATEGORY_RET ? ptd_memory_operand(&d) : &d.operands[0],
                                  &ret->holder);
}

/* The event's thread's last instruction before a step, or SIZE_MAX. */
static size_t previous_instruction(const ptd_past *past, size_t step) {
        const ptd_thread_model *t = &past->model.threads[0];

        for (size_t k = PTD_BISECT(i, 0, t->n_steps, t->steps[i] < step); k-- > 0;)
                if (past->model.excerpt.steps[t->steps[k]].kind == PTD_EXCERPT_INSTRUCTION)
                        return t->steps[k];
        return SIZE_MAX;
}

static bool suspect_access(ptd_past *past, size_t step, ptd_bad_value *ret) {
        size_t last = previous_instruction(past, step);
        ptd_holder accessed;
        ptd_decoded d;

        if (!ptd_step_decode(past, step, &d))
                return last != SIZE_MAX &&
                       past->model.excerpt.steps[last].next == ptd_step_address(past, step) &&
                       !ptd_step_location(past, step).file && suspect_target(past, last, ret);

        PTD_FOREACH(operand, d.operands, d.instruction.operand_count) {
                if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
                    !ptd_operand_holder(past, 0, step, &d, operand, &accessed) ||
                    !would_fault(past, operand, accessed.address.value))
                        continue;
                if (!ptd_address_holder(past, 0, step, operand, ret))
                        return false;
                ret->accessed = accessed.address;
                return true;
        }
        /* A branch to an address that is not canonical faults without running. */
        return suspect_target(past, step, ret);
}

static bool suspect_divisor(const ptd_past *past, size_t step, ptd_bad_value *ret) {
        ptd_decoded d;

        *ret = (ptd_bad_value){ .role = "The divisor", .kind = PTD_SCALAR_SIGNED };
        return ptd_step_decode(past, step, &d) &&
               (d.instruction.mnemonic == ZYDIS_MNEMONIC_DIV ||
                d.instruction.mnemonic == ZYDIS_MNEMONIC_IDIV) &&
               ptd_operand_holder(past, 0, step, &d, &d.operands[0], &ret->holder);
}

/* The first operand of the comparison that decided the last branch before a step. */
static bool suspect_tested(const ptd_past *past, size_t step, ptd_bad_value *ret) {
        bool branched = false;
        ptd_decoded d;

        *ret = (ptd_bad_value){ .role = "The value that was tested", .kind = PTD_SCALAR_SIGNED };
        for (size_t i = 0; i < MAX_STEPS_TO_CHECK; i++) {
                step = previous_instruction(past, step);
                if (step == SIZE_MAX || !ptd_step_decode(past, step, &d) ||
                    d.instruction.meta.category == ZYDIS_CATEGORY_RET ||
                    d.instruction.meta.category == ZYDIS_CATEGORY_CALL)
                        return false;
                if (branched && d.instruction.cpu_flags && d.instruction.cpu_flags->modified != 0)
                        return ptd_operand_holder(past, 0, step, &d, &d.operands[0], &ret->holder);
                branched |= d.instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
        }
        return false;
}

/* The program gave up in the innermost call that it made of a library. */
static int suspect_check(const ptd_heap *heap, size_t step, ptd_bad_value *ret, ptd_error *err) {
        ptd_past *past = heap->past;
        const ptd_debuggee *d = past->model.dump->debuggee;
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };
        const ptd_heap_call *open = ptd_heap_call_at(heap, 0, step);
        int r;

        if (open) {
                *ret = (ptd_bad_value){ { 0, open->step, PTD_RDI, .size = 8 },
                                        "The pointer that was freed",
                                        PTD_SCALAR_POINTER,
                                        open->freed };
                return open->frees;
        }
        r = ptd_dump_stack(past->model.dump, 0, d->event.id, &stack, err);
        for (size_t i = 1; r == 0 && i < stack.n_frames; i++) {
                step = ptd_past_call(past, 0, &stack.frames[i - 1]);
                if (step == SIZE_MAX)
                        break;
                if (!ptd_function_is_runtime(ptd_step_location(past, step).function))
                        return suspect_tested(past, step, ret);
        }
        return r;
}

int ptd_bad_value_find(const ptd_heap *heap, ptd_bad_value *ret, ptd_error *err) {
        ptd_past *past = heap->past;
        const ptd_debuggee *d = past->model.dump->debuggee;
        const ptd_trigger_record *trigger = d->trigger;
        size_t step = ptd_past_event(past);

        if (!trigger || step == SIZE_MAX)
                return 0;
        if (trigger->signal == SIGABRT)
                return trigger->sender.pid > 0 && trigger->sender.tid != trigger->tid
                               ? 0
                               : suspect_check(heap, step, ret, err);
        if (trigger->signal_sent)
                return 0;
        if (trigger->signal == SIGSEGV || trigger->signal == SIGBUS)
                return suspect_access(past, step, ret);
        if (trigger->signal == SIGILL)
                return suspect_tested(past, step, ret);
        return trigger->signal == SIGFPE && suspect_divisor(past, step, ret);
}
