/* ptd-truth makes bundles whose right decoding is known. It shares no code with the decoder. */
#include "lib/base/units.h"
#include "tests/truth/tool/tool.h"

static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
        const char *summary;
} commands[] = {
        { "record", command_record, "run a program and log each instruction" },
        { "bundle", command_bundle, "replay logs on simulated CPUs with Intel PT, and write a bundle" },
        { "damage", command_damage, "spoil a file in a seeded way" },
        { "generate", command_generate, "print a seeded random program in assembly" },
};

const char *__asan_default_options(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
        return "detect_leaks=0";
}

uint64_t parse_number(const char *text) {
        uint64_t value;

        if (ptd_parse_u64(text, &value) < 0 && ptd_parse_size(text, &value) < 0)
                errx(2, "%s is no number", text);
        return value;
}

uint64_t random_below(uint64_t *state, uint64_t bound) {
        *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        return (*state >> 24) % bound;
}

int main(int argc, char **argv) {
        for (size_t i = 0; argc > 1 && i < PTD_ELEMENTS(commands); i++)
                if (ptd_streq(argv[1], commands[i].name))
                        return commands[i].run(argc - 1, argv + 1);

        fputs("Usage: ptd-truth COMMAND ...\n", stderr);
        for (size_t i = 0; i < PTD_ELEMENTS(commands); i++)
                fprintf(stderr, "  %-10s%s\n", commands[i].name, commands[i].summary);
        return 2;
}
