/* Logs a program and all that it starts by single-stepping it, so the CPU itself says what ran. */
#include <dirent.h>
#include <getopt.h>
#include <sched.h>
#include <stddef.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "tests/truth/tool/tracee.h"
#include "tests/truth/tool/values.h"

#define SYSCALL_BYTES "\x0f\x05"
#define SYSCALL_SIZE 2
#define REPEAT_PREFIX 0xf3
#define INT3 0xcc
/* With --values: the most steps of one thread in a row, and between two meetings of all. */
#define MAX_TURN_STEPS 400
#define MEETING_STEPS 300
/* It dumps core, and no program here handles it. */
#define DUMP_SIGNAL SIGXCPU

typedef struct tracee {
        pid_t pid, tid;
        bool stepping; /* over the instruction below */
        uint64_t address;
        uint8_t bytes[LOG_MAX_INSTRUCTION_SIZE];
        size_t size;
        int last_signal;
        bool held; /* before that instruction, until its turn comes */
        logged_values values;
        uint64_t last_address;
} tracee;

static ptd_map tracees;        /* by tid */
static ptd_map known_mappings; /* by pid */
static uint64_t n_steps;
/* If this is set, threads take turns, so that the log has the true order of their instructions. */
static FILE *values_file;
static uint64_t seed = 1;
static bool dying; /* DUMP_SIGNAL was delivered */

static void select_thread(const tracee *t) {
        static pid_t selected;

        if (selected != t->tid)
                log_write((log_record){ LOG_THREAD, 0, { t->pid, t->tid } }, NULL);
        selected = t->tid;
}

static void log_mappings(const tracee *t) {
        tracee_log_mappings(t->tid, (char **) &MUST(ptd_map_ensure(&known_mappings, t->pid))->pointer);
}

static tracee *add_tracee(pid_t tid) {
        tracee *t = MUST(malloc(sizeof(*t)));

        *t = (tracee){ .pid = tracee_pid(tid), .tid = tid };
        MUST(ptd_map_ensure(&tracees, tid))->pointer = t;
        select_thread(t);
        tracee_log_name(tid);
        log_mappings(t);
        return t;
}

static bool at_syscall(const tracee *t) {
        return t->size >= SYSCALL_SIZE && memcmp(t->bytes, SYSCALL_BYTES, SYSCALL_SIZE) == 0;
}

static void end_step(tracee *t, bool ran) {
        if (t->stepping)
                log_instruction(t->address, t->bytes, ran ? t->size : 0);
        /* Each repeat of a string instruction is a step. */
        if (values_file && t->stepping && ran && (t->address != t->last_address || at_syscall(t)))
                fwrite(&t->values, sizeof(t->values), 1, values_file);
        if (values_file && tracees.count > 1 &&
            (at_syscall(t) || (n_steps % MEETING_STEPS == 0 && t->bytes[0] != REPEAT_PREFIX)))
                log_write((log_record){ .type = LOG_MEET }, NULL);
        t->last_address = ran ? t->address : 0;
        t->stepping = false;
        n_steps++;
}

static struct user_regs_struct registers(pid_t tid) {
        struct user_regs_struct regs = { 0 };

        /* It fails if another thread has just ended the process, which the next wait reports. */
        ptrace(PTRACE_GETREGS, tid, NULL, &regs);
        return regs;
}

/* The kernel's ERESTARTSYS to ERESTART_RESTARTBLOCK, on which it moves back to the system call. */
static bool will_restart(const struct user_regs_struct *regs) {
        return (int64_t) regs->orig_rax >= 0 && (int64_t) regs->rax <= -512 && (int64_t) regs->rax >= -516;
}

static void begin_step(tracee *t, const struct user_regs_struct *regs) {
        t->stepping = true;
        t->address = regs->rip - (will_restart(regs) ? SYSCALL_SIZE : 0);
        t->size = tracee_read(t->tid, t->address, t->bytes, sizeof(t->bytes));
        t->last_signal = 0;
        t->held = values_file;
        t->values =
                (logged_values){ t->tid, t->address,
                                 .registers = { will_restart(regs) ? regs->orig_rax : regs->rax, regs->rdx,
                                                regs->rcx, regs->rbx, regs->rsi, regs->rdi, regs->rbp,
                                                regs->rsp, regs->r8, regs->r9, regs->r10, regs->r11,
                                                regs->r12, regs->r13, regs->r14, regs->r15 } };
        if (!t->held)
                ptrace(PTRACE_SINGLESTEP, t->tid, NULL, NULL);
}

static void log_sleep(const tracee *t, uint64_t address) {
        struct timespec time = { 0 };

        tracee_read(t->tid, address, &time, sizeof(time));
        log_write((log_record){ LOG_SLEEP, 0, { time.tv_sec * PTD_NS_PER_SEC + time.tv_nsec } }, NULL);
}

