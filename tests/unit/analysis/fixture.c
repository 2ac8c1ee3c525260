#include "tests/unit/analysis/fixture.h"

#include <fcntl.h>
#include <link.h>
#include <linux/perf_event.h>

#include "lib/base/text.h"

#define TOY(name, code)                                                                                   \
        ".globl " name "; .type " name ", @function; " name ": " code "; .org " name " + 32; .size " name \
        ", 32\n"

__asm__(".pushsection .text\n"                                               //
        TOY("toy_a", "call *8(%rax)")                                        //
        TOY("toy_b", "")                                                     //
        TOY("toy_c", "")                                                     //
        TOY("toy_d", "")                                                     //
        TOY("toy_a.cold", "")                                                //
        TOY("_ZN3toy6methodEi", "")                                          //
        TOY("___longjmp", "")                                                //
        TOY("runtime.mcall", "")                                             //
        TOY("gogo", "")                                                      //
        TOY("___swapcontext", "")                                            //
        TOY("toy_spin", "mov (%rdi), %rax; test %rax, %rax; ds jz toy_spin") //
        TOY("toy_copy", "mov (%rdi), %rax; inc %rdi; ds jnz toy_copy")       //
        ".popsection");

/* The program comes first. */
static int map_program(struct dl_phdr_info *info, PTD_UNUSED size_t size, void *userdata) {
        ptd_mapping *mapping = userdata;

        PTD_FOREACH(header, info->dlpi_phdr, info->dlpi_phnum)
                if (header->p_type == PT_LOAD && (header->p_flags & PF_X)) {
                        mapping->start = info->dlpi_addr + header->p_vaddr;
                        mapping->end = mapping->start + header->p_memsz;
                        mapping->offset = header->p_offset;
                }
        return 1;
}

static void add_process(ptd_bundle *bundle) {
        ptd_file *file = PTD_APPEND(bundle->files, bundle->n_files);
        ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);
        ptd_task *task;

        REQUIRE(file && process);
        file->system_path = strdup("/opt/toys");
        REQUIRE(ptd_blob_map(&file->content, AT_FDCWD, "/proc/self/exe") == 0);

        task = PTD_APPEND(process->tasks, process->n_tasks);
        REQUIRE(task);
        process->pid = task->tid = FIXTURE_TID;
        dl_iterate_phdr(map_program, PTD_APPEND(process->mappings, process->n_mappings));
        ptd_process_sort_mappings(process);
}

static void add_samples(ptd_cpu *cpu, const fixture_sample *samples, size_t count) {
        struct record {
                struct perf_event_header header;
                uint64_t address;
                uint32_t pid, tid;
                uint64_t time_ns, n_frames, frames[4];
        } *records = calloc(count + 1, sizeof(*records));

        REQUIRE(records);
        for (size_t i = 0; i < count; i++) {
                struct record *record = &records[i];

                record->header = (struct perf_event_header){ PERF_RECORD_SAMPLE, 0, sizeof(*record) };
                record->address = samples[i].chain[0];
                record->pid = FIXTURE_TID + (samples[i].time_ns == FIXTURE_FOREIGN_NS);
                record->tid = FIXTURE_TID;
                record->time_ns = samples[i].time_ns;
                record->n_frames = PTD_ELEMENTS(record->frames);
                memcpy(record->frames, samples[i].chain, sizeof(record->frames));
        }
        cpu->samples = (ptd_blob){ PTD_BLOB_HEAP, (uint8_t *) records, .size = count * sizeof(*records) };
}

fixture fixture_open(const fixture_sample *samples, size_t count, ptd_window away) {
        const ptd_switch switches[] = {
                { away.since_ns, FIXTURE_TID, FIXTURE_TID, .out = true },
                { away.until_ns, FIXTURE_TID, FIXTURE_TID, .out = false },
        };
        ptd_bundle *bundle = ptd_bundle_new();
        fixture f = { 0 };
        ptd_cpu *cpu;

        REQUIRE(bundle);
        bundle->type = PTD_BUNDLE_SAMPLE;
        bundle->recording.sample_period_ns = FIXTURE_PERIOD_NS;
        add_process(bundle);
        cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);
        REQUIRE(cpu);
        add_samples(cpu, samples, count);
        REQUIRE(ptd_switches_encode(switches, away.since_ns != 0 ? 2 : 0, &cpu->switches) == 0);

        REQUIRE(ptd_trace_new(bundle, NULL, &f.trace, NULL) == 0);
        REQUIRE(ptd_analysis_new(f.trace, &f.analysis, NULL) == 0);
        f.thread = ptd_trace_find_thread(f.trace, FIXTURE_TID);
        return f;
}

void fixture_close(fixture *f) {
        ptd_analysis_free(f->analysis);
        ptd_trace_free(f->trace);
}

ptd_location fixture_locate(const fixture *f, uint64_t address) {
        ptd_location location;

        ptd_symbols_locate(f->analysis->symbols, ptd_thread_process(f->thread), address, 0, &location);
        return location;
}

static int write_step(PTD_UNUSED const ptd_stack *stack, const ptd_step *step, void *file) {
        const char *name = step->call ? step->call->function->name : "";

        name = ptd_skip_prefix(name, "toy_") ?: name + strspn(name, "_");
        if (step->kind == PTD_STEP_ENTER || step->kind == PTD_STEP_REVEAL)
                fprintf(file, "%s%s(", step->kind == PTD_STEP_REVEAL ? "^" : "", name);
        else if (step->kind == PTD_STEP_LEAVE || step->kind == PTD_STEP_GAP)
                fputc(step->kind == PTD_STEP_LEAVE ? ')' : '|', file);
        return 0;
}

const char *fixture_follow(const ptd_item *items, size_t count) {
        static char text[256];
        PTD_AUTO(fixture_close) fixture f = fixture_open(NULL, 0, (ptd_window){ 0 });
        PTD_AUTO(ptd_fclosep) FILE *file = fmemopen(text, sizeof(text), "w");
        PTD_AUTO(ptd_follower_clear) ptd_follower follower = { .places = &f.analysis->places };

        REQUIRE(ptd_stack_init(&follower.stack, (ptd_window){ 0 }, write_step, file) == 0);
        REQUIRE(ptd_places_begin(follower.places, ptd_thread_process(f.thread)) == 0);
        CHECK_EQUAL(ptd_follower_feed(items, count, &follower), 0);
        ptd_stack_end_stretch(&follower.stack, PTD_END_OPEN);
        return text;
}
