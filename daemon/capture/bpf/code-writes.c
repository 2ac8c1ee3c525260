#include "daemon/capture/bpf/code-writes.h"

#include "lib/base/array.h"

PTD_BPF_EMBED(code_writes_image, "code-writes");

/* A call must not begin to be watched without its end. */
static const char *const program_names[] = { "after_mremap",  "after_access",  "after_ptrace",
                                             "before_mremap", "before_access", "before_ptrace" };

static int on_record(void *userdata, void *data, PTD_UNUSED size_t size) {
        ptd_code_watch *watch = userdata;

        watch->on_write(data, watch->userdata);
        return 0;
}

void ptd_code_watch_drain(ptd_code_watch *watch) {
        if (!watch->ring || PTD_EXCHANGE(watch->draining, true))
                return;
        ring_buffer__consume(watch->ring);
        watch->draining = false;
}

static int on_readable(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                       void *userdata) {
        ptd_code_watch_drain(userdata);
        return 0;
}

static int attach(ptd_code_watch *watch, sd_event *event) {
        int reports = ptd_bpf_map(&watch->bpf, "reports");

        watch->ring = ring_buffer__new(reports, on_record, watch, NULL);
        if (!watch->ring)
                return ptd_errno();
        for (size_t i = 0; i < PTD_ELEMENTS(program_names); i++) {
                watch->links[i] = bpf_program__attach(
                        bpf_object__find_program_by_name(watch->bpf.object, program_names[i]));
                if (!watch->links[i])
                        return ptd_errno();
        }
        return sd_event_add_io(event, &watch->source, reports, EPOLLIN, on_readable, watch);
}

int ptd_code_watch_start(ptd_code_watch *watch, sd_event *event, ptd_error *err) {
        int r;

        if (watch->source)
                return 0;
        if (!ptd_bpf_sees_same_pids())
                return ptd_error_set(err, -EOPNOTSUPP, "ptd is not in the host's pid namespace");
        r = ptd_bpf_load(&code_writes_image, 0, &watch->bpf, err);
        if (r < 0)
                return r;
        r = attach(watch, event);
        if (r >= 0)
                return 0;
        ptd_code_watch_stop(watch);
        return ptd_error_set(err, r, "Cannot set a kprobe: %m");
}

void ptd_code_watch_stop(ptd_code_watch *watch) {
        watch->source = sd_event_source_disable_unref(watch->source);
        PTD_FOREACH(link, watch->links, PTD_ELEMENTS(watch->links))
                bpf_link__destroy(PTD_STEAL(*link));
        ring_buffer__free(PTD_STEAL(watch->ring));
        ptd_bpf_unload(&watch->bpf);
}

bool ptd_code_watch_is_complete(const ptd_code_watch *watch) {
        return watch->source && *(const volatile uint64_t *) watch->bpf.globals == 0;
}
