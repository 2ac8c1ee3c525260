#include "daemon/capture/trigger/cause.h"

#include <signal.h>
#include <sys/wait.h>

#include "daemon/capture/trigger/core-dump.h"
#include "lib/base/text.h"

/* A handler that recovers is quick, so a thread that is found in one by chance has not been there this long.
 * The first is for when another thread gives up, and the second for when the process is ended from outside.
 */
#define SLOW_HANDLER_NS (100 * PTD_NS_PER_MSEC)
#define STUCK_HANDLER_NS PTD_NS_PER_SEC
/* An earlier Rust panic may have been caught, but RUST_BACKTRACE can take many seconds to read debug info. A
 * panic in another thread is fatal only if main() fails to join it. */
#define OWN_UNWIND_NS (30 * PTD_NS_PER_SEC)
#define OTHER_UNWIND_NS PTD_NS_PER_SEC
/* For a program to act on a SIGABRT that its handler has only noted. */
#define DEFERRED_ABORT_NS (10 * PTD_NS_PER_SEC)
/* The kernel's frame for a handler is larger. */
#define MIN_SIGNAL_FRAME_BYTES 512
#define MAX_GO_FRAMES 64
#define SYSCALL_BYTES 2

enum {
        AX = 0,
        DX = 1,
        SI = 4,
        DI = 5,
        R10 = 10
};

/* What a system call that a signal has woken holds as its result. ERESTARTSYS and its kin are 512 to 516. */
static bool was_interrupted(const ptd_thread_report *report) {
        uint64_t error = -report->registers[AX];

        return report->syscall >= 0 && report->header.kind != PTD_REPORT_EXIT &&
               (error == EINTR || (error >= 512 && error <= 516));
}

static char *join_path(const ptd_page_report *page) {
        const char *names = (const char *) page->bytes;
        char path[sizeof(page->bytes) + 1], *start = path + sizeof(path) - 1;

        *start = '\0';
        for (size_t length; (length = strlen(names)) > 0; names += length + 1) {
                start -= length + 1;
                start[0] = '/';
                memcpy(start + 1, names, length);
        }
        return strdup(*start ? start : "/");
}

void ptd_moment_clear(ptd_reported_moment *moment) {
        ptd_raw_state_clear(&moment->state);
        ptd_blob_clear(&moment->tail);
        free(PTD_STEAL(moment->directory));
        free(PTD_STEAL(moment->executable));
}

int ptd_moment_init(ptd_reported_moment *moment, const ptd_thread_report *report, uint64_t time_ns,
                    const ptd_page_report *pages, size_t n_pages) {
        ptd_raw_state *state = &moment->state;

        *moment = (ptd_reported_moment){
                .report = *report,
                .state = { .pid = report->pid,
                           .tid = report->header.tid,
                           .own_tid = report->own_tid,
                           .time_ns = time_ns },
        };
        moment->report.header.time_ns = time_ns;
        for (unsigned number = 0; number < PTD_REGISTERS; number++)
                ptd_registers_set(&state->registers, number, report->registers[number]);
        if (was_interrupted(report))
                ptd_raw_state_set_wait(state, report->syscall,
                                       (uint64_t[]){ report->registers[DI], report->registers[SI],
                                                     report->registers[DX], report->registers[R10] },
                                       report->lock);
        /* That is what a seccomp filter has refused. */
        if (report->signal == SIGSYS && report->signal_code > 0 && report->syscall >= 0) {
                state->in_syscall = true;
                state->syscall = report->syscall;
        }

        for (size_t i = 0; n_pages > 0 && i < PTD_ELEMENTS(state->stacks); i++) {
                state->stacks[i].start = report->stacks[i].start;
                state->stacks[i].end = report->stacks[i].end;
        }
        PTD_FOREACH(page, pages, n_pages)
                if (page->address == PTD_PAGE_DIRECTORY)
                        moment->directory = join_path(page);
                else if (page->address == PTD_PAGE_EXECUTABLE)
                        moment->executable = join_path(page);
                else if (ptd_raw_state_add_memory(state, page->address, page->bytes, sizeof(page->bytes)) <
                         0)
                        return -ENOMEM;
        return 0;
}

