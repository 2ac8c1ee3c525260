/* A random program with the control flow that compilers seldom write. Jumps and calls only lead forward,
 * so it ends. %rbx holds random bits, and %r12 counts the rounds. */
#include "tests/truth/tool/tool.h"

#define FUNCTIONS 24
#define BLOCKS 8
#define ROUNDS 40
/* More than the 64 returns that the hardware remembers. */
#define DEEP_CALLS 90

/* BLOCK stands for a later block of the same function, and FUNCTION for a later function. */
static const char *const patterns[] = {
        "ror %rbx; jc BLOCK",
        "ror %rbx; jnc BLOCK",
        "ror %rbx; jc 1f; 1:",
        "ror %rbx; {disp32} jc BLOCK",
        "mov %ebx, %ecx; and $1, %ecx; jrcxz 1f; nop; 1:",
        "mov %ebx, %ecx; and $15, %ecx; inc %ecx; 1: loop 1b",
        "jmp 1f; ud2; 1: jmp 2f; int3; 2:",
        "lea BLOCK(%rip), %rax; ror %rbx; jc 1f; jmp *%rax; 1:",
        "call FUNCTION",
        "bnd call FUNCTION",
        "lea FUNCTION(%rip), %rax; notrack call *%rax",
        "lea FUNCTION(%rip), %rax; push %rax; call *(%rsp); pop %rax",
        "ror %rbx; jc FUNCTION",
        "call 1f; 1: pop %rax",
        "lea 1f(%rip), %rax; push %rax; ret; 1:",
        "call 1f; ud2; 1: lea 2f(%rip), %rax; mov %rax, (%rsp); ret; 2:",
        "push %rax; call 1f; jmp 2f; 1: ret $8; 2:",
        "ror %rbx; jc 1f; rep ret; 1:",
        "lea -64(%rsp), %rdi; mov $3, %ecx; rep stosb",
        "mov $39, %eax; syscall",
        "endbr64; .rept 20; nopw 0(%rax,%rax); .endr",
        "imul $1103515245, %rbx, %rbx; add $12345, %rbx",
};

static void print_pattern(const char *pattern, unsigned function, unsigned block, uint64_t *seed) {
        unsigned later_block = block + 1 + random_below(seed, BLOCKS - block);
        unsigned later_function = function + 1 + random_below(seed, FUNCTIONS - function);
        const char *at;

        if ((at = strstr(pattern, "BLOCK")))
                printf("%.*s.L%u_%u%s\n", (int) (at - pattern), pattern, function, later_block,
                       at + strlen("BLOCK"));
        else if ((at = strstr(pattern, "FUNCTION")))
                printf("%.*sf%u%s\n", (int) (at - pattern), pattern, later_function,
                       at + strlen("FUNCTION"));
        else
                puts(pattern);
}

int command_generate(int argc, char **argv) {
        if (argc != 2)
                errx(2, "usage: generate SEED");

        uint64_t seed = parse_number(argv[1]);

        printf(".text; .globl _start\n_start: mov $%u, %%r12d\n", ROUNDS);
        printf("mov $%u, %%ecx; call deep\n", DEEP_CALLS);
        printf("round: mov $0x9e3779b97f4a7c15, %%rbx; imul %%r12, %%rbx; call f0; call f1; call f2\n");
        printf("dec %%r12d; jnz round; mov $60, %%eax; xor %%edi, %%edi; syscall\n");
        printf("deep: dec %%ecx; jz 1f; call deep; 1: ret\n");

        for (unsigned function = 0; function < FUNCTIONS; function++) {
                /* Spread over more than 64 KiB, so that addresses need packets of several sizes. */
                printf(".skip %" PRIu64 ", 0xcc\nf%u:\n", 1 + random_below(&seed, 9000), function);
                for (unsigned block = 0; block < BLOCKS; block++) {
                        printf(".L%u_%u: ", function, block);
                        print_pattern(patterns[random_below(&seed, PTD_ELEMENTS(patterns))], function, block,
                                      &seed);
                }
                printf(".L%u_%u: ret\n", function, BLOCKS);
        }
        printf("f%u: ret\n", FUNCTIONS);
        return 0;
}
