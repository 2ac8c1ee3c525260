#include "daemon/capture/process/processes.h"

#include "lib/base/text.h"
#include "lib/bundle/schedule.h"

/* Events are inherited early in a fork, and its record is written at the end. */
#define FORK_NS PTD_NS_PER_SEC

void ptd_processes_init(ptd_processes *table, ptd_code_cache *cache) {
        *table = (ptd_processes){ .cache = cache };
        TAILQ_INIT(&table->exited_processes);
        TAILQ_INIT(&table->exited_threads);
}

static void thread_free(ptd_processes *table, ptd_known_thread *thread) {
        if (thread->exit_ns) {
                TAILQ_REMOVE(&table->exited_threads, thread, exited);
                table->n_exited_threads--;
        } else {
                thread->process->n_live_threads--;
        }
        TAILQ_REMOVE(&thread->process->threads, thread, siblings);
        ptd_map_remove(&table->by_tid, thread->key);
        free(thread);
}

static void process_free(ptd_processes *table, ptd_known_process *process) {
        for (ptd_known_thread *thread = TAILQ_FIRST(&process->threads), *next; thread; thread = next) {
                next = TAILQ_NEXT(thread, siblings);
                thread_free(table, thread);
        }
        ptd_address_space_clear(&process->space);
        ptd_perf_map_watch_clear(&process->perf_map);
        free(process->execs_ns);
        free(process);
}

void ptd_processes_clear(ptd_processes *table) {
        PTD_MAP_FOREACH(ptd_known_process, process, &table->by_pid)
                process_free(table, process);
        ptd_map_clear(&table->by_pid);
        ptd_map_clear(&table->by_tid);
}

ptd_known_process *ptd_processes_find_live(const ptd_processes *table, pid_t pid) {
        ptd_known_process *process = ptd_map_get(&table->by_pid, pid);

        return process && !process->exit_ns ? process : NULL;
}

static void mark_exited(ptd_processes *table, ptd_known_thread *thread, uint64_t time_ns) {
        thread->exit_ns = time_ns;
        thread->process->n_live_threads--;
        TAILQ_INSERT_TAIL(&table->exited_threads, thread, exited);
        table->n_exited_threads++;
}

static void report(ptd_processes *table, ptd_known_thread *thread) {
        if (table->on_thread)
                table->on_thread(thread, table->userdata);
}

void ptd_processes_end(ptd_processes *table, ptd_known_process *process, uint64_t time_ns) {
        ptd_known_thread *thread;

        if (process->exit_ns)
                return;
        TAILQ_FOREACH(thread, &process->threads, siblings)
                if (!thread->exit_ns) {
                        mark_exited(table, thread, time_ns);
                        report(table, thread);
                }
        process->exit_ns = time_ns;
        ptd_perf_map_watch_end(&process->perf_map, table->cache);
        TAILQ_INSERT_TAIL(&table->exited_processes, process, exited);
        table->n_exited_processes++;
}

void ptd_processes_end_thread(ptd_processes *table, pid_t tid, uint64_t time_ns) {
        ptd_known_thread *thread = ptd_map_get(&table->by_tid, tid);

        if (!thread || thread->exit_ns)
                return;
        mark_exited(table, thread, time_ns);
        report(table, thread);
        if (thread->process->n_live_threads == 0)
                ptd_processes_end(table, thread->process, time_ns);
}

static void unlist_exited(ptd_processes *table, ptd_known_process *process) {
        TAILQ_REMOVE(&table->exited_processes, process, exited);
        table->n_exited_processes--;
        process->exit_ns = 0;
}

int ptd_processes_exec(ptd_processes *table, ptd_known_process *process, uint64_t time_ns) {
        ptd_known_thread *thread;
        uint64_t *slot;

        ptd_address_space_unmap(&process->space, 0, UINT64_MAX, time_ns);
        ptd_perf_map_watch_clear(&process->perf_map);
        process->scanned_ns = 0;
        process->unread = false;

        /* The others have reported their exit. If one is left, it called exec and took over the pid. */
        TAILQ_FOREACH(thread, &process->threads, siblings)
                if (!thread->exit_ns && thread->tid != process->pid)
                        mark_exited(table, thread, time_ns);

        if (process->n_execs == PTD_MAX_EXECS)
                memmove(process->execs_ns, process->execs_ns + 1, --process->n_execs * sizeof(*slot));
        slot = PTD_APPEND(process->execs_ns, process->n_execs);
        if (!slot)
                return -ENOMEM;
        *slot = time_ns;
        return 0;
}

