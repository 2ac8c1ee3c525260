#include "lib/convert/export/slice-wait.h"

#include <inttypes.h>

static void add_clause(ptd_phrase *phrase, const char *clause) {
        if (clause[0])
                ptd_phrase_append(phrase, "%s%s", phrase->text[0] ? ", " : "", clause);
}

void ptd_slice_wait_explain(const ptd_slicer *slicer, const ptd_slice *slice, ptd_slice_wait *ret) {
        const ptd_off_cpu *interval = slice->interval;

        ptd_wait_explain(slicer->export->analysis, slice->thread, interval, &ret->wait);
        ret->cause = ptd_wait_describe(&ret->wait);
        ret->system_call = ptd_system_call_phrase(ret->wait.system_call);
        ret->outcome = ptd_wait_describe_end(&ret->wait);
        add_clause(&ret->outcome, interval->began_earlier ? ptd_remark_text(PTD_REMARK_NO_START) : "");
        add_clause(&ret->outcome, interval->until_ns == 0 ? "not ended" : "");
}

ptd_phrase ptd_slice_wait_note(const ptd_slice_wait *wait) {
        ptd_phrase note = wait->cause;

        add_clause(&note, wait->outcome.text);
        return note;
}

static void set_end(ptd_arrow_end *end, ptd_thread *thread, uint64_t time_ns, const char *verb,
                    const ptd_thread *other) {
        end->thread = thread;
        end->time_ns = time_ns;
        snprintf(end->label.text, sizeof(end->label.text), "[%s thread %" PRIi64 "]", verb,
                 ptd_thread_tid(other));
}

bool ptd_slice_wake_arrow(const ptd_slicer *slicer, const ptd_slice *slice, ptd_arrow_end *ret_from,
                          ptd_arrow_end *ret_to) {
        const ptd_wait_record *record = slice->interval ? slice->interval->record : NULL;
        ptd_thread *waker;

        if (!record || slice->interval->preempted || record->body->waker != PTD_WAKER_THREAD ||
            record->time_ns < slice->start || record->time_ns > slice->end)
                return false;
        waker = ptd_export_find_thread(slicer->export, record->body->waker_pid, record->body->waker_tid);
        if (!waker)
                return false;
        set_end(ret_from, waker, record->time_ns, "wakes", slice->thread);
        set_end(ret_to, slice->thread, slice->end, "woken by", waker);
        return true;
}
