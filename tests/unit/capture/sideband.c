/* Made records about processes that do not exist, whose files are found by path. */
#include <sys/mman.h>

#include "daemon/capture/process/sideband.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

/* Above any pid_max. */
#define PID 5000000
#define TEXT UINT64_C(0x400000)
#define PAGE PTD_PAGE_BYTES

static const ptd_clock monotonic;
static ptd_code_cache cache;
static ptd_processes table;

static void begin(void) {
        ptd_processes_init(&table, &cache);
}

static void end(void) {
        ptd_processes_clear(&table);
        CHECK_EQUAL(cache.by_path.count, 0);
}

static void apply(uint32_t type, uint16_t misc, const void *body, size_t size, const char *text,
                  uint64_t time_ns) {
        uint64_t words[128] = { 0 };
        struct perf_event_header *header = (void *) words;
        size_t count = 1 + (size + (text ? strlen(text) + 8 : 0)) / 8 + 2;

        *header = (struct perf_event_header){ type, misc, count * 8 };
        memcpy(words + 1, body, size);
        stpcpy((char *) (words + 1) + size, text ?: "");
        words[count - 1] = time_ns;
        REQUIRE(ptd_sideband_apply(&table, &monotonic, NULL, header) == 0);
}

static void exec(pid_t pid, const char *name, uint64_t time_ns) {
        apply(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, (int32_t[]){ pid, pid }, 8, name, time_ns);
}

static void task(uint32_t type, pid_t pid, pid_t tid, pid_t parent, uint64_t time_ns) {
        apply(type, 0, (int32_t[]){ pid, parent, tid, parent, 0, 0 }, 24, NULL, time_ns);
}

static void map_inode(pid_t pid, uint64_t size, const char *path, uint64_t inode, int protection,
                      uint64_t time_ns) {
        uint64_t body[] = { (uint64_t) pid << 32 | pid, TEXT, size, 0, 0, inode, 0, protection };

        apply(PERF_RECORD_MMAP2, 0, body, sizeof(body), path, time_ns);
}

static void map(pid_t pid, uint64_t size, const char *path, uint64_t time_ns) {
        struct stat st = { 0 };

        stat(path, &st);
        map_inode(pid, size, path, st.st_ino, PROT_EXEC, time_ns);
}

static const char *make_program(const char *name) {
        PTD_AUTO(ptd_freep) char *bytes = NULL;
        size_t size;

        REQUIRE(ptd_read_file(AT_FDCWD, "/bin/true", 64 * PTD_MIB, &bytes, &size) >= 0);
        return unit_write_file(name, bytes, size);
}

/* The path that a snapshot has the code of at TEXT then, or else why it has none. */
static const char *code_at(pid_t pid, uint64_t time_ns) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        static char text[512];

        REQUIRE(ptd_processes_export(&table, true, bundle) == 0);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                const ptd_mapping *mapping;

                ptd_process_sort_mappings(process);
                mapping = process->pid == pid ? ptd_process_find_mapping(process, TEXT, time_ns) : NULL;
                if (mapping) {
                        snprintf(text, sizeof(text), "%s",
                                 bundle->files[mapping->file].missing
                                         ?: bundle->files[mapping->file].system_path);
                        return text;
                }
        }
        return "nothing";
}

TEST(a_child_has_its_parents_code_until_it_calls_exec) {
        const char *shell = make_program("shell"), *tool = make_program("tool");

        begin();
        exec(PID, "shell", 10);
        map(PID, PAGE, shell, 11);
        task(PERF_RECORD_FORK, PID + 1, PID + 1, PID, 20);
        exec(PID + 1, "tool", 30);
        map(PID + 1, PAGE, tool, 32);
        task(PERF_RECORD_EXIT, PID + 1, PID + 1, PID, 40);

        CHECK_STRING(code_at(PID + 1, 25), shell);
        CHECK_STRING(code_at(PID + 1, 31), "nothing");
        CHECK_STRING(code_at(PID + 1, 35), tool);
        CHECK_STRING(code_at(PID, 35), shell);
        CHECK(!ptd_processes_find_live(&table, PID + 1));

        /* The pid is used again. */
        task(PERF_RECORD_FORK, PID + 1, PID + 1, PID, 50);
        CHECK_STRING(code_at(PID + 1, 35), tool);
        CHECK_STRING(code_at(PID + 1, 55), shell);
        end();
}

TEST(a_process_lives_as_long_as_any_thread) {
        begin();
        exec(PID, "main", 10);
        task(PERF_RECORD_FORK, PID, PID + 1, PID, 20);
        task(PERF_RECORD_FORK, PID, PID + 1, PID, 20);
        task(PERF_RECORD_EXIT, PID, PID, 1, 30);
        CHECK(ptd_processes_find_live(&table, PID));

        /* The thread calls exec, and so becomes the main one. */
        exec(PID, "next", 40);
        task(PERF_RECORD_EXIT, PID, PID, 1, 50);
        CHECK(!ptd_processes_find_live(&table, PID));
        end();
}

