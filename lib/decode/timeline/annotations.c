#include "lib/decode/timeline/annotations.h"

#define CLOCK_JUMP_CAUSE "the clock jumped, so its times no longer tell which thread ran"

static int add_annotation(ptd_annotation **annotations, size_t *count, ptd_annotation annotation) {
        ptd_annotation *added = PTD_APPEND(*annotations, *count);

        if (!added)
                return -ENOMEM;
        *added = annotation;
        return 0;
}

static ptd_annotation event_annotation(ptd_event event, uint64_t time_ns, const char *cause) {
        return (ptd_annotation){ .kind = PTD_ITEM_EVENT, .code = event, .time_ns = time_ns, .cause = cause };
}

static ptd_annotation unattributed_annotation(const char *cause) {
        return (ptd_annotation){ .kind = PTD_ITEM_ERROR, .code = PTD_FAULT_UNATTRIBUTED, .cause = cause };
}

/* Keeps the annotations in order, and those of equal time as they came. */
static int add_waiting(ptd_annotations *t, ptd_annotation annotation) {
        size_t at = t->n_waiting;

        if (add_annotation(&t->waiting, &t->n_waiting, annotation) < 0)
                return -ENOMEM;
        for (; at > 0 && t->waiting[at - 1].time_ns > annotation.time_ns; at--)
                t->waiting[at] = t->waiting[at - 1];
        t->waiting[at] = annotation;
        return 0;
}

static bool lost_its_head(const ptd_track *track) {
        return track->index.stream->wrapped || track->head.cut;
}

static bool is_all_lost(const ptd_tracks *tracks, const ptd_time_slice *slice) {
        const ptd_track *track = ptd_tracks_of(tracks, slice);
        /* Only bundles of ours say whether a ring wrapped. */
        bool may_have_wrapped = lost_its_head(track) || tracks->bundle->recording.end_ns == 0;

        return !track->exclusive && may_have_wrapped &&
               (!track->head.has_psb || slice->until_ns < track->head.time_ns);
}

/* Why instructions may be missing before a time slice, or NULL. */
static const char *loss_before(const ptd_annotations *t, const ptd_time_slice *before,
                               const ptd_time_slice *slice) {
        const ptd_track *track = ptd_tracks_of(t->tracks, slice);

        if (before && is_all_lost(t->tracks, before))
                return NULL;
        if (is_all_lost(t->tracks, slice) ||
            (lost_its_head(track) && (track->exclusive || slice->from_ns < track->head.time_ns)))
                return track->index.stream->wrapped ? "the ring that held it has wrapped since"
                                                    : "the trace does not reach back this far";
        if (before && before->until_ns < t->tracks->schedule.known_from_ns)
                return "it may have run on a CPU whose switch records no longer reach back this far";
        if (!before && t->thread->task->attached_ns != 0)
                return track->head.has_psb ? "it was already running when the recording found it"
                                           : "the recording never got a buffer for it";
        return NULL;
}

/* Where switches went on being recorded, a pause concerns only those who were on a CPU. */
static bool concerns(const ptd_tracks *tracks, const ptd_pause *pause, uint64_t until_ns,
                     const ptd_time_slice *before, const ptd_time_slice *slice, bool is_last) {
        const ptd_task *task = slice->thread->task;
        const ptd_cpu *cpu = ptd_tracks_of(tracks, slice)->lane->cpu;

        if (task->exit_ns != 0 && pause->from_ns >= task->exit_ns)
                return false;
        if (pause->from_ns < slice->until_ns && until_ns > slice->from_ns)
                return !pause->one_cpu || !cpu || pause->cpu == cpu->id;
        if (!pause->switches_stopped)
                return false;
        if (until_ns <= slice->from_ns)
                return before && pause->from_ns >= before->until_ns;
        return is_last && until_ns < tracks->bundle->recording.end_ns;
}

