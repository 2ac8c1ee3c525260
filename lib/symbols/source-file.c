#include "lib/symbols/source-file.h"

#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/symbols/source-checksum.h"

#define MAX_SOURCE_SIZE (16 * PTD_MIB)
#define MAX_TEXT_LENGTH 200
/* In 2001. Nix, Bazel and builders of container images give every file a fixed time before that. */
#define EARLIEST_TRUE_TIME_NS (1000000000 * PTD_NS_PER_SEC)

bool ptd_is_source_name(const char *path) {
        static const char *const extensions[] = { ".c",  ".h",  ".cc", ".cpp", ".cxx", ".hh", ".hpp",
                                                  ".rs", ".go", ".s",  ".zig", ".d",   ".m" };
        const char *extension = strrchr(path, '.');

        for (size_t i = 0; extension && i < PTD_ELEMENTS(extensions); i++)
                if (strcasecmp(extension, extensions[i]) == 0)
                        return true;
        return false;
}

/* The compiler read the file before the binary was written, and that was before the snapshot. */
static bool is_too_new(const char *path, const ptd_source_line *source, uint64_t realtime_ns) {
        struct stat status;

        if (source->built_realtime_ns >= EARLIEST_TRUE_TIME_NS)
                realtime_ns = PTD_MIN(source->built_realtime_ns, realtime_ns ?: UINT64_MAX);
        return stat(path, &status) < 0 ||
               (realtime_ns != 0 && (uint64_t) status.st_mtim.tv_sec > realtime_ns / PTD_NS_PER_SEC);
}

char *ptd_source_file_read(const ptd_source_line *source, uint64_t realtime_ns) {
        /* A bundle's directory may hold a link with a source file's name. */
        PTD_AUTO(ptd_freep) char *path = source->path ? realpath(source->path, NULL) : NULL, *content = NULL;
        size_t size;

        if (!path || !ptd_is_source_name(path) ||
            ptd_read_file(AT_FDCWD, path, MAX_SOURCE_SIZE, &content, &size) < 0)
                return NULL;
        if (source->checksum ? !ptd_source_checksum_matches(source->checksum, content, size)
                             : is_too_new(path, source, realtime_ns))
                return NULL;
        return PTD_STEAL(content);
}

char *ptd_source_file_read_line(const ptd_source_line *source, uint64_t realtime_ns) {
        PTD_AUTO(ptd_freep) char *content = ptd_source_file_read(source, realtime_ns);
        const char *line;

        if (!content)
                return NULL;
        line = content;
        for (unsigned number = 1; number < source->line; number++) {
                line = strchr(line, '\n');
                if (!line++)
                        return NULL;
        }
        line += strspn(line, " \t");
        return strndup(line, PTD_MIN(strcspn(line, "\r\n"), MAX_TEXT_LENGTH));
}
