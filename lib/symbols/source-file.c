#include "lib/symbols/source-file.h"

#include <sys/stat.h>

#include "lib/base/file.h"

#define MAX_SOURCE_SIZE (16 * PTD_MIB)
#define MAX_TEXT_LENGTH 200

bool ptd_is_source_name(const char *path) {
        static const char *const extensions[] = { ".c",  ".h",  ".cc", ".cpp", ".cxx", ".hh", ".hpp",
                                                  ".rs", ".go", ".s",  ".zig", ".d",   ".m" };
        const char *extension = strrchr(path, '.');

        for (size_t i = 0; extension && i < PTD_ELEMENTS(extensions); i++)
                if (strcasecmp(extension, extensions[i]) == 0)
                        return true;
        return false;
}

static bool changed_since(const char *path, uint64_t realtime_ns) {
        struct stat status;

        return stat(path, &status) < 0 ||
               (realtime_ns != 0 && (uint64_t) status.st_mtim.tv_sec > realtime_ns / PTD_NS_PER_SEC);
}

char *ptd_source_file_read(const char *named, uint64_t realtime_ns) {
        /* A bundle's directory may hold a link with a source file's name. */
        PTD_AUTO(ptd_freep) char *path = named ? realpath(named, NULL) : NULL;
        char *content = NULL;

        if (!path || !ptd_is_source_name(path) || changed_since(path, realtime_ns) ||
            ptd_read_file(AT_FDCWD, path, MAX_SOURCE_SIZE, &content, NULL) < 0)
                return NULL;
        return content;
}

char *ptd_source_file_read_line(const ptd_source_line *source, uint64_t realtime_ns) {
        PTD_AUTO(ptd_freep) char *content = ptd_source_file_read(source->path, realtime_ns);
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
