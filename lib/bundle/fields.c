#include "lib/bundle/fields.h"

#include <stddef.h>

const char *const ptd_bundle_type_names[2] = {
        [PTD_BUNDLE_INTEL_PT] = "intel-pt",
        [PTD_BUNDLE_SAMPLE] = "ptd-sample",
};

/* clang-format off */

#define VALUE(owner, member, name, kind, ...) \
        { .key = (name), .type = FIELD_##kind, .offset = offsetof(owner, member), .help = __VA_ARGS__ }
#define GROUP(name, table, ...) { .key = (name), .type = FIELD_OBJECT, .members = (table), .help = __VA_ARGS__ }
#define LIST(owner, items, count, name, kind, table, ...) \
        VALUE(owner, items, name, kind, __VA_ARGS__, .members = (table), \
              .count_offset = offsetof(owner, count), .item_size = sizeof(*((owner *) 0)->items))
#define REQUIRED .presence = FIELD_REQUIRED
#define WRITTEN .presence = FIELD_WRITTEN

/* LLDB's part. */

static const field cpu_info[] = {
        VALUE(ptd_bundle, cpu_info.vendor, "vendor", STRING, "GenuineIntel, for a trace that LLDB can decode", WRITTEN),
        VALUE(ptd_bundle, cpu_info.family, "family", NUMBER, "As in /proc/cpuinfo", REQUIRED, .max = UINT16_MAX),
        VALUE(ptd_bundle, cpu_info.model, "model", NUMBER, "As in /proc/cpuinfo", REQUIRED, .max = UINT8_MAX),
        VALUE(ptd_bundle, cpu_info.stepping, "stepping", NUMBER, "As in /proc/cpuinfo", REQUIRED, .max = UINT8_MAX),
        { 0 },
};

static const field conversion[] = {
        VALUE(ptd_bundle, conversion.mult, "timeMult", NUMBER, "perf's time_mult", REQUIRED, .max = UINT32_MAX),
        VALUE(ptd_bundle, conversion.shift, "timeShift", NUMBER, "perf's time_shift", REQUIRED, .max = 63),
        VALUE(ptd_bundle, conversion.zero, "timeZero", CLOCK, "perf's time_zero", REQUIRED),
        { 0 },
};

static const field lldb_thread[] = {
        VALUE(ptd_task, tid, "tid", ID, "The thread's id", REQUIRED),
        VALUE(ptd_task, stream.packets.path, "iptTrace", STRING, "File of its packets, in a per-thread bundle"),
        { 0 },
};

static const field module[] = {
        VALUE(ptd_listed_module, system_path, "systemPath", STRING, "Path on the traced host", REQUIRED),
        VALUE(ptd_listed_module, file, "file", STRING, "A copy, which is read instead"),
        VALUE(ptd_listed_module, load_address, "loadAddress", ADDRESS, "Where the first PT_LOAD lies", REQUIRED),
        VALUE(ptd_listed_module, uuid, "uuid", STRING, "Build id, in hexadecimal"),
        { 0 },
};

static const field lldb_process[] = {
        VALUE(ptd_process, pid, "pid", ID, "The process's id", REQUIRED),
        LIST(ptd_process, tasks, n_tasks, "threads", ARRAY, lldb_thread,
             "Its threads; switch records may name more", WRITTEN),
        LIST(ptd_process, modules, n_modules, "modules", ARRAY, module,
             "Its binaries; ignored where ptd.processes has mappings", WRITTEN),
        { 0 },
};

static const field lldb_cpu[] = {
        VALUE(ptd_cpu, id, "id", NUMBER, "The CPU's number", REQUIRED, .max = INT32_MAX),
        VALUE(ptd_cpu, stream.packets.path, "iptTrace", STRING, "File of its packets"),
        VALUE(ptd_cpu, switches.path, "contextSwitchTrace", STRING, "File of its PERF_RECORD_SWITCH_CPU_WIDE records"),
        { 0 },
};

static const field kernel[] = {
        VALUE(ptd_bundle, kernel_image.load_address, "loadAddress", ADDRESS, "0xffffffff81000000 if left out"),
        VALUE(ptd_bundle, kernel_image.file, "file", STRING, "The kernel's ELF image", REQUIRED),
        { 0 },
};

const field ptd_lldb_fields[] = {
        GROUP("cpuInfo", cpu_info, "The CPU that recorded, which decides the errata", REQUIRED),
        LIST(ptd_bundle, processes, n_processes, "processes", ARRAY, lldb_process,
             "The traced processes; none in a kernel bundle", WRITTEN),
        LIST(ptd_bundle, cpus, n_cpus, "cpus", ARRAY, lldb_cpu, "One entry for each ring of a per-CPU bundle"),
        GROUP("tscPerfZeroConversion", conversion, "From the TSC to perf's clock; per-CPU packets need it"),
        GROUP("kernel", kernel, "Makes this a trace of the kernel, with a thread for each CPU"),
        { 0 },
};

/* ptd's part. */

static const field timing[] = {
        VALUE(ptd_bundle, timing.mtc_period, "mtcPeriod", NUMBER, "An MTC every 2^n crystal ticks", WRITTEN, .max = 15),
        VALUE(ptd_bundle, timing.tsc_ctc_numerator, "tscCtcNumerator", NUMBER, "EBX of CPUID 0x15", .max = UINT32_MAX),
        VALUE(ptd_bundle, timing.tsc_ctc_denominator, "tscCtcDenominator", NUMBER, "EAX of CPUID 0x15", .max = UINT32_MAX),
        VALUE(ptd_bundle, timing.nominal_ratio, "nominalRatio", NUMBER, "Highest non-turbo ratio, for CYC", .max = UINT8_MAX),
        VALUE(ptd_bundle, timing.reference_tsc, "referenceTsc", CLOCK, "A whole TSC near the end; packets hold 56 bits"),
        { 0 },
};

static const field recording[] = {
        VALUE(ptd_bundle, recording.name, "name", STRING, "The recording's name"),
        VALUE(ptd_bundle, recording.target, "target", STRING, "What was recorded"),
        VALUE(ptd_bundle, recording.no_return_compression, "noReturnCompression", BOOL, "Every return has its address"),
        VALUE(ptd_bundle, recording.shared, "shared", BOOL, "The rings also hold processes that are not named"),
        VALUE(ptd_bundle, recording.sample_period_ns, "samplePeriodNs", NUMBER, "CPU time between samples"),
        VALUE(ptd_bundle, recording.lost_records, "lostRecords", NUMBER, "Records about processes that the kernel dropped"),
        VALUE(ptd_bundle, recording.start_ns, "startNs", CLOCK, "When recording began"),
        VALUE(ptd_bundle, recording.end_ns, "endNs", CLOCK, "When the rings were frozen"),
        VALUE(ptd_bundle, recording.end_realtime_ns, "endRealtimeNs", CLOCK, "The same moment, since 1970"),
        { 0 },
};

static const field host[] = {
        VALUE(ptd_bundle, host.name, "name", STRING, "Host name"),
        VALUE(ptd_bundle, host.kernel, "kernel", STRING, "Kernel release"),
        { 0 },
};

static const field sender[] = {
        VALUE(ptd_bundle, trigger.sender.pid, "pid", ID, "The process"),
        VALUE(ptd_bundle, trigger.sender.tid, "tid", ID, "Its thread"),
        VALUE(ptd_bundle, trigger.sender.name, "name", STRING, "That thread's name"),
        { 0 },
};

static const field slow_call[] = {
        VALUE(ptd_bundle, trigger.call.entry, "entry", ADDRESS, "Where the function begins"),
        VALUE(ptd_bundle, trigger.call.return_address, "returnAddress", ADDRESS, "Where it returns to"),
        VALUE(ptd_bundle, trigger.call.start_ns, "startNs", CLOCK, "When it was called"),
        VALUE(ptd_bundle, trigger.call.until_ns, "untilNs", CLOCK, "When it returned, or was last known to go on"),
        VALUE(ptd_bundle, trigger.call.returned, "returned", BOOL, "It returned then"),
        VALUE(ptd_bundle, trigger.call.goroutine, "goroutine", BOOL, "It ran in a goroutine"),
        VALUE(ptd_bundle, trigger.call.threshold_ns, "thresholdNs", NUMBER, "The trigger's time"),
        VALUE(ptd_bundle, trigger.call.n_timed, "calls", NUMBER, "How many calls had been timed to their end"),
        VALUE(ptd_bundle, trigger.call.median_ns, "medianNs", NUMBER, "Their median duration, to within 3%"),
        { 0 },
};

static const field death[] = {
        VALUE(ptd_bundle, trigger.death.time_ns, "timeNs", CLOCK, "When"),
        VALUE(ptd_bundle, trigger.death.signal, "signal", NUMBER, "The signal that it died of", .max = UINT8_MAX),
        VALUE(ptd_bundle, trigger.death.exited, "exited", BOOL, "It called exit()"),
        VALUE(ptd_bundle, trigger.death.status, "status", NUMBER, "With this status", .max = UINT8_MAX),
        { 0 },
};

static const field core[] = {
        VALUE(ptd_bundle, trigger.core.path, "path", STRING, "The file that core_pattern names, with * for what is unknown"),
        VALUE(ptd_bundle, trigger.core.handler, "handler", STRING, "The program that core_pattern pipes to"),
        VALUE(ptd_bundle, trigger.core.executable, "executable", STRING, "The program that crashed"),
        VALUE(ptd_bundle, trigger.core.pid, "pid", ID, "The process, as it saw itself in its pid namespace"),
        VALUE(ptd_bundle, trigger.core.boot_id, "bootId", STRING, "With the pid, this finds it in the journal"),
        { 0 },
};

static const field trigger[] = {
        VALUE(ptd_bundle, trigger, "kind", TRIGGER_KIND, "manual, exit, crash, oom, function or program"),
        VALUE(ptd_bundle, trigger.reason, "reason", STRING, "The function's name, or what the program said"),
        VALUE(ptd_bundle, trigger.pid, "pid", ID, "The process that fired"),
        VALUE(ptd_bundle, trigger.tid, "tid", ID, "The thread that fired"),
        VALUE(ptd_bundle, trigger.signal, "signal", NUMBER, "The signal that the thread got then", .max = UINT8_MAX),
        VALUE(ptd_bundle, trigger.signal_code, "signalCode", NUMBER, "Its si_code, if the kernel raised it"),
        VALUE(ptd_bundle, trigger.handled, "handled", BOOL, "The program's own handler ran after it"),
        VALUE(ptd_bundle, trigger.signal_sent, "signalSent", BOOL, "A process sent it"),
        GROUP("sender", sender, "Who sent it"),
        VALUE(ptd_bundle, trigger.has_fault_address, "hasFaultAddress", BOOL, "The fault address is known, though it may be 0"),
        VALUE(ptd_bundle, trigger.fault_address, "faultAddress", ADDRESS, "The memory that could not be accessed"),
        VALUE(ptd_bundle, trigger.panic, "panic", STRING, "go or rust, if that runtime ended the program"),
        VALUE(ptd_bundle, trigger.address, "address", ADDRESS, "Where the thread stood then"),
        VALUE(ptd_bundle, trigger.time_ns, "timeNs", CLOCK, "When the event happened"),
        GROUP("call", slow_call, "That set off a slow trigger"),
        GROUP("death", death, "How the process ended"),
        VALUE(ptd_bundle, trigger.core_dump, "coreDump", STRING, "How a person can find the core dump"),
        GROUP("core", core, "How a program can find it"),
        { 0 },
};

static const field file[] = {
        VALUE(ptd_file, system_path, "systemPath", STRING, "Path on the traced host, or a name such as [vdso]", REQUIRED),
        VALUE(ptd_file, content.path, "file", STRING, "The copy in the bundle"),
        VALUE(ptd_file, build_id, "buildId", STRING, "Build id, in hexadecimal"),
        VALUE(ptd_file, modified_realtime_ns, "modifiedRealtimeNs", CLOCK, "Its mtime on the traced host, since 1970"),
        VALUE(ptd_file, missing, "missing", STRING, "Why there is no copy"),
        { 0 },
};

static const field mapping[] = {
        VALUE(ptd_mapping, start, "start", ADDRESS, "First address", REQUIRED),
        VALUE(ptd_mapping, end, "end", ADDRESS, "First address past it", REQUIRED),
        VALUE(ptd_mapping, offset, "offset", ADDRESS, "Offset of start in the file"),
        VALUE(ptd_mapping, file, "file", NUMBER, "Index into ptd.files", REQUIRED),
        VALUE(ptd_mapping, from_ns, "fromNs", CLOCK, "When it was mapped; of two that overlap, the later counts"),
        VALUE(ptd_mapping, until_ns, "untilNs", CLOCK, "When it was gone"),
        { 0 },
};

static const field mapping_list[] = {
        LIST(ptd_mapping_list, mappings, n_mappings, "mappings", ARRAY, mapping, "Executable memory", WRITTEN),
        { 0 },
};

static const field list_use[] = {
        VALUE(ptd_list_use, list, "list", NUMBER, "Index into ptd.mappingLists", REQUIRED),
        VALUE(ptd_list_use, from_ns, "fromNs", CLOCK, "The process had none of them before"),
        VALUE(ptd_list_use, until_ns, "untilNs", CLOCK, "Nor from then on"),
        { 0 },
};

static const field stream_break[] = {
        VALUE(ptd_break, offset, "offset", NUMBER, "Of the first byte after it", REQUIRED),
        VALUE(ptd_break, cause, "cause", STRING, "Why packets are missing there"),
        { 0 },
};

#define STREAM(owner) \
        VALUE(owner, stream.wrapped, "wrapped", BOOL, "Older packets or samples were overwritten"), \
        LIST(owner, stream.breaks, stream.n_breaks, "breaks", ARRAY, stream_break, \
             "Places where the packets do not continue the ones before")

static const field thread_state[] = {
        VALUE(ptd_task, state.time_ns, "timeNs", CLOCK, "When it was taken, which may be after the event"),
        VALUE(ptd_task, state.first_word, "firstWord", NUMBER, "Where its registers and stack begin in ptd.stacks"),
        VALUE(ptd_task, state.n_words, "words", NUMBER, "How many entries it has there"),
        VALUE(ptd_task, state.stack_end, "stackEnd", ADDRESS, "First address past what was copied of the stack"),
        VALUE(ptd_task, state.moved, "moved", BOOL, "It went on to another place between the history's end and then"),
        VALUE(ptd_task, state.blocked, "blocked", BOOL, "It was asleep in the kernel"),
        VALUE(ptd_task, state.stopped, "stopped", BOOL, "A signal, a debugger or its cgroup's freezer had stopped it"),
        VALUE(ptd_task, state.in_syscall, "inSyscall", BOOL, "It was in a system call"),
        VALUE(ptd_task, state.syscall, "syscall", NUMBER, "That call's number"),
        VALUE(ptd_task, state.futex, "futex", ADDRESS, "The address that it waited on"),
        VALUE(ptd_task, state.waits_on, "waitsOn", STRING, "The file that it waited on, as /proc/PID/fd names it"),
        VALUE(ptd_task, state.lock_owner, "lockOwner", ID, "The thread that held the mutex that it waited for"),
        VALUE(ptd_task, state.joins, "joins", ID, "The thread whose end it waited for"),
        VALUE(ptd_task, state.endless, "endless", BOOL, "Only a thread of its process, or a signal, can end its wait"),
        { 0 },
};

static const field own_thread[] = {
        VALUE(ptd_task, tid, "tid", ID, "Which thread this adds to", REQUIRED),
        VALUE(ptd_task, name, "name", STRING, "Its name"),
        VALUE(ptd_task, attached_ns, "attachedNs", CLOCK, "When recording joined it, if it was already running"),
        VALUE(ptd_task, start_ns, "startNs", CLOCK, "When it was created, if that was recorded"),
        VALUE(ptd_task, exit_ns, "exitNs", CLOCK, "When it exited"),
        STREAM(ptd_task),
        GROUP("state", thread_state, "Where it stood at the event"),
        { 0 },
};

static const field moment[] = {
        { .key = "", .type = FIELD_CLOCK, .help = "A time" },
        { 0 },
};

static const field perf_map[] = {
        VALUE(ptd_process, perf_map.text.path, "file", STRING, "Its lines about the process's JIT code"),
        VALUE(ptd_process, perf_map.modified_realtime_ns, "modifiedRealtimeNs", CLOCK, "When it was last written, since 1970"),
        VALUE(ptd_process, perf_map.truncated, "truncated", BOOL, "The oldest lines were left out"),
        VALUE(ptd_process, perf_map.missing, "missing", STRING, "Why it was not read"),
        { 0 },
};

static const field own_process[] = {
        VALUE(ptd_process, pid, "pid", ID, "Which process this adds to", REQUIRED),
        VALUE(ptd_process, name, "name", STRING, "Its name"),
        LIST(ptd_process, tasks, n_tasks, "threads", SUPPLEMENT, own_thread, "More about its threads"),
        LIST(ptd_process, mappings, n_mappings, "mappings", ARRAY, mapping, "Its executable memory over time"),
        LIST(ptd_process, lists, n_lists, "mappingLists", ARRAY, list_use, "More of it, which others have too"),
        LIST(ptd_process, execs_ns, n_execs, "execsNs", ARRAY, moment, "When it began another program"),
        GROUP("perfMap", perf_map, "The perf-PID.map in which a JIT named its code"),
        { 0 },
};

static const field own_cpu[] = {
        VALUE(ptd_cpu, id, "id", NUMBER, "Which CPU this adds to", REQUIRED),
        VALUE(ptd_cpu, samples.path, "samples", STRING, "File of its PERF_RECORD_SAMPLE records"),
        VALUE(ptd_cpu, waits.path, "waits", STRING, "File of the long waits that ended on it"),
        STREAM(ptd_cpu),
        VALUE(ptd_cpu, switches_wrapped, "switchesWrapped", BOOL, "Older switch records were overwritten"),
        VALUE(ptd_cpu, running_pid, "runningPid", ID, "The process on it at the end"),
        VALUE(ptd_cpu, running_tid, "runningTid", ID, "The thread on it at the end"),
        { 0 },
};

static const field recording_pause[] = {
        VALUE(ptd_pause, from_ns, "fromNs", CLOCK, "When recording stopped", WRITTEN),
        VALUE(ptd_pause, until_ns, "untilNs", CLOCK, "When it went on", WRITTEN),
        VALUE(ptd_pause, cause, "cause", STRING, "Why it stopped"),
        VALUE(ptd_pause, one_cpu, "oneCpu", BOOL, "Only one CPU stopped"),
        VALUE(ptd_pause, cpu, "cpu", NUMBER, "That CPU"),
        VALUE(ptd_pause, switches_stopped, "switchesStopped", BOOL, "No switches were recorded either"),
        { 0 },
};

static const field checksum[] = {
        VALUE(ptd_checksum, path, "file", STRING, "Which file", REQUIRED),
        VALUE(ptd_checksum, size, "size", NUMBER, "Its length in bytes", REQUIRED),
        VALUE(ptd_checksum, crc32, "crc32", NUMBER, "Its CRC-32, as in zlib", REQUIRED, .max = UINT32_MAX),
        { 0 },
};

const field ptd_own_fields[] = {
        GROUP("timing", timing, "What turns MTC and CYC packets into time"),
        GROUP("recording", recording, "How and when it was recorded; times are on perf's clock"),
        GROUP("host", host, "Where it was recorded"),
        GROUP("trigger", trigger, "The event that caused the snapshot"),
        VALUE(ptd_bundle, stacks.path, "stacks", STRING, "File of the threads' registers and stacks, without their data"),
        LIST(ptd_bundle, files, n_files, "files", ARRAY, file, "All that was mapped as code"),
        LIST(ptd_bundle, mapping_lists, n_mapping_lists, "mappingLists", ARRAY, mapping_list,
             "Mappings that several processes have; from version 2"),
        LIST(ptd_bundle, processes, n_processes, "processes", SUPPLEMENT, own_process, "More about the processes"),
        LIST(ptd_bundle, cpus, n_cpus, "cpus", SUPPLEMENT, own_cpu, "More about the CPUs"),
        LIST(ptd_bundle, pauses, n_pauses, "pauses", ARRAY, recording_pause, "Times in which nothing was recorded"),
        LIST(ptd_bundle, checksums, n_checksums, "checksums", ARRAY, checksum, "Of every file but this one"),
        { 0 },
};

/* clang-format on */
