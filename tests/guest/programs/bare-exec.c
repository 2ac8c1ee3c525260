/* bare-exec PATH [ARGUMENT...]: works, then becomes that program. */
#include "bare.h"
#include "work.h"

int run(int argc, char **argv) {
        work(1, 10);
        if (argc > 1)
                system_call(SYS_execve, (long) argv[1], (long) (argv + 1), 0, 0);
        return 1;
}
