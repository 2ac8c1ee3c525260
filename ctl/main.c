#include <signal.h>

#include "ctl/help.h"
#include "ctl/options.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"
#include "lib/base/cleanup-paths.h"
#include "lib/control/paths.h"

#define EXIT_USAGE 2

static void end_tidily(int signal_number) {
        ptd_cleanup_paths_remove();
        ctl_sandbox_leave(false);
        raise(signal_number);
}

static void handle_signals(void) {
        static const int fatal[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
        struct sigaction tidy = { .sa_handler = end_tidily, .sa_flags = SA_RESETHAND }, inherited;

        /* systemd starts services with this ignored, and a closed pipe must end long work at once. */
        signal(SIGPIPE, SIG_DFL);

        for (size_t i = 0; i < PTD_ELEMENTS(fatal); i++)
                if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler == SIG_DFL)
                        sigaction(fatal[i], &tidy, NULL);
}

static int dispatch(int argc, char **argv, ptd_error *err) {
        const ctl_verb *verb = NULL;
        char **operands;
        int r;

        r = ctl_parse_options(NULL, argc, argv, &operands, err);
        if (r == 0 && operands[0])
                r = ctl_find_verb(operands[0], &verb, err)
                            ?: ctl_parse_options(verb, argv + argc - operands, operands, &operands, err);
        if (r < 0)
                return r;

        if (ctl_wants_version)
                puts("ptctl " PACKAGE_VERSION);
        else if (ctl_wants_help)
                ctl_print_help(verb);
        else if (!verb)
                return ctl_usage_error(err, "Name a verb; \"ptctl --help\" lists them");
        else
                return ctl_check_operands(verb, operands, err) ?: verb->run(operands, err);
        return 0;
}

int main(int argc, char **argv) {
        const char *socket = getenv("PTD_SOCKET");
        ptd_error err = { 0 }, output_err;
        int r, output_r;

        handle_signals();
        ctl_common.socket = socket && *socket ? socket : PTD_DEFAULT_SOCKET;

        r = dispatch(argc, argv, &err);
        output_r = ctl_output_finish(r >= 0, &output_err);
        ctl_sandbox_leave(true);
        if (r >= 0 && output_r >= 0)
                return r;

        fprintf(stderr, "ptctl: %s\n",
                r >= 0         ? output_err.message
                : *err.message ? err.message
                               : strerror(-r));
        return r == -CTL_EUSAGE ? EXIT_USAGE : EXIT_FAILURE;
}
