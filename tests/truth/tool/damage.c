/* Spoils a stream the ways that storage and hardware can: flipped bits, noise, zeros, misplaced pieces. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/truth/tool/tool.h"

enum {
        FLIP,
        NOISE,
        ZEROS,
        MISPLACE,
        DAMAGE_KINDS
};

static void damage_once(uint8_t *data, size_t size, uint64_t *seed) {
        size_t at = random_below(seed, size);
        size_t length = 1 + random_below(seed, PTD_MIN(size - at, 40));

        switch (random_below(seed, DAMAGE_KINDS)) {
        case FLIP:
                data[at] ^= 1 << random_below(seed, 8);
                break;
        case NOISE:
                for (size_t i = 0; i < length; i++)
                        data[at + i] = random_below(seed, 256);
                break;
        case ZEROS:
                memset(data + at, 0, length);
                break;
        default:
                memmove(data + at, data + random_below(seed, size - length + 1), length);
        }
}

int command_damage(int argc, char **argv) {
        struct stat st;

        if (argc != 4)
                errx(2, "usage: damage FILE SEED PLACES");

        uint64_t seed = parse_number(argv[2]);
        int fd = open(argv[1], O_RDWR);
        if (fd < 0 || fstat(fd, &st) < 0)
                err(EXIT_FAILURE, "%s", argv[1]);
        uint8_t *data = mmap(NULL, st.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (data == MAP_FAILED)
                err(EXIT_FAILURE, "%s", argv[1]);

        for (uint64_t places = parse_number(argv[3]); places > 0; places--)
                damage_once(data, st.st_size, &seed);
        return 0;
}