ptd_known_process *ptd_processes_begin(ptd_processes *table, pid_t pid, uint64_t time_ns) {
        ptd_known_process *process = ptd_map_get(&table->by_pid, pid);
        ptd_map_entry *entry;

        if (process) {
                ptd_processes_end(table, process, time_ns);
                unlist_exited(table, process);
                process->parent = 0;
                process->born_ns = 0;
                return ptd_processes_exec(table, process, time_ns) < 0 ? NULL : process;
        }

        process = calloc(1, sizeof(*process));
        entry = process ? ptd_map_ensure(&table->by_pid, pid) : NULL;
        if (!entry) {
                free(process);
                return NULL;
        }
        process->pid = pid;
        TAILQ_INIT(&process->threads);
        return entry->pointer = process;
}

/* Frees a thread's tid for another. One that exited in another process may still be in the rings. */
static void make_way(ptd_processes *table, ptd_known_thread *thread, const ptd_known_process *newcomer) {
        uint64_t key = ptd_thread_key(thread->process->pid, thread->tid);
        ptd_map_entry *entry =
                thread->exit_ns && thread->process != newcomer ? ptd_map_ensure(&table->by_tid, key) : NULL;

        if (!entry) {
                thread_free(table, thread);
                return;
        }
        entry->pointer = thread;
        ptd_map_remove(&table->by_tid, PTD_EXCHANGE(thread->key, key));
}

static int set_thread(ptd_processes *table, ptd_known_process *process, pid_t tid, const char *name,
                      ptd_inheritance inheritance) {
        ptd_known_thread *thread = ptd_map_get(&table->by_tid, tid);
        bool fresh = !thread || thread->exit_ns || thread->process != process;
        char text[sizeof(thread->name)];

        /* name may belong to the thread that is about to be freed. */
        snprintf(text, sizeof(text), "%s", name ?: fresh ? process->name : thread->name);
        if (fresh) {
                ptd_known_thread *earlier = ptd_map_get(&table->by_tid, ptd_thread_key(process->pid, tid));
                ptd_map_entry *entry;

                if (earlier)
                        thread_free(table, earlier);
                if (thread)
                        make_way(table, thread, process);
                thread = calloc(1, sizeof(*thread));
                entry = thread ? ptd_map_ensure(&table->by_tid, tid) : NULL;
                if (!entry) {
                        free(thread);
                        return -ENOMEM;
                }
                entry->pointer = thread;
                thread->key = thread->tid = tid;
                thread->inheritance = inheritance;
                thread->traced_ns = inheritance == PTD_INHERITED;
                thread->process = process;
                TAILQ_INSERT_TAIL(&process->threads, thread, siblings);
                process->n_live_threads++;
        }
        memcpy(thread->name, text, sizeof(text));
        if (tid == process->pid || !process->name[0])
                memcpy(process->name, text, sizeof(text));
        if (fresh)
                report(table, thread);
        return 0;
}

int ptd_processes_set_thread(ptd_processes *table, ptd_known_process *process, pid_t tid, const char *name) {
        return set_thread(table, process, tid, name, PTD_NOT_INHERITED);
}

int ptd_processes_start_thread(ptd_processes *table, ptd_known_process *process, pid_t tid, const char *name,
                               const ptd_known_thread *creator, uint64_t time_ns) {
        ptd_inheritance inheritance = PTD_NOT_INHERITED;

        if (creator && creator->traced_ns != 0 && creator->traced_ns < time_ns)
                inheritance = creator->traced_ns + FORK_NS < time_ns ? PTD_INHERITED : PTD_LIKELY_INHERITED;
        return set_thread(table, process, tid, creator ? creator->name : name, inheritance);
}

static bool is_due(size_t count, size_t limit, uint64_t exit_ns, uint64_t now_ns) {
        return count > limit || exit_ns + PTD_MAX_EXITED_AGE_NS < now_ns;
}

void ptd_processes_prune(ptd_processes *table, uint64_t now_ns) {
        ptd_known_process *process = TAILQ_FIRST(&table->exited_processes);
        ptd_known_thread *thread;

        while (process &&
               is_due(table->n_exited_processes, PTD_MAX_EXITED_PROCESSES, process->exit_ns, now_ns)) {
                ptd_known_process *next = TAILQ_NEXT(process, exited);

                unlist_exited(table, process);
                ptd_map_remove(&table->by_pid, process->pid);
                process_free(table, process);
                process = next;
        }

        thread = TAILQ_FIRST(&table->exited_threads);
        while (thread && is_due(table->n_exited_threads, PTD_MAX_EXITED_THREADS, thread->exit_ns, now_ns)) {
                ptd_known_thread *next = TAILQ_NEXT(thread, exited);

                thread_free(table, thread);
                thread = next;
        }
}