static bool is(const ptd_reported_moment *moment, ptd_report_kind kind) {
        return moment->report.header.kind == kind;
}

static uint64_t time_between(const ptd_reported_moment *earlier, const ptd_reported_moment *later) {
        return later->state.time_ns - PTD_MIN(earlier->state.time_ns, later->state.time_ns);
}

static bool was_sent(const ptd_thread_report *report) {
        return report->signal && report->signal_code <= 0;
}

static bool is_from_outside(const ptd_thread_report *report) {
        return report->header.kind == PTD_REPORT_KILLED ||
               (was_sent(report) && report->sender.pid != report->pid);
}

/* Where the handler would return to. After the report, the kernel may step back to restart a system call. */
static bool resumes_at(const ptd_thread_report *fault, uint64_t address) {
        uint64_t ip = fault->registers[PTD_REGISTER_IP];

        return address == ip || (was_interrupted(fault) && address == ip - SYSCALL_BYTES);
}

/* The kernel saves the stack pointer and the address side by side, above the handler's own frames. */
static bool has_signal_frame(const ptd_reported_moment *fault, const ptd_raw_state *later) {
        uint64_t sp = fault->report.registers[PTD_REGISTER_SP],
                 ip = fault->report.registers[PTD_REGISTER_IP];

        PTD_FOREACH(word, later->words, later->n_words) {
                uint64_t next;

                if (word->value != sp)
                        continue;
                /* After a wild jump, the address may be one that a state does not keep. */
                next = ptd_raw_state_word(later, word->address + sizeof(uint64_t));
                if (resumes_at(&fault->report, next) || (next == 0 && fault->report.fault_address == ip))
                        return true;
        }
        return false;
}

/* The frame of a handler that has returned can survive in a buffer that was never filled, so the signals
 * that it blocks must be blocked too. But the same signal has to be unblocked to be fatal. */
bool ptd_handler_runs(const ptd_reported_moment *fault, const ptd_reported_moment *later) {
        const ptd_thread_report *then = &fault->report, *now = &later->report;
        bool blocks = now->blocked & then->handler_blocks;

        if (later->state.n_words == 0)
                return blocks && then->registers[PTD_REGISTER_SP] - now->registers[PTD_REGISTER_SP] >
                                         MIN_SIGNAL_FRAME_BYTES;
        return (blocks || !then->handler_blocks ||
                (is(later, PTD_REPORT_FATAL) && now->signal == then->signal)) &&
               has_signal_frame(fault, &later->state);
}

/* The handler has returned, to have the instruction fault again or to receive a signal that it has raised.
 * Or the kernel found no room on the stack to start it. */
static bool dies_in_place(const ptd_reported_moment *fault, const ptd_reported_moment *end) {
        const ptd_thread_report *then = &fault->report, *now = &end->report;

        return is(end, PTD_REPORT_FATAL) && resumes_at(then, now->registers[PTD_REGISTER_IP]) &&
               now->registers[PTD_REGISTER_SP] == then->registers[PTD_REGISTER_SP] &&
               !is_from_outside(now) &&
               (was_sent(now) || now->signal_code == SI_KERNEL || now->fault_address == then->fault_address);
}

/* The fault that a thread had not recovered from at its end. Of several, the later ones are its handler's
 * own. */
static ptd_reported_moment *open_fault(const ptd_moments *moments, const ptd_reported_moment *end) {
        ptd_reported_moment *first = NULL;

        PTD_FOREACH(fault, moments->items, moments->count) {
                if (!is(fault, PTD_REPORT_FAULT) || fault->state.tid != end->state.tid)
                        continue;
                first = first ?: fault;
                if (dies_in_place(fault, end) || ptd_handler_runs(fault, end))
                        return first;
        }
        return NULL;
}

