#include "daemon/varlink/resume.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/text.h"
#include "lib/base/units.h"

#define LIMIT_BYTES (32 * PTD_MIB)
/* Of /proc/PID/stat, counted from the one after the name. */
#define START_TIME_FIELD 20

static void resumable_clear(ptd_resumable *item) {
        free(item->name);
        yajl_tree_free(item->triggers);
}

void ptd_resume_clear(ptd_resume *resume) {
        PTD_FOREACH(item, resume->items, resume->n_items)
                resumable_clear(item);
        free(resume->items);
        free(resume->path);
        free(resume->boot_id);
        *resume = (ptd_resume){ 0 };
}

static void add(ptd_resume *resume, const char *name, yajl_val triggers, uint64_t since_boot_ns) {
        ptd_resumable item = { .name = strdup(name), .triggers = triggers, .since_boot_ns = since_boot_ns };
        ptd_resumable *place = item.name ? PTD_APPEND(resume->items, resume->n_items) : NULL;

        if (place) {
                *place = item;
                return;
        }
        ptd_log(LOG_WARNING, "%s: It will end with the daemon, for lack of memory", name);
        resumable_clear(&item);
}

void ptd_resume_add(ptd_resume *resume, const char *name, yajl_val triggers) {
        add(resume, name, triggers, ptd_now_ns(CLOCK_BOOTTIME));
}

static void write_recording(const ptd_resumable *item, const ptd_recording *recording, ptd_json *json) {
        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "name", item->name);
        ptd_json_begin_object(json, "target");
        ptd_target_write(&recording->spec.target, json);
        ptd_json_end_object(json);
        ptd_json_begin_object(json, "options");
        ptd_fields_write(ptd_option_fields, &recording->spec.options, json);
        ptd_json_end_object(json);
        if (item->triggers)
                ptd_json_value(json, "triggers", item->triggers);
        ptd_json_bool(json, "paused", recording->paused);
        ptd_json_decimal(json, "sinceBootNs", item->since_boot_ns);
        ptd_json_end_object(json);
}

/* Without a sync, since the file is of no use after a reboot. */
static int write_file(const char *path, ptd_json *json) {
        PTD_AUTO(ptd_freep) char *draft = ptd_format("%s.new", path);
        PTD_AUTO(ptd_closep) int fd = -1;
        const char *text;
        size_t size;
        int r = draft ? ptd_json_text(json, &text, &size) : -ENOMEM;

        if (r < 0)
                return r;

        unlink(draft);
        fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        r = fd < 0 ? ptd_errno() : ptd_write_all(fd, text, size);
        return r < 0 ? r : rename(draft, path) < 0 ? ptd_errno() : 0;
}

void ptd_resume_save(ptd_resume *resume, const ptd_registry *registry) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, true);
        size_t kept = 0;
        int r;

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "bootId", resume->boot_id);
        ptd_json_begin_array(json, "recordings");
        PTD_FOREACH(item, resume->items, resume->n_items) {
                const ptd_recording *recording = ptd_recording_named(registry, item->name);

                if (!recording) {
                        resumable_clear(item);
                        continue;
                }
                write_recording(item, recording, json);
                resume->items[kept++] = *item;
        }
        resume->n_items = kept;
        ptd_json_end_array(json);
        ptd_json_end_object(json);

        r = kept > 0 ? write_file(resume->path, json) : 0;
        if (r < 0)
                ptd_log(LOG_WARNING, "Cannot write %s, so recordings will end with the daemon: %s",
                        resume->path, strerror(-r));
        /* An old list would bring back what has been stopped. */
        if (kept == 0 || r < 0)
                unlink(resume->path);
}

static bool has_lived_since(uint64_t tid, uint64_t since_boot_ns) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        char path[64], *at;

        snprintf(path, sizeof(path), "/proc/%" PRIu64 "/stat", tid);
        if (ptd_read_file(AT_FDCWD, path, 4 * PTD_KIB, &text, NULL) < 0)
                return false;

        at = strrchr(text, ')');
        for (int i = 0; at && i < START_TIME_FIELD; i++)
                at = strchr(at + 1, ' ');
        return at && strtoull(at, NULL, 10) * (PTD_NS_PER_SEC / sysconf(_SC_CLK_TCK)) <= since_boot_ns;
}

