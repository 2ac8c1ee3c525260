#include "daemon/capture/state/raw-state.h"

#include <asm/perf_regs.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/bundle/schedule.h"

#define LOWEST_ADDRESS 4096
#define USER_ADDRESS_BITS 56

/* A sample has its registers in this order. */
static const struct {
        uint8_t perf, dwarf;
} sampled_registers[PTD_REGISTERS] = {
        { PERF_REG_X86_AX, 0 },   { PERF_REG_X86_BX, 3 },   { PERF_REG_X86_CX, 2 },
        { PERF_REG_X86_DX, 1 },   { PERF_REG_X86_SI, 4 },   { PERF_REG_X86_DI, 5 },
        { PERF_REG_X86_BP, 6 },   { PERF_REG_X86_SP, 7 },   { PERF_REG_X86_IP, 16 },
        { PERF_REG_X86_R8, 8 },   { PERF_REG_X86_R9, 9 },   { PERF_REG_X86_R10, 10 },
        { PERF_REG_X86_R11, 11 }, { PERF_REG_X86_R12, 12 }, { PERF_REG_X86_R13, 13 },
        { PERF_REG_X86_R14, 14 }, { PERF_REG_X86_R15, 15 },
};

void ptd_raw_state_clear(ptd_raw_state *state) {
        free(state->words);
        free(state->waits_on);
        *state = (ptd_raw_state){ 0 };
}

static bool is_in_stack(const ptd_raw_state *state, uint64_t address) {
        PTD_FOREACH(stack, state->stacks, PTD_ELEMENTS(state->stacks))
                if (address >= stack->start && address < stack->end)
                        return true;
        return false;
}

int ptd_raw_state_add_memory(ptd_raw_state *state, uint64_t address, const void *bytes, size_t size) {
        for (size_t at = -address % sizeof(uint64_t); at + sizeof(uint64_t) <= size;
             at += sizeof(uint64_t)) {
                ptd_stack_word word = { .address = address + at }, *slot;

                memcpy(&word.value, (const uint8_t *) bytes + at, sizeof(word.value));
                if (word.value < LOWEST_ADDRESS || word.value >> USER_ADDRESS_BITS ||
                    !is_in_stack(state, word.address))
                        continue;
                slot = PTD_APPEND(state->words, state->n_words);
                if (!slot)
                        return -ENOMEM;
                *slot = word;
        }
        return 0;
}

uint64_t ptd_raw_state_word(const ptd_raw_state *state, uint64_t address) {
        PTD_FOREACH(word, state->words, state->n_words)
                if (word->address == address)
                        return word->value;
        return 0;
}

/* glibc's mutex is the lock word, a count of recursions, the owner, a count of users and the kind. A plain
 * one has 2 in its lock word while somebody waits, and a robust or priority-inheriting one its owner. */
static pid_t lock_owner(const uint32_t lock[PTD_LOCK_WORDS]) {
        uint32_t owner = lock[2];

        if (lock[3] == 0 || lock[4] >= 1024)
                return 0;
        return lock[0] == 2 || (lock[0] & FUTEX_TID_MASK) == owner ? (pid_t) (owner & FUTEX_TID_MASK) : 0;
}

void ptd_raw_state_set_wait(ptd_raw_state *state, uint64_t syscall,
                            const uint64_t arguments[PTD_WAIT_ARGUMENTS],
                            const uint32_t lock[PTD_LOCK_WORDS]) {
        state->blocked = state->in_syscall = true;
        state->syscall = syscall;
        if (syscall != SYS_futex)
                return;
        state->futex = arguments[0];
        state->own_lock_owner = lock_owner(lock);
        state->untimed = arguments[3] == 0;
        state->private_futex = arguments[1] & FUTEX_PRIVATE_FLAG;
        /* pthread_join() waits for the kernel to clear the other thread's id. A shared lock has 1 or 2
         * there, but does not name a clock. */
        if (!state->private_futex && !state->own_lock_owner && lock[0] == (uint32_t) arguments[2] &&
            (lock[0] > 2 || arguments[1] & FUTEX_CLOCK_REALTIME))
                state->own_joined = (pid_t) (lock[0] & FUTEX_TID_MASK);
}

void ptd_raw_state_request(struct perf_event_attr *attr, uint32_t stack_bytes) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | (stack_bytes ? PERF_SAMPLE_STACK_USER : 0);
        attr->sample_stack_user = stack_bytes;
        PTD_FOREACH(reg, sampled_registers, PTD_REGISTERS)
                attr->sample_regs_user |= UINT64_C(1) << reg->perf;
}

/* The registers' ABI and values; then the room for the stack, the room itself, and how much of it is filled.
 */
