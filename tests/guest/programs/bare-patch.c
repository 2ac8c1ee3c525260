/* bare-patch [WAY [exit]]: changes an instruction of its own and runs it, then stops itself or exits. Way 0
 * writes after mprotect(), way 1 through /proc/self/mem, way 2 moves a changed copy over the page, and way 3
 * has a child write through ptrace. */
#include <fcntl.h>
#include <linux/mman.h>
#include <signal.h>
#include <sys/ptrace.h>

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

static void move_copy_over(long address) {
        long copy =
                system_call(SYS_mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
        long number = SYS_mremap;

        *(volatile char *) copy = (char) RET;
        system_call(SYS_mprotect, copy, PAGE_BYTES, PROT_READ | PROT_EXEC, 0);

        register long flags __asm__("r10") = MREMAP_MAYMOVE | MREMAP_FIXED;
        register long target __asm__("r8") = address;
        __asm__ volatile("syscall"
                         : "+a"(number)
                         : "D"(copy), "S"(PAGE_BYTES), "d"(PAGE_BYTES), "r"(flags), "r"(target)
                         : "rcx", "r11", "memory");
}

static void let_child_poke(long address) {
        long parent = system_call(SYS_getpid, 0, 0, 0, 0), child = system_call(SYS_fork, 0, 0, 0, 0);

        if (child == 0) {
                system_call(SYS_ptrace, PTRACE_SEIZE, parent, 0, 0);
                system_call(SYS_ptrace, PTRACE_INTERRUPT, parent, 0, 0);
                system_call(SYS_wait4, parent, 0, 0, 0);
                system_call(SYS_ptrace, PTRACE_POKETEXT, parent, address, RET);
                system_call(SYS_ptrace, PTRACE_DETACH, parent, 0, 0);
                system_call(SYS_exit, 0, 0, 0, 0);
        }
        system_call(SYS_wait4, child, 0, 0, 0);
}

int run(int argc, char **argv) {
        static const char replacement = (char) RET;
        long address = (long) patched;

        if (count_argument(argc, argv, 0) == 3) {
                let_child_poke(address);
        } else if (count_argument(argc, argv, 0) == 2) {
                move_copy_over(address);
        } else if (count_argument(argc, argv, 0) == 1) {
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
        if (argc < 3)
                system_call(SYS_kill, system_call(SYS_getpid, 0, 0, 0, 0), SIGSTOP, 0, 0);
        return 0;
}