/* Returns whether any of a process's or the threads' target is left. */
static bool drop_ended(ptd_target_spec *target, uint64_t since_boot_ns) {
        for (size_t i = target->n_tids; i > 0; i--)
                if (i <= target->n_tids && !has_lived_since(target->tids[i - 1], since_boot_ns))
                        ptd_target_drop_thread(target, target->tids[i - 1]);
        return target->pid ? has_lived_since(target->pid, since_boot_ns) : target->n_tids > 0;
}

static int start_again(ptd_registry *registry, yajl_val saved, ptd_error *err) {
        PTD_AUTO(ptd_spec_clear) ptd_spec spec = PTD_SPEC_INIT;
        ptd_violation violation = { 0 };
        ptd_recording *recording;
        bool lasting;
        int r;

        if (ptd_set_string(&spec.name, ptd_json_get_string(saved, "name")) < 0)
                return ptd_error_oom(err);
        r = ptd_spec_read(&spec, ptd_json_get(saved, "target"), ptd_json_get(saved, "options"),
                          ptd_json_get(saved, "triggers"), &violation);
        if (r < 0)
                return ptd_error_set(err, r, "%s", violation.error.message);

        lasting = !spec.target.pid && spec.target.n_tids == 0;
        if (!lasting && !drop_ended(&spec.target, ptd_json_get_u64(saved, "sinceBootNs", 0)))
                return ptd_error_set(err, -ESRCH, "Its target has exited");

        r = ptd_spec_complete(&spec, err);
        if (r >= 0)
                r = ptd_recording_start(registry, &spec, lasting ? PTD_START_STANDING : PTD_START_NOW, NULL,
                                        &recording, err);
        if (r < 0)
                return r;

        /* It waits out obstacles as a standing one does, but no reload ends it. */
        recording->standing = false;
        if (ptd_json_get_bool(saved, "paused"))
                ptd_recording_set_paused(recording, true, err);
        return 0;
}

/* The socket may lie where others can make files. */
static int load(const char *path, yajl_val *ret) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        struct stat st;

        if (lstat(path, &st) < 0)
                return ptd_errno();
        if (!S_ISREG(st.st_mode) || st.st_uid != geteuid())
                return -EPERM;
        return ptd_read_file(AT_FDCWD, path, LIMIT_BYTES, &text, NULL) ?: ptd_json_parse(text, ret, NULL);
}

int ptd_resume_init(ptd_resume *resume, const char *socket_path, ptd_registry *registry) {
        PTD_AUTO(yajl_tree_freep) yajl_val file = NULL;
        int r;

        resume->path = ptd_format("%s" PTD_RESUME_SUFFIX, socket_path);
        if (!resume->path)
                return -ENOMEM;
        ptd_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &resume->boot_id, NULL);

        r = load(resume->path, &file);
        if (r < 0 && r != -ENOENT)
                ptd_log(LOG_WARNING, "Cannot read %s, so earlier recordings do not go on: %s", resume->path,
                        strerror(-r));
        if (r < 0 || !ptd_streq(ptd_json_get_string(file, "bootId") ?: "", resume->boot_id ?: ""))
                return 0;

        PTD_JSON_FOREACH(saved, ptd_json_get(file, "recordings")) {
                const char *name = ptd_json_get_string(saved, "name") ?: "";
                yajl_val triggers;
                ptd_error err;

                r = ptd_json_copy(ptd_json_get(saved, "triggers"), &triggers) < 0 ? ptd_error_oom(&err) : 0;
                if (r >= 0 && (r = start_again(registry, saved, &err)) < 0)
                        yajl_tree_free(triggers);
                if (r >= 0)
                        add(resume, name, triggers, ptd_json_get_u64(saved, "sinceBootNs", 0));
                else
                        ptd_log_with(LOG_WARNING,
                                     PTD_LOG_AS(RECORDING_STOPPED, .recording = name, .error = r),
                                     "%s: Does not go on after the restart: %s", name, err.message);
        }
        ptd_resume_save(resume, registry);
        return 0;
}
