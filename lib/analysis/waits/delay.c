#include "lib/analysis/waits/delay.h"

#include <inttypes.h>

#include "lib/base/bisect.h"
#include "lib/base/units.h"

/* Further kinds of wait count as the unknown kind. */
#define MAX_SHARES 64
/* The second largest share is named too, unless it is less than this part of the largest. */
#define NOTABLE_PART 3
#define NOTABLE_WORK_PART 100
/* Fewer may be missed by chance. */
#define MIN_MISSED_SAMPLES 16
#define MAX_CALL_BYTES 5

void ptd_delay_clear(ptd_delay *delay) {
        free(delay->shares);
        *delay = (ptd_delay){ 0 };
}

static uint64_t overlap_ns(ptd_window a, ptd_window b) {
        uint64_t from_ns = PTD_MAX(a.since_ns, b.since_ns), until_ns = PTD_MIN(a.until_ns, b.until_ns);

        return until_ns > from_ns ? until_ns - from_ns : 0;
}

static ptd_window span_of(const ptd_analysis *analysis, const ptd_off_cpu *interval) {
        return (ptd_window){ interval->from_ns, ptd_off_cpu_end_ns(interval, analysis->bundle) };
}

static bool is_like(const ptd_wait *a, const ptd_wait *b) {
        return a->kind == b->kind && (a->interval->preempted || a->kind == PTD_WAIT_FOR_RESUMPTION ||
                                      (a->function == b->function && a->system_call == b->system_call));
}

static int add_wait(ptd_delay *delay, ptd_wait wait, uint64_t time_ns) {
        ptd_delay_share *share = NULL;

        if (delay->n_shares >= MAX_SHARES && !wait.interval->preempted)
                wait = (ptd_wait){ .thread = wait.thread, .interval = wait.interval, .system_call = -1 };
        PTD_FOREACH(known, delay->shares, delay->n_shares)
                if (!known->running && is_like(&known->wait, &wait))
                        share = known;
        share = share ?: PTD_APPEND(delay->shares, delay->n_shares);
        if (!share)
                return -ENOMEM;
        share->time_ns += time_ns;
        share->n_waits++;
        if (time_ns > share->longest_ns) {
                share->longest_ns = time_ns;
                share->wait = wait;
        }
        return 0;
}

static int compare_shares(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_delay_share *) b)->time_ns, ((const ptd_delay_share *) a)->time_ns);
}

int ptd_delay_add_waits(ptd_delay *delay, const ptd_analysis *analysis, const ptd_thread *thread,
                        ptd_window window) {
        const ptd_off_cpu *intervals;
        size_t count = ptd_analysis_off_cpu(analysis, thread, &intervals);
        uint64_t exit_ns = ptd_thread_task(thread)->exit_ns ?: UINT64_MAX;

        window.until_ns = PTD_MIN(window.until_ns ?: UINT64_MAX, exit_ns);
        PTD_FOREACH(interval, intervals, count) {
                uint64_t time_ns = overlap_ns(span_of(analysis, interval), window);
                ptd_wait wait;

                if (time_ns == 0)
                        continue;
                ptd_wait_explain(analysis, thread, interval, &wait);
                if (add_wait(delay, wait, time_ns) < 0)
                        return -ENOMEM;
        }
        PTD_SORT(delay->shares, delay->n_shares, compare_shares);
        return 0;
}

/* What is no wait is running, where the switch records are whole. */
static int divide(const ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_delay *delay) {
        ptd_window watched = { PTD_MAX(window.since_ns, analysis->off_cpu.complete_from_ns),
                               window.until_ns };
        uint64_t running_ns = overlap_ns(watched, window);
        const ptd_off_cpu *intervals;
        size_t count = ptd_analysis_off_cpu(analysis, thread, &intervals);
        ptd_delay_share *share;

        PTD_FOREACH(interval, intervals, count)
                running_ns -= PTD_MIN(running_ns, overlap_ns(span_of(analysis, interval), watched));
        if (running_ns > 0) {
                share = PTD_APPEND(delay->shares, delay->n_shares);
                if (!share)
                        return -ENOMEM;
                *share = (ptd_delay_share){ .running = true, .time_ns = running_ns };
        }
        if (ptd_delay_add_waits(delay, analysis, thread, window) < 0)
                return -ENOMEM;

        delay->unknown_ns = overlap_ns(window, window);
        PTD_FOREACH(known, delay->shares, delay->n_shares)
                delay->unknown_ns -= PTD_MIN(delay->unknown_ns, known->time_ns);
        return 0;
}

