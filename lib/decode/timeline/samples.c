#include "lib/decode/timeline/samples.h"

#include "lib/base/bisect.h"

static uint64_t thread_key(const ptd_sample *sample) {
        return ptd_thread_key(sample->pid, sample->tid);
}

static int compare_samples(const void *left, const void *right) {
        const ptd_sample *a = left, *b = right;

        return PTD_COMPARE(thread_key(a), thread_key(b)) ?: PTD_COMPARE(a->time_ns, b->time_ns);
}

/* Also finds when the oldest sample of each CPU was taken, if older ones are gone. */
static int read_records(ptd_sample_index *index, const ptd_bundle *bundle, uint64_t *kept_from_ns) {
        PTD_FOREACH(cpu, bundle->cpus, bundle->type == PTD_BUNDLE_SAMPLE ? bundle->n_cpus : 0) {
                uint64_t *oldest_ns = &kept_from_ns[cpu - bundle->cpus];
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);) {
                        ptd_sample *copy = PTD_APPEND(index->records, index->n_records);

                        if (!copy)
                                return -ENOMEM;
                        *copy = sample;
                        if (cpu->stream.wrapped && *oldest_ns == 0)
                                *oldest_ns = sample.time_ns;
                }
        }
        PTD_SORT(index->records, index->n_records, compare_samples);
        return 0;
}

/* Why the start of a thread's history is missing, or NULL. A thread with packets is told by its timeline. */
static const char *find_loss(const ptd_bundle *bundle, const ptd_schedule *schedule,
                             const ptd_scheduled_thread *thread, size_t n_samples,
                             const uint64_t *kept_from_ns) {
        for (size_t i = 0; i < thread->n_slices; i++) {
                const ptd_time_slice *slice = thread->slices[i];

                if (slice->lane < bundle->n_cpus && slice->from_ns < kept_from_ns[slice->lane])
                        return "the ring that held its older samples has wrapped since";
        }
        if (thread->n_slices > 0 || n_samples > 0)
                return NULL;
        if (schedule->known_from_ns != 0)
                return "whatever it ran is older than the rings reach back";
        if (thread->task->tid != bundle->trigger.tid || thread->process->pid != bundle->trigger.pid)
                return NULL;
        PTD_FOREACH(pause, bundle->pauses, bundle->n_pauses)
                if (pause->from_ns <= bundle->trigger.time_ns &&
                    bundle->trigger.time_ns <= (pause->until_ns ?: PTD_NEVER))
                        return "the recording was paused when it ran";
        return "it ran before the recording had found it";
}

int ptd_sample_index_init(ptd_sample_index *index, const ptd_bundle *bundle, const ptd_schedule *schedule) {
        PTD_AUTO(ptd_freep) uint64_t *kept_from_ns = calloc(bundle->n_cpus + 1, sizeof(*kept_from_ns));
        ptd_item *next;

        if (!kept_from_ns || read_records(index, bundle, kept_from_ns) < 0)
                return -ENOMEM;
        index->lists = calloc(schedule->n_threads + 1, sizeof(*index->lists));
        index->items = next = calloc(index->n_records + schedule->n_threads + 1, sizeof(*index->items));
        if (!index->lists || !index->items)
                return -ENOMEM;

        PTD_FOREACH(thread, schedule->threads, schedule->n_threads) {
                const ptd_sample start = { .pid = thread->process->pid,
                                           .tid = thread->task->tid,
                                           .time_ns = thread->since_ns };
                uint64_t key = thread_key(&start);
                size_t first =
                        PTD_BISECT(i, 0, index->n_records, compare_samples(&index->records[i], &start) < 0);
                size_t end = PTD_BISECT(i, first, index->n_records, thread_key(&index->records[i]) == key);
                const char *loss = find_loss(bundle, schedule, thread, end - first, kept_from_ns);
                size_t count = 0;

                /* A description can list a thread twice. */
                if (thread != ptd_schedule_thread(schedule, thread->process->pid, thread->task->tid))
                        continue;
                if (loss)
                        next[count++] = (ptd_item){ .id = 1,
                                                    .cause = loss,
                                                    .cpu = -1,
                                                    .kind = PTD_ITEM_EVENT,
                                                    .event = PTD_EVENT_HISTORY_LOST };
                for (size_t i = first; i < end; i++, count++)
                        next[count] = (ptd_item){
                                .id = count + 1,
                                .address = index->records[i].address,
                                .time_ns = index->records[i].time_ns,
                                .sample = &index->records[i],
                                .cpu = -1,
                                .kind = PTD_ITEM_SAMPLE,
                        };
                index->lists[thread - schedule->threads] = (ptd_sample_list){ next, count };
                next += count;
        }
        return 0;
}

void ptd_sample_index_clear(ptd_sample_index *index) {
        free(index->records);
        free(index->items);
        free(index->lists);
        *index = (ptd_sample_index){ 0 };
}

int ptd_sample_list_scan(ptd_sample_list list, const ptd_scan_options *options, ptd_scan_fn fn,
                         void *userdata) {
        size_t first = PTD_BISECT(i, 0, list.count, list.items[i].time_ns < options->since_ns);
        size_t end = PTD_BISECT(i, first, list.count,
                                options->until_ns == 0 || list.items[i].time_ns <= options->until_ns);
        int r = 0;

        if (first < end && list.items[first].kind != PTD_ITEM_SAMPLE)
                r = fn(&list.items[first++], 1, userdata);
        return r != 0 || first == end ? r : fn(list.items + first, end - first, userdata);
}
