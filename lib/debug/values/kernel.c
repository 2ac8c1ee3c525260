/* What system calls and signals do to a thread's registers and memory. */
#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "lib/debug/values/lifter.h"

/* Two signals that arrive at once, each with the largest state that a CPU has so far. */
#define MAX_SIGNAL_FRAME_BYTES 32768
#define SYSCALL_BYTES 2

/* So many elements of a size at the address in a register. Without a register for the count, one. */
typedef struct syscall_output {
        uint8_t address, count;
        uint16_t size;
} syscall_output;

#define ONE UINT8_MAX
#define FIXED(address, size) \
        { (address), ONE, (size) }
#define BYTES(address, count) \
        { (address), (count), 1 }
/* A socket's address, and the length of that. */
#define PEER(address, length) FIXED(address, 128), FIXED(length, 4)
#define NOTHING               \
        {                     \
                true, {       \
                        { 0 } \
                }             \
        }
#define STORES(...)                 \
        {                           \
                true, {             \
                        __VA_ARGS__ \
                }                   \
        }

/* A call that is not here may store anywhere. */
static const struct syscall_effects {
        bool listed;
        syscall_output outputs[4];
} syscalls[] = {
        [SYS_read] = STORES(BYTES(PTD_RSI, PTD_RDX)),
        [SYS_write] = NOTHING,
        [SYS_open] = NOTHING,
        [SYS_close] = NOTHING,
        [SYS_stat] = STORES(FIXED(PTD_RSI, 144)),
        [SYS_fstat] = STORES(FIXED(PTD_RSI, 144)),
        [SYS_lstat] = STORES(FIXED(PTD_RSI, 144)),
        [SYS_poll] = STORES({ PTD_RDI, PTD_RSI, 8 }),
        [SYS_lseek] = NOTHING,
        [SYS_mmap] = STORES(BYTES(PTD_RAX, PTD_RSI)),
        [SYS_mprotect] = NOTHING,
        [SYS_munmap] = STORES(BYTES(PTD_RDI, PTD_RSI)),
        [SYS_rt_sigaction] = STORES(FIXED(PTD_RDX, 32)),
        [SYS_rt_sigprocmask] = STORES(FIXED(PTD_RDX, 8)),
        [SYS_rt_sigreturn] = NOTHING,
        [SYS_pread64] = STORES(BYTES(PTD_RSI, PTD_RDX)),
        [SYS_pwrite64] = NOTHING,
        [SYS_writev] = NOTHING,
        [SYS_access] = NOTHING,
        [SYS_pipe] = STORES(FIXED(PTD_RDI, 8)),
        [SYS_select] = STORES(BYTES(PTD_RSI, PTD_RDI), BYTES(PTD_RDX, PTD_RDI), BYTES(PTD_R10, PTD_RDI),
                              FIXED(PTD_R8, 16)),
        [SYS_sched_yield] = NOTHING,
        [SYS_madvise] = STORES(BYTES(PTD_RDI, PTD_RSI)),
        [SYS_dup] = NOTHING,
        [SYS_dup2] = NOTHING,
        [SYS_pause] = NOTHING,
        [SYS_nanosleep] = STORES(FIXED(PTD_RSI, 16)),
        [SYS_getpid] = NOTHING,
        [SYS_socket] = NOTHING,
        [SYS_connect] = NOTHING,
        [SYS_accept] = STORES(PEER(PTD_RSI, PTD_RDX)),
        [SYS_sendto] = NOTHING,
        [SYS_recvfrom] = STORES(BYTES(PTD_RSI, PTD_RDX), PEER(PTD_R8, PTD_R9)),
        [SYS_sendmsg] = NOTHING,
        [SYS_shutdown] = NOTHING,
        [SYS_getsockname] = STORES(PEER(PTD_RSI, PTD_RDX)),
        [SYS_getpeername] = STORES(PEER(PTD_RSI, PTD_RDX)),
        [SYS_setsockopt] = NOTHING,
        [SYS_wait4] = STORES(FIXED(PTD_RSI, 4), FIXED(PTD_R10, 144)),
        [SYS_kill] = NOTHING,
        [SYS_fsync] = NOTHING,
        [SYS_fdatasync] = NOTHING,
        [SYS_gettimeofday] = STORES(FIXED(PTD_RDI, 16), FIXED(PTD_RSI, 8)),
        [SYS_getrusage] = STORES(FIXED(PTD_RSI, 144)),
        [SYS_getuid] = NOTHING,
        [SYS_geteuid] = NOTHING,
        [SYS_getppid] = NOTHING,
        [SYS_rt_sigtimedwait] = STORES(FIXED(PTD_RSI, 128)),
        [SYS_rt_sigsuspend] = NOTHING,
        [SYS_gettid] = NOTHING,
        [SYS_futex] = STORES(FIXED(PTD_RDI, 4), FIXED(PTD_R8, 4)),
        [SYS_getdents64] = STORES(BYTES(PTD_RSI, PTD_RDX)),
        [SYS_clock_gettime] = STORES(FIXED(PTD_RSI, 16)),
        [SYS_clock_nanosleep] = STORES(FIXED(PTD_R10, 16)),
        [SYS_epoll_wait] = STORES({ PTD_RSI, PTD_RDX, 12 }),
        [SYS_epoll_ctl] = NOTHING,
        [SYS_tgkill] = NOTHING,
        [SYS_openat] = NOTHING,
        [SYS_newfstatat] = STORES(FIXED(PTD_RDX, 144)),
        [SYS_ppoll] = STORES({ PTD_RDI, PTD_RSI, 8 }, FIXED(PTD_RDX, 16)),
        [SYS_epoll_pwait] = STORES({ PTD_RSI, PTD_RDX, 12 }),
        [SYS_accept4] = STORES(PEER(PTD_RSI, PTD_RDX)),
        [SYS_getrandom] = STORES(BYTES(PTD_RDI, PTD_RSI)),
};

