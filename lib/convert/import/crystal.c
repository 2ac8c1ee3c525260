#include "lib/convert/import/crystal.h"

#include "lib/format/packet.h"

/* With fewer, a wrong ratio could fit by chance. */
#define MIN_TIES 3
#define MAX_TIES 64
/* Real ratios are whole numbers, halves or thirds, and below 400. */
#define DENOMINATOR 6
#define MAX_NUMERATOR (1024 * DENOMINATOR)

/* A moment at which the crystal ticked, on both clocks. */
typedef struct tie {
        uint64_t tsc;
        uint16_t crystal;
} tie;

typedef struct ties {
        tie items[MAX_TIES];
        size_t count;
} ties;

static void collect(ties *found, const ptd_blob *packets) {
        const uint8_t *at, *end;
        uint64_t tsc = 0;

        if (packets->size == 0)
                return;
        end = packets->data + packets->size;
        at = memmem(packets->data, packets->size, PTD_PSB, PTD_PSB_SIZE);
        while (at && at < end && found->count < MAX_TIES) {
                ptd_packet packet = ptd_packet_read(at, end);

                if (packet.type == PTD_PACKET_BAD || packet.type == PTD_PACKET_CUT)
                        return;
                if (packet.type == PTD_PACKET_TSC)
                        tsc = packet.payload;
                /* A TMA has the crystal's low 16 bits, and the TSC ticks since its last tick. */
                if (packet.type == PTD_PACKET_TMA && tsc != 0)
                        found->items[found->count++] =
                                (tie){ PTD_EXCHANGE(tsc, 0) - (packet.payload >> 24 & 0x1ff),
                                       packet.payload };
                at += packet.size;
        }
}

static bool fits(const ties *found, uint64_t numerator) {
        const tie *first = found->items;

        PTD_FOREACH(next, found->items, found->count) {
                int64_t ticks = (int64_t) ((next->tsc - first->tsc) * DENOMINATOR) / (int64_t) numerator;
                int16_t error = next->crystal - first->crystal - (uint64_t) ticks;

                if (error < -1 || error > 1)
                        return false;
        }
        return true;
}

bool ptd_crystal_find_ratio(ptd_bundle *bundle) {
        uint64_t numerator = 0;
        ties found = { 0 };

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                collect(&found, &cpu->stream.packets);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        collect(&found, &task->stream.packets);
        if (found.count < MIN_TIES)
                return false;

        for (uint64_t candidate = DENOMINATOR; candidate <= MAX_NUMERATOR; candidate++)
                if (fits(&found, candidate) && PTD_EXCHANGE(numerator, candidate) != 0)
                        return false;
        if (numerator == 0)
                return false;
        bundle->timing.tsc_ctc_numerator = numerator;
        bundle->timing.tsc_ctc_denominator = DENOMINATOR;
        return true;
}
