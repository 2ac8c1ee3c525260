/* LLDB knows one module list per process and one stream per thread. So each process is split into entries,
 * each with modules that can be loaded together, and a thread moves on to the next when it needs to. */
#include <fcntl.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/convert/export/encoder.h"
#include "lib/convert/spool.h"
#include "lib/format/elf.h"

/* LLDB needs ids that differ. This is above any real one, which stays legible in the last digits. */
#define ENTRY_ID_STEP 10000000
/* LLDB refuses a CPU that its libipt does not know. This one is known, and has no errata to work around. */
#define CPU_FAMILY 6
#define CPU_MODEL 0x8f

/* All of a file's segments, as LLDB will load them. */
typedef struct placement {
        uint64_t file, start, end;
} placement;

typedef struct entry {
        size_t process; /* index into the new bundle's processes */
        size_t program; /* how many execs came before */
        ptd_map holds;  /* indexes of the original mappings */
        placement *modules;
        size_t n_modules;
} entry;

typedef struct splitter {
        ptd_export *export;
        const ptd_bundle *source;
        ptd_bundle *bundle;
        const ptd_process *process;
        entry *entries; /* of that process */
        size_t n_entries;
        ptd_thread *thread;
        size_t current; /* the entry that the thread is in */
        bool has_run;   /* in that entry */
        FILE *spool;
        ptd_error *err;
} splitter;

static void forget_entries(splitter *state) {
        PTD_FOREACH(each, state->entries, state->n_entries) {
                ptd_map_clear(&each->holds);
                free(each->modules);
        }
        state->n_entries = 0;
}

static void splitter_clear(splitter *state) {
        forget_entries(state);
        free(state->entries);
        ptd_fclosep(&state->spool);
        ptd_bundle_freep(&state->bundle);
}

/* The kernel's threads are numbered from 0, which to LLDB means none. */
static int64_t id_in_entry(const splitter *state, int64_t id, size_t index) {
        return (id + (uint64_t) (index + state->source->kernel) * ENTRY_ID_STEP) & INT64_MAX;
}

static int add_entry(splitter *state, size_t program) {
        ptd_process *process = PTD_APPEND(state->bundle->processes, state->bundle->n_processes);
        entry *added = PTD_APPEND(state->entries, state->n_entries);

        if (!process || !added)
                return -ENOMEM;
        added->process = state->bundle->n_processes - 1;
        added->program = program;
        process->pid = id_in_entry(state, state->process->pid, state->n_entries - 1);
        return ptd_set_string(&process->name, state->process->name);
}

static int place(const splitter *state, const ptd_mapping *mapping, placement *ret) {
        PTD_AUTO(ptd_elf_clear) ptd_elf elf = { 0 };
        int r = ptd_elf_inspect(&state->source->files[mapping->file].content, &elf);
        const ptd_elf_segment *last;
        uint64_t linked;

        *ret = (placement){ mapping->file, mapping->start, mapping->end };
        if (r == -ENOMEM)
                return r;
        if (r >= 0 && ptd_elf_address_of(&elf, mapping->offset, &linked)) {
                last = elf.segments + elf.n_segments - 1;
                ret->start = mapping->start - linked + elf.segments[0].address;
                ret->end =
                        mapping->start - linked + ((last->address + last->size) | (PTD_PAGE_BYTES - 1)) + 1;
        }
        return 0;
}

static bool fits(const entry *candidate, size_t program, const placement *module) {
        PTD_FOREACH(other, candidate->modules, candidate->n_modules)
                if (other->file == module->file ? other->start != module->start
                                                : other->start < module->end && module->start < other->end)
                        return false;
        return candidate->program == program;
}

static bool holds(const splitter *state, const entry *holder, const ptd_mapping *mapping) {
        return ptd_map_find(&holder->holds, mapping - state->process->mappings);
}

static int hold(splitter *state, entry *holder, const ptd_mapping *mapping, const placement *module) {
        ptd_process *process = state->bundle->processes + holder->process;
        ptd_mapping *copy;
        placement *placed;

        if (holds(state, holder, mapping))
                return 0;
        copy = PTD_APPEND(process->mappings, process->n_mappings);
        placed = PTD_APPEND(holder->modules, holder->n_modules);
        if (!copy || !placed || !ptd_map_ensure(&holder->holds, mapping - state->process->mappings))
                return -ENOMEM;
        *copy = *mapping;
        copy->from_ns = copy->until_ns = 0;
        *placed = *module;
        return 0;
}