/* In a convoy, whoever wakes a thread has only just got the lock too. The one to blame let go of it after
 * the longest time in which nobody was woken. Returns that wake-up, or NULL if the lock is still held. */
static const ptd_wait_record *find_longest_hold(const ptd_off_cpu_index *index, const ptd_wait *wait,
                                                ptd_window *span) {
        size_t first = PTD_BISECT(i, 0, index->n_records, index->records[i].time_ns <= span->since_ns);
        const ptd_wait_record *release = NULL;
        ptd_window longest = { 0 }, hold = { .since_ns = span->since_ns };

        for (size_t i = first; i < index->n_records && index->records[i].time_ns <= span->until_ns; i++) {
                const ptd_wait_record *record = &index->records[i];

                if (record->body->pid != wait->interval->pid || record->body->argument != wait->futex ||
                    record->body->waker != PTD_WAKER_THREAD)
                        continue;
                hold.until_ns = record->time_ns;
                if (overlap_ns(hold, hold) > overlap_ns(longest, longest)) {
                        longest = hold;
                        release = record;
                }
                hold.since_ns = record->time_ns;
        }
        hold.until_ns = span->until_ns;
        if (overlap_ns(hold, hold) > overlap_ns(longest, longest)) {
                *span = hold;
                return NULL;
        }
        *span = longest;
        return release;
}

static int blame_holder(ptd_analysis *analysis, ptd_window window, ptd_delay *delay, ptd_error *err) {
        const ptd_wait *wait = &delay->shares->wait;
        ptd_window hold = { wait->interval->from_ns,
                            PTD_MIN(span_of(analysis, wait->interval).until_ns, window.until_ns) };
        const ptd_wait_record *release =
                wait->futex ? find_longest_hold(&analysis->off_cpu, wait, &hold) : NULL;
        ptd_thread *holder = wait->interval->record ? NULL : wait->other;
        const ptd_function *function = wait->other_function;
        ptd_hot_path *path = &delay->holder_path;
        uint64_t address = 0;
        int r;

        if (release) {
                ptd_call_chain chain;
                const ptd_chain_link *own;

                holder = ptd_waker_read(analysis, release, &chain);
                own = ptd_chain_own_link(&chain);
                function = own ? own->function : NULL;
                address = own ? own->address : 0;
        }
        if (!holder)
                return 0;

        /* The function that unlocks may have left the stack by a tail call, but then its caller is on the
         * path. */
        delay->holder_tid = ptd_thread_tid(holder);
        r = ptd_hot_path_find(analysis, holder, hold, false, NULL, path, err);
        if (function && release && !ptd_hot_path_cut(path, function, false))
                path->count = 0;
        /* If it let go within the very call that it spent the time in, the function that held the lock has
         * left the stack by a tail call. */
        if (path->count > 1 && address - path->call_sites[path->count - 2] < MAX_CALL_BYTES)
                path->count--;
        if (function && path->count == 0)
                *path = (ptd_hot_path){ .functions = { function }, .count = 1 };
        return r;
}

/* Finds what the call led to, and not its callers, among which an interpreter has the same functions. After
 * a tail call only its caller is on the stack, and a sample's stack may reach neither. Returns 0 in that
 * case. */
static int find_path(ptd_analysis *analysis, const ptd_delayed_call *call, bool on_cpu, ptd_hot_path *path,
                     ptd_error *err) {
        int r = ptd_hot_path_find(analysis, call->thread, call->window, on_cpu, call->function, path, err);
        ptd_location site;

        if (r > 0)
                ptd_hot_path_cut(path, call->function, path->functions[0] != call->function);
        if (r == 0 && call->call_site != 0) {
                ptd_symbols_locate(analysis->symbols, ptd_thread_process(call->thread), call->call_site,
                                   call->window.since_ns, &site);
                r = ptd_hot_path_find(analysis, call->thread, call->window, on_cpu, site.function, path,
                                      err);
                ptd_hot_path_cut(path, site.function, true);
        }
        if (r != 0)
                return r;
        r = ptd_hot_path_find(analysis, call->thread, call->window, on_cpu, NULL, path, err);
        return PTD_MIN(r, 0);
}

/* The runtime parks a goroutine without the kernel's knowledge, so only the time in which it ran is known.
 */
