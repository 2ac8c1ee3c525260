/* Turns instructions into the model's terms. Between build.c and the files that know what instructions do.
 *
 * A term that stands for an operand has the operand's value in its low bits; the others may be anything. */
#pragma once

#include <Zydis/Zydis.h>

#include "lib/debug/values/model.h"

/* DWARF's numbers. */
enum {
        PTD_RAX,
        PTD_RDX,
        PTD_RCX,
        PTD_RBX,
        PTD_RSI,
        PTD_RDI,
        PTD_RBP,
        PTD_RSP,
        PTD_R8,
        PTD_R9,
        PTD_R10,
        PTD_R11,
};

#define PTD_VECTORS 32
#define PTD_VECTOR_WORDS 8
#define PTD_MASKS 8

/* What is kept of an instruction that Zydis has decoded. */
typedef struct ptd_operation {
        ZydisMnemonic mnemonic;
        ZydisInstructionCategory category;
        uint8_t length, opcode, operand_width, address_width, n_operands, n_visible;
        bool legacy; /* it has no VEX or EVEX prefix */
        bool repeats, masked, zeroing, changes_flags;
        ZydisDecodedOperand operands[];
} ptd_operation;

typedef enum ptd_flags_kind {
        PTD_FLAGS_UNKNOWN,
        PTD_FLAGS_DIFFERENCE, /* of a and b */
        PTD_FLAGS_LOGIC,      /* as if a had been compared with 0 */
        PTD_FLAGS_RESULT,     /* only the zero and sign flags follow from a */
} ptd_flags_kind;

typedef struct ptd_flags {
        ptd_flags_kind kind;
        unsigned width;
        ptd_term a, b;
        ptd_term result; /* of a difference, if it was kept */
} ptd_flags;

typedef struct ptd_open_call {
        uint64_t return_address;
        ptd_term stack_pointer; /* before the call */
        bool restored;          /* the callee has set its stack pointer from its frame pointer */
} ptd_open_call;

typedef struct ptd_open_signal {
        uint64_t address; /* that was due */
        ptd_term registers[PTD_REGISTER_FS_BASE];
} ptd_open_signal;

/* What a thread's last instruction left behind. */
typedef struct ptd_thread_cpu {
        ptd_term registers[PTD_MODELLED_REGISTERS];
        ptd_term vectors[PTD_VECTORS][PTD_VECTOR_WORDS]; /* PTD_NO_TERM until one is needed */
        ptd_term masks[PTD_MASKS];                       /* likewise */
        ptd_flags flags;
        bool downward; /* string instructions may run that way */
        ptd_open_call *calls;
        size_t n_calls;
        ptd_open_signal *signals;
        size_t n_signals;

        bool started;
        uint64_t next_address; /* 0 if unknown */
        uint64_t last_ns;
        bool in_gap;
        uint64_t syscall_address; /* 0 unless it is in one */
        int64_t syscall;          /* -1 if unknown */
        bool returning;           /* from a signal handler */
} ptd_thread_cpu;

typedef struct ptd_lifter {
        ptd_model *model;
        ptd_solver *solver;
        ptd_thread_cpu *cpu;
        uint32_t thread;
        uint32_t step;
        uint32_t visible_from; /* the step that is the first to see the registers that are set now */
        uint64_t address, next_address;
        const ptd_operation *operation;
        bool thread_exited; /* any, so far */

        /* The memory operand whose address was worked out last, in this step. */
        const ZydisDecodedOperand *addressed;
        ptd_memory_access location;
} ptd_lifter;

/* lifter.c */
static inline ptd_term ptd_lift_constant(ptd_lifter *l, uint64_t value) {
        return ptd_solver_constant(l->solver, value);
}

static inline ptd_term ptd_lift_unknown(ptd_lifter *l) {
        return ptd_solver_term(l->solver, 64);
}

/* These make a term whose bits past the width are zero. */
ptd_term ptd_lift_define(ptd_lifter *l, unsigned width, ptd_relation relation);
ptd_term ptd_lift_binary(ptd_lifter *l, ptd_relation_kind kind, unsigned width, ptd_term a, ptd_term b);
ptd_term ptd_lift_narrow(ptd_lifter *l, ptd_term term, unsigned width);
ptd_term ptd_lift_offset(ptd_lifter *l, ptd_term term, int64_t offset);
void ptd_lift_equate(ptd_lifter *l, ptd_term out, unsigned to, ptd_term a, unsigned from, unsigned width);

/* DWARF's number of a general-purpose register of any width, or -1. */
int ptd_register_number(ZydisRegister reg);
void ptd_lift_set(ptd_lifter *l, unsigned number, ptd_term term);
/* Fills in the step and the thread. A load gets a new term, which is returned. */
ptd_term ptd_lift_access(ptd_lifter *l, ptd_memory_access access);
void ptd_lift_store_anywhere(ptd_lifter *l);

/* The address and displacement of a memory operand. */
ptd_memory_access ptd_lift_locate(ptd_lifter *l, const ZydisDecodedOperand *operand);
ptd_term ptd_lift_read(ptd_lifter *l, const ZydisDecodedOperand *operand);
void ptd_lift_write(ptd_lifter *l, const ZydisDecodedOperand *operand, ptd_term term);

/* Makes all that the instruction writes unknown. */
void ptd_lift_unmodelled(ptd_lifter *l);
void ptd_lift_forget_registers(ptd_lifter *l);

/* These return false, having done nothing, for an instruction that they do not model. */
bool ptd_lift_arithmetic(ptd_lifter *l);
bool ptd_lift_move(ptd_lifter *l);
bool ptd_lift_vector(ptd_lifter *l);

/* arithmetic.c: relates bit 0 of outcome to one of the CPU's sixteen conditions. */
void ptd_lift_condition(ptd_lifter *l, unsigned code, ptd_term outcome);
/* moves.c: what a repeated string instruction may have stored when it is interrupted. */
void ptd_lift_string_stores(ptd_lifter *l);

/* kernel.c */
void ptd_lift_syscall(ptd_lifter *l);
/* The kernel may store at any time from the start of a system call to its end. */
void ptd_lift_syscall_stores(ptd_lifter *l);
bool ptd_syscall_is_modelled(int64_t number);
void ptd_lift_signal(ptd_lifter *l);
/* Where the thread goes on after rt_sigreturn. */
void ptd_lift_signal_end(ptd_lifter *l, uint64_t address);