/* Gives what has been encoded to the thread in its current entry. */
static int end_stream(splitter *state) {
        PTD_AUTO(ptd_fclosep) FILE *spool = PTD_STEAL(state->spool);
        ptd_process *process;
        ptd_task *task;

        if (!spool)
                return 0;
        if (state->n_entries == 0 && add_entry(state, 0) < 0)
                return -ENOMEM;
        process = state->bundle->processes + state->entries[state->current].process;
        task = PTD_APPEND(process->tasks, process->n_tasks);
        if (!task || ptd_set_string(&task->name, ptd_thread_name(state->thread)) < 0)
                return -ENOMEM;
        task->tid = id_in_entry(state, ptd_thread_tid(state->thread), state->current);
        return ptd_spool_map(spool, &task->stream.packets, state->err);
}

static size_t execs_before(const ptd_process *process, uint64_t time_ns) {
        size_t count = 0;

        PTD_FOREACH(exec_ns, process->execs_ns, process->n_execs)
                count += *exec_ns <= time_ns;
        return count;
}

static int arrive(ptd_encoder *encoder, const ptd_item *item, const ptd_mapping *mapping, void *userdata) {
        splitter *state = userdata;
        size_t program = execs_before(state->process, item->time_ns), next = state->current;
        bool has_run = PTD_EXCHANGE(state->has_run, true);
        placement module;
        int r;

        if (!mapping || (next < state->n_entries && state->entries[next].program == program &&
                         holds(state, state->entries + next, mapping)))
                return 0;
        r = place(state, mapping, &module);
        while (next < state->n_entries && !fits(state->entries + next, program, &module))
                next++;
        if (r >= 0 && next == state->n_entries)
                r = add_entry(state, program);
        if (r >= 0 && next != state->current && has_run)
                r = ptd_encoder_cut(encoder) ?: end_stream(state);
        state->current = next;
        return r < 0 ? r : hold(state, state->entries + next, mapping, &module);
}

static int write_packets(const uint8_t *packets, size_t size, PTD_UNUSED uint64_t tsc, void *userdata) {
        splitter *state = userdata;
        int r = state->spool ? 0 : ptd_spool_open(&state->spool, state->err);

        return r < 0 ? r : ptd_spool_write(state->spool, packets, size, state->err);
}

static int add_thread(ptd_thread *thread, void *userdata, ptd_error *err) {
        splitter *state = userdata;
        const ptd_encoder_sink sink = { .arrive = arrive,
                                        .write = write_packets,
                                        .userdata = state,
                                        .transcribing = PTD_TRANSCRIBE_EACH_MAPPING };

        if (ptd_thread_process(thread) != state->process)
                forget_entries(state);
        state->process = ptd_thread_process(thread);
        state->thread = thread;
        state->current = 0;
        state->has_run = false;
        return ptd_encode_thread(state->export, thread, &sink, err) ?: end_stream(state);
}

static int start_bundle(ptd_bundle *bundle, const ptd_bundle *source) {
        bundle->cpu_info.family = CPU_FAMILY;
        bundle->cpu_info.model = CPU_MODEL;
        bundle->conversion = source->conversion;
        bundle->timing.reference_tsc = source->timing.reference_tsc;
        bundle->recording.no_return_compression = true;

        /* The writer leaves out the files that no mapping uses. */
        PTD_FOREACH(file, source->files, source->n_files) {
                ptd_file *copy = PTD_APPEND(bundle->files, bundle->n_files);

                if (!copy || ptd_set_string(&copy->system_path, file->system_path) < 0 ||
                    ptd_set_string(&copy->build_id, file->build_id) < 0)
                        return -ENOMEM;
                if (ptd_blob_present(&file->content))
                        copy->content = (ptd_blob){ .storage = PTD_BLOB_BORROWED,
                                                    .data = file->content.data,
                                                    .size = file->content.size };
        }
        return ptd_set_string(&bundle->cpu_info.vendor, "GenuineIntel");
}

int ptd_export_lldb(ptd_export *export, const char *path, ptd_error *err) {
        PTD_AUTO(splitter_clear)
        splitter state = {
                .export = export, .source = ptd_export_bundle(export), .bundle = ptd_bundle_new(), .err = err
        };
        int r;

        if (state.source->type == PTD_BUNDLE_SAMPLE)
                return ptd_error_set(err, -EOPNOTSUPP,
                                     "LLDB reads only instruction traces, and this bundle holds samples; "
                                     "try --format perf or html");
        if (!state.bundle || start_bundle(state.bundle, state.source) < 0)
                return ptd_error_oom(err);
        r = ptd_export_each_thread(export, add_thread, &state, err);
        if (r < 0)
                return r;
        if (state.bundle->n_processes == 0)
                return ptd_error_set(err, -ENODATA,
                                     "No instruction is selected, and LLDB cannot load an empty trace; "
                                     "check --tid, --since and --until");
        return ptd_bundle_write(state.bundle, AT_FDCWD, path, NULL, err);
}
