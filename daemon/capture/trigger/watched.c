#include "daemon/capture/trigger/watched.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/uio.h>
#include <time.h>

#include "daemon/capture/host/guarded-call.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* Beyond this many, files that no process has mapped are forgotten. */
#define MAX_FILES 4096
/* The loader chooses an IFUNC's implementation within moments of mapping its file. */
#define POINTER_RETRY_USEC 10000
#define MAX_POINTER_TRIES 500
#define DELETED " (deleted)"

typedef enum site_state {
        SITE_ELSEWHERE, /* the function is not looked for in this file */
        SITE_WANTED,
        SITE_ABSENT,
        SITE_POINTER,
        SITE_FOUND,
} site_state;

/* One function in one file. */
typedef struct function_site {
        site_state state;
        uint64_t offset, unset; /* as "ptctl locate" gives them */
        unsigned n_tries;
        char *problem;
        bool telling; /* the problem says more than that the name is not there */
} function_site;

struct ptd_searched_file {
        bool mapped; /* at the last update */
        function_site sites[];
};

static uint64_t identity(const ptd_code *code) {
        const struct stat *file = &code->file.opened;
        const uint64_t parts[] = { file->st_dev, file->st_ino, file->st_size, file->st_mtim.tv_sec,
                                   file->st_mtim.tv_nsec };
        uint64_t hash = 0;

        PTD_FOREACH(part, parts, PTD_ELEMENTS(parts))
                hash = (hash ^ hash >> 32 ^ *part) * UINT64_C(0x9e3779b97f4a7c15);
        return hash;
}

static void file_free(const ptd_watched *watched, ptd_searched_file *file) {
        PTD_FOREACH(site, file->sites, watched->n_functions)
                free(site->problem);
        free(file);
}

/* Which files to look in */

static bool is_same_path(const char *mapped, const char *path) {
        const char *rest = ptd_skip_prefix(mapped, path);

        return rest && (*rest == '\0' || ptd_streq(rest, DELETED));
}

static int run_realpath(void *data) {
        char resolved[PATH_MAX];

        if (!realpath(data, resolved))
                return ptd_errno();
        memcpy(data, resolved, sizeof(resolved));
        return 0;
}

/* A deploy may have pointed a link on the way to another directory. */
static bool leads_to(const char *file, const char *mapped) {
        static const ptd_guarded_call call = { .run = run_realpath, .size = PATH_MAX };
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s", file);
        return is_same_path(mapped, file) ||
               (ptd_guarded_call_run(&call, path) >= 0 && is_same_path(mapped, path));
}

/* Without a build id, only a file that is older than the recording can be the one that the client has read.
 */
static bool is_located(const ptd_watched *watched, const ptd_function_location *location,
                       const ptd_code *code) {
        const struct timespec *written = &code->file.opened.st_mtim;

        if (location->build_id)
                return code->file.build_id && ptd_streq(code->file.build_id, location->build_id);
        return is_same_path(code->path, location->path) &&
               written->tv_sec * PTD_NS_PER_SEC + written->tv_nsec <= watched->since_realtime_ns;
}

/* A client that gave locations has searched all other files. A new build may lie in a new directory. */
static function_site first_look(const ptd_watched *watched, const ptd_function_spec *spec,
                                const ptd_code *code) {
        bool wanted = spec->file ? leads_to(spec->file, code->path) : spec->n_locations == 0;

        PTD_FOREACH(location, spec->locations, spec->n_locations) {
                if (is_located(watched, location, code))
                        return (function_site){ .state = SITE_FOUND, .offset = location->offset };
                wanted |= !spec->file && is_same_path(basename(code->path), basename(location->path));
        }
        return (function_site){ .state = wanted ? SITE_WANTED : SITE_ELSEWHERE };
}

static ptd_searched_file *ensure_file(ptd_watched *watched, const ptd_code *code) {
        ptd_map_entry *entry = ptd_map_ensure(&watched->files, identity(code));
        ptd_searched_file *file;

        if (!entry || entry->pointer)
                return entry ? entry->pointer : NULL;
        file = calloc(1, sizeof(*file) + watched->n_functions * sizeof(*file->sites));
        for (size_t i = 0; file && i < watched->n_functions; i++)
                file->sites[i] = first_look(watched, &watched->functions[i].spec, code);
        entry->pointer = file;
        return file;
}

/* Asking the helper */

static void read_site(function_site *site, yajl_val answer, const char *failure) {
        const char *problem = answer ? ptd_json_get_string(answer, "problem") : failure;

        if (problem) {
                site->state = SITE_ABSENT;
                site->problem = strdup(problem);
                site->telling = !ptd_json_get_bool(answer, "absent") || ptd_json_get(answer, "near");
                return;
        }
        site->state = ptd_json_get(answer, "pointer") ? SITE_POINTER : SITE_FOUND;
        site->offset = ptd_json_get_u64(answer, site->state == SITE_POINTER ? "pointer" : "offset", 0);
        site->unset = ptd_json_get_u64(answer, "unset", 0);
}