static void log_syscall_effects(const tracee *t, const struct user_regs_struct *regs) {
        switch (regs->orig_rax) {
        case SYS_mmap:
        case SYS_mprotect:
        case SYS_munmap:
                log_mappings(t);
                break;
        case SYS_prctl:
                tracee_log_name(t->tid);
                break;
        case SYS_nanosleep:
                log_sleep(t, regs->rdi);
                break;
        case SYS_clock_nanosleep:
                log_sleep(t, regs->rdx);
                break;
        }
}

static void on_trap(tracee *t) {
        struct user_regs_struct regs = registers(t->tid);
        siginfo_t info = { 0 };

        /* The stop at the start of a signal handler has another code, and follows no instruction. */
        ptrace(PTRACE_GETSIGINFO, t->tid, NULL, &info);
        end_step(t, info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT);
        if (info.si_code == TRAP_BRKPT)
                log_syscall_effects(t, &regs);
        begin_step(t, &regs);
}

/* Fork, clone and exec stop inside the system call; the step ends with a trap as usual. */
static void on_event(tracee *t, int event) {
        end_step(t, true);
        if (event == PTRACE_EVENT_EXEC) {
                log_write((log_record){ .type = LOG_EXEC }, NULL);
                ptd_map_remove(&known_mappings, t->pid);
                tracee_log_name(t->tid);
                log_mappings(t);
        }
        ptrace(PTRACE_SINGLESTEP, t->tid, NULL, NULL);
}

static void on_end(tracee *t, int status) {
        end_step(t, at_syscall(t) && t->last_signal == 0 && !t->held);
        if (WIFSIGNALED(status) && WTERMSIG(status) == t->last_signal)
                log_write((log_record){ LOG_CRASH, 0, { t->last_signal, t->address } }, NULL);
        log_write((log_record){ .type = LOG_EXIT }, NULL);
        ptd_map_remove(&tracees, t->tid);
}

static void on_stop(pid_t tid, int status) {
        tracee *t = ptd_map_get(&tracees, tid);

        if (!t) {
                if (!WIFSTOPPED(status))
                        return;
                struct user_regs_struct regs = registers(tid);
                begin_step(add_tracee(tid), &regs);
                return;
        }

        select_thread(t);
        if (!WIFSTOPPED(status))
                on_end(t, status);
        else if (status >> 16)
                on_event(t, status >> 16);
        else if (WSTOPSIG(status) == SIGTRAP)
                on_trap(t);
        else {
                t->last_signal = WSTOPSIG(status);
                dying |= t->last_signal == DUMP_SIGNAL;
                ptrace(PTRACE_SINGLESTEP, tid, NULL, (long) t->last_signal);
        }
}

static void probe_memory(tracee *t) {
        logged_values *v = &t->values;

        v->probe_address =
                v->registers[random_below(&seed, PTD_ELEMENTS(v->registers))] + 4 * random_below(&seed, 8);
        if (tracee_read(t->tid, v->probe_address, &v->probe_value, sizeof(v->probe_value)) <
            sizeof(v->probe_value))
                v->probe_address = 0;
}

/* A signal must be pending before its thread's turn, or it could cut a string instruction short. */
static bool may_block(const tracee *t) {
        return at_syscall(t) && t->values.registers[0] != SYS_tgkill;
}

/* Steps a thread that is held, and waits for it unless it may block. Returns whether it is held again. */
static bool take_step(tracee *t) {
        pid_t tid = t->tid;
        int status;

        probe_memory(t);
        t->held = false;
        ptrace(PTRACE_SINGLESTEP, tid, NULL, NULL);
        while (!t->held && (!may_block(t) || t->last_signal != 0) &&
               waitpid(tid, &status, __WALL | (t->last_signal ? WNOHANG : 0)) > 0)
                on_stop(tid, status);
        return t->held && ptd_map_get(&tracees, tid);
}

static tracee *pick_held(void) {
        tracee *picked = NULL;
        uint64_t n_held = 0;

        PTD_MAP_FOREACH(tracee, t, &tracees)
                if (t->held && random_below(&seed, ++n_held) == 0)
                        picked = t;
        return picked;
}

/* Intel PT knows all the repeats of a string instruction as one, so no turn ends among them. */
static bool is_repeating(const tracee *t) {
        return t->address == t->last_address && t->bytes[0] == REPEAT_PREFIX;
}

/* After so many steps, the thread whose turn it is gets a fatal signal. The turns go on until that is
 * delivered, since glibc blocks all signals at times. */
static void take_turns(uint64_t max_steps) {
        int status;

        while (tracees.count > 0) {
                tracee *t = dying ? NULL : pick_held();
                pid_t tid = waitpid(-1, &status, __WALL | (t ? WNOHANG : 0));

                if (tid > 0) {
                        on_stop(tid, status);
                        continue;
                }
                if (!t)
                        return;
                for (uint64_t left = random_below(&seed, MAX_TURN_STEPS);
                     (left > 0 || is_repeating(t)) && t->held; left -= left > 0) {
                        if (n_steps >= max_steps && t->address != t->last_address && !at_syscall(t))
                                tgkill(t->pid, t->tid, DUMP_SIGNAL);
                        if (!take_step(t))
                                break;
                }
                /* No other thread runs between a signal and its handler, or the core dump. */
                while (!t->held && t->last_signal != 0 && ptd_map_get(&tracees, t->tid) &&
                       (tid = waitpid(-1, &status, __WALL)) > 0)
                        on_stop(tid, status);
        }
}

