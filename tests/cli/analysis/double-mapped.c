/* Makes a memfd executable page by page, and changes it in between, as .NET's JIT does.
 * It does half of that, waits for the FIFO "gate", does the rest, and then spins in the last page. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define CODE ((char *) 0x70000000)
#define PAGE_BYTES 4096L
#define N_PAGES 200L

static int add_pages(int fd, long first, long end) {
        for (long page = first; page < end; page++) {
                /* 1: jmp 1b */
                if (pwrite(fd, "\xeb\xfe", 2, page * PAGE_BYTES) != 2 ||
                    mprotect(CODE + page * PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_EXEC) < 0)
                        return -1;
                usleep(2000);
        }
        return 0;
}

int main(void) {
        int fd = memfd_create("doublemapper", 0);

        if (mmap(CODE, N_PAGES * PAGE_BYTES, PROT_NONE, MAP_SHARED, fd, 0) != CODE ||
            add_pages(fd, 0, N_PAGES / 2) < 0)
                return 1;
        fclose(fopen("ready", "w"));
        fgetc(fopen("gate", "r"));
        if (add_pages(fd, N_PAGES / 2, N_PAGES) < 0)
                return 1;
        fclose(fopen("grown", "w"));
        ((void (*)(void))(CODE + (N_PAGES - 1) * PAGE_BYTES))();
        return 0;
}
