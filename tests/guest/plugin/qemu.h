/* What the plugin calls in QEMU 7.2, for which Debian ships no header. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QEMU_EXPORT __attribute__((visibility("default")))

/* Version 1 of the plugin interface. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;

typedef void qemu_translate_fn(uint64_t plugin, struct qemu_plugin_tb *tb);
typedef void qemu_execute_fn(unsigned cpu, void *userdata);

QEMU_EXPORT int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv);

void qemu_plugin_reset(uint64_t plugin, void (*done)(uint64_t plugin));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, qemu_translate_fn *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb, qemu_execute_fn *callback, int flags,
                                          void *userdata);

uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);

/* Internals that Debian's build exports. Version 1 offers no registers, memory or clock. */
void *qemu_get_cpu(int index);
int64_t cpu_get_ticks(void);
void *cpu_physical_memory_map(uint64_t address, uint64_t *size, bool writable);
int cpu_memory_rw_debug(void *cpu, uint64_t address, void *buffer, size_t size, bool write);