/* Whether an open fault explains the death, and is not one that its thread was about to recover from. */
static bool explains(const ptd_reported_moment *fault, const ptd_reported_moment *death) {
        const ptd_thread_report *end = &death->report;

        /* For PostgreSQL, Gunicorn and many others, SIGQUIT asks for a quick exit. Go gives up with its
         * stacks. */
        if (fault->report.signal == SIGQUIT && end->runtime != PTD_RUNTIME_GO &&
            (!was_sent(end) || is_from_outside(end)))
                return false;
        if (is_from_outside(end))
                return time_between(fault, death) >= STUCK_HANDLER_NS;
        if (fault->state.tid == death->state.tid)
                return end->exit_code != 0 || !was_sent(&fault->report);
        if (end->exit_code == 0 || (end->signal && !was_sent(end)))
                return false;
        /* A handler that passes its signal on with kill() leaves the kernel the choice of a thread. */
        return end->signal == fault->report.signal || time_between(fault, death) >= SLOW_HANDLER_NS;
}

static ptd_reported_moment *find_fault(const ptd_moments *moments, const ptd_reported_moment *death) {
        ptd_reported_moment *found = open_fault(moments, death);

        if (found && explains(found, death))
                return found;

        found = NULL;
        PTD_FOREACH(end, moments->items, moments->count) {
                ptd_reported_moment *fault = ptd_moment_is_end(end) ? open_fault(moments, end) : NULL;

                if (fault && explains(fault, death) &&
                    (!found || fault->state.time_ns < found->state.time_ns))
                        found = fault;
        }
        return found;
}

/* Go's handler returns into a panic, which looks as if the faulting instruction had called it. */
static ptd_reported_moment *find_go_fault(const ptd_moments *moments, const ptd_reported_moment *death) {
        uint64_t frame = death->report.registers[PTD_REGISTER_BP];

        for (int depth = 0; frame && depth < MAX_GO_FRAMES; depth++) {
                uint64_t return_address = ptd_raw_state_word(&death->state, frame + sizeof(uint64_t));

                for (size_t i = moments->count; return_address && i > 0; i--)
                        if (is(&moments->items[i - 1], PTD_REPORT_FAULT) &&
                            moments->items[i - 1].report.registers[PTD_REGISTER_IP] == return_address)
                                return &moments->items[i - 1];
                frame = ptd_raw_state_word(&death->state, frame);
        }
        return NULL;
}

static ptd_reported_moment *find_rust_panic(const ptd_moments *moments, const ptd_reported_moment *death) {
        for (size_t i = moments->count; i > 0; i--) {
                ptd_reported_moment *unwind = &moments->items[i - 1];

                if (is(unwind, PTD_REPORT_UNWIND) &&
                    time_between(unwind, death) <
                            (unwind->state.tid == death->state.tid ? OWN_UNWIND_NS : OTHER_UNWIND_NS))
                        return unwind;
        }
        return NULL;
}

/* An interpreter's handler only notes a signal. Gunicorn ends a worker that hangs so: the script then exits,
 * with any status, or is killed if it never gets to run. */
static ptd_reported_moment *find_deferred_abort(const ptd_moments *moments,
                                                const ptd_reported_moment *death) {
        PTD_FOREACH(moment, moments->items, moments->count)
                if (is(moment, PTD_REPORT_FAULT) && moment->report.signal == SIGABRT &&
                    is_from_outside(&moment->report) && time_between(moment, death) < DEFERRED_ABORT_NS)
                        return moment;
        return NULL;
}

/* The thread that ended the process. The others may have been quicker to report. */
static ptd_reported_moment *find_death(const ptd_moments *moments) {
        ptd_reported_moment *killed = NULL;

        PTD_FOREACH(moment, moments->items, moments->count)
                if (is(moment, PTD_REPORT_FATAL) || is(moment, PTD_REPORT_EXIT))
                        return moment;
                else if (is(moment, PTD_REPORT_KILLED))
                        killed = killed ?: moment;
        return killed;
}

