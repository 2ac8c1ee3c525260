#include "lib/bundle/bundle.h"

#include "lib/base/bisect.h"
#include "lib/base/text.h"

ptd_bundle *ptd_bundle_new(void) {
        return calloc(1, sizeof(ptd_bundle));
}

void ptd_file_clear(ptd_file *file) {
        ptd_blob_clear(&file->content);
        free(file->system_path);
        free(file->build_id);
        free(file->missing);
        *file = (ptd_file){ 0 };
}

int ptd_file_set_missing(ptd_file *file, const char *cause) {
        ptd_blob_clear(&file->content);
        return ptd_set_string(&file->missing, cause);
}

bool ptd_file_is_jit(const ptd_file *file) {
        return file->missing && strstr(file->missing, "a JIT wrote it");
}

void ptd_listed_module_clear(ptd_listed_module *module) {
        free(module->system_path);
        free(module->file);
        free(module->uuid);
        *module = (ptd_listed_module){ 0 };
}

void ptd_perf_map_clear(ptd_perf_map *map) {
        ptd_blob_clear(&map->text);
        free(map->missing);
        *map = (ptd_perf_map){ 0 };
}

void ptd_process_clear(ptd_process *process) {
        PTD_FOREACH(task, process->tasks, process->n_tasks) {
                ptd_stream_clear(&task->stream);
                free(task->name);
                free(task->state.waits_on);
        }
        PTD_FOREACH(module, process->modules, process->n_modules)
                ptd_listed_module_clear(module);
        ptd_perf_map_clear(&process->perf_map);
        free(process->name);
        free(process->tasks);
        free(process->mappings);
        free(process->lists);
        free(process->execs_ns);
        free(process->modules);
        *process = (ptd_process){ 0 };
}

void ptd_bundle_free(ptd_bundle *bundle) {
        if (!bundle)
                return;

        PTD_FOREACH(file, bundle->files, bundle->n_files)
                ptd_file_clear(file);
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                ptd_process_clear(process);
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_stream_clear(&cpu->stream);
                ptd_blob_clear(&cpu->samples);
                ptd_blob_clear(&cpu->switches);
                ptd_blob_clear(&cpu->waits);
        }
        PTD_FOREACH(pause, bundle->pauses, bundle->n_pauses)
                free(pause->cause);
        PTD_FOREACH(checksum, bundle->checksums, bundle->n_checksums)
                free(checksum->path);
        ptd_listed_module_clear(&bundle->kernel_image);
        ptd_blob_clear(&bundle->description);
        ptd_blob_clear(&bundle->stacks);
        ptd_trigger_record_clear(&bundle->trigger);

        PTD_FOREACH(list, bundle->mapping_lists, bundle->n_mapping_lists)
                free(list->mappings);
        free(bundle->mapping_lists);
        free(bundle->files);
        free(bundle->processes);
        free(bundle->cpus);
        free(bundle->pauses);
        free(bundle->checksums);
        free(bundle->cpu_info.vendor);
        free(bundle->recording.name);
        free(bundle->recording.target);
        free(bundle->host.name);
        free(bundle->host.kernel);
        free(bundle->directory);
        free(bundle);
}

static int visit(ptd_blob *blob, ptd_blob_visitor fn, void *userdata) {
        return ptd_blob_present(blob) || blob->path ? fn(blob, userdata) : 0;
}

int ptd_bundle_each_trace(ptd_bundle *bundle, ptd_blob_visitor fn, void *userdata) {
        int r = visit(&bundle->stacks, fn, userdata);

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                r = r ?: visit(&cpu->stream.packets, fn, userdata);
                r = r ?: visit(&cpu->samples, fn, userdata);
                r = r ?: visit(&cpu->switches, fn, userdata);
                r = r ?: visit(&cpu->waits, fn, userdata);
        }
        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                r = r ?: visit(&process->perf_map.text, fn, userdata);
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        r = r ?: visit(&task->stream.packets, fn, userdata);
        }
        return r;
}

int ptd_bundle_each_blob(ptd_bundle *bundle, ptd_blob_visitor fn, void *userdata) {
        int r = ptd_bundle_each_trace(bundle, fn, userdata);

        PTD_FOREACH(file, bundle->files, bundle->n_files)
                r = r ?: visit(&file->content, fn, userdata);
        return r;
}

static int compare_mappings(const void *left, const void *right) {
        const ptd_mapping *a = left, *b = right;

        return PTD_COMPARE(a->start, b->start) ?: PTD_COMPARE(a->from_ns, b->from_ns);
}

void ptd_process_sort_mappings(ptd_process *process) {
        uint64_t reach = 0;

        PTD_SORT(process->mappings, process->n_mappings, compare_mappings);
        PTD_FOREACH(mapping, process->mappings, process->n_mappings)
                mapping->reach = reach = PTD_MAX(reach, mapping->end);
}

static bool existed(const ptd_mapping *m, uint64_t address, uint64_t time_ns) {
        return address < m->end &&
               (!time_ns || (m->from_ns <= time_ns && (!m->until_ns || time_ns < m->until_ns)));
}

const ptd_mapping *ptd_process_find_mapping(const ptd_process *process, uint64_t address, uint64_t time_ns) {
        size_t low = PTD_BISECT(i, 0, process->n_mappings, process->mappings[i].start <= address);
        const ptd_mapping *best = NULL;
        uint64_t best_ns;

        while (low-- > 0 && process->mappings[low].reach > address) {
                const ptd_mapping *m = &process->mappings[low];

                if (existed(m, address, time_ns) && (!best || m->from_ns > best->from_ns))
                        best = m;
        }

        best_ns = best ? best->from_ns : 0;
        PTD_FOREACH(use, process->lists, process->n_lists) {
                ptd_mapping m;

                low = PTD_BISECT(i, 0, use->n_mappings, use->mappings[i].start <= address);
                if (low == 0)
                        continue;
                m = ptd_list_use_apply(use, &use->mappings[low - 1]);
                if (existed(&m, address, time_ns) && (!best || m.from_ns > best_ns)) {
                        best = &use->mappings[low - 1];
                        best_ns = m.from_ns;
                }
        }
        return best;
}
