#include "ctl/sandbox/sandbox.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "ctl/sandbox/broker.h"
#include "lib/base/array.h"
#include "lib/base/file.h"
#include "lib/base/stage.h"
#include "lib/base/text.h"
#include "lib/confine/confine.h"
#include "lib/symbols/debug-file.h"

#define MAX_INPUTS 4

/* For libraries that are loaded on demand, the time zone, and the system's debug files. */
#define SYSTEM_FILES "/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/localtime"

static ctl_broker_rules rules;
static const char *inputs[MAX_INPUTS];
static size_t n_inputs;
static int broker_fd = -1;
static pid_t broker, pager; /* the pager only if there is no broker */
static volatile sig_atomic_t asking;

void ctl_sandbox_allow_output(const char *path) {
        if (path && !ptd_streq(path, "-") && rules.n_outputs < CTL_MAX_OUTPUTS)
                rules.outputs[rules.n_outputs++].path = path;
}

void ctl_sandbox_allow_input(const char *path) {
        if (path && n_inputs < MAX_INPUTS)
                inputs[n_inputs++] = path;
}

void ctl_sandbox_allow_sources(void) {
        rules.sources = true;
}

const char *ctl_pager_command(void) {
        return getenv("PAGER") ?: "command -v less >/dev/null && exec less || exec cat";
}

/* Returns the descriptor that came, 0 if none did, or a negative errno. */
static int ask(ctl_broker_message *message, const char *text) {
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        int r, fd = -1;

        if (strlen(text) >= sizeof(message->text))
                return -ENAMETOOLONG;
        memcpy(message->text, text, strlen(text) + 1);

        pthread_mutex_lock(&lock);
        asking = true;
        r = ctl_broker_send(broker_fd, message, -1) ?: ctl_broker_receive(broker_fd, message, &fd);
        asking = false;
        pthread_mutex_unlock(&lock);
        return r ?: message->result ?: PTD_MAX(fd, 0);
}

static int open_through_broker(const char *path) {
        return ask(&(ctl_broker_message){ .kind = CTL_REQUEST_READ }, path);
}

static char *download_through_broker(const char *build_id) {
        ctl_broker_message message = { .kind = CTL_REQUEST_DOWNLOAD };

        return ask(&message, build_id) < 0 ? NULL : strdup(message.text);
}

/* n_outputs if it is none. */
static size_t find_output(const char *path) {
        size_t i = 0;

        while (i < rules.n_outputs && !ptd_streq(rules.outputs[i].path, path))
                i++;
        return i;
}

static bool is_output(const char *path) {
        return find_output(path) < rules.n_outputs;
}

static int open_scratch(const char *path) {
        size_t i = find_output(path);
        int fd;

        if (!rules.outputs[i].scratch)
                return rules.outputs[i].error;
        fd = open(rules.outputs[i].scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return fd < 0 ? ptd_errno() : fd;
}

static int publish_through_broker(const char *hidden, const char *path, bool replace) {
        return ask(&(ctl_broker_message){ .kind = CTL_REQUEST_PUBLISH,
                                          .output = find_output(path),
                                          .replace = replace },
                   hidden);
}

int ctl_sandbox_page(void) {
        return broker_fd < 0 ? ctl_spawn_pager(ctl_pager_command(), &pager)
                             : ask(&(ctl_broker_message){ .kind = CTL_REQUEST_PAGE }, "");
}

int ctl_sandbox_open_output(const char *path) {
        if (broker_fd < 0)
                return ctl_open_output(path);
        return ask(&(ctl_broker_message){ .kind = CTL_REQUEST_OPEN, .output = find_output(path) }, "");
}

/* *ret_error tells why the broker could not make it. */
static int learn_directory(char **ret, int *ret_error) {
        ctl_broker_message message;
        int r, fd;

        asking = true;
        r = ctl_broker_receive(broker_fd, &message, &fd);
        asking = false;
        if (r < 0)
                return r;
        *ret_error = message.result;
        return message.result < 0 ? 0 : ptd_set_string(ret, message.text);
}

static int learn_directories(void) {
        int r = 0;

        PTD_FOREACH(output, rules.outputs, rules.n_outputs)
                r = r ?: learn_directory(&output->scratch, &output->error);
        /* If there is none, whatever needs a temporary file will fail too, and says why. */
        return r ?: learn_directory(&rules.temporary, &(int){ 0 });
}

static int start_broker(void) {
        int ends[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return ptd_errno();
        broker = fork();
        if (broker == 0) {
                close(ends[0]);
                ctl_broker_serve(&rules, ends[1]);
        }
        ptd_closep(&ends[1]);
        if (broker < 0)
                ptd_closep(&ends[0]);
        broker_fd = ends[0];
        return broker < 0 ? ptd_errno() : 0;
}

static int confine_files(const char *const *readable, bool unpacks, ptd_error *err) {
        const char *writable[CTL_MAX_OUTPUTS + 2] = { rules.temporary };
        size_t count = rules.temporary != NULL;
        int r;

        PTD_FOREACH(output, rules.outputs, rules.n_outputs)
                if (output->scratch)
                        writable[count++] = output->scratch;
        r = ptd_confine_files(&(ptd_file_rights){ readable, writable, unpacks }, err);
        return PTD_MIN(r, 0);
}

int ctl_sandbox_enter(ptd_error *err) {
        static const ptd_stage_proxy proxy = { is_output, open_scratch, publish_through_broker };
        int r;

        if (broker != 0)
                return 0;
        rules.pager = ctl_pager_command();
        r = start_broker() ?: learn_directories();
        if (r < 0)
                return ptd_error_set(err, r, "Cannot start the process that confines ptctl: %m");
        if (rules.temporary && setenv("TMPDIR", rules.temporary, true) < 0)
                return ptd_error_oom(err);
        ptd_stage_set_proxy(&proxy);
        ptd_debuginfod_set_proxy(download_through_broker);

        r = confine_files((const char *[]){ "/", NULL }, true, err) ?: ptd_confine_system_calls(err);
        return PTD_MIN(r, 0);
}

int ctl_sandbox_narrow(ptd_error *err) {
        const char *readable[] = {
                SYSTEM_FILES,
#ifdef __SANITIZE_ADDRESS__
                "/proc",
#endif
                inputs[0],    inputs[1], inputs[2], inputs[3], NULL,
        };
        static bool narrowed;

        if (PTD_EXCHANGE(narrowed, true))
                return 0;
        ptd_open_set_proxy(open_through_broker);
        return ctl_sandbox_enter(err) ?: confine_files(readable, false, err);
}

void ctl_sandbox_leave(bool wait) {
        pid_t child = broker > 0 ? broker : pager;
        char byte;

        /* The broker hangs up when it has cleaned up. In the midst of an answer, that may take long. */
        if (broker_fd >= 0 && shutdown(broker_fd, SHUT_WR) == 0 && !asking)
                while (TEMP_FAILURE_RETRY(read(broker_fd, &byte, 1)) > 0)
                        continue;
        if (wait && child > 0)
                TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}
