#include "lib/decode/timeline/annotations.h"

#include "lib/decode/timeline/model.h"

#define CLOCK_JUMP_CAUSE "the clock jumped back, so its times no longer tell which thread ran"

static int add_note(ptd_note **notes, size_t *count, ptd_note note) {
        ptd_note *added = PTD_APPEND(*notes, *count);

        if (!added)
                return -ENOMEM;
        *added = note;
        return 0;
}

static ptd_note event_note(ptd_event event, uint64_t time_ns, const char *cause) {
        return (ptd_note){ .kind = PTD_ITEM_EVENT, .code = event, .time_ns = time_ns, .cause = cause };
}

static ptd_note unattributed_note(const char *cause) {
        return (ptd_note){ .kind = PTD_ITEM_ERROR, .code = PTD_FAULT_UNATTRIBUTED, .cause = cause };
}

/* Keeps the notes in order, and those of equal time as they came. */
static int add_waiting(ptd_timeline *t, ptd_note note) {
        size_t at = t->n_waiting;

        if (add_note(&t->waiting, &t->n_waiting, note) < 0)
                return -ENOMEM;
        for (; at > 0 && t->waiting[at - 1].time_ns > note.time_ns; at--)
                t->waiting[at] = t->waiting[at - 1];
        t->waiting[at] = note;
        return 0;
}

static bool lost_its_head(const ptd_track *track) {
        return track->index.stream->wrapped || track->head.cut;
}

static bool is_all_lost(const ptd_trace *trace, const ptd_stay *stay) {
        const ptd_track *track = stay->track;
        /* Only bundles of ours say whether a ring wrapped. */
        bool may_have_wrapped = lost_its_head(track) || trace->bundle->recording.end_ns == 0;

        return !track->exclusive && may_have_wrapped &&
               (!track->head.has_psb || stay->until_ns < track->head.time_ns);
}

/* Why instructions may be missing before a stay, or NULL. */
static const char *loss_before(const ptd_thread *thread, const ptd_stay *before, const ptd_stay *stay) {
        const ptd_track *track = stay->track;

        if (before && is_all_lost(thread->trace, before))
                return NULL;
        if (is_all_lost(thread->trace, stay) ||
            (lost_its_head(track) && (track->exclusive || stay->from_ns < track->head.time_ns)))
                return track->index.stream->wrapped ? "the ring that held it has wrapped since"
                                                    : "the trace does not reach back this far";
        if (before && before->until_ns < thread->trace->switches_known_from_ns)
                return "it may have run on a CPU whose switch records no longer reach back this far";
        if (!before && thread->task->attached_ns != 0)
                return track->head.has_psb ? "it was already running when the recording found it"
                                           : "the recording never got a buffer for it";
        return NULL;
}

/* Where switches went on being recorded, a pause concerns only those who were on a CPU. */
static bool concerns(const ptd_pause *pause, uint64_t until_ns, const ptd_stay *before, const ptd_stay *stay,
                     bool is_last) {
        const ptd_task *task = stay->thread->task;

        if (task->exit_ns != 0 && pause->from_ns >= task->exit_ns)
                return false;
        if (pause->from_ns < stay->until_ns && until_ns > stay->from_ns)
                return !pause->one_cpu || !stay->track->cpu || pause->cpu == stay->track->cpu->id;
        if (!pause->switches_stopped)
                return false;
        if (until_ns <= stay->from_ns)
                return before && pause->from_ns >= before->until_ns;
        return is_last && until_ns < stay->thread->trace->bundle->recording.end_ns;
}

