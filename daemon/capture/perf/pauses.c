#include "daemon/capture/perf/pauses.h"

#include "daemon/capture/host/system.h"
#include "lib/base/text.h"

static void merge(ptd_pause_entry *into, const ptd_pause_entry *other) {
        into->from_ns = PTD_MIN(into->from_ns, other->from_ns);
        into->until_ns = PTD_MAX(into->until_ns, other->until_ns);
        into->cause = "recording was interrupted several times";
        into->cpu = PTD_ANY_CPU;
        into->no_switches_until_ns = PTD_MAX(into->no_switches_until_ns, other->no_switches_until_ns);
}

void ptd_pauses_add(ptd_pauses *pauses, ptd_pause_entry entry) {
        ptd_pause_entry *slot;

        if (pauses->count == PTD_MAX_PAUSES) {
                merge(&pauses->entries[1], &pauses->entries[0]);
                memmove(pauses->entries, pauses->entries + 1, --pauses->count * sizeof(entry));
        }
        slot = PTD_APPEND(pauses->entries, pauses->count);
        if (slot)
                *slot = entry;
        else if (pauses->count > 0)
                merge(&pauses->entries[pauses->count - 1], &entry);
}

int ptd_pauses_export(const ptd_pauses *pauses, ptd_bundle *bundle) {
        PTD_FOREACH(entry, pauses->entries, pauses->count) {
                ptd_pause *pause;

                if (entry->until_ns <= bundle->recording.start_ns)
                        continue;
                pause = PTD_APPEND(bundle->pauses, bundle->n_pauses);
                if (!pause || ptd_set_string(&pause->cause, entry->cause) < 0)
                        return -ENOMEM;
                pause->from_ns = entry->from_ns;
                pause->until_ns = entry->until_ns;
                pause->switches_stopped = entry->no_switches_until_ns != 0;
                pause->one_cpu = entry->cpu != PTD_ANY_CPU;
                pause->cpu = pause->one_cpu ? entry->cpu : 0;
        }
        return 0;
}