/* Where a signal frame has each register, by DWARF's numbers. */
static const uint8_t saved_at[PTD_REGISTER_FS_BASE] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
};

static int32_t context_offset(unsigned number) {
        return (int32_t) (offsetof(ucontext_t, uc_mcontext.gregs) + sizeof(greg_t) * saved_at[number]);
}

bool ptd_syscall_is_modelled(int64_t number) {
        return number >= 0 && (size_t) number < PTD_ELEMENTS(syscalls) && syscalls[number].listed;
}

static bool only_waits_or_wakes(ptd_lifter *l) {
        ptd_bits operation = ptd_solver_bits(l->solver, l->cpu->registers[PTD_RSI]);
        unsigned command = operation.value & ptd_low_bits(7);

        return ptd_bits_have(operation, 7) && (command == FUTEX_WAIT || command == FUTEX_WAKE ||
                                               command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET);
}

/* The kernel works on whole pages and on whole words of select()'s sets, and takes most counts as int. */
static ptd_term count_of(ptd_lifter *l, const syscall_output *output) {
        int64_t number = l->cpu->syscall;
        ptd_term count = output->count == ONE ? ptd_lift_constant(l, 1) : l->cpu->registers[output->count];

        if (output->count == ONE)
                return count;
        if (number == SYS_mmap || number == SYS_munmap || number == SYS_madvise)
                return ptd_lift_binary(l, PTD_RELATION_AND, 64, ptd_lift_offset(l, count, 4095),
                                       ptd_lift_constant(l, -4096));
        if (number == SYS_select)
                return ptd_lift_offset(l, ptd_lift_narrow(l, count, 32), 8);
        return output->size > 1 ? ptd_lift_narrow(l, count, 32) : count;
}

void ptd_lift_syscall_stores(ptd_lifter *l) {
        int64_t number = l->cpu->syscall;

        if (!ptd_syscall_is_modelled(number)) {
                ptd_lift_store_anywhere(l);
                return;
        }
        /* Some time after a thread's exit, the kernel clears the word that pthread_join() waits on. */
        if (number == SYS_futex && only_waits_or_wakes(l) && !l->thread_exited)
                return;

        PTD_FOREACH(output, syscalls[number].outputs,
                    number == SYS_futex && only_waits_or_wakes(l) ? 1
                                                                  : PTD_ELEMENTS(syscalls[number].outputs))
                if (output->size > 0)
                        ptd_lift_access(
                                l, (ptd_memory_access){ l->cpu->registers[output->address],
                                                        .count = count_of(l, output), .size = output->size,
                                                        .kind = number == SYS_futex || number == SYS_select
                                                                        ? PTD_ACCESS_MAYBE
                                                                        : PTD_ACCESS_BLOCK });
}