typedef struct file_export {
        ptd_bundle *bundle;
        ptd_map indexes; /* from the address of a ptd_code or a list to its place in the bundle, plus one */
} file_export;

static void file_export_clear(file_export *files) {
        ptd_map_clear(&files->indexes);
}

static int64_t export_file(ptd_backing *backing, void *userdata) {
        file_export *files = userdata;
        ptd_map_entry *index = ptd_map_ensure(&files->indexes, (uintptr_t) backing);

        if (!index)
                return -ENOMEM;
        if (index->number == 0) {
                ptd_file *file = PTD_APPEND(files->bundle->files, files->bundle->n_files);

                if (!file || ptd_code_export((ptd_code *) backing, file) < 0)
                        return -ENOMEM;
                index->number = files->bundle->n_files;
        }
        return (int64_t) index->number - 1;
}

static int export_list(file_export *files, const ptd_shared_regions *shared, ptd_process *process) {
        ptd_map_entry *index = ptd_map_ensure(&files->indexes, (uintptr_t) shared->list);
        ptd_list_use *use = index ? PTD_APPEND(process->lists, process->n_lists) : NULL;
        ptd_bundle *bundle = files->bundle;
        ptd_mapping_list *list;

        if (!use)
                return -ENOMEM;
        if (index->number != 0) {
                list = &bundle->mapping_lists[index->number - 1];
        } else {
                list = PTD_APPEND(bundle->mapping_lists, bundle->n_mapping_lists);
                index->number = bundle->n_mapping_lists;
                if (!list || ptd_region_list_store(shared->list, list, export_file, files) < 0)
                        return -ENOMEM;
        }
        *use = (ptd_list_use){
                .list = list - bundle->mapping_lists,
                .from_ns = shared->from_ns,
                .until_ns = shared->until_ns,
                .mappings = list->mappings,
                .n_mappings = list->n_mappings,
        };
        return 0;
}

static int export_threads(const ptd_known_process *known, ptd_process *process) {
        const ptd_known_thread *thread;

        TAILQ_FOREACH(thread, &known->threads, siblings) {
                ptd_task *task = PTD_APPEND(process->tasks, process->n_tasks);

                if (!task || ptd_set_string(&task->name, thread->name[0] ? thread->name : NULL) < 0)
                        return -ENOMEM;
                task->tid = thread->tid;
                task->start_ns = thread->start_ns;
                task->exit_ns = thread->exit_ns;
                task->attached_ns = thread->attached_ns;
        }
        return 0;
}

static int export_code(const ptd_known_process *known, file_export *files, ptd_process *process) {
        PTD_FOREACH(time, known->execs_ns, known->n_execs) {
                uint64_t *slot = PTD_APPEND(process->execs_ns, process->n_execs);

                if (!slot)
                        return -ENOMEM;
                *slot = *time;
        }
        PTD_FOREACH(shared, known->space.shared, known->space.n_shared)
                if (export_list(files, shared, process) < 0)
                        return -ENOMEM;
        return ptd_address_space_store(&known->space, process, export_file, files);
}

int ptd_processes_export(const ptd_processes *table, bool with_threads, ptd_bundle *bundle) {
        PTD_AUTO(file_export_clear) file_export files = { .bundle = bundle };
        size_t n_given = bundle->n_processes;

        PTD_MAP_FOREACH(ptd_known_process, known, &table->by_pid) {
                ptd_process *process = NULL;

                PTD_FOREACH(given, bundle->processes, n_given)
                        if (given->pid == known->pid)
                                process = given;
                process = process ?: PTD_APPEND(bundle->processes, bundle->n_processes);
                if (!process)
                        return -ENOMEM;
                process->pid = known->pid;
                if (ptd_set_string(&process->name, known->name[0] ? known->name : NULL) < 0 ||
                    (with_threads && export_threads(known, process) < 0) ||
                    export_code(known, &files, process) < 0 ||
                    ptd_perf_map_watch_export(&known->perf_map, &process->perf_map) < 0)
                        return -ENOMEM;
        }
        return 0;
}
