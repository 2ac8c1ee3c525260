#include "daemon/capture/bpf/call-timer.h"

#include <bpf/bpf.h>

#include "lib/base/array.h"

/* Calls that go on are looked for twice in the shortest threshold, within these bounds. */
#define MIN_CHECK_PERIOD_NS (10 * PTD_NS_PER_MSEC)
#define MAX_CHECK_PERIOD_NS (500 * PTD_NS_PER_MSEC)

PTD_BPF_EMBED(slow_calls_image, "slow-calls");

void ptd_call_timer_clear(ptd_call_timer *timer) {
        sd_event_source_disable_unref(PTD_STEAL(timer->source));
        ring_buffer__free(PTD_STEAL(timer->messages));
        ptd_bpf_unload(&timer->bpf);
}

static int on_message(void *userdata, void *data, PTD_UNUSED size_t size) {
        const ptd_slow_message *message = data;
        const ptd_call_timer *timer = userdata;
        unsigned index = message->key.index % PTD_MAX_SLOW_TRIGGERS;

        if (timer->users[index].handler &&
            message->call.serial == ptd_call_timer_settings(timer, index)->serial)
                timer->users[index].handler(message, timer->users[index].userdata);
        return 0;
}

void ptd_call_timer_read_messages(const ptd_call_timer *timer) {
        ring_buffer__consume(timer->messages);
}

static int on_readable(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                       void *userdata) {
        ptd_call_timer_read_messages(userdata);
        return 0;
}

static int load(ptd_call_timer *timer, ptd_error *err) {
        int fd, r;

        if (!ptd_bpf_sees_same_pids())
                return ptd_error_set(err, -EOPNOTSUPP,
                                     "A slow trigger needs ptd to run in the host's pid namespace");
        r = ptd_bpf_load(&slow_calls_image, 0, &timer->bpf, err);
        if (r < 0)
                return r;
        fd = ptd_bpf_map(&timer->bpf, "messages");
        timer->messages = ring_buffer__new(fd, on_message, timer, NULL);
        r = timer->messages ? sd_event_add_io(timer->event, &timer->source, fd, EPOLLIN, on_readable, timer)
                            : ptd_errno();
        if (r < 0) {
                ptd_call_timer_clear(timer);
                return ptd_error_set(err, r, "Cannot listen for slow calls: %m");
        }
        sd_event_source_set_priority(timer->source, SD_EVENT_PRIORITY_IMPORTANT - 10);
        return 0;
}

static int schedule_checks(ptd_call_timer *timer) {
        ptd_slow_control *control = timer->bpf.globals;
        uint64_t period_ns = UINT64_MAX;

        PTD_FOREACH(settings, control->triggers, PTD_MAX_SLOW_TRIGGERS)
                if (settings->threshold_ns)
                        period_ns =
                                PTD_MIN(period_ns, PTD_MIN(settings->threshold_ns / 2, MAX_CHECK_PERIOD_NS));
        control->check_period_ns = period_ns == UINT64_MAX ? 0 : PTD_MAX(period_ns, MIN_CHECK_PERIOD_NS);
        return control->check_period_ns
                       ? bpf_prog_test_run_opts(
                                 ptd_bpf_program(&timer->bpf, "start_checks"),
                                 &(struct bpf_test_run_opts){ .sz = sizeof(struct bpf_test_run_opts) })
                       : 0;
}

/* One for each possible CPU. */
static ptd_slow_counts *new_counts(size_t *ret_count) {
        int count = libbpf_num_possible_cpus();

        *ret_count = PTD_MAX(count, 0);
        return count > 0 ? calloc(count, sizeof(ptd_slow_counts)) : NULL;
}

int ptd_call_timer_add(ptd_call_timer *timer, uint64_t threshold_ns, ptd_slow_handler handler,
                       void *userdata, ptd_error *err) {
        PTD_AUTO(ptd_freep) ptd_slow_counts *zeros = NULL;
        int r = timer->bpf.object ? 0 : load(timer, err);
        uint32_t index = 0;
        size_t n_cpus;

        if (r < 0)
                return r;
        while (index < PTD_MAX_SLOW_TRIGGERS && timer->users[index].handler)
                index++;
        if (index == PTD_MAX_SLOW_TRIGGERS)
                return ptd_error_set(err, -EBUSY,
                                     "A host can have %d slow triggers; stop a recording that has one",
                                     PTD_MAX_SLOW_TRIGGERS);
        zeros = new_counts(&n_cpus);
        if (!zeros)
                return ptd_error_oom(err);

        *ptd_call_timer_settings(timer, index) =
                (ptd_slow_settings){ .threshold_ns = threshold_ns, .serial = ++timer->last_serial };
        r = bpf_map_update_elem(ptd_bpf_map(&timer->bpf, "counts"), &index, zeros, BPF_ANY)
                    ?: schedule_checks(timer);
        if (r < 0) {
                ptd_call_timer_remove(timer, index);
                return ptd_error_set(err, r, "Cannot start timing calls: %m");
        }
        timer->users[index].handler = handler;
        timer->users[index].userdata = userdata;
        return (int) index;
}

void ptd_call_timer_remove(ptd_call_timer *timer, unsigned index) {
        timer->users[index].handler = NULL;
        ptd_call_timer_settings(timer, index)->threshold_ns = 0;
        schedule_checks(timer);
}

void ptd_call_timer_forget_calls(ptd_call_timer *timer, unsigned index) {
        ptd_call_timer_settings(timer, index)->serial = ++timer->last_serial;
}

bool ptd_call_timer_is_open(const ptd_call_timer *timer, const ptd_slow_message *message) {
        ptd_running_call call;

        return bpf_map_lookup_elem(ptd_bpf_map(&timer->bpf, "calls"), &message->key, &call) == 0 &&
               call.start_ns == message->call.start_ns;
}

uint64_t ptd_call_timer_median_ns(const ptd_call_timer *timer, unsigned index, uint64_t *ret_count) {
        size_t n_cpus;
        PTD_AUTO(ptd_freep) ptd_slow_counts *counts = new_counts(&n_cpus);
        uint64_t sums[PTD_DURATION_BUCKETS] = { 0 }, total = 0;
        unsigned bucket = 0;

        *ret_count = 0;
        if (!counts || bpf_map_lookup_elem(ptd_bpf_map(&timer->bpf, "counts"), &index, counts) < 0)
                return 0;
        PTD_FOREACH(cpu, counts, n_cpus)
                for (size_t i = 0; i < PTD_DURATION_BUCKETS; i++) {
                        sums[i] += cpu->durations[i];
                        total += cpu->durations[i];
                }
        for (uint64_t below = 0; total > 0 && 2 * (below + sums[bucket]) < total; bucket++)
                below += sums[bucket];
        *ret_count = total;
        return total > 0 ? ptd_bucket_duration_ns(bucket) : 0;
}
