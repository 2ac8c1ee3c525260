#include "daemon/base/helper.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "daemon/base/access.h"
#include "lib/base/text.h"
#include "lib/control/program.h"

#define MAX_ARGUMENTS 16
/* It must not take CPU time from a service that is starting again. */
#define NICE 10

struct ptd_helper {
        ptd_worker *worker;
        int cancel_fd;
        atomic_bool closing;
};

struct ptd_helper_call {
        ptd_job job;
        ptd_helper *helper;
        ptd_helper_handler on_done; /* NULL once it is cancelled */
        void *userdata;

        char *arguments[MAX_ARGUMENTS];
        int input_fd;
        int result;
        char *output;
};

static void call_free(ptd_helper_call *call) {
        for (size_t i = 0; i < MAX_ARGUMENTS; i++)
                free(call->arguments[i]);
        ptd_closep(&call->input_fd);
        free(call->output);
        free(call);
}

/* Capabilities and priority belong to the thread, and pass to what it starts. The environment stays behind,
 * so that the helper asks no debuginfod server. */
static int run_ptctl(ptd_helper_call *call) {
        PTD_AUTO(ptd_freep)
        char *debug_path =
                getenv("PTD_DEBUG_PATH") ? ptd_format("PTD_DEBUG_PATH=%s", getenv("PTD_DEBUG_PATH")) : NULL;
        char program[PATH_MAX];
        const char *argv[MAX_ARGUMENTS + 2] = { program };
        const ptd_run_options options = {
                .environment = (char *const[]){ debug_path, NULL },
                .input_fd = call->input_fd,
                .cancel_fd = call->helper->cancel_fd,
                .timeout_seconds = PTD_HELPER_TIMEOUT_SECONDS,
                .silent = true,
                .expendable = true,
        };

        if (call->helper->closing)
                return -ECANCELED;

        setpriority(PRIO_PROCESS, 0, NICE);
        memcpy(argv + 1, call->arguments, sizeof(call->arguments));
        return ptd_thread_drop_all_privileges() ?: ptd_find_program("ptctl", program) ?: ptd_run_program(argv, &options, &call->output);
}

static void run(ptd_job *job) {
        ptd_helper_call *call = (ptd_helper_call *) job;

        call->result = run_ptctl(call);
}

static void finish(ptd_job *job) {
        ptd_helper_call *call = (ptd_helper_call *) job;

        if (call->on_done)
                call->on_done(call->result, call->output, call->userdata);
        call_free(call);
}

int ptd_helper_run(ptd_helper *helper, const char *const arguments[], int input_fd,
                   ptd_helper_handler on_done, void *userdata, ptd_helper_call **ret) {
        ptd_helper_call *call = malloc(sizeof(*call));

        if (!call) {
                ptd_closep(&input_fd);
                return -ENOMEM;
        }

        *call = (ptd_helper_call){
                .job = { .run = run, .finish = finish },
                .helper = helper,
                .on_done = on_done,
                .userdata = userdata,
                .input_fd = input_fd,
        };
        for (size_t i = 0; arguments[i]; i++) {
                int r = i < MAX_ARGUMENTS ? ptd_set_string(&call->arguments[i], arguments[i]) : -E2BIG;

                if (r < 0) {
                        call_free(call);
                        return r;
                }
        }

        ptd_worker_submit(helper->worker, &call->job);
        if (ret)
                *ret = call;
        return 0;
}

void ptd_helper_cancel(ptd_helper_call *call) {
        if (call && ptd_worker_withdraw(call->helper->worker, &call->job))
                call_free(call);
        else if (call)
                call->on_done = NULL;
}

int ptd_helper_new(sd_event *event, const char *name, ptd_helper **ret) {
        ptd_helper *helper = calloc(1, sizeof(*helper));
        int r;

        if (!helper)
                return -ENOMEM;

        helper->cancel_fd = eventfd(0, EFD_CLOEXEC);
        r = helper->cancel_fd < 0 ? ptd_errno() : ptd_worker_new(event, name, &helper->worker);
        if (r < 0)
                ptd_helper_free(helper);
        else
                *ret = helper;
        return r;
}

void ptd_helper_free(ptd_helper *helper) {
        if (!helper)
                return;

        helper->closing = true;
        eventfd_write(helper->cancel_fd, 1);
        ptd_worker_free(helper->worker);
        ptd_closep(&helper->cancel_fd);
        free(helper);
}
