#include "daemon/capture/bpf/crashes.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include "lib/base/array.h"

PTD_BPF_EMBED(crashes_image, "crashes");

#define EXIT_HOOK "before_process_exit"
#define PAGE_FAULT_PROGRAM "on_page_fault"

static const char *const hook_names[PTD_CRASH_HOOKS] = { "note_sender", "on_signal", "on_process_exit",
                                                         EXIT_HOOK };

typedef struct page_list {
        ptd_page_report *items;
        size_t count;
} page_list;

static void page_list_free(page_list *pages) {
        if (pages)
                free(pages->items);
        free(pages);
}

/* Short of memory, the stack has a hole. */
static void add_page(ptd_crash_feed *feed, const ptd_page_report *page) {
        ptd_map_entry *entry = ptd_map_ensure(&feed->pages, page->header.tid);
        ptd_page_report *slot;
        page_list *pages;

        if (entry && !entry->pointer)
                entry->pointer = calloc(1, sizeof(*pages));
        pages = entry ? entry->pointer : NULL;
        if (!pages)
                return;
        /* Their report was lost. */
        if (pages->count > 0 && pages->items->header.time_ns != page->header.time_ns)
                pages->count = 0;
        slot = PTD_APPEND(pages->items, pages->count);
        if (slot)
                *slot = *page;
}

static bool hears(const ptd_crash_listener *listener, const ptd_thread_report *report) {
        PTD_FOREACH(key, listener->keys, listener->n_keys) {
                if (*key == 0 || *key == (PTD_WATCH_PROCESS | report->pid))
                        return true;
                PTD_FOREACH(id, report->cgroups, PTD_WATCH_LEVELS)
                        if (*id == *key)
                                return true;
        }
        return false;
}

static int on_record(void *userdata, void *data, PTD_UNUSED size_t size) {
        const ptd_thread_report *report = data;
        ptd_crash_feed *feed = userdata;
        ptd_crash_listener *listener;
        page_list *pages, own = { 0 };

        if (report->header.kind == PTD_REPORT_PAGE) {
                add_page(feed, data);
                return 0;
        }

        pages = ptd_map_get(&feed->pages, report->header.tid);
        if (pages && pages->count > 0 && pages->items->header.time_ns == report->header.time_ns)
                own = *pages;
        LIST_FOREACH(listener, &feed->listeners, siblings)
                if (hears(listener, report))
                        listener->on_report(report, own.items, own.count, listener->userdata);
        page_list_free(pages);
        ptd_map_remove(&feed->pages, report->header.tid);
        return 0;
}

void ptd_crash_feed_drain(ptd_crash_feed *feed) {
        if (feed->ring)
                ring_buffer__consume(feed->ring);
}

static int on_readable(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                       void *userdata) {
        ptd_crash_feed_drain(userdata);
        return 0;
}

/* Without the two programs that a kernel may refuse, an exit has no stack, and neither has a Rust panic. */
static int load_programs(ptd_crash_feed *feed, ptd_error *err) {
        bool finds_mappings = libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_find_vma, NULL) > 0;
        const char *const without_hook[] = { EXIT_HOOK, finds_mappings ? NULL : PAGE_FAULT_PROGRAM, NULL };

        if (feed->exit_comes_late &&
            ptd_bpf_load_without(&crashes_image, without_hook + 1, 0, &feed->bpf, NULL) >= 0)
                return 0;
        return ptd_bpf_load_without(&crashes_image, without_hook, 0, &feed->bpf, err);
}

static int open_ring(ptd_crash_feed *feed) {
        int fd = ptd_bpf_map(&feed->bpf, "reports"), r;
        struct stat namespace;

        if (stat("/proc/self/ns/pid", &namespace) < 0)
                return ptd_errno();
        *(uint32_t *) feed->bpf.globals = namespace.st_ino;

        feed->ring = ring_buffer__new(fd, on_record, feed, NULL);
        if (!feed->ring)
                return ptd_errno();
        r = sd_event_add_io(feed->event, &feed->source, fd, EPOLLIN, on_readable, feed);
        return r < 0 ? r : sd_event_source_set_priority(feed->source, SD_EVENT_PRIORITY_IMPORTANT - 10);
}

