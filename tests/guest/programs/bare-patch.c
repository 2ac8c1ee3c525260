/* bare-patch [1]: changes an instruction of its own and runs it, then stops itself. It writes after
 * mprotect(), or with an argument through /proc/self/mem, as a debugger does. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "bare.h"
#include "work.h"

#define PAGE_BYTES 4096
#define RET 0xc3

void patched(void);

/* clang-format off */
__asm__(".pushsection .text.patched, \"ax\"\n"
        ".balign 4096\n"
        "patched: nop\n"
        "        nop\n"
        "        ret\n"
        ".balign 4096\n"
        ".popsection\n");
/* clang-format on */

int run(int argc, char **argv) {
        static const char replacement = (char) RET;
        long address = (long) patched;

        if (count_argument(argc, argv, 0)) {
                long fd = system_call(SYS_open, (long) "/proc/self/mem", O_RDWR, 0, 0);

                system_call(SYS_pwrite64, fd, (long) &replacement, 1, address);
        } else {
                system_call(SYS_mprotect, address, PAGE_BYTES, PROT_READ | PROT_WRITE, 0);
                *(volatile char *) address = replacement;
                system_call(SYS_mprotect, address, PAGE_BYTES, PROT_READ | PROT_EXEC, 0);
        }
        work(1, 1);
        patched();
        work(1, 1);
        system_call(SYS_kill, system_call(SYS_getpid, 0, 0, 0, 0), SIGSTOP, 0, 0);
        return 0;
}