/* Where the log is cut short, a thread that waits in a system call has run that instruction. */
static void leave_running(void) {
        for (ptd_map_entry *entry = NULL; (entry = ptd_map_next(&tracees, entry));) {
                select_thread(entry->pointer);
                end_step(entry->pointer, at_syscall(entry->pointer));
        }
}

static void wait_for_trap(pid_t pid) {
        int status;

        if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status) || WSTOPSIG(status) != SIGTRAP)
                errx(EXIT_FAILURE, "the program ended before the place to record from");
}

static void run_to(pid_t pid, uint64_t address) {
        long word = ptrace(PTRACE_PEEKTEXT, pid, address, NULL);

        ptrace(PTRACE_POKETEXT, pid, address, (word & ~0xffL) | INT3);
        ptrace(PTRACE_CONT, pid, NULL, NULL);
        wait_for_trap(pid);
        ptrace(PTRACE_POKETEXT, pid, address, word);
        ptrace(PTRACE_POKEUSER, pid, offsetof(struct user_regs_struct, rip), address);
}

static pid_t launch(char **command) {
        pid_t pid = fork();

        if (pid < 0)
                err(EXIT_FAILURE, "fork");
        if (pid == 0) {
                /* Different programs then have different code at the same addresses: the hard case. */
                personality(ADDR_NO_RANDOMIZE);
                if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
                        execvp(command[0], command);
                err(EXIT_FAILURE, "cannot trace %s", command[0]);
        }
        wait_for_trap(pid);
        return pid;
}

static void follow(pid_t tid) {
        ptrace(PTRACE_SETOPTIONS, tid, NULL,
               PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |
                       PTRACE_O_EXITKILL);
}

/* The main thread is listed first. */
static void attach(pid_t pid) {
        DIR *tasks = MUST(opendir(MUST(ptd_format("/proc/%d/task", pid))));
        cpu_set_t set;
        int status;

        sched_getaffinity(0, sizeof(set), &set);
        for (struct dirent *entry; (entry = readdir(tasks));) {
                pid_t tid = (pid_t) strtol(entry->d_name, NULL, 10);

                if (tid == 0)
                        continue;
                if (ptrace(PTRACE_ATTACH, tid, NULL, NULL) < 0 || waitpid(tid, &status, __WALL) < 0)
                        err(EXIT_FAILURE, "cannot attach to %d", tid);
                sched_setaffinity(tid, sizeof(set), &set);
                follow(tid);
                on_stop(tid, status);
        }
        closedir(tasks);
}

/* A step is much quicker if it does not have to wake another CPU. */
static void stay_on_this_cpu(void) {
        cpu_set_t set;

        CPU_ZERO(&set);
        CPU_SET(sched_getcpu(), &set);
        sched_setaffinity(0, sizeof(set), &set);
}

int command_record(int argc, char **argv) {
        static const struct option options[] = {
                { "from", required_argument, NULL, 'f' },   { "steps", required_argument, NULL, 's' },
                { "values", required_argument, NULL, 'v' }, { "seed", required_argument, NULL, 'r' },
                { "attach", required_argument, NULL, 'a' }, { 0 },
        };
        pid_t pid = 0;
        const char *from = NULL, *output = NULL;
        uint64_t max_steps = UINT64_MAX;
        int c, status;

        while ((c = getopt_long(argc, argv, "+o:", options, NULL)) > 0 && c != '?') {
                if (c == 'o')
                        output = optarg;
                else if (c == 'f')
                        from = optarg;
                else if (c == 'v')
                        values_file = MUST(fopen(optarg, "we"));
                else if (c == 'r')
                        seed = parse_number(optarg);
                else if (c == 'a')
                        pid = (pid_t) parse_number(optarg);
                else
                        max_steps = parse_number(optarg);
        }
        if (c == '?' || !output || (optind == argc) != (pid != 0))
                errx(2, "usage: record -o LOG [--from FUNCTION] [--steps N] [--values FILE [--seed N]] "
                        "PROGRAM [ARGUMENT...] | --attach PID");

        stay_on_this_cpu();
        log_open(output);
        if (values_file)
                log_write((log_record){ .type = LOG_TRUE_IDS }, NULL);
        if (pid != 0) {
                attach(pid);
        } else {
                pid = launch(argv + optind);
                /* First, since a new thread's stop would be taken for the breakpoint. */
                if (from)
                        run_to(pid, tracee_find_function(pid, from));
                follow(pid);
                on_stop(pid, W_STOPCODE(SIGSTOP));
        }

        if (values_file)
                take_turns(max_steps);
        while (!values_file && n_steps < max_steps && (pid = waitpid(-1, &status, __WALL)) > 0)
                on_stop(pid, status);
        leave_running();
        log_close();
        return values_file && fclose(values_file) != 0;
}