static int explain_goroutine(ptd_analysis *analysis, const ptd_delayed_call *call, ptd_delay *ret,
                             ptd_error *err) {
        ptd_delay delay = { .unknown_ns = overlap_ns(call->window, call->window), .shared_thread = true };
        int r = find_path(analysis, call, false, &delay.path, err);

        if (r == 0)
                delay.path.count = 0;
        *ret = delay;
        return PTD_MIN(r, 0);
}

static bool has_all_samples_since(const ptd_bundle *bundle, uint64_t time_ns) {
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_sample oldest;

                if (cpu->stream.wrapped &&
                    (!ptd_samples_next(&cpu->samples, &(size_t){ 0 }, &oldest) || oldest.time_ns > time_ns))
                        return false;
        }
        return true;
}

static void weigh_samples(const ptd_analysis *analysis, ptd_window window, ptd_delay *delay) {
        PTD_FOREACH(share, delay->shares, delay->n_shares) {
                uint64_t period_ns;

                if (!share->running)
                        continue;
                period_ns = ptd_clock_resolution_ns(analysis);
                delay->unsampled = delay->path.seen_ns < share->time_ns / 2 &&
                                   share->time_ns >= MIN_MISSED_SAMPLES * period_ns &&
                                   has_all_samples_since(analysis->bundle, window.since_ns);
                /* Without a sample of the call itself, the path is only what the samples around it share. */
                if (share->time_ns < 2 * period_ns)
                        delay->path.count = 0;
        }
}

int ptd_delay_explain(ptd_analysis *analysis, const ptd_delayed_call *call, ptd_delay *ret, ptd_error *err) {
        PTD_AUTO(ptd_delay_clear) ptd_delay delay = { 0 };
        int r;

        if (call->shares_thread)
                return explain_goroutine(analysis, call, ret, err);
        if (divide(analysis, call->thread, call->window, &delay) < 0)
                return ptd_error_oom(err);
        r = find_path(analysis, call, true, &delay.path, err);
        if (r >= 0 && ptd_trace_is_sampled(analysis->trace)) {
                weigh_samples(analysis, call->window, &delay);
                r = ptd_kernel_time_find(analysis, call->thread, call->window, &delay.kernel, err);
        }
        if (r >= 0 && delay.n_shares > 0 && delay.shares->wait.kind == PTD_WAIT_FOR_LOCK)
                r = blame_holder(analysis, call->window, &delay, err);
        if (r >= 0)
                *ret = PTD_EXCHANGE(delay, (ptd_delay){ 0 });
        return PTD_MIN(r, 0);
}

ptd_phrase ptd_delay_share_describe(const ptd_delay_share *share) {
        return share->running ? (ptd_phrase){ "running" } : ptd_wait_describe(&share->wait);
}

static void describe_running(const ptd_delay *delay, uint64_t running_ns, ptd_phrase *text) {
        ptd_phrase path = ptd_hot_path_describe(&delay->path);

        if (delay->unsampled)
                ptd_phrase_append(
                        text,
                        ", mostly without samples, as in the kernel or while a virtual machine's host has the CPU");
        if (delay->path.count == 0)
                return;
        if (delay->unsampled)
                ptd_phrase_append(text, ", with %s in %s", ptd_format_duration(delay->path.seen_ns).text,
                                  path.text);
        else if (delay->path.seen_ns >= running_ns / 2)
                ptd_phrase_append(text, " in %s", path.text);
        else
                ptd_phrase_append(text, ", of which the history holds %s, in %s",
                                  ptd_format_duration(delay->path.seen_ns).text, path.text);
}

/* Whether what ended the wait says more than its kind does. */
static bool is_end_telling(const ptd_wait *wait) {
        if (wait->kind == PTD_WAIT_FOR_OTHER || wait->kind == PTD_WAIT_FOR_RESUMPTION)
                return wait->waker != PTD_WAKER_UNKNOWN;
        return wait->waker == PTD_WAKER_THAW;
}