static int note_pauses(ptd_thread *thread, const ptd_stay *before, const ptd_stay *stay, bool is_last) {
        ptd_pauses near =
                ptd_pauses_around(&thread->trace->pauses, before ? before->until_ns : stay->from_ns,
                                  is_last ? PTD_NEVER : stay->until_ns);
        const ptd_track *track = stay->track;

        PTD_FOREACH(item, near.items, near.count) {
                const ptd_pause *pause = item->pause;
                uint64_t until_ns = item->until_ns;
                ptd_note note =
                        event_note(PTD_EVENT_PAUSE, 0, pause->cause ? pause->cause : "recording was paused");

                if (!concerns(pause, until_ns, before, stay, is_last))
                        continue;
                /* A loss is told for that time already. */
                if (until_ns < track->head.time_ns && (lost_its_head(track) || !track->cpu))
                        continue;

                if (pause->from_ns >= stay->until_ns)
                        note.time_ns = PTD_NEVER;
                else if (!track->untimed && until_ns > stay->from_ns) {
                        note.time_ns = until_ns;
                        note.pause = pause;
                }
                if (add_waiting(&thread->timeline, note) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int note_execs(ptd_thread *thread, const ptd_stay *before, const ptd_stay *stay) {
        const ptd_process *process = thread->process;
        uint64_t after_ns = before ? before->until_ns : stay->from_ns;

        if (thread->task->tid != process->pid || stay->track->untimed)
                return 0;

        for (size_t i = PTD_BISECT(k, 0, process->n_execs, process->execs_ns[k] <= after_ns);
             i < process->n_execs && process->execs_ns[i] <= stay->until_ns; i++)
                if (add_waiting(&thread->timeline, event_note(PTD_EVENT_EXEC, process->execs_ns[i], NULL)) <
                    0)
                        return -ENOMEM;
        return 0;
}

static int note_arrival(ptd_thread *thread, const ptd_stay *before, const ptd_stay *stay) {
        ptd_timeline *t = &thread->timeline;
        const ptd_track *track = stay->track;
        const char *loss = loss_before(thread, before, stay);
        bool moved = !before || before->track != track || is_all_lost(thread->trace, before);

        if (loss && add_waiting(t, event_note(PTD_EVENT_HISTORY_LOST, 0, loss)) < 0)
                return -ENOMEM;
        if (!track->cpu || is_all_lost(thread->trace, stay))
                return 0;

        if (moved && add_waiting(t, event_note(PTD_EVENT_CPU_CHANGED, 0, NULL)) < 0)
                return -ENOMEM;
        if (stay->repeated)
                return add_waiting(t, unattributed_note(CLOCK_JUMP_CAUSE));
        if (track->untimed && !track->exclusive && track->head.has_psb)
                return add_waiting(
                        t, unattributed_note("the trace has no timestamps to tell which thread ran"));
        return 0;
}

/* After its last known stay, a thread may have run where the records are gone. */
static int note_departure(ptd_thread *thread, const ptd_stay *stay) {
        uint64_t exit_ns = thread->task->exit_ns;

        if (stay->until_ns >= thread->trace->switches_known_from_ns ||
            (exit_ns != 0 && exit_ns <= stay->until_ns) || is_all_lost(thread->trace, stay))
                return 0;
        return add_waiting(
                &thread->timeline,
                event_note(PTD_EVENT_HISTORY_LOST, PTD_NEVER,
                           "it may have run on a CPU whose switch records no longer reach back this far"));
}

int ptd_notes_begin_stay(ptd_thread *thread, size_t number) {
        ptd_timeline *t = &thread->timeline;
        const ptd_stay *stay = t->stays[number], *before = number > 0 ? t->stays[number - 1] : NULL;
        bool is_last = number + 1 == t->n_stays;

        t->n_waiting = 0;
        if (note_arrival(thread, before, stay) < 0 || note_pauses(thread, before, stay, is_last) < 0 ||
            note_execs(thread, before, stay) < 0)
                return -ENOMEM;
        return is_last ? note_departure(thread, stay) : 0;
}

/* A pause's times enclose it loosely. The TSC packet that the hardware writes on restarting marks it. */
static int find_restart(ptd_trace *trace, ptd_track *track, ptd_note *note) {
        uint64_t from_ns = note->pause->from_ns, until_ns = PTD_MAX(note->time_ns, from_ns);
        const ptd_survey *survey;
        size_t newest, end;
        int r;

        note->time_ns = from_ns + (until_ns - from_ns) / 2;
        r = ptd_index_range(&track->index, from_ns, until_ns, &newest, &end);
        if (r < 0)
                return r;

        /* The restart is the one that ends the longest silence. */
        uint64_t longest_ns = 0, quiet_since_ns = from_ns;
        while (end-- > newest) {
                r = ptd_trace_survey(trace, track, end, &survey);
                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, survey->stretches, survey->n_stretches) {
                        uint64_t began_ns = ptd_timing_ns(&trace->timing, stretch->began.from);
                        uint64_t ended_ns = ptd_timing_ns(&trace->timing, stretch->ended.from);
                        uint64_t quiet_until_ns = PTD_MIN(began_ns, until_ns);

                        if (quiet_until_ns > quiet_since_ns + longest_ns) {
                                longest_ns = quiet_until_ns - quiet_since_ns;
                                note->time_ns = quiet_until_ns;
                        }
                        quiet_since_ns = PTD_MAX(quiet_since_ns, ended_ns);
                }
        }
        if (until_ns > quiet_since_ns && until_ns - quiet_since_ns > longest_ns)
                note->time_ns = until_ns;
        return 0;
}

/* The place is the same for all threads of the track. */
static int place_pause(ptd_trace *trace, ptd_track *track, ptd_note *note) {
        ptd_map_entry *known = ptd_map_ensure(&track->restarts_ns, (uintptr_t) note->pause);
        int r;

        if (!known)
                return -ENOMEM;
        if (known->number == 0) {
                r = find_restart(trace, track, note);
                if (r < 0)
                        return r;
                known->number = note->time_ns;
        }
        note->time_ns = known->number;
        note->pause = NULL;
        return 0;
}

/* A break concerns those who ran between the last packet before it and the next segment. */
static int note_break(ptd_thread *thread, const ptd_piece *piece) {
        ptd_track *track = piece->stay->track;
        ptd_segment *segment = &track->index.segments[piece->segment];
        ptd_timeline *t = &thread->timeline;

        if (!segment->break_cause)
                return 0;

        if (!track->exclusive && segment->break_ns == 0) {
                const ptd_survey *survey;
                int r = ptd_trace_survey(thread->trace, track, piece->segment, &survey);

                if (r < 0)
                        return r;
                if (survey->n_ticks > 0)
                        segment->break_ns = ptd_timing_ns(&thread->trace->timing,
                                                          survey->ticks[survey->n_ticks - 1].tsc);
        }
        if (piece->stay->until_ns < segment->break_ns)
                return 0;
        return add_note(&t->notes, &t->n_notes,
                        event_note(PTD_EVENT_PAUSE, PTD_NEVER, segment->break_cause));
}

/* Moves the waiting notes from a time on to the piece that is being made. */
static int take_notes(ptd_thread *thread, ptd_track *track, uint64_t from_ns) {
        ptd_timeline *t = &thread->timeline;
        int r = 0;

        while (r == 0 && t->n_waiting > 0 && t->waiting[t->n_waiting - 1].time_ns >= from_ns) {
                ptd_note note = t->waiting[--t->n_waiting];

                if (!note.pause) {
                        r = add_note(&t->notes, &t->n_notes, note);
                        continue;
                }
                r = place_pause(thread->trace, track, &note);
                if (r == 0)
                        r = add_waiting(t, note);
        }
        return r;
}

int ptd_notes_give(ptd_thread *thread, ptd_piece *piece, bool is_oldest) {
        ptd_timeline *t = &thread->timeline;
        ptd_track *track = piece->stay->track;
        int r = 0;

        piece->first_note = t->n_notes;
        if (piece->segment != PTD_NO_SEGMENT)
                r = note_break(thread, piece);
        if (r == 0 && is_oldest && piece->stay->from_ns < track->misdated_until_ns)
                r = add_waiting(t, unattributed_note(CLOCK_JUMP_CAUSE));
        if (r == 0)
                r = take_notes(thread, track,
                               is_oldest ? 0 : PTD_MAX(track->index.segments[piece->segment].from_ns, 1));
        piece->end_note = t->n_notes;
        return r;
}
