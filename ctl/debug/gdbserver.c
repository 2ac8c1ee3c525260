#include "ctl/debug/serve.h"

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_gdb_server_clear) ctl_gdb_server server = { 0 };

        return ctl_gdb_server_open(&server, operands[0], err)
                       ?: ptd_gdb_serve(&server.target, server.thread, stdin, stdout, err);
}

CTL_VERB(gdbserver) = {
        .name = "gdbserver",
        .group = CTL_GROUP_READ,
        .rank = 51,
        .operands = "BUNDLE",
        .summary = "Speak gdb's remote protocol for a bundle, on stdin and stdout",
        .description =
                "For editors and scripts that start gdb themselves. Give gdb \"target remote | \" and this command.",
        .example = "ptctl gdbserver last --core core.1234",
        .options = ctl_server_options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
