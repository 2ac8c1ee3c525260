/* Crashes of code that was taken away while the program needed it. */
#include <signal.h>

#include "lib/analysis/why/private.h"
#include "lib/decode/flow/instruction.h"

/* The CPU failed to fetch the instruction, or the part of it on the next page. */
static bool failed_to_fetch(const ptd_trigger_record *trigger) {
        uint64_t distance = trigger->fault_address - trigger->address;

        return trigger->has_fault_address && trigger->signal_code != 0 &&
               (distance == 0 ||
                (distance < PTD_INSTRUCTION_LIMIT_BYTES && trigger->fault_address % PTD_PAGE_BYTES == 0));
}

static ptd_phrase name_loss(const ptd_trigger_record *trigger, const ptd_location *location) {
        if (trigger->signal == SIGBUS)
                return ptd_phrase_format("%s could not be read from its file", location->function->module);
        if (trigger->signal_code != SEGV_MAPERR)
                return ptd_phrase_format("its memory was no longer executable");
        if (ptd_file_is_jit(location->file))
                return ptd_phrase_format("its memory had been unmapped");
        return ptd_phrase_format("%s had been unloaded", location->function->module);
}

/* The kernel records when code is mapped but not when it goes, so the bundle still has its names. */
bool ptd_find_lost_code(ptd_why *why) {
        const ptd_symbol_context *at = why->frame_contexts;
        ptd_phrase loss;

        if (!why->fired || !failed_to_fetch(why->trigger) || !at || !at->location.file)
                return false;
        loss = name_loss(why->trigger, &at->location);
        if (at->location.entry && why->stack->n_frames > 1)
                return PTD_CONCLUDE(why, "lost-code", "%s called %s, but %s.", ptd_why_blame(why, 1).text,
                                    ptd_short_name(at->location.function->name).text, loss.text);
        return PTD_CONCLUDE(why, "lost-code", "%s could not go on, since %s.", ptd_context_who(at).text,
                            loss.text);
}

/* Writing to a library replaces its code and undoes its relocations in each process that has it loaded. */
const ptd_file *ptd_why_overwritten_file(const ptd_why *why) {
        const ptd_process *process;

        if (!ptd_why_crashed(why) || why->trigger->signal == 0 || why->trigger->signal_sent)
                return NULL;
        process = ptd_thread_process(why->activity.thread);
        PTD_FOREACH(mapping, process->mappings, process->n_mappings) {
                const ptd_file *file = &why->analysis->bundle->files[mapping->file];

                if (file->system_path && ptd_streq(file->missing ?: "", PTD_FILE_CHANGED) &&
                    ptd_process_find_mapping(process, mapping->start, why->end_ns) == mapping)
                        return file;
        }
        return NULL;
}
