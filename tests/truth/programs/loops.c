/* Code that runs without a packet: for ever, or for long. */
#include "work.h"

int main(int argc, char **argv) {
        work(20);
        if (argc > 1 && argv[1][0] == 'e')
                __asm__ volatile(".globl endless; endless: nop; jmp endless");
        __asm__ volatile(".globl straight; straight: .rept 3000; nop; .endr");
        return work(20) == 0;
}