static void describe_share(const ptd_delay *delay, const ptd_delay_share *share, ptd_phrase *text) {
        ptd_phrase_append(text, "%s", ptd_delay_share_describe(share).text);
        if (share->running) {
                describe_running(delay, share->time_ns, text);
                if (!delay->unsampled)
                        ptd_phrase_append(text, "%s", ptd_kernel_time_describe(&delay->kernel).text);
        } else if (share == delay->shares && delay->holder_tid > 0) {
                ptd_phrase_append(text, ", which thread %" PRId64 " held", delay->holder_tid);
                if (delay->holder_path.count > 0)
                        ptd_phrase_append(text, " while in %s",
                                          ptd_hot_path_describe(&delay->holder_path).text);
        } else if (share->n_waits > 1 &&
                   (share->wait.kind == PTD_WAIT_FOR_OTHER || share->wait.kind == PTD_WAIT_FOR_UNKNOWN) &&
                   share->longest_ns <= share->time_ns / 2) {
                ptd_phrase_append(text, ", in %s waits", ptd_format_count(share->n_waits).text);
        } else if (is_end_telling(&share->wait)) {
                ptd_phrase_append(text, ", until %s", ptd_wait_describe_end(&share->wait).text);
        }
}

/* A thread lacks a CPU only while it has work to do, so that work is a part of the cause. */
static const ptd_delay_share *second_cause(const ptd_delay *delay) {
        const ptd_delay_share *first = delay->shares;

        if (!first->running && first->wait.interval->preempted)
                PTD_FOREACH(share, delay->shares, delay->n_shares)
                        if ((share->running || !share->wait.interval->preempted) &&
                            share->time_ns >= first->time_ns / NOTABLE_WORK_PART)
                                return share;
        return delay->n_shares > 1 && first[1].time_ns >= first->time_ns / NOTABLE_PART ? first + 1 : NULL;
}

ptd_phrase ptd_delay_describe(const ptd_delay *delay) {
        const ptd_delay_share *share = delay->shares;
        ptd_phrase text = { "" };

        if (delay->shared_thread && delay->path.count > 0)
                return ptd_phrase_format("it ran in a goroutine, which its thread mostly had in %s",
                                         ptd_hot_path_describe(&delay->path).text);
        if (delay->shared_thread)
                return ptd_phrase_format("it ran in a goroutine, whose waits the kernel does not see");
        if (delay->n_shares == 0 || delay->unknown_ns > share->time_ns) {
                ptd_phrase_append(
                        &text,
                        "for %s of it the bundle has no context switches, which tell running from waiting",
                        ptd_format_duration(delay->unknown_ns).text);
                if (delay->path.count > 0)
                        ptd_phrase_append(&text, ", and what it holds of the call is in %s",
                                          ptd_hot_path_describe(&delay->path).text);
                return text;
        }

        ptd_phrase_append(&text, "%s of it ", ptd_format_duration(share->time_ns).text);
        describe_share(delay, share, &text);
        share = second_cause(delay);
        if (share) {
                ptd_phrase_append(&text, ", and %s ", ptd_format_duration(share->time_ns).text);
                describe_share(delay, share, &text);
        }
        return text;
}

void ptd_delay_shares_json(const ptd_analysis *analysis, const ptd_delay *delay, ptd_json *json,
                           const char *key) {
        ptd_json_begin_array(json, key);
        PTD_FOREACH(share, delay->shares, delay->n_shares) {
                ptd_json_begin_object(json, NULL);
                ptd_json_u64(json, "durationNs", share->time_ns);
                ptd_json_bool(json, "running", share->running);
                if (!share->running) {
                        ptd_json_u64(json, "count", share->n_waits);
                        ptd_json_string(json, "function",
                                        share->wait.function ? share->wait.function->name : NULL);
                        ptd_wait_json(analysis, &share->wait, json);
                }
                ptd_json_end_object(json);
        }
        ptd_json_end_array(json);
}

static void path_json(const ptd_hot_path *path, ptd_json *json, const char *key) {
        ptd_json_begin_array(json, key);
        PTD_FOREACH(function, path->functions, path->count)
                ptd_json_string(json, NULL, (*function)->name);
        ptd_json_end_array(json);
}

void ptd_delay_json(const ptd_analysis *analysis, const ptd_delay *delay, ptd_json *json) {
        ptd_delay_shares_json(analysis, delay, json, "shares");
        ptd_json_u64(json, "unknownNs", delay->unknown_ns);
        path_json(&delay->path, json, "hotPath");
        ptd_kernel_time_json(&delay->kernel, json);
        if (delay->unsampled)
                ptd_json_bool(json, "mostlyUnsampled", true);
        if (delay->holder_tid > 0) {
                ptd_json_begin_object(json, "lockHolder");
                ptd_json_i64(json, "tid", delay->holder_tid);
                path_json(&delay->holder_path, json, "hotPath");
                ptd_json_end_object(json);
        }
}
