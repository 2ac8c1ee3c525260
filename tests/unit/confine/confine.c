#include "lib/confine/confine.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/unit.h"

/* Confinement lasts, so each scenario has a process. It ends with the line of its first failed expectation.
 */
#define EXPECT(condition)                \
        do {                             \
                if (!(condition))        \
                        _exit(__LINE__); \
        } while (0)

static void run_confined(int (*confine)(void), void (*scenario)(void)) {
        pid_t child = fork();
        int status;

        REQUIRE(child >= 0);
        if (child == 0) {
                int r = chdir(unit_path(".")) ?: confine();

                EXPECT(r >= 0);
                if (r > 0)
                        scenario();
                else
                        dprintf(STDERR_FILENO, "skipped: this machine or build cannot confine\n");
                _exit(0);
        }
        REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status));
        CHECK_EQUAL(WEXITSTATUS(status), 0);
}

static int confine_files(void) {
        return ptd_confine_files(
                &(ptd_file_rights){ .readable = (const char *[]){ "in", "absent", "one", NULL },
                                    .writable = (const char *[]){ "out", NULL } },
                NULL);
}

static void use_files(void) {
        EXPECT(open("in/file", O_RDONLY) >= 0 && open("one", O_RDONLY) >= 0);
        EXPECT(mkdir("out/new", 0700) == 0 && creat("out/new/file", 0600) >= 0 &&
               unlink("out/new/file") == 0);

        EXPECT(open("private", O_RDONLY) < 0 && errno == EACCES);
        EXPECT(open("in/file", O_WRONLY) < 0 && errno == EACCES);
        EXPECT(creat("new", 0600) < 0 && errno == EACCES);
        EXPECT(unlink("in/file") < 0 && errno == EACCES);
        EXPECT(symlink("../private", "out/link") < 0 && link("private", "out/link") < 0);

        EXPECT(ptd_confine_files(&(ptd_file_rights){ 0 }, NULL) == 1 && open("in/file", O_RDONLY) < 0);
}

TEST(only_the_listed_files_can_be_used) {
        unit_write_file("in/file", "x", 1);
        unit_write_file("out/file", "x", 1);
        unit_write_file("one", "x", 1);
        unit_write_file("private", "x", 1);
        run_confined(confine_files, use_files);
}

static int confine_system_calls(void) {
        return ptd_confine_system_calls(NULL);
}

static void *echo(void *argument) {
        return argument;
}

static void make_system_calls(void) {
        pthread_t thread;
        void *result;

        EXPECT(pthread_create(&thread, NULL, echo, &result) == 0 && pthread_join(thread, &result) == 0);
        EXPECT(result == &result && open("file", O_RDONLY) >= 0 && raise(0) == 0);

        EXPECT(socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == ENOSYS);
        EXPECT(fork() < 0 && errno == ENOSYS);
        EXPECT(execl("file", "file", NULL) < 0 && errno == ENOSYS);
        EXPECT(kill(getpid(), 0) < 0 && errno == ENOSYS);
        EXPECT(ioctl(-1, TIOCSTI, "x") < 0 && errno == ENOSYS);
        EXPECT(chmod("file", 0777) < 0 && errno == ENOSYS);
        EXPECT(open("file", O_RDONLY | O_TRUNC) < 0 && errno == ENOSYS);
}

TEST(threads_and_files_work_but_sockets_and_processes_do_not) {
        unit_write_file("file", "x", 1);
        run_confined(confine_system_calls, make_system_calls);
}