int ptd_crash_feed_load(ptd_crash_feed *feed, ptd_error *err) {
        int r;

        if (feed->bpf.object)
                return 0;
        if (feed->refusal.code == -EACCES || feed->refusal.code == -EOPNOTSUPP ||
            load_programs(feed, &feed->refusal) < 0)
                return ptd_error_set(err, feed->refusal.code, "%s", feed->refusal.message);

        r = open_ring(feed);
        if (r < 0) {
                ptd_crash_feed_clear(feed);
                return ptd_error_set(err, r, "Cannot read the reports of ptd's BPF programs: %m");
        }
        return 0;
}

static void unhook(ptd_crash_feed *feed) {
        PTD_FOREACH(hook, feed->hooks, PTD_CRASH_HOOKS)
                bpf_link__destroy(PTD_STEAL(*hook));
        PTD_MAP_FOREACH(page_list, pages, &feed->pages)
                page_list_free(pages);
        ptd_map_clear(&feed->pages);
}

void ptd_crash_feed_clear(ptd_crash_feed *feed) {
        unhook(feed);
        feed->source = sd_event_source_disable_unref(feed->source);
        ring_buffer__free(PTD_STEAL(feed->ring));
        ptd_bpf_unload(&feed->bpf);
}

int ptd_crash_feed_page_fault_program(const ptd_crash_feed *feed) {
        int fd = ptd_bpf_program(&feed->bpf, PAGE_FAULT_PROGRAM);

        return PTD_MAX(fd, 0);
}

int ptd_crash_feed_switch_program(const ptd_crash_feed *feed) {
        if (!feed->bpf.object || !ptd_crash_feed_page_fault_program(feed))
                return 0;
        return PTD_MAX(ptd_bpf_program(&feed->bpf, "on_leaving_cpu"), 0);
}

static int hook(ptd_crash_feed *feed) {
        for (size_t i = 0; i < PTD_CRASH_HOOKS; i++) {
                struct bpf_program *program =
                        bpf_object__find_program_by_name(feed->bpf.object, hook_names[i]);

                if (feed->hooks[i] || !bpf_program__autoload(program))
                        continue;
                feed->hooks[i] = bpf_program__attach(program);
                if (!feed->hooks[i] && !ptd_streq(hook_names[i], EXIT_HOOK))
                        return ptd_errno();
        }
        return 0;
}

/* The kernel's map has what all listeners want of a key together. */
static int publish(ptd_crash_feed *feed, uint64_t key) {
        int map = ptd_bpf_map(&feed->bpf, "watched");
        const ptd_crash_listener *listener;
        uint32_t flags = 0;

        LIST_FOREACH(listener, &feed->listeners, siblings)
                PTD_FOREACH(own, listener->keys, listener->n_keys)
                        flags |= *own == key ? listener->flags : 0;
        if (flags)
                return bpf_map_update_elem(map, &key, &flags, BPF_ANY);
        bpf_map_delete_elem(map, &key);
        return 0;
}

int ptd_crash_feed_listen(ptd_crash_feed *feed, ptd_crash_listener *listener, const uint64_t *keys,
                          size_t n_keys, ptd_error *err) {
        uint64_t *copy = n_keys > 0 ? calloc(n_keys, sizeof(*copy)) : NULL;
        PTD_AUTO(ptd_freep) uint64_t *old = NULL;
        size_t n_old = listener->n_keys;
        int r = 0;

        if (n_keys > 0 && !copy)
                return ptd_error_oom(err);
        /* Some may be from a cgroup that has just been replaced. */
        if (n_keys > 0)
                ptd_crash_feed_drain(feed);

        old = PTD_EXCHANGE(listener->keys, copy ? memcpy(copy, keys, n_keys * sizeof(*keys)) : NULL);
        listener->n_keys = n_keys;
        if (n_old > 0)
                LIST_REMOVE(listener, siblings);
        if (n_keys > 0)
                LIST_INSERT_HEAD(&feed->listeners, listener, siblings);

        PTD_FOREACH(key, old, n_old)
                publish(feed, *key);
        for (size_t i = 0; i < n_keys && r >= 0; i++)
                r = publish(feed, keys[i]);
        if (LIST_EMPTY(&feed->listeners))
                unhook(feed);
        else if (r >= 0)
                r = hook(feed);
        return r < 0 ? ptd_error_set(err, r, "Cannot have the kernel report crashes: %m") : 0;
}
