/* A run time for programs without libc. They run the same instructions on every run and machine. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

int run(int argc, char **argv);

/* clang-format off */
__asm__(".globl _start\n"
        ".type _start, @function\n"
        "_start:\n"
        "        mov (%rsp), %edi\n"
        "        lea 8(%rsp), %rsi\n"
        "        call run\n"
        "        mov %eax, %edi\n"
        "        mov $231, %eax\n" /* exit_group */
        "        syscall\n"
        ".size _start, . - _start\n");
/* clang-format on */

/* The fifth and sixth arguments are zero. */
static inline long system_call(long number, long first, long second, long third, long fourth) {
        register long r10 __asm__("r10") = fourth;
        register long r8 __asm__("r8") = 0;
        register long r9 __asm__("r9") = 0;

        __asm__ volatile("syscall"
                         : "+a"(number)
                         : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                         : "rcx", "r11", "memory");
        return number;
}

static inline void yield(void) {
        system_call(SYS_sched_yield, 0, 0, 0, 0);
}

/* The first argument as a number, if there is one. */
static inline unsigned count_argument(int argc, char **argv, unsigned fallback) {
        unsigned count = 0;

        if (argc < 2)
                return fallback;
        for (const char *digit = argv[1]; *digit; digit++)
                count = count * 10 + (unsigned) (*digit - '0');
        return count;
}
