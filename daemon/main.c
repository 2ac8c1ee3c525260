#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/manager.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

#define EXIT_USAGE 2
#define CARRY_ON (-1)

typedef struct command_line {
        ptd_arguments arguments;
        bool check_config, exit_with_parent;
} command_line;

static const char help[] =
        "Usage: ptd [OPTIONS]\n"
        "\n"
        "Keeps the last moments of a service's execution, for ptctl to snapshot. Stays in the foreground.\n"
        "\n"
        "      --config FILE       Read FILE and FILE.d/*.conf (default " PTD_DEFAULT_CONFIG ")\n"
        "      --socket PATH       Listen at PATH (default " PTD_DEFAULT_SOCKET ")\n"
        "      --state-dir DIR     Keep bundles in DIR (default " PTD_DEFAULT_STATE_DIR ")\n"
        "      --budget SIZE       Use at most SIZE for all rings (default 256M or more)\n"
        "      --check-config      Print the settings that would be in force, and exit\n"
        "      --exit-with-parent  Stop when the process that started ptd ends\n"
        "      --log-level LEVEL   Log up to " PTD_LOG_LEVELS " (default info)\n"
        "  -q, --quiet             Log only warnings and errors\n"
        "  -h, --help              Show this help\n"
        "      --version           Show the version\n"
        "\n"
        "Example:\n"
        "  ptd --socket /tmp/ptd/control --state-dir /tmp/ptd/bundles --budget 64M\n";

static int usage_error(const char *problem, const char *argument) {
        fprintf(stderr, "ptd: %s '%s'; see ptd --help\n", problem, PTD_ESCAPED(argument));
        return EXIT_USAGE;
}

/* Returns an exit status, or CARRY_ON. */
static int parse_command_line(int argc, char **argv, command_line *line) {
        static const struct option options[] = {
                { "config", required_argument, NULL, 'c' },
                { "socket", required_argument, NULL, 's' },
                { "state-dir", required_argument, NULL, 'd' },
                { "budget", required_argument, NULL, 'b' },
                { "check-config", no_argument, NULL, 'k' },
                { "exit-with-parent", no_argument, NULL, 'p' },
                { "log-level", required_argument, NULL, 'l' },
                { "quiet", no_argument, NULL, 'q' },
                { "help", no_argument, NULL, 'h' },
                { "version", no_argument, NULL, 'v' },
                { 0 },
        };
        ptd_arguments *arguments = &line->arguments;
        int option;

        while ((option = getopt_long(argc, argv, ":hq", options, NULL)) >= 0)
                switch (option) {
                case 'c':
                        arguments->config = optarg;
                        break;
                case 's':
                        arguments->socket = optarg;
                        break;
                case 'd':
                        arguments->state_dir = optarg;
                        break;
                case 'b':
                        if (ptd_parse_size(optarg, &arguments->budget_bytes) < 0 ||
                            arguments->budget_bytes == 0)
                                return usage_error("--budget takes a size such as 256M, not", optarg);
                        break;
                case 'k':
                        line->check_config = true;
                        break;
                case 'p':
                        line->exit_with_parent = true;
                        break;
                case 'l':
                        if (ptd_log_parse_level(optarg) < 0)
                                return usage_error("--log-level takes " PTD_LOG_LEVELS ", not", optarg);
                        arguments->log_level = optarg;
                        break;
                case 'q':
                        arguments->log_level = "warning";
                        break;
                case 'h':
                        fputs(help, stdout);
                        return EXIT_SUCCESS;
                case 'v':
                        puts("ptd " PACKAGE_VERSION);
                        return EXIT_SUCCESS;
                case ':':
                        return usage_error("A value must follow", argv[optind - 1]);
                default:
                        return usage_error("Unknown option", argv[optind - 1]);
                }

        return optind < argc ? usage_error("Unexpected argument", argv[optind]) : CARRY_ON;
}

static int check_config(const ptd_arguments *arguments, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        int r = ptd_load_settings(arguments, &config, err);

        if (r >= 0)
                ptd_config_print(&config, stdout);
        return r;
}

/* Otherwise a closed one's number would go to a ring or a client, and the log with it. */
static void fill_standard_descriptors(void) {
        int fd;

        do
                fd = open("/dev/null", O_RDWR);
        while (fd >= 0 && fd <= STDERR_FILENO);
        ptd_closep(&fd);
}

static void prepare_process(void) {
        struct rlimit files;

        fill_standard_descriptors();

        /* Each ring and each mapped file takes a descriptor. */
        if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
                files.rlim_cur = files.rlim_max;
                setrlimit(RLIMIT_NOFILE, &files);
        }

        /* glibc would raise this after each large free(), and then keep a frozen copy's memory. */
        mallopt(M_MMAP_THRESHOLD, 128 * PTD_KIB);

        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
}

static int on_hangup(PTD_UNUSED sd_event_source *source, PTD_UNUSED const struct signalfd_siginfo *info,
                     void *userdata) {
        ptd_manager **manager = userdata;
        ptd_error err;

        ptd_manager_reload(*manager, &err);
        return 0;
}

/* A source without a handler ends the loop. */
static int handle_signals(sd_event *event, ptd_manager **manager) {
        sigset_t signals;
        int r;

        sigemptyset(&signals);
        sigaddset(&signals, SIGTERM);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGHUP);
        sigprocmask(SIG_BLOCK, &signals, NULL);

        r = sd_event_add_signal(event, NULL, SIGTERM, NULL, NULL);
        if (r >= 0)
                r = sd_event_add_signal(event, NULL, SIGINT, NULL, NULL);
        return r < 0 ? r : sd_event_add_signal(event, NULL, SIGHUP, on_hangup, manager);
}

/* Unlike the parent-death signal, a pidfd survives a change of credentials. */
static int follow_parent(sd_event *event) {
        PTD_AUTO(sd_event_source_unrefp) sd_event_source *source = NULL;
        pid_t parent = getppid();
        PTD_AUTO(ptd_closep) int fd = (int) syscall(SYS_pidfd_open, parent, 0);
        int r;

        if (fd < 0 || getppid() != parent)
                return fd < 0 ? ptd_errno() : -ESRCH;

        r = sd_event_add_io(event, &source, fd, EPOLLIN, NULL, NULL);
        if (r < 0)
                return r;

        PTD_STEAL_FD(fd);
        sd_event_source_set_io_fd_own(source, true);
        return sd_event_source_set_floating(source, true);
}

static int serve(const command_line *line, ptd_error *err) {
        PTD_AUTO(sd_event_unrefp) sd_event *event = NULL;
        PTD_AUTO(ptd_manager_freep) ptd_manager *manager = NULL;
        int r;

        prepare_process();

        r = sd_event_new(&event);
        if (r >= 0)
                r = handle_signals(event, &manager);
        if (r >= 0)
                r = sd_event_set_watchdog(event, true);
        if (r >= 0 && line->exit_with_parent)
                r = follow_parent(event);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot set up the event loop: %m");

        r = ptd_manager_new(event, &line->arguments, &manager, err);
        if (r < 0)
                return r;

        r = sd_event_loop(event);
        sd_notify(false, "STOPPING=1");
        return r < 0 ? ptd_error_set(err, r, "The event loop failed: %m") : 0;
}

int main(int argc, char **argv) {
        command_line line = { 0 };
        ptd_error err;
        int r;

        r = parse_command_line(argc, argv, &line);
        if (r != CARRY_ON)
                return r;

        ptd_log_open();
        r = line.check_config ? check_config(&line.arguments, &err) : serve(&line, &err);
        if (r < 0)
                ptd_log(LOG_ERR, "%s", err.message);
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
