/* A request loop that runs generated code, as a service with a JIT-compiled regular expression does. */
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>

#include "probe.h"

#define REQUESTS 20
#define SLOW_REQUEST 7

static void (*generated)(void (*callback)(void));
static jmp_buf escape;

KEEP static void callback(void) {
        probe();
}

KEEP static void leave(void) {
        longjmp(escape, 1);
}

KEEP static void nested(void) {
        generated(callback);
        probe();
}

KEEP static void handle_request(int number) {
        for (int i = 0; i < (number == SLOW_REQUEST ? 200 : 1); i++)
                generated(callback);
        probe();
}

int main(void) {
        /* push %rax; mov $3, %ecx; 1: dec %ecx; jnz 1b; call *%rdi; pop %rax; ret */
        static const unsigned char code[] = { 0x50, 0xb9, 3,    0,    0,    0,    0xff,
                                              0xc9, 0x75, 0xfc, 0xff, 0xd7, 0x58, 0xc3 };
        void *page =
                mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        generated = (void (*)(void (*)(void))) memcpy(page, code, sizeof(code));
        for (int i = 0; i < REQUESTS; i++)
                handle_request(i);
        generated(nested);
        if (setjmp(escape) == 0)
                generated(leave);
        probe();
        return 0;
}
