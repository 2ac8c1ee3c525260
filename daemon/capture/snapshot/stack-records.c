#include "daemon/capture/snapshot/stack-records.h"

#include <sys/syscall.h>

#include "daemon/capture/perf/ring.h"
#include "lib/base/map.h"
#include "lib/bundle/schedule.h"
#include "lib/format/records.h"

/* How far up the stack a saved frame pointer may lead. */
#define MAX_FRAME_BYTES (64 * PTD_KIB)

int ptd_collect_waits(const ptd_bundle *bundle, ptd_cpu *cpu) {
        const ptd_blob *ring_copy = ptd_blob_present(&cpu->samples) ? &cpu->samples : &cpu->switches;
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        size_t count, n_waits = 0, size = 0;
        uint8_t *data;

        if (ptd_records_index(ring_copy, &records, &count) < 0)
                return -ENOMEM;
        PTD_FOREACH(record, records, count) {
                ptd_wait_record wait;

                if (ptd_wait_read(*record, &wait) && wait.time_ns >= bundle->recording.start_ns &&
                    wait.time_ns <= bundle->recording.end_ns) {
                        size += (*record)->size;
                        records[n_waits++] = *record;
                }
        }
        if (n_waits == 0)
                return 0;

        data = malloc(size);
        if (!data)
                return -ENOMEM;
        cpu->waits.storage = PTD_BLOB_HEAP;
        cpu->waits.data = data;
        PTD_FOREACH(record, records, n_waits) {
                memcpy(data + cpu->waits.size, *record, (*record)->size);
                cpu->waits.size += (*record)->size;
        }
        return 0;
}

static bool is_code(const ptd_process *process, uint64_t address, uint64_t time_ns) {
        return process && ptd_process_find_mapping(process, address, time_ns);
}

/* Records only shrink, so each function writes at or before what it reads. This returns the end of the
 * words. */
static __u64 *keep_stack(const ptd_process *process, uint64_t time_ns, ptd_stack_head *head,
                         const __u64 *from, __u64 *to) {
        const __u64 *first = to;

        if (!process)
                *head = (ptd_stack_head){ 0 };
        for (size_t i = 0; i < head->n_words; i++) {
                uint64_t value = ptd_packed_word_value(from[i]);

                if (value - ptd_packed_word_address(from[i], head->sp) < MAX_FRAME_BYTES ||
                    is_code(process, value, time_ns))
                        *to++ = from[i];
        }
        if (head->bp - head->sp >= MAX_FRAME_BYTES)
                head->bp = 0;
        head->n_words = to - first;
        return to;
}

static uint32_t raw_size(const void *raw, const void *end) {
        return (const uint8_t *) end - (const uint8_t *) raw - sizeof(uint32_t);
}

/* Both take a record that has been moved to its new place, and return its new end, or NULL to drop it. */

static void *sanitize_sample(const ptd_map *by_thread, struct perf_event_header *record) {
        ptd_perf_sample *sample = (ptd_perf_sample *) (record + 1);
        const ptd_process *process = ptd_map_get(by_thread, ptd_thread_key(sample->pid, sample->tid));
        const ptd_sample_tail *recorded = ptd_sample_read_tail(record);
        ptd_packed_stack stack = ptd_sample_tail_stack(recorded);
        uint16_t system_call = recorded ? recorded->system_call : 0;
        ptd_stack_head head = stack.head ? *stack.head : (ptd_stack_head){ 0 };
        bool in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
        size_t n_frames = 0;
        ptd_sample_tail *tail;
        __u64 *end;

        /* No address of the kernel may get into a bundle. */
        if (in_kernel && !stack.head)
                return NULL;
        if (in_kernel) {
                record->misc = PERF_RECORD_MISC_USER;
                sample->address = head.address;
        }

        /* Without frame pointers, the kernel has followed whatever was in the register. The first two are
         * perf's marker and the sample's own address. */
        while (n_frames < sample->n_frames &&
               (n_frames < 2 || is_code(process, sample->frames[n_frames] - 1, sample->time_ns)))
                n_frames++;
        sample->n_frames = n_frames;
        tail = (ptd_sample_tail *) (sample->frames + n_frames);
        if (!stack.head)
                return tail;

        end = keep_stack(process, sample->time_ns, &head, stack.words, (__u64 *) (tail + 1));
        *tail = (ptd_sample_tail){ raw_size(tail, end), PTD_RAW_SAMPLE, in_kernel, system_call, head };
        return end;
}

static void *sanitize_wait(const ptd_map *by_thread, struct perf_event_header *record) {
        const ptd_process *process;
        ptd_wait_record wait;
        ptd_wait_body *body;
        __u64 *end;

        if (!ptd_wait_read(record, &wait))
                return NULL;
        body = (ptd_wait_body *) wait.body;
        process = ptd_map_get(by_thread, ptd_thread_key(body->pid, body->tid));
        if (!process)
                return NULL;

        /* The kernel has put its own address there, and the ids of whoever was running. */
        *(ptd_perf_sample *) (record + 1) =
                (ptd_perf_sample){ .pid = body->pid, .tid = body->tid, .time_ns = wait.time_ns };
        if (body->system_call != SYS_futex)
                body->argument = 0;
        end = keep_stack(process, wait.time_ns - body->blocked_ns, &body->stack, wait.stack.words,
                         (__u64 *) (body + 1));
        end = keep_stack(ptd_map_get(by_thread, ptd_thread_key(body->waker_pid, body->waker_tid)),
                         wait.time_ns, &body->waker_stack, wait.waker_stack.words, end);
        body->size = raw_size(body, end);
        return end;
}

static void sanitize_each(const ptd_map *by_thread, ptd_blob *blob,
                          void *(*sanitize)(const ptd_map *by_thread, struct perf_event_header *record)) {
        uint8_t *data = (uint8_t *) blob->data;
        size_t kept = 0;

        for (size_t offset = 0, size; offset < blob->size; offset += size) {
                struct perf_event_header *record = (void *) (data + kept);
                const uint8_t *end;

                size = ((const struct perf_event_header *) (data + offset))->size;
                memmove(record, data + offset, size);
                end = sanitize(by_thread, record);
                if (end) {
                        record->size = end - (data + kept);
                        kept += record->size;
                }
        }
        blob->size = kept;
}

int ptd_sanitize_stacks(ptd_bundle *bundle) {
        PTD_AUTO(ptd_map_clear) ptd_map by_thread = { 0 };

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks) {
                        ptd_map_entry *entry =
                                ptd_map_ensure(&by_thread, ptd_thread_key(process->pid, task->tid));

                        if (!entry)
                                return -ENOMEM;
                        entry->pointer = process;
                }
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                sanitize_each(&by_thread, &cpu->samples, sanitize_sample);
                sanitize_each(&by_thread, &cpu->waits, sanitize_wait);
        }
        return 0;
}