int ptd_raw_state_parse(ptd_raw_state *state, const void *data, size_t size) {
        const uint64_t *words = data;
        size_t n_words = size / sizeof(*words), room, filled;

        if (n_words < 1 + PTD_REGISTERS || words[0] == PERF_SAMPLE_REGS_ABI_NONE)
                return -ENODATA;
        for (size_t i = 0; i < PTD_REGISTERS; i++)
                ptd_registers_set(&state->registers, sampled_registers[i].dwarf, words[1 + i]);

        words += 1 + PTD_REGISTERS;
        n_words -= 1 + PTD_REGISTERS;
        if (n_words < 2 || words[0] / sizeof(*words) > n_words - 2)
                return 0;
        room = words[0];
        filled = PTD_MIN(words[1 + room / sizeof(*words)], room);
        state->stacks[0].start = state->registers.values[PTD_REGISTER_SP];
        state->stacks[0].end = state->stacks[0].start + filled;
        return ptd_raw_state_add_memory(state, state->stacks[0].start, words + 1, filled);
}

void ptd_raw_states_clear(ptd_raw_states *states) {
        PTD_FOREACH(state, states->items, states->count)
                ptd_raw_state_clear(state);
        free(states->items);
        *states = (ptd_raw_states){ 0 };
}

int ptd_raw_states_take(ptd_raw_states *states, ptd_raw_state *state) {
        ptd_raw_state *slot = PTD_APPEND(states->items, states->count);

        if (!slot)
                return -ENOMEM;
        *slot = PTD_EXCHANGE(*state, (ptd_raw_state){ 0 });
        return 0;
}

int ptd_raw_states_take_all(ptd_raw_states *states, ptd_raw_states *from) {
        PTD_FOREACH(state, from->items, from->count)
                if (ptd_raw_states_take(states, state) < 0)
                        return -ENOMEM;
        ptd_raw_states_clear(from);
        return 0;
}

/* Unwinding follows only aligned pointers. Others lead to strings, and would give their lengths away. */
static bool is_safe(const ptd_raw_state *state, const ptd_process *process, uint64_t value) {
        return (value % sizeof(uint64_t) == 0 && is_in_stack(state, value)) ||
               ptd_process_find_mapping(process, value, state->time_ns);
}

static int compare_words(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_stack_word *) a)->address, ((const ptd_stack_word *) b)->address);
}

/* The image shares the state's words. */
static ptd_stack_image sanitize(ptd_raw_state *state, const ptd_process *process) {
        ptd_stack_image image = { .words = state->words, .end = state->stacks[0].end };

        for (unsigned number = 0; number < PTD_REGISTERS; number++) {
                uint64_t value = state->registers.values[number];

                if (ptd_registers_know(&state->registers, number) &&
                    (number == PTD_REGISTER_IP || number == PTD_REGISTER_SP ||
                     is_safe(state, process, value)))
                        ptd_registers_set(&image.registers, number, value);
        }

        PTD_SORT(state->words, state->n_words, compare_words);
        PTD_FOREACH(word, state->words, state->n_words)
                if (is_safe(state, process, word->value) &&
                    (image.n_words == 0 || state->words[image.n_words - 1].address != word->address))
                        state->words[image.n_words++] = *word;
        state->n_words = image.n_words;
        return image;
}

/* An id that is none of the process's threads may be any data, so it gives 0. */
static pid_t find_sibling(const ptd_map *by_own_id, const ptd_raw_state *state, pid_t own_tid) {
        const ptd_raw_state *sibling =
                own_tid ? ptd_map_get(by_own_id, ptd_thread_key(state->pid, own_tid)) : NULL;

        return sibling ? sibling->tid : 0;
}

static int store(ptd_raw_state *state, const ptd_map *by_own_id, const ptd_process *process, ptd_task *task,
                 ptd_blob *stacks) {
        pid_t joined = find_sibling(by_own_id, state, state->own_joined);
        ptd_stack_image image = sanitize(state, process);

        task->state = (ptd_task_state){
                .time_ns = state->time_ns,
                .blocked = state->blocked,
                .stopped = state->stopped,
                .moved = state->moved,
                .in_syscall = state->in_syscall,
                .syscall = state->syscall,
                .futex = state->futex,
                .waits_on = PTD_STEAL(state->waits_on),
                .lock_owner = find_sibling(by_own_id, state, state->own_lock_owner),
                .joins = joined,
                .endless = state->untimed && !state->stopped && (state->private_futex || joined),
        };
        return ptd_thread_state_store(&task->state, stacks, &image);
}

int ptd_raw_states_store(ptd_raw_states *states, ptd_bundle *bundle) {
        PTD_AUTO(ptd_map_clear) ptd_map by_tid = { 0 }, by_own_id = { 0 };

        PTD_FOREACH(state, states->items, states->count) {
                ptd_map_entry *entry = ptd_map_ensure(&by_tid, state->tid);
                ptd_map_entry *own = ptd_map_ensure(&by_own_id, ptd_thread_key(state->pid, state->own_tid));

                if (!entry || !own)
                        return -ENOMEM;
                own->pointer = state;
                if (!entry->pointer || state->time_ns < ((ptd_raw_state *) entry->pointer)->time_ns)
                        entry->pointer = state;
        }

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks) {
                        ptd_raw_state *state = ptd_map_get(&by_tid, task->tid);

                        if (state && state->pid == process->pid &&
                            store(state, &by_own_id, process, task, &bundle->stacks) < 0)
                                return -ENOMEM;
                }
        return 0;
}