static void return_from_handler(ptd_lifter *l) {
        ptd_term context = l->cpu->registers[PTD_RSP];

        ptd_lift_forget_registers(l);
        for (unsigned number = 0; number < PTD_REGISTER_FS_BASE; number++)
                ptd_lift_set(l, number,
                             ptd_lift_access(l, (ptd_memory_access){ context, context_offset(number),
                                                                     .size = 8, .stack_operation = true }));
        l->cpu->returning = true;
}

void ptd_lift_syscall(ptd_lifter *l) {
        ptd_thread_cpu *cpu = l->cpu;
        ptd_bits number = ptd_solver_bits(l->solver, cpu->registers[PTD_RAX]);

        /* A call that the kernel restarts stores what it did before. */
        if (ptd_bits_have(number, 32))
                cpu->syscall = (int64_t) (uint32_t) number.value;
        else if (cpu->syscall_address != l->address)
                cpu->syscall = -1;
        cpu->syscall_address = l->address;
        l->thread_exited |= cpu->syscall == SYS_exit;

        if (!ptd_syscall_is_modelled(cpu->syscall) || cpu->syscall == SYS_mmap ||
            cpu->syscall == SYS_munmap || cpu->syscall == SYS_mprotect)
                l->model->mappings_settled = l->step + 1;
        if (cpu->syscall == SYS_rt_sigreturn) {
                return_from_handler(l);
                return;
        }
        if (cpu->syscall == SYS_arch_prctl)
                ptd_lift_set(l, PTD_REGISTER_FS_BASE, ptd_lift_unknown(l));
        /* It may have been rt_sigreturn. */
        if (cpu->syscall < 0)
                cpu->returning = true;

        ptd_lift_set(l, PTD_RAX, ptd_lift_unknown(l));
        ptd_lift_set(l, PTD_RCX, ptd_lift_unknown(l));
        ptd_lift_set(l, PTD_R11, ptd_lift_unknown(l));
        ptd_lift_syscall_stores(l);
}

/* If a second signal came before the handler's first instruction, the frame has the registers that the
 * kernel set for the first. */
static bool is_set_for_handler(unsigned number) {
        return number == PTD_RAX || number == PTD_RDX || number == PTD_RSI || number == PTD_RDI ||
               number == PTD_RSP;
}

void ptd_lift_signal(ptd_lifter *l) {
        ptd_open_signal *signal = PTD_APPEND(l->cpu->signals, l->cpu->n_signals);
        const ptd_term *before;
        ptd_term frame;

        l->solver->failed |= !signal;
        if (!signal)
                return;
        signal->address = l->cpu->next_address;
        before = memcpy(signal->registers, l->cpu->registers, sizeof(signal->registers));
        ptd_lift_forget_registers(l);
        frame = l->cpu->registers[PTD_RSP];
        ptd_lift_access(l, (ptd_memory_access){ frame, .count = ptd_lift_constant(l, MAX_SIGNAL_FRAME_BYTES),
                                                .size = 1, .kind = PTD_ACCESS_MAYBE });

        /* The handler's return address comes before the context. */
        for (unsigned number = 0; number < PTD_REGISTER_FS_BASE; number++) {
                bool set = is_set_for_handler(number);

                ptd_lift_access(
                        l, (ptd_memory_access){ frame, 8 + context_offset(number), .value = before[number],
                                                .size = 8, .stack_operation = true,
                                                .kind = set ? PTD_ACCESS_LIKELY_STORE : PTD_ACCESS_STORE });
                if (!set)
                        ptd_lift_set(l, number, before[number]);
        }
        ptd_lift_set(l, PTD_RDX, ptd_lift_offset(l, frame, 8));
}

/* A handler can change the registers that it returns to, but hardly any does. A system call may be
 * restarted. */
void ptd_lift_signal_end(ptd_lifter *l, uint64_t address) {
        const ptd_open_signal *signal = l->cpu->n_signals > 0 ? &l->cpu->signals[--l->cpu->n_signals] : NULL;

        for (unsigned number = 0;
             signal && signal->address - address <= SYSCALL_BYTES && number < PTD_REGISTER_FS_BASE;
             number++) {
                ptd_assumption *assumption = PTD_APPEND(l->model->assumptions, l->model->n_assumptions);

                l->solver->failed |= !assumption;
                if (assumption)
                        *assumption =
                                (ptd_assumption){ signal->registers[number], l->cpu->registers[number] };
        }
}
