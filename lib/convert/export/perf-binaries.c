#include "lib/convert/export/perf-binaries.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

static char *join(const char *directory, const char *path) {
        return path[0] == '/' ? strdup(path) : ptd_format("%s/%s", directory, path);
}

int ptd_perf_binaries_open(ptd_perf_binaries *binaries, const ptd_bundle *bundle, const char *copy_directory,
                           ptd_error *err) {
        PTD_AUTO(ptd_freep) char *base = realpath(bundle->directory ?: ".", NULL);

        if (!base)
                return ptd_error_set(err, ptd_errno(), "Cannot find the path of the binaries: %m");
        binaries->bundle = bundle;
        binaries->directory = bundle->directory ? PTD_STEAL(base) : join(base, copy_directory);
        if (!binaries->directory)
                return ptd_error_oom(err);
        if (bundle->directory)
                return 0;
        return ptd_stage_new(AT_FDCWD, copy_directory, S_IFDIR | 0700, false, &binaries->stage, err);
}

static char *name_of_copy(const ptd_bundle *bundle, const ptd_file *file) {
        return ptd_format("%zu/%s", (size_t) (file - bundle->files), basename(file->content.path));
}

char *ptd_perf_binaries_path(const ptd_perf_binaries *binaries, const ptd_file *file) {
        PTD_AUTO(ptd_freep) char *copy = NULL;

        if (!ptd_blob_present(&file->content))
                return strdup("//anon");
        if (!binaries->stage)
                return join(binaries->directory, file->content.path);
        copy = name_of_copy(binaries->bundle, file);
        return copy ? join(binaries->directory, copy) : NULL;
}

static int copy_binary(const ptd_bundle *bundle, const ptd_file *file, int dir_fd) {
        PTD_AUTO(ptd_freep) char *name = name_of_copy(bundle, file);
        PTD_AUTO(ptd_closep) int fd = -1;
        int r = name ? ptd_make_parents(dir_fd, name, 0700) : -ENOMEM;

        if (r < 0)
                return r;
        fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        return fd < 0 ? ptd_errno() : ptd_write_all(fd, file->content.data, file->content.size);
}

int ptd_perf_binaries_commit(ptd_perf_binaries *binaries, ptd_error *err) {
        const ptd_bundle *bundle = binaries->bundle;

        if (!binaries->stage)
                return 0;
        PTD_FOREACH(file, bundle->files, bundle->n_files) {
                int r = ptd_blob_present(&file->content)
                                ? copy_binary(bundle, file, ptd_stage_fd(binaries->stage))
                                : 0;

                if (r < 0)
                        return ptd_stage_explain(binaries->directory, r, err);
        }
        return ptd_stage_commit(binaries->stage, err);
}

void ptd_perf_binaries_clear(ptd_perf_binaries *binaries) {
        free(binaries->directory);
        ptd_stage_free(binaries->stage);
}