static ptd_reported_moment *find_crash(const ptd_moments *moments, ptd_reported_moment *death) {
        ptd_reported_moment *fault = find_fault(moments, death);

        if (fault)
                return fault;
        if (death->report.runtime == PTD_RUNTIME_GO)
                return find_go_fault(moments, death) ?: death;
        if (death->report.runtime == PTD_RUNTIME_RUST)
                return find_rust_panic(moments, death) ?: death;
        return is(death, PTD_REPORT_FATAL) ? death : find_deferred_abort(moments, death);
}

char *ptd_signal_reason(int signal) {
        return ptd_format("SIG%s", sigabbrev_np(signal) ?: "?");
}

static void describe_signal(const ptd_thread_report *report, ptd_trigger_record *trigger) {
        trigger->signal = report->signal;
        trigger->reason = ptd_signal_reason(report->signal);
        if (was_sent(report)) {
                trigger->signal_sent = true;
                trigger->sender.pid = report->sender.pid;
                trigger->sender.tid = report->sender.tid;
                if (report->sender.name[0])
                        trigger->sender.name = strndup(report->sender.name, sizeof(report->sender.name));
                return;
        }
        trigger->signal_code = report->signal_code;
        trigger->has_fault_address =
                (report->signal == SIGSEGV || report->signal == SIGBUS) && report->signal_code != SI_KERNEL;
        trigger->fault_address = trigger->has_fault_address ? report->fault_address : 0;
}

static void describe_core_dump(const ptd_reported_moment *death, ptd_trigger_record *trigger) {
        const ptd_thread_report *report = &death->report;
        const ptd_core_facts facts = {
                .tid = death->state.tid,
                .own_pid = report->own_pid,
                .own_tid = report->own_tid,
                .name = report->name,
                .executable = death->executable,
                .directory = death->directory,
                .limited = report->core_limit == 0,
        };

        ptd_core_dump_find(&facts, trigger);
}

/* Short of memory, it lacks some words. */
static ptd_trigger_record describe(ptd_trigger_kind kind, const ptd_reported_moment *event,
                                   const ptd_reported_moment *death) {
        int status = (int) death->report.exit_code;
        ptd_trigger_record trigger = {
                .kind = kind,
                .pid = event->state.pid,
                .tid = event->state.tid,
                .time_ns = event->state.time_ns,
                .address = event->report.registers[PTD_REGISTER_IP],
                .handled = is(event, PTD_REPORT_FAULT),
                .death = { .time_ns = death->state.time_ns,
                           .signal = WTERMSIG(status),
                           .exited = WIFEXITED(status),
                           .status = WEXITSTATUS(status) },
        };

        if (kind == PTD_TRIGGER_CRASH && death->report.runtime != PTD_RUNTIME_NONE &&
            event->report.signal != SIGQUIT)
                trigger.panic = strdup(death->report.runtime == PTD_RUNTIME_GO ? "go" : "rust");
        if (event->report.signal)
                describe_signal(&event->report, &trigger);
        else if (trigger.panic && (event != death || death->report.runtime == PTD_RUNTIME_GO))
                trigger.reason = strdup("panic");
        else
                trigger.reason = ptd_format("exit status %d", WEXITSTATUS(status));
        if (is(death, PTD_REPORT_FATAL))
                describe_core_dump(death, &trigger);
        return trigger;
}

ptd_reported_moment *ptd_find_cause(const ptd_moments *moments, uint32_t flags, ptd_trigger_record *ret) {
        ptd_reported_moment *death = find_death(moments), *event;
        ptd_trigger_kind kind = PTD_TRIGGER_CRASH;

        if (!death)
                return NULL;
        event = flags & PTD_WATCH_CRASHES ? find_crash(moments, death) : NULL;
        if (!event && (flags & PTD_WATCH_EXITS) && is(death, PTD_REPORT_EXIT) &&
            death->report.exit_code != 0) {
                event = death;
                kind = PTD_TRIGGER_EXIT;
        }
        if (event && ret)
                *ret = describe(kind, event, death);
        return event;
}
