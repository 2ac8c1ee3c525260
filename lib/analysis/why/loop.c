/* Tells a thread that goes round a loop, and whether the loop gets anywhere. */
#include "lib/analysis/why/tail.h"
#include "lib/symbols/disassemble.h"

#define MAX_LOOP_SIZE 256
#define MAX_SPIN_SIZE 64
#define MIN_TURNS 8
/* Samples are few, so they must lie close together. */
#define MIN_SAMPLES 8
#define MAX_SAMPLE_SPREAD 64

typedef struct body {
        uint64_t addresses[MAX_LOOP_SIZE];
        size_t size;
} body;

static bool contains(const body *b, uint64_t address) {
        for (size_t i = 0; i < b->size; i++)
                if (b->addresses[i] == address)
                        return true;
        return false;
}

static bool add(body *b, uint64_t address) {
        if (contains(b, address))
                return true;
        if (b->size == MAX_LOOP_SIZE)
                return false;
        b->addresses[b->size++] = address;
        return true;
}

static unsigned register_bit(ZydisRegister any) {
        ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, any);

        if (ZydisRegisterGetClass(whole) != ZYDIS_REGCLASS_GPR64 || whole == ZYDIS_REGISTER_RSP)
                return 0;
        return 1U << ZydisRegisterGetId(whole);
}

typedef struct loop_traits {
        bool waits;
        unsigned stepped, addressing; /* sets of registers */
} loop_traits;

static void observe(loop_traits *h, const ptd_decoded *d) {
        switch (d->instruction.mnemonic) {
        case ZYDIS_MNEMONIC_PAUSE:
        case ZYDIS_MNEMONIC_SYSCALL:
                h->waits = true;
                return;
        case ZYDIS_MNEMONIC_NOP:
                return;
        case ZYDIS_MNEMONIC_ADD:
        case ZYDIS_MNEMONIC_SUB:
        case ZYDIS_MNEMONIC_INC:
        case ZYDIS_MNEMONIC_DEC:
        case ZYDIS_MNEMONIC_LEA:
                if (d->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
                        h->stepped |= register_bit(d->operands[0].reg.value);
                break;
        default:
                break;
        }
        PTD_FOREACH(operand, d->operands, d->instruction.operand_count_visible)
                if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type == ZYDIS_MEMOP_TYPE_MEM)
                        h->addressing |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
}

/* A loop that steps a pointer or an index, as memcpy() does, is at work. */
static bool is_spin(const body *b, ptd_symbols *symbols, const ptd_process *process, uint64_t time_ns) {
        loop_traits h = { 0 };

        PTD_FOREACH(address, b->addresses, b->size) {
                ptd_location location;
                ptd_decoded decoded;

                ptd_symbols_locate(symbols, process, *address, time_ns, &location);
                if (ptd_location_decode(&location, &decoded))
                        observe(&h, &decoded);
        }
        return h.waits || (b->size <= MAX_SPIN_SIZE && (h.stepped & h.addressing) == 0);
}

/* These return how many of the tail's items the loop covers, or 0. */
static size_t find_in_instructions(const ptd_tail *tail, body *b, uint64_t *ret_turns) {
        size_t covered = 0;
        uint64_t turns = 0;

        for (; covered < PTD_MIN(tail->count, PTD_LOOP_EVIDENCE / 2); covered++)
                if (!add(b, tail->items[covered].address))
                        return 0;
        while (covered < tail->count && contains(b, tail->items[covered].address))
                covered++;
        for (size_t i = 0; i < covered; i++)
                turns += tail->items[i].address == tail->items->address;

        *ret_turns = turns;
        return covered >= PTD_LOOP_EVIDENCE && turns >= MIN_TURNS ? covered : 0;
}

static size_t find_in_samples(const ptd_tail *tail, body *b, uint64_t *ret_turns) {
        uint64_t low = UINT64_MAX, high = 0;
        size_t covered = 0, n_own = 0;

        for (; covered < tail->count; covered++) {
                low = PTD_MIN(low, tail->items[covered].address);
                high = PTD_MAX(high, tail->items[covered].address);
                if (high - low > MAX_SAMPLE_SPREAD)
                        break;
                add(b, tail->items[covered].address);
                n_own += !tail->items[covered].sample->in_kernel;
        }
        *ret_turns = covered;
        /* All samples of one long system call have the same address. */
        return n_own >= MIN_SAMPLES && n_own > covered / 2 ? covered : 0;
}

/* The next instruction's address, or 0 if that depends on data. */
static uint64_t follow_code(const ptd_decoded *d, uint64_t address) {
        uint64_t next = address + d->instruction.length;

        switch (d->instruction.meta.category) {
        case ZYDIS_CATEGORY_UNCOND_BR:
                return d->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE
                               ? next + d->operands[0].imm.value.u
                               : 0;
        case ZYDIS_CATEGORY_COND_BR:
        case ZYDIS_CATEGORY_CALL:
        case ZYDIS_CATEGORY_RET:
        case ZYDIS_CATEGORY_SYSCALL:
        case ZYDIS_CATEGORY_INTERRUPT:
                return 0;
        default:
                return d->instruction.mnemonic == ZYDIS_MNEMONIC_UD2 ||
                                       d->instruction.mnemonic == ZYDIS_MNEMONIC_HLT
                               ? 0
                               : next;
        }
}

/* A loop without a conditional branch makes no packets, so only the code shows it. Returns its size. */
static size_t find_endless(const ptd_tail *tail, ptd_symbols *symbols, const ptd_process *process) {
        uint64_t first = ptd_tail_address(tail), address = first;

        for (size_t size = 1; size <= MAX_LOOP_SIZE && address != 0; size++) {
                ptd_location location;
                ptd_decoded decoded;

                ptd_symbols_locate(symbols, process, address, tail->items->time_ns, &location);
                address = ptd_location_decode(&location, &decoded) ? follow_code(&decoded, address) : 0;
                if (address == first && address != 0)
                        return size;
        }
        return 0;
}

ptd_loop ptd_tail_loop(const ptd_tail *tail, ptd_analysis *analysis, const ptd_thread *thread) {
        const ptd_process *process = ptd_thread_process(thread);
        body b = { .size = 0 };
        ptd_loop loop = { 0 };
        size_t covered;

        if (tail->count == 0)
                return loop;
        loop.size = find_endless(tail, analysis->symbols, process);
        if (loop.size > 0)
                return (ptd_loop){ .size = loop.size, .spinning = true };

        covered = tail->items->kind == PTD_ITEM_SAMPLE ? find_in_samples(tail, &b, &loop.turns)
                                                       : find_in_instructions(tail, &b, &loop.turns);
        if (covered == 0)
                return (ptd_loop){ 0 };

        loop.size = b.size;
        loop.longer = covered == tail->count;
        if (tail->items[covered - 1].time_ns != 0)
                loop.duration_ns = tail->items->time_ns - tail->items[covered - 1].time_ns;
        loop.spinning = is_spin(&b, analysis->symbols, process, tail->items->time_ns);
        return loop;
}
