#include "ctl/doctor/checklist.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/utsname.h>

#include "ctl/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/bundle/pack.h"

#define PT_DIRECTORY "/sys/bus/event_source/devices/intel_pt/"

/* The lines about the first CPU. */
static void describe_cpu(FILE *report) {
        PTD_AUTO(ptd_fclosep) FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
        PTD_AUTO(ptd_freep) char *line = NULL;
        size_t size = 0;

        while (cpuinfo && getline(&line, &size, cpuinfo) > 1)
                fputs(line, report);
}

static void describe_settings(FILE *report) {
        static const char pattern[] =
                "{" PT_DIRECTORY "{caps/*,*_ratio},/proc/sys/kernel/perf_event_paranoid,"
                "/sys/devices/system/{cpu/online,clocksource/*/current_clocksource}}";
        glob_t paths = { 0 };

        glob(pattern, GLOB_BRACE, NULL, &paths);
        for (size_t i = 0; i < paths.gl_pathc; i++) {
                PTD_AUTO(ptd_freep) char *value = NULL;

                if (ptd_read_file(AT_FDCWD, paths.gl_pathv[i], PTD_KIB * 4, &value, NULL) >= 0)
                        fprintf(report, "%s: %s", paths.gl_pathv[i], value);
        }
        globfree(&paths);
}

int ctl_checklist_open(ctl_checklist *list, ptd_error *err) {
        struct utsname host = { 0 };

        list->report = open_memstream(&list->text, &list->size);
        if (!list->report)
                return ptd_error_oom(err);
        uname(&host);
        fprintf(list->report, "ptctl %s\nLinux %s %s\n\n", PACKAGE_VERSION, host.release, host.version);
        describe_cpu(list->report);
        fputc('\n', list->report);
        describe_settings(list->report);
        fputc('\n', list->report);
        return 0;
}

void ctl_checklist_clear(ctl_checklist *list) {
        ptd_json_freep(&list->json);
        ptd_fclosep(&list->report);
        free(list->text);
        ptd_trace_freep(&list->evidence);
}

void ctl_checklist_add(ctl_checklist *list, const char *name, ctl_verdict verdict, const char *message) {
        static const char *const words[] = { "ok", "warning", "failed" };
        static const ctl_colour colours[] = { CTL_GREEN, CTL_YELLOW, CTL_RED };

        list->counts[verdict]++;
        fprintf(list->report, "%-7s  %-16s  %s\n", words[verdict], PTD_ESCAPED(name), PTD_ESCAPED(message));
        if (list->json) {
                ptd_json_begin_object(list->json, NULL);
                ptd_json_string(list->json, "name", name);
                ptd_json_string(list->json, "state", words[verdict]);
                ptd_json_string(list->json, "message", message);
                ptd_json_end_object(list->json);
                return;
        }

        printf("%s%-7s%s  %-16s  %s\n", ctl_paint(colours[verdict]), words[verdict], ctl_paint(CTL_PLAIN),
               PTD_ESCAPED(name), PTD_ESCAPED(message));
}

int ctl_checklist_save(ctl_checklist *list, const char *path, ptd_error *err) {
        ptd_blob text = { .storage = PTD_BLOB_BORROWED, .path = (char *) "doctor.txt" };

        if (fflush(list->report) != 0)
                return ptd_error_oom(err);
        text.data = (const uint8_t *) list->text;
        text.size = list->size;
        return ptd_bundle_pack_whole(list->evidence ? (ptd_bundle *) ptd_trace_bundle(list->evidence) : NULL,
                                     &text, path, err);
}
