/* Runs a command with its output discarded, and prints one figure about it:
 *
 *   cpu     seconds of user and system time
 *   wall    seconds from start to end
 *   memory  the peak of its resident memory that is not a mapped file, in MB
 *
 * A command that is timed runs several times, unless it is very slow, and the smallest figure counts.
 * Several commands, with ":::" between them, take turns, so that a busy spell of the host slows them alike.
 */
#include <err.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* A slow command varies less from run to run, and so needs fewer. */
#define RUNS 9
#define ENOUGH_SECONDS 30.0
#define MAX_COMMANDS 16
#define POLL_USEC 500

static pid_t start(char **command) {
        pid_t pid;

        if (!command[0])
                errx(2, "a command is empty");
        pid = fork();
        if (pid < 0)
                err(EXIT_FAILURE, "fork");
        if (pid == 0) {
                if (freopen("/dev/null", "w", stdout))
                        execvp(command[0], command);
                err(EXIT_FAILURE, "%s", command[0]);
        }
        return pid;
}

static bool has_ended(pid_t pid, int flags, struct rusage *ret) {
        int status;

        if (wait4(pid, &status, flags, ret) <= 0)
                return false;
        if (status != 0)
                errx(EXIT_FAILURE, "the command failed");
        return true;
}

/* The kernel keeps a peak only of all resident memory, mapped files included, so this one is sampled. */
static double peak_memory(pid_t pid) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("/proc/%d/status", pid);
        double peak_kib = 0;

        while (!has_ended(pid, WNOHANG, NULL)) {
                PTD_AUTO(ptd_freep) char *status = NULL;
                const char *line;

                if (ptd_read_file(AT_FDCWD, path, PTD_MIB, &status, NULL) >= 0 &&
                    (line = strstr(status, "RssAnon:")))
                        peak_kib = PTD_MAX(peak_kib, strtod(line + strlen("RssAnon:"), NULL));
                usleep(POLL_USEC);
        }
        return peak_kib * 1024 / 1e6;
}

static double seconds(struct timeval time) {
        return time.tv_sec + time.tv_usec / 1e6;
}

static double measure_time(bool wall, char **command) {
        uint64_t began_ns = ptd_now_ns(CLOCK_MONOTONIC);
        struct rusage usage;

        if (!has_ended(start(command), 0, &usage))
                err(EXIT_FAILURE, "wait4");
        if (wall)
                return (double) (ptd_now_ns(CLOCK_MONOTONIC) - began_ns) / PTD_NS_PER_SEC;
        return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

static void print_best_times(bool wall, char **words) {
        char **commands[MAX_COMMANDS] = { words };
        double best[MAX_COMMANDS] = { 0 }, spent = 0;
        size_t count = 1;

        for (; *words; words++)
                if (ptd_streq(*words, ":::")) {
                        if (count == MAX_COMMANDS)
                                errx(2, "too many commands");
                        *words = NULL;
                        commands[count++] = words + 1;
                }
        for (int run = 0; run < RUNS && spent < ENOUGH_SECONDS; run++)
                for (size_t i = 0; i < count; i++) {
                        double time = measure_time(wall, commands[i]);

                        best[i] = run == 0 ? time : PTD_MIN(best[i], time);
                        spent += time;
                }
        for (size_t i = 0; i < count; i++)
                printf("%.4f%c", best[i], i + 1 < count ? ' ' : '\n');
}

int main(int argc, char **argv) {
        if (argc < 3)
                errx(2, "usage: measure cpu|wall|memory COMMAND... [::: COMMAND...]...");
        if (ptd_streq(argv[1], "memory"))
                printf("%.1f\n", peak_memory(start(argv + 2)));
        else
                print_best_times(ptd_streq(argv[1], "wall"), argv + 2);
        return 0;
}
