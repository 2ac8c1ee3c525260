/* The guest's registers, memory and clock, reached through QEMU's internals. */
#pragma once

#include <stdint.h>

/* The start of QEMU's CPUX86State. It is up to date between translation blocks. */
struct registers {
        uint64_t rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi;
        uint64_t r8_to_r15[8];
        uint64_t rip;
};

/* Must run once before machine_memory() and machine_tsc(). */
void machine_attach(void);

/* Works only while the CPU stands at the doorbell. Ends QEMU if the layout is not the known one. */
const struct registers *machine_find_registers(unsigned cpu, uint64_t doorbell_address);

void *machine_memory(uint64_t physical_address);
uint64_t machine_read_word(unsigned cpu, uint64_t virtual_address);
uint64_t machine_tsc(void);
void machine_follow_tsc(void);
