#include "machine.h"

#include <err.h>
#include <stdlib.h>
#include <x86intrin.h>

#include "../driver/doorbell.h"
#include "qemu.h"

static uint8_t *ram;
static _Atomic uint64_t tsc_offset;

/* RAM below the PCI hole is one mapping in QEMU. ROMs cover parts of its first megabyte. */
static uint8_t *find_ram(void) {
        const uint64_t past_roms = 16 << 20;
        uint64_t size = 1;

        return (uint8_t *) cpu_physical_memory_map(past_roms, &size, true) - past_roms;
}

/* The guest's TSC is the host's plus a constant, and asking QEMU for it each time takes a lock. */
static uint64_t measure_tsc_offset(void) {
        uint64_t quickest = UINT64_MAX;
        uint64_t offset = 0;

        for (int attempt = 0; attempt < 100; attempt++) {
                uint64_t before = __rdtsc();
                uint64_t guest = (uint64_t) cpu_get_ticks();
                uint64_t took = __rdtsc() - before;

                if (took < quickest) {
                        quickest = took;
                        offset = guest - (before + took / 2);
                }
        }
        return offset;
}

void machine_attach(void) {
        ram = find_ram();
        tsc_offset = measure_tsc_offset();
}

const struct registers *machine_find_registers(unsigned cpu, uint64_t doorbell_address) {
        const size_t words_to_search = 8192;
        const uint64_t *object = qemu_get_cpu((int) cpu);

        for (size_t i = 0; i < words_to_search; i++) {
                const struct registers *candidate = (const struct registers *) (object + i);

                if (candidate->rsi == DOORBELL_MARK && candidate->rip == doorbell_address)
                        return candidate;
        }
        errx(EXIT_FAILURE, "The PT plugin cannot find this QEMU's registers; use Debian 12's QEMU 7.2.");
}

void *machine_memory(uint64_t physical_address) {
        return ram + physical_address;
}

uint64_t machine_read_word(unsigned cpu, uint64_t virtual_address) {
        uint64_t word = 0;

        if (cpu_memory_rw_debug(qemu_get_cpu((int) cpu), virtual_address, &word, sizeof(word), false) != 0)
                errx(EXIT_FAILURE, "The PT plugin cannot read the guest's memory at %#lx.", virtual_address);
        return word;
}

/* QEMU raises the constant whenever one of its threads reads an earlier TSC than another has. */
void machine_follow_tsc(void) {
        uint64_t guest = (uint64_t) cpu_get_ticks();
        unsigned cpu;
        uint64_t at_least = guest - __rdtscp(&cpu);

        if ((int64_t) (at_least - tsc_offset) > 0)
                tsc_offset = at_least;
}

uint64_t machine_tsc(void) {
        return __rdtsc() + tsc_offset;
}