static void read_answers(ptd_watched *watched, ptd_searched_file *file, yajl_val answers,
                         const char *failure) {
        const ptd_trigger_context *context = watched->context;
        size_t next = 0;

        for (size_t i = 0; i < watched->n_functions; i++) {
                const ptd_function_spec *spec = &watched->functions[i].spec;
                function_site *site = &file->sites[i];
                ptd_error what;

                if (site->state != SITE_WANTED)
                        continue;
                read_site(site,
                          YAJL_IS_ARRAY(answers) && next < answers->u.array.len
                                  ? answers->u.array.values[next++]
                                  : NULL,
                          failure);
                if (site->problem && (spec->file || spec->n_locations > 0)) {
                        ptd_error_format(&what, -ENOENT, "The trigger on %s cannot be set: %s", spec->name,
                                         site->problem);
                        context->owner->notice(context->recorder, &what);
                }
        }
}

static void on_answer(PTD_UNUSED int result, const char *output, void *userdata) {
        PTD_AUTO(yajl_tree_freep) yajl_val reply = NULL;
        ptd_watched *watched = userdata;

        watched->call = NULL;
        if (output)
                ptd_json_parse(output, &reply, NULL);
        read_answers(watched, PTD_STEAL(watched->searching), ptd_json_get(reply, "functions"),
                     "\"ptctl locate\" failed on a file of the target; the journal may say why");
        watched->context->owner->changed(watched->context->recorder);
}

static int search(ptd_watched *watched, ptd_searched_file *file, const ptd_code *code) {
        PTD_AUTO(ptd_freep) const char **arguments = calloc(watched->n_functions + 7, sizeof(*arguments));
        const char *const fixed[] = { "locate", "--json", "--shown-as", code->path, "--", "-" };
        size_t count = PTD_ELEMENTS(fixed);
        int fd;

        if (!arguments)
                return -ENOMEM;
        memcpy(arguments, fixed, sizeof(fixed));
        for (size_t i = 0; i < watched->n_functions; i++)
                if (file->sites[i].state == SITE_WANTED)
                        arguments[count++] = watched->functions[i].spec.name;

        fd = fcntl(code->file.fd, F_DUPFD_CLOEXEC, 3);
        if (fd >= 0 &&
            ptd_helper_run(watched->helper, arguments, fd, on_answer, watched, &watched->call) >= 0)
                watched->searching = file;
        else
                read_answers(watched, file, NULL, "ptd cannot run \"ptctl locate\" to read symbols");
        return 0;
}

/* IFUNCs */

typedef struct pointer_read {
        pid_t pid;
        uint64_t address, value;
} pointer_read;

static int run_pointer_read(void *data) {
        pointer_read *read = data;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct iovec remote = { (void *) read->address, sizeof(read->value) };

        if (!ptd_guarded_call_enter(PTD_HAZARD_PROCESS, read->pid))
                return -ETIMEDOUT;
        return process_vm_readv(read->pid, &(struct iovec){ &read->value, sizeof(read->value) }, 1, &remote,
                                1, 0) < 0
                       ? ptd_errno()
                       : 0;
}

/* The choice depends on the CPU, so one process speaks for all. */
static void follow_pointer(ptd_watched *watched, function_site *site, pid_t pid, const ptd_region *region) {
        static const ptd_guarded_call call = { .run = run_pointer_read, .size = sizeof(pointer_read) };
        pointer_read read = { .pid = pid, .address = region->start - region->offset + site->offset };

        if (ptd_guarded_call_run(&call, &read) >= 0 && read.value != site->unset &&
            read.value >= region->start && read.value < region->end) {
                site->state = SITE_FOUND;
                site->offset = read.value - region->start + region->offset;
        } else if (site->n_tries++ < MAX_POINTER_TRIES) {
                sd_event_source_set_time_relative(watched->timer, POINTER_RETRY_USEC);
                sd_event_source_set_enabled(watched->timer, SD_EVENT_ONESHOT);
        }
}

static int on_retry(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        const ptd_watched *watched = userdata;

        watched->context->owner->changed(watched->context->recorder);
        return 0;
}

/* Keeping up */

/* The first cause that is found stands. A file that is still to be searched outweighs all. */
static void sum_up(ptd_watched_function *function, const function_site *site, const ptd_code *code) {
        const ptd_function_spec *spec = &function->spec;

        if (site->state == SITE_FOUND)
                function->loaded = true;
        else if (site->state == SITE_WANTED)
                ptd_error_format(&function->absence, -EAGAIN, "ptd is still looking for it");
        else if (function->absence.code != 0)
                return;
        else if (site->state == SITE_POINTER)
                ptd_error_format(&function->absence, -ENOENT,
                                 "No process has chosen an implementation of it in %s", code->path);
        else if (site->problem && (site->telling || spec->file || spec->n_locations > 0))
                ptd_error_format(&function->absence, -ENOENT, "%s", site->problem);
}

