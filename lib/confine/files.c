#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "lib/confine/confine.h"

/* Landlock's interface is spelled out here, since the build machine's headers may be older than the kernel.
 */
enum {
        SYSCALL_CREATE_RULESET = 444,
        SYSCALL_ADD_RULE = 445,
        SYSCALL_RESTRICT_SELF = 446,
        CREATE_RULESET_VERSION = 1,
        RULE_PATH_BENEATH = 1,
};

enum {
        ACCESS_WRITE_FILE = 1 << 1,
        ACCESS_READ_FILE = 1 << 2,
        ACCESS_READ_DIR = 1 << 3,
        ACCESS_REMOVE_DIR = 1 << 4,
        ACCESS_REMOVE_FILE = 1 << 5,
        ACCESS_MAKE_DIR = 1 << 7,
        ACCESS_MAKE_REG = 1 << 8,
        ACCESS_OF_VERSION_1 = (1 << 13) - 1,
        ACCESS_REFER = 1 << 13,    /* version 2 */
        ACCESS_TRUNCATE = 1 << 14, /* version 3 */

        ACCESS_READING = ACCESS_READ_FILE | ACCESS_READ_DIR,
        ACCESS_WRITING = ACCESS_READING | ACCESS_WRITE_FILE | ACCESS_REMOVE_DIR | ACCESS_REMOVE_FILE |
                         ACCESS_MAKE_DIR | ACCESS_MAKE_REG | ACCESS_REFER | ACCESS_TRUNCATE,
};

typedef struct __attribute__((packed)) path_beneath {
        uint64_t access;
        int32_t fd;
} path_beneath;

static int allow(int ruleset_fd, const char *const *paths, uint64_t access) {
        for (; paths && *paths; paths++) {
                PTD_AUTO(ptd_closep) int fd = open(*paths, O_PATH | O_CLOEXEC);
                path_beneath rule = { access, fd };
                struct stat st;

                if (fd < 0 || fstat(fd, &st) < 0)
                        continue;
                if (!S_ISDIR(st.st_mode))
                        rule.access &= ACCESS_READ_FILE;
                /* Landlock takes no rule for a pipe or a memfd, and does not guard those either. */
                if (syscall(SYSCALL_ADD_RULE, ruleset_fd, RULE_PATH_BENEATH, &rule, 0) < 0 &&
                    errno != EBADFD)
                        return ptd_errno();
        }
        return 0;
}

int ptd_confine_files(const ptd_file_rights *rights, ptd_error *err) {
        long version = syscall(SYSCALL_CREATE_RULESET, NULL, 0, CREATE_RULESET_VERSION);
        uint64_t handled = ACCESS_OF_VERSION_1 | (version >= 2 ? ACCESS_REFER : 0) |
                           (version >= 3 ? ACCESS_TRUNCATE : 0);
        PTD_AUTO(ptd_closep) int fd = -1;
        int r;

        if (version < (rights->makes_hard_links ? 2 : 1))
                return 0;

        fd = (int) syscall(SYSCALL_CREATE_RULESET, &handled, sizeof(handled), 0);
        r = fd < 0 ? ptd_errno()
                   : allow(fd, rights->readable, ACCESS_READING) ?: allow(fd, rights->writable, ACCESS_WRITING & handled);
        if (r == 0 &&
            (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYSCALL_RESTRICT_SELF, fd, 0) < 0))
                r = ptd_errno();
        return r < 0 ? ptd_error_set(err, r, "Cannot confine the process with Landlock: %m") : 1;
}