static int annotate_pauses(ptd_annotations *t, const ptd_time_slice *before, const ptd_time_slice *slice,
                           bool is_last) {
        ptd_pause_index near = ptd_pause_index_around(&t->tracks->schedule.pauses,
                                                      before ? before->until_ns : slice->from_ns,
                                                      is_last ? PTD_NEVER : slice->until_ns);
        const ptd_track *track = ptd_tracks_of(t->tracks, slice);

        PTD_FOREACH(item, near.items, near.count) {
                const ptd_pause *pause = item->pause;
                uint64_t until_ns = item->until_ns;
                ptd_annotation annotation = event_annotation(
                        PTD_EVENT_PAUSE, 0, pause->cause ? pause->cause : "recording was paused");

                if (!concerns(t->tracks, pause, until_ns, before, slice, is_last))
                        continue;
                /* A loss is told for that time already. */
                if (until_ns < track->head.time_ns && (lost_its_head(track) || !track->lane->cpu))
                        continue;

                if (pause->from_ns >= slice->until_ns)
                        annotation.time_ns = PTD_NEVER;
                else if (!track->untimed && until_ns > slice->from_ns) {
                        annotation.time_ns = until_ns;
                        annotation.pause = pause;
                }
                if (add_waiting(t, annotation) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int annotate_execs(ptd_annotations *t, const ptd_time_slice *before, const ptd_time_slice *slice) {
        const ptd_process *process = t->thread->process;
        uint64_t after_ns = before ? before->until_ns : slice->from_ns;

        if (t->thread->task->tid != process->pid || ptd_tracks_of(t->tracks, slice)->untimed)
                return 0;

        for (size_t i = PTD_BISECT(k, 0, process->n_execs, process->execs_ns[k] <= after_ns);
             i < process->n_execs && process->execs_ns[i] <= slice->until_ns; i++)
                if (add_waiting(t, event_annotation(PTD_EVENT_EXEC, process->execs_ns[i], NULL)) < 0)
                        return -ENOMEM;
        return 0;
}

static int annotate_arrival(ptd_annotations *t, const ptd_time_slice *before, const ptd_time_slice *slice) {
        const ptd_track *track = ptd_tracks_of(t->tracks, slice);
        const char *loss = loss_before(t, before, slice);
        bool moved = !before || before->lane != slice->lane || is_all_lost(t->tracks, before);

        if (loss && add_waiting(t, event_annotation(PTD_EVENT_HISTORY_LOST, 0, loss)) < 0)
                return -ENOMEM;
        if (!track->lane->cpu || is_all_lost(t->tracks, slice))
                return 0;

        if (moved && add_waiting(t, event_annotation(PTD_EVENT_CPU_CHANGED, 0, NULL)) < 0)
                return -ENOMEM;
        if (slice->repeated)
                return add_waiting(t, unattributed_annotation(CLOCK_JUMP_CAUSE));
        if (track->untimed && !track->exclusive && track->head.has_psb)
                return add_waiting(
                        t, unattributed_annotation("the trace has no timestamps to tell which thread ran"));
        return 0;
}

/* After its last known time slice, a thread may have run where the records are gone. */
static int annotate_departure(ptd_annotations *t, const ptd_time_slice *slice) {
        uint64_t exit_ns = t->thread->task->exit_ns;

        if (slice->until_ns >= t->tracks->schedule.known_from_ns ||
            (exit_ns != 0 && exit_ns <= slice->until_ns) || is_all_lost(t->tracks, slice))
                return 0;
        return add_waiting(
                t, event_annotation(
                           PTD_EVENT_HISTORY_LOST, PTD_NEVER,
                           "it may have run on a CPU whose switch records no longer reach back this far"));
}

int ptd_annotations_begin_slice(ptd_annotations *t, size_t number) {
        const ptd_time_slice *slice = t->thread->slices[number],
                             *before = number > 0 ? t->thread->slices[number - 1] : NULL;
        bool is_last = number + 1 == t->thread->n_slices;

        t->n_waiting = 0;
        if (annotate_arrival(t, before, slice) < 0 || annotate_pauses(t, before, slice, is_last) < 0 ||
            annotate_execs(t, before, slice) < 0)
                return -ENOMEM;
        return is_last ? annotate_departure(t, slice) : 0;
}

/* A pause's times enclose it loosely. The TSC packet that the hardware writes on restarting marks it. */
static int find_restart(ptd_tracks *tracks, ptd_track *track, ptd_annotation *annotation) {
        uint64_t from_ns = annotation->pause->from_ns, until_ns = PTD_MAX(annotation->time_ns, from_ns);
        const ptd_parsed_segment *parsed;
        size_t newest, end;
        int r;

        annotation->time_ns = from_ns + (until_ns - from_ns) / 2;
        r = ptd_index_range(&track->index, from_ns, until_ns, &newest, &end);
        if (r < 0)
                return r;

        /* The restart is the one that ends the longest silence. */
        uint64_t longest_ns = 0, quiet_since_ns = from_ns;
        while (end-- > newest) {
                r = ptd_tracks_parse(tracks, track, end, &parsed);
                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, parsed->stretches, parsed->n_stretches) {
                        uint64_t began_ns = ptd_timing_ns(&tracks->timing, stretch->began.from);
                        uint64_t ended_ns = ptd_timing_ns(&tracks->timing, stretch->ended.from);
                        uint64_t quiet_until_ns = PTD_MIN(began_ns, until_ns);

                        if (quiet_until_ns > quiet_since_ns + longest_ns) {
                                longest_ns = quiet_until_ns - quiet_since_ns;
                                annotation->time_ns = quiet_until_ns;
                        }
                        quiet_since_ns = PTD_MAX(quiet_since_ns, ended_ns);
                }
        }
        if (until_ns > quiet_since_ns && until_ns - quiet_since_ns > longest_ns)
                annotation->time_ns = until_ns;
        return 0;
}

/* The place is the same for all threads of the track. */
static int place_pause(ptd_tracks *tracks, ptd_track *track, ptd_annotation *annotation) {
        ptd_map_entry *known = ptd_map_ensure(&track->restarts_ns, (uintptr_t) annotation->pause);
        int r;

        if (!known)
                return -ENOMEM;
        if (known->number == 0) {
                r = find_restart(tracks, track, annotation);
                if (r < 0)
                        return r;
                known->number = annotation->time_ns;
        }
        annotation->time_ns = known->number;
        annotation->pause = NULL;
        return 0;
}

/* A break concerns those who ran between the last packet before it and the next segment. */
static int annotate_break(ptd_annotations *t, const ptd_chunk *chunk) {
        ptd_track *track = chunk->track;
        ptd_segment *segment = &track->index.segments[chunk->segment];

        if (!segment->break_cause)
                return 0;

        if (!track->exclusive && segment->break_ns == 0) {
                const ptd_parsed_segment *parsed;
                int r = ptd_tracks_parse(t->tracks, track, chunk->segment, &parsed);

                if (r < 0)
                        return r;
                if (parsed->n_ticks > 0)
                        segment->break_ns =
                                ptd_timing_ns(&t->tracks->timing, parsed->ticks[parsed->n_ticks - 1].tsc);
        }
        if (chunk->slice->until_ns < segment->break_ns)
                return 0;
        return add_annotation(&t->items, &t->count,
                              event_annotation(PTD_EVENT_PAUSE, PTD_NEVER, segment->break_cause));
}

/* Moves the waiting annotations from a time on to the chunk that is being made. */
static int take_annotations(ptd_annotations *t, ptd_track *track, uint64_t from_ns) {
        int r = 0;

        while (r == 0 && t->n_waiting > 0 && t->waiting[t->n_waiting - 1].time_ns >= from_ns) {
                ptd_annotation annotation = t->waiting[--t->n_waiting];

                if (!annotation.pause) {
                        r = add_annotation(&t->items, &t->count, annotation);
                        continue;
                }
                r = place_pause(t->tracks, track, &annotation);
                if (r == 0)
                        r = add_waiting(t, annotation);
        }
        return r;
}

int ptd_annotations_give(ptd_annotations *t, ptd_chunk *chunk, bool is_oldest) {
        ptd_track *track = chunk->track;
        int r = 0;

        chunk->first_annotation = t->count;
        if (chunk->segment != PTD_NO_SEGMENT)
                r = annotate_break(t, chunk);
        if (r == 0 && is_oldest && chunk->slice->from_ns < track->misdated_until_ns)
                r = add_waiting(t, unattributed_annotation(CLOCK_JUMP_CAUSE));
        if (r == 0)
                r = take_annotations(
                        t, track, is_oldest ? 0 : PTD_MAX(track->index.segments[chunk->segment].from_ns, 1));
        chunk->end_annotation = t->count;
        return r;
}

void ptd_annotations_clear(ptd_annotations *t) {
        free(t->items);
        free(t->waiting);
        *t = (ptd_annotations){};
}