static int update_region(ptd_watched *watched, pid_t pid, const ptd_region *region) {
        const ptd_code *code = ptd_region_code(region);
        ptd_searched_file *file;

        if (code->file.fd < 0)
                return 0;
        file = ensure_file(watched, code);
        if (!file)
                return -ENOMEM;
        file->mapped = true;

        for (size_t i = 0; i < watched->n_functions; i++) {
                function_site *site = &file->sites[i];

                if (site->state == SITE_WANTED && !watched->searching && search(watched, file, code) < 0)
                        return -ENOMEM;
                if (site->state == SITE_POINTER)
                        follow_pointer(watched, site, pid, region);
                sum_up(&watched->functions[i], site, code);
        }
        return 0;
}

static void forget_unmapped(ptd_watched *watched) {
        ptd_map kept = { 0 };

        for (ptd_map_entry *at = ptd_map_next(&watched->files, NULL); at;
             at = ptd_map_next(&watched->files, at)) {
                ptd_searched_file *file = at->pointer;
                ptd_map_entry *entry = file && file->mapped ? ptd_map_ensure(&kept, at->key) : NULL;

                if (entry)
                        entry->pointer = file;
                else if (file)
                        file_free(watched, file);
        }
        ptd_map_clear(&watched->files);
        watched->files = kept;
}

int ptd_watched_update(ptd_watched *watched) {
        bool crowded = watched->files.count > MAX_FILES && !watched->searching;

        if (watched->n_functions == 0)
                return 0;
        PTD_FOREACH(function, watched->functions, watched->n_functions) {
                function->loaded = false;
                function->absence.code = 0;
        }
        if (crowded)
                PTD_MAP_FOREACH(ptd_searched_file, file, &watched->files)
                        file->mapped = false;

        PTD_MAP_FOREACH(ptd_known_process, process, &watched->context->tracker->table.by_pid)
                PTD_FOREACH_LIVE_REGION(region, ptd_live_space(process))
                        if (update_region(watched, process->pid, region) < 0)
                                return -ENOMEM;

        PTD_FOREACH(function, watched->functions, watched->n_functions)
                if (function->absence.code == 0)
                        ptd_error_format(&function->absence, -ENOENT,
                                         "No process of the target has loaded %s",
                                         function->spec.file ?: "a file with that function");
        if (crowded && !watched->searching)
                forget_unmapped(watched);
        return 0;
}

uint64_t ptd_watched_address(const ptd_watched *watched, const ptd_watched_function *function,
                             const ptd_region *region) {
        const ptd_searched_file *file = ptd_map_get(&watched->files, identity(ptd_region_code(region)));
        const function_site *site = file ? &file->sites[function - watched->functions] : NULL;

        if (!site || site->state != SITE_FOUND ||
            site->offset - region->offset >= region->end - region->start)
                return 0;
        return region->start + site->offset - region->offset;
}

const char *ptd_watched_problem(const ptd_watched_function *function) {
        if (!function->loaded)
                return function->absence.message;
        return function->obstacle.code ? function->obstacle.message : NULL;
}

int ptd_watched_init(ptd_watched *watched, const ptd_trigger_context *context,
                     const ptd_recorder_options *options) {
        *watched = (ptd_watched){
                .context = context,
                .helper = options->helper,
                .since_realtime_ns = ptd_now_ns(CLOCK_REALTIME),
        };
        PTD_FOREACH(spec, options->functions, options->n_functions) {
                ptd_watched_function *function = PTD_APPEND(watched->functions, watched->n_functions);

                if (!function || ptd_function_spec_copy(&function->spec, spec) < 0)
                        return -ENOMEM;
        }
        return sd_event_add_time(context->rings.event, &watched->timer, CLOCK_MONOTONIC, UINT64_MAX,
                                 POINTER_RETRY_USEC, on_retry, watched);
}

void ptd_watched_clear(ptd_watched *watched) {
        ptd_helper_cancel(watched->call);
        sd_event_source_disable_unref(watched->timer);
        PTD_MAP_FOREACH(ptd_searched_file, file, &watched->files)
                file_free(watched, file);
        ptd_map_clear(&watched->files);
        PTD_FOREACH(function, watched->functions, watched->n_functions)
                ptd_function_spec_clear(&function->spec);
        free(watched->functions);
}

bool ptd_watched_begins_at(const ptd_watched *watched, const ptd_watched_function *function, pid_t pid,
                           uint64_t address) {
        const ptd_known_process *process = ptd_map_get(&watched->context->tracker->table.by_pid, pid);
        const ptd_region *region = process ? ptd_address_space_find(&process->space, address) : NULL;

        return region && ptd_watched_address(watched, function, region) == address;
}

int ptd_watched_list_addresses(const ptd_watched *watched, ptd_watched_function *function,
                               ptd_map *addresses) {
        PTD_MAP_FOREACH(ptd_known_process, process, &watched->context->tracker->table.by_pid)
                PTD_FOREACH_LIVE_REGION(region, ptd_live_space(process)) {
                        uint64_t address = ptd_watched_address(watched, function, region);
                        ptd_map_entry *entry = address ? ptd_map_ensure(addresses, address) : NULL;

                        if (address && !entry)
                                return -ENOMEM;
                        if (entry)
                                entry->pointer = function;
                }
        return 0;
}
