/* A QEMU plugin that plays Intel PT hardware for 64-bit user code. This file hooks it into QEMU. */
#include <string.h>

#include "machine.h"
#include "qemu.h"
#include "tracer.h"

enum {
        MAX_CPUS = 64,
        CACHE_LINE = 64
};

/* Sets of exception vectors, from "Exception and Interrupt Reference" in Intel's manual. */
#define VECTORS_WITH_ERROR_CODE (1U << 8 | 1U << 10 | 1U << 11 | 1U << 12 | 1U << 13 | 1U << 14 | 1U << 17)
#define VECTORS_OF_FAULTS \
        (VECTORS_WITH_ERROR_CODE | 1U << 0 | 1U << 5 | 1U << 6 | 1U << 7 | 1U << 16 | 1U << 19)

struct cpu {
        _Alignas(CACHE_LINE) struct tracer tracer;
        const struct registers *registers;
};

QEMU_EXPORT const int qemu_plugin_version = 1;

static struct cpu cpus[MAX_CPUS];
static uint64_t plugin_id;
static uint64_t doorbell_address;
static struct doorbell kernel; /* As sent with DOORBELL_ATTACH. */

static void install_hooks(uint64_t plugin);

static void on_doorbell(unsigned index, void *userdata) {
        struct cpu *cpu = &cpus[index];
        struct doorbell *doorbell;

        (void) userdata;
        if (!kernel.syscall_entry)
                machine_attach();
        if (!cpu->registers)
                cpu->registers = machine_find_registers(index, doorbell_address);

        doorbell = machine_memory(cpu->registers->rdi);
        switch ((enum doorbell_command) doorbell->command) {
        case DOORBELL_ATTACH:
                /* The reset drops all translations, so the kernel's entry points get their hooks. */
                kernel = *doorbell;
                qemu_plugin_reset(plugin_id, install_hooks);
                break;
        case DOORBELL_START:
                tracer_start(&cpu->tracer, doorbell);
                break;
        case DOORBELL_STOP:
                tracer_stop(&cpu->tracer);
                break;
        }
}

static void on_user_block(unsigned index, void *userdata) {
        struct cpu *cpu = &cpus[index];
        union packed_block packed = { .userdata = userdata };

        if (cpu->tracer.enabled)
                tracer_run_block(&cpu->tracer, packed.block, cpu->registers->rip);
}

static void on_syscall(unsigned index, void *userdata) {
        (void) userdata;
        if (cpus[index].tracer.in_user)
                tracer_syscall(&cpus[index].tracer);
}

static bool vector_is_in(uint32_t set, ptrdiff_t vector) {
        return vector < 32 && (set >> vector & 1);
}

static void on_interrupt(unsigned index, void *entry) {
        struct cpu *cpu = &cpus[index];
        ptrdiff_t vector = (uint64_t *) entry - kernel.vector_entry;
        uint64_t frame;

        if (!cpu->tracer.in_user)
                return;

        frame = cpu->registers->rsp + (vector_is_in(VECTORS_WITH_ERROR_CODE, vector) ? sizeof(uint64_t) : 0);
        tracer_interrupt(&cpu->tracer, machine_read_word(index, frame),
                         vector_is_in(VECTORS_OF_FAULTS, vector));
}

static bool is_doorbell(const struct qemu_plugin_insn *insn) {
        static const uint8_t bytes[] = { DOORBELL_INSTRUCTION };

        return qemu_plugin_insn_size(insn) == sizeof(bytes) &&
               memcmp(qemu_plugin_insn_data(insn), bytes, sizeof(bytes)) == 0;
}

static void hook_kernel_block(struct qemu_plugin_tb *tb, uint64_t address) {
        if (is_doorbell(qemu_plugin_tb_get_insn(tb, 0))) {
                doorbell_address = address;
                qemu_plugin_register_vcpu_tb_exec_cb(tb, on_doorbell, 0, NULL);
                return;
        }

        if (address == kernel.syscall_entry) {
                qemu_plugin_register_vcpu_tb_exec_cb(tb, on_syscall, 0, NULL);
                return;
        }

        for (size_t vector = 0; vector < DOORBELL_VECTORS; vector++)
                if (address == kernel.vector_entry[vector]) {
                        qemu_plugin_register_vcpu_tb_exec_cb(tb, on_interrupt, 0,
                                                             &kernel.vector_entry[vector]);
                        return;
                }
}

static void on_translate(uint64_t plugin, struct qemu_plugin_tb *tb) {
        uint64_t address = qemu_plugin_tb_vaddr(tb);

        (void) plugin;
        if (qemu_plugin_tb_n_insns(tb) == 0)
                return;

        if (address >> 63) {
                hook_kernel_block(tb, address);
        } else if (kernel.syscall_entry) {
                union packed_block packed = { .block = block_describe(tb) };

                qemu_plugin_register_vcpu_tb_exec_cb(tb, on_user_block, 0, packed.userdata);
        }
}

static void install_hooks(uint64_t plugin) {
        qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translate);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv) {
        (void) info;
        (void) argc;
        (void) argv;

        plugin_id = plugin;
        install_hooks(plugin);
        return 0;
}
