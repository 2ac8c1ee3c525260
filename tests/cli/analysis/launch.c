/* launch PROGRAM: makes a call and then becomes that program. With BARE, one that crashes at once. */
#include <unistd.h>

#ifdef BARE
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name for it. */
void _start(void) {
        __builtin_trap();
}
#else
int main(int argc, char **argv) {
        if (argc > 1 && getpid() > 0)
                execv(argv[1], argv + 1);
        return 1;
}
#endif
