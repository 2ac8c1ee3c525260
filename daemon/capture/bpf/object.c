#include "daemon/capture/bpf/object.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* PROC_PID_INIT_INO in the kernel. */
#define HOST_PID_NAMESPACE 0xeffffffcU

static int explain(int r, ptd_error *err) {
        if (r == -ENOMEM || r == -EMFILE)
                return ptd_error_set(err, r, "Cannot load ptd's BPF programs: %m");
        if (r == -EPERM)
                return ptd_error_set(err, -EACCES,
                                     "The kernel does not let ptd load BPF programs; give it CAP_BPF and "
                                     "CAP_PERFMON, and allow the bpf system call, as ptd.service does");
        return ptd_error_set(
                err, -EOPNOTSUPP,
                "The kernel refuses ptd's BPF programs (%s); they need Linux 5.15 or later, with BTF",
                strerror(-r));
}

static bool is_in_range(const char *release, const char *first, const char *fixed) {
        return strverscmp(release, first) >= 0 && strverscmp(release, fixed) < 0;
}

bool ptd_bpf_may_hang(const char *release, const char *version) {
        /* Debian's release is 6.1.0 for each 6.1.y, which only the version tells. */
        const char *debian = strstr(version, " Debian ");

        if (debian)
                release = debian + strlen(" Debian ");
        return is_in_range(release, "5.19", "6.1.36") || is_in_range(release, "6.2", "6.3.10");
}

int ptd_bpf_load(const ptd_bpf_image *image, uint32_t n_entries, ptd_bpf_object *ret, ptd_error *err) {
        return ptd_bpf_load_without(image, (const char *[]){ NULL }, n_entries, ret, err);
}

int ptd_bpf_load_without(const ptd_bpf_image *image, const char *const *left_out, uint32_t n_entries,
                         ptd_bpf_object *ret, ptd_error *err) {
        PTD_AUTO(ptd_bpf_unload) ptd_bpf_object bpf = { 0 };
        struct bpf_map *map, *globals;
        struct utsname host = { 0 };
        void *memory;
        int r;

        uname(&host);
        if (ptd_bpf_may_hang(host.release, host.version))
                return ptd_error_set(
                        err, -EOPNOTSUPP,
                        "Linux %s can hang when a BPF program reads a stack, so ptd loads none; "
                        "update to 6.1.36 or later, but not to 6.2 or 6.3",
                        host.release);

        libbpf_set_print(NULL);
        bpf.object = bpf_object__open_mem(image->start, image->end - image->start, NULL);
        if (!bpf.object)
                return explain(ptd_errno(), err);
        for (map = bpf_object__next_map(bpf.object, NULL); map; map = bpf_object__next_map(bpf.object, map))
                if (bpf_map__max_entries(map) == 0)
                        bpf_map__set_max_entries(map, n_entries);
        for (; *left_out; left_out++)
                bpf_program__set_autoload(bpf_object__find_program_by_name(bpf.object, *left_out), false);
        r = bpf_object__load(bpf.object);
        if (r < 0)
                return explain(r, err);

        globals = bpf_object__find_map_by_name(bpf.object, ".bss");
        bpf.globals_bytes = bpf_map__value_size(globals);
        memory = mmap(NULL, bpf.globals_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(globals), 0);
        if (memory == MAP_FAILED)
                return explain(ptd_errno(), err);
        bpf.globals = memory;
        *ret = PTD_EXCHANGE(bpf, (ptd_bpf_object){ 0 });
        return 0;
}

void ptd_bpf_unload(ptd_bpf_object *bpf) {
        if (bpf->globals)
                munmap(bpf->globals, bpf->globals_bytes);
        bpf_object__close(bpf->object);
        *bpf = (ptd_bpf_object){ 0 };
}

int ptd_bpf_program(const ptd_bpf_object *bpf, const char *name) {
        return bpf_program__fd(bpf_object__find_program_by_name(bpf->object, name));
}

int ptd_bpf_map(const ptd_bpf_object *bpf, const char *name) {
        return bpf_object__find_map_fd_by_name(bpf->object, name);
}

bool ptd_bpf_sees_same_pids(void) {
        struct stat info;

        return stat("/proc/self/ns/pid", &info) == 0 && info.st_ino == HOST_PID_NAMESPACE;
}
