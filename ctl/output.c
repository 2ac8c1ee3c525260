#include "ctl/output.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio_ext.h>
#include <time.h>

#include "ctl/sandbox/sandbox.h"
#include "ctl/verb.h"
#include "lib/base/stage.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define PROGRESS_DELAY_NS (500 * PTD_NS_PER_MSEC)
#define PROGRESS_INTERVAL_NS (100 * PTD_NS_PER_MSEC)

static bool pager;
static ptd_stage *staged_file;
static bool progress_shown;

static bool can_draw(void) {
        return !ptd_streq(getenv("TERM") ?: "dumb", "dumb");
}

const char *ctl_paint(ctl_colour colour) {
        static const char *const sequences[] = {
                [CTL_PLAIN] = "\033[0m", [CTL_BOLD] = "\033[1m",   [CTL_DIM] = "\033[2m",
                [CTL_RED] = "\033[31m",  [CTL_GREEN] = "\033[32m", [CTL_YELLOW] = "\033[33m",
                [CTL_CYAN] = "\033[36m",
        };
        static int wanted = -1;

        if (wanted < 0)
                wanted = (pager || isatty(STDOUT_FILENO)) && can_draw() && !*(getenv("NO_COLOR") ?: "");
        return wanted ? sequences[colour] : "";
}

void ctl_page(void) {
        PTD_AUTO(ptd_closep) int fd = -1;

        if (pager || ctl_common.json || ctl_common.no_pager || !*ctl_pager_command() ||
            !isatty(STDOUT_FILENO) || !can_draw())
                return;

        fflush(stdout);
        fd = ctl_sandbox_page();
        pager = fd >= 0 && dup2(fd, STDOUT_FILENO) >= 0;
}

int ctl_redirect(const char *path, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;
        struct stat st;
        int r;

        if (!path || ptd_streq(path, "-"))
                return 0;

        /* /dev/null, a pipe or a link is written through, never replaced. */
        if (lstat(path, &st) == 0 && !S_ISREG(st.st_mode)) {
                fd = ctl_sandbox_open_output(path);
                if (fd < 0)
                        return ptd_stage_explain(path, fd, err);
        } else {
                r = ptd_stage_new(AT_FDCWD, path, 0600, true, &staged_file, err);
                if (r < 0)
                        return r;
                fd = dup(ptd_stage_fd(staged_file));
        }

        if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0)
                return ptd_stage_explain(path, ptd_errno(), err);
        return 0;
}

static void ctl_progress_end(void) {
        if (PTD_EXCHANGE(progress_shown, false))
                fputs("\r\033[K", stderr);
}

int ctl_output_finish(bool succeeded, ptd_error *err) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = PTD_STEAL(staged_file);
        int r = 0;

        ctl_progress_end();
        if (fflush(stdout) != 0 || ferror(stdout))
                r = ptd_error_set(err, ptd_errno(), "Cannot write the output: %m");

        if (PTD_EXCHANGE(pager, false))
                close(STDOUT_FILENO);
        return r == 0 && succeeded && stage ? ptd_stage_commit(stage, err) : r;
}

void ctl_warn(const char *format, ...) {
        char text[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        ctl_progress_end();
        fprintf(stderr, "ptctl: %s\n", PTD_ESCAPED(text));
}

/* The line must not land among results that go to the same terminal. */
static bool progress_has_room(void) {
        return isatty(STDERR_FILENO) && can_draw() && !pager &&
               (!isatty(STDOUT_FILENO) || __fbufsize(stdout) == 0);
}

void ctl_progress(uint64_t done, uint64_t total, void *userdata PTD_UNUSED) {
        static uint64_t due_ns;
        uint64_t now_ns = ptd_now_ns(CLOCK_MONOTONIC);

        if (due_ns == 0)
                due_ns = now_ns + PROGRESS_DELAY_NS;

        if (done >= total)
                ctl_progress_end();
        else if (now_ns >= due_ns) {
                due_ns = now_ns + PROGRESS_INTERVAL_NS;
                if (progress_has_room()) {
                        /* The cursor goes back, so that whatever comes next covers the line. */
                        fprintf(stderr, "Decoding: %.0f%%\033[K\r", 100.0 * done / total);
                        progress_shown = true;
                }
        }
}

int ctl_json_finish(ptd_json *json, ptd_error *err) {
        int r = ptd_json_finish(json);

        return r < 0 ? ptd_error_set(err, r, "Cannot write the output: %m") : 0;
}