TEST(a_held_file_outlasts_its_path_but_not_a_rewrite) {
        const char *path = make_program("program");
        PTD_AUTO(ptd_closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
        struct stat st;

        REQUIRE(fstat(fd, &st) == 0);
        begin();
        exec(PID, "first", 10);
        map(PID, PAGE, path, 11);
        REQUIRE(unlink(path) == 0 && mkfifo(path, 0600) == 0);
        exec(PID + 1, "second", 20);
        map_inode(PID + 1, PAGE, path, st.st_ino, PROT_EXEC, 21);
        exec(PID + 2, "third", 30);
        map_inode(PID + 2, PAGE, path, st.st_ino + 1, PROT_EXEC, 31);

        CHECK_STRING(code_at(PID, 15), path);
        CHECK_STRING(code_at(PID + 1, 25), path);
        CHECK_CONTAINS(code_at(PID + 2, 35), "deleted or replaced");
        REQUIRE(ftruncate(fd, 100) == 0);
        CHECK_CONTAINS(code_at(PID, 15), "changed in place");
        end();
}

TEST(another_file_at_the_path_is_not_taken) {
        const char *path = make_program("program");
        uint64_t body[] = { (uint64_t) PID << 32 | PID, TEXT, PAGE, 0, 0xabcdef0100000004, 0, 0, PROT_EXEC };

        begin();
        exec(PID, "program", 10);
        apply(PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID, body, sizeof(body), path, 11);
        CHECK_CONTAINS(code_at(PID, 15), "deleted or replaced");
        end();
}

TEST(code_that_may_have_been_written_is_a_gap) {
        const char *path = make_program("program");

        begin();
        exec(PID, "program", 10);
        map(PID, 2 * PAGE, path, 11);
        /* Loaded again at the same place, and then one page is protected again. */
        map(PID, 2 * PAGE, path, 20);
        map(PID, PAGE, path, 30);
        map(PID, PAGE, "//anon", 40);
        map_inode(PID, PAGE, path, 0, PROT_EXEC | PROT_WRITE, 50);
        map(PID, PAGE, path, 60);
        map(PID, PAGE, "[uprobes-trampoline]", 70);

        CHECK_STRING(code_at(PID, 25), path);
        CHECK_STRING(code_at(PID, 35), PTD_CODE_PATCHED);
        CHECK_CONTAINS(code_at(PID, 45), "JIT");
        CHECK_STRING(code_at(PID, 55), PTD_CODE_PATCHED);
        CHECK_STRING(code_at(PID, 65), PTD_CODE_PATCHED);
        CHECK_CONTAINS(code_at(PID, 75), "the kernel provides");
        end();
}

static size_t count_live(const ptd_known_process *process) {
        size_t count = 0;

        PTD_FOREACH_LIVE_REGION(region, &process->space)
                count++;
        return count;
}

TEST(a_scan_that_saw_a_later_program_is_taken_back) {
        ptd_known_process *self;

        begin();
        REQUIRE(ptd_sideband_discover(&table, &monotonic, getpid(), 0, &self) == 0);
        CHECK(ptd_region_code(ptd_address_space_find(&self->space, (uintptr_t) begin))->file.fd >= 0);
        task(PERF_RECORD_FORK, PID, PID, getpid(), 10);
        CHECK(count_live(ptd_processes_find_live(&table, PID)) > 0);

        exec(getpid(), "later", 20);
        CHECK_EQUAL(self->space.n_live + self->space.n_past + self->space.n_shared, 0);
        CHECK_EQUAL(count_live(ptd_processes_find_live(&table, PID)), 0);
        end();
}

TEST(after_a_loss_stale_code_ends_and_real_code_begins) {
        const char *path = make_program("program");
        ptd_known_process *self;

        begin();
        exec(getpid(), "self", 10);
        map(getpid(), PAGE, path, 11);
        self = ptd_processes_find_live(&table, getpid());
        REQUIRE(ptd_sideband_repair(&table, &monotonic, self, 20) == 0);

        CHECK_STRING(code_at(getpid(), 15), path);
        CHECK_STRING(code_at(getpid(), 25), "nothing");
        CHECK(ptd_address_space_find(&self->space, (uintptr_t) begin)->from_ns > 25);
        end();
}

TEST(exited_processes_are_forgotten_by_count_and_age) {
        begin();
        for (pid_t i = 0; i < PTD_MAX_EXITED_PROCESSES + 10; i++) {
                exec(PID + i, "short", 10 + i);
                task(PERF_RECORD_EXIT, PID + i, PID + i, 1, 11 + i);
        }
        ptd_processes_prune(&table, PTD_MAX_EXITED_AGE_NS);
        CHECK_EQUAL(table.by_pid.count, PTD_MAX_EXITED_PROCESSES);
        CHECK(!ptd_map_find(&table.by_pid, PID + 9) && ptd_map_find(&table.by_pid, PID + 10));
        ptd_processes_prune(&table, 2 * PTD_MAX_EXITED_AGE_NS);
        CHECK_EQUAL(table.by_pid.count + table.by_tid.count, 0);
        end();
}

TEST(cut_records_are_ignored) {
        begin();
        for (uint32_t type = PERF_RECORD_COMM; type <= PERF_RECORD_MMAP2; type++)
                apply(type, 0, (int32_t[]){ PID, PID }, 8, NULL, 10);
        CHECK_EQUAL(table.by_pid.count, 0);
        end();
}
