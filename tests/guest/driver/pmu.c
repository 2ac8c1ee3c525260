/*
 * An "intel_pt" PMU for the guest's kernel. It follows the real driver in what user space can see,
 * and leaves the packets to the QEMU plugin.
 */
#include <asm/desc.h>
#include <asm/tsc.h>
#include <linux/hrtimer.h>
#include <linux/io.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>
#include <linux/stringify.h>

#include "doorbell.h"
#include "sysfs.h"

/* Each takes effect when an event next starts. */
static bool psb_on_enable;
module_param(psb_on_enable, bool, 0644);
MODULE_PARM_DESC(psb_on_enable, "Write a PSB whenever tracing is enabled, as some CPUs do");

static bool tsc_on_pge;
module_param(tsc_on_pge, bool, 0644);
MODULE_PARM_DESC(tsc_on_pge, "Write a TSC on every return to user code, as no CPU does");

static uint overflow_period;
module_param(overflow_period, uint, 0644);
MODULE_PARM_DESC(overflow_period, "Overflow once in this many blocks of code; 0 for never");

static uint habits;
module_param(habits, uint, 0644);
MODULE_PARM_DESC(habits, "A seed, whose low bits switch on habits of real CPUs; see doorbell.h");

static int set_unstable_tsc(const char *value, const struct kernel_param *parameter) {
        if (value[0] == '1')
                mark_tsc_unstable("a test asked for it");
        return 0;
}
module_param_call(unstable_tsc, set_unstable_tsc, NULL, NULL, 0200);
MODULE_PARM_DESC(unstable_tsc, "Have the kernel distrust the TSC, at once and for good");

struct ring {
        u64 size;
        bool overwrite;
        u64 pages[];
};

struct unit {
        struct doorbell *doorbell;
        struct perf_output_handle output;
        struct hrtimer watermark_timer;
};

static DEFINE_PER_CPU(struct unit, units);
static struct pmu pt_pmu;

/* The plugin sees registers only between translation blocks, so the instruction begins a function. */
void run_doorbell_instruction(phys_addr_t doorbell, u64 mark);
/* clang-format off */
asm(".pushsection .text\n"
    ".type run_doorbell_instruction, @function\n"
    ".balign 16\n"
    "run_doorbell_instruction:\n"
    ".byte " __stringify(DOORBELL_INSTRUCTION) "\n"
    ASM_RET
    ".size run_doorbell_instruction, . - run_doorbell_instruction\n"
    ".popsection");
/* clang-format on */

static void send(struct unit *unit, enum doorbell_command command) {
        unit->doorbell->command = command;
        run_doorbell_instruction(virt_to_phys(unit->doorbell), DOORBELL_MARK);
}

static bool begin_output(struct unit *unit, struct perf_event *event) {
        struct ring *ring = perf_aux_output_begin(&unit->output, event);
        struct doorbell *doorbell = unit->doorbell;
        bool first_start = !event->hw.config;

        if (!ring)
                return false;

        /* Without the pt bit, the branch bit has no say and branches are traced. */
        event->hw.config = event->attr.config;
        if (!(event->attr.config & CONFIG_BIT_PT))
                event->hw.config |= CONFIG_BIT_BRANCH;
        /* This is perf_event_itrace_started(), which modules cannot call. */
        event->attach_state |= PERF_ATTACH_ITRACE;

        doorbell->config = event->hw.config;
        doorbell->bus_ratio = bus_ratio();
        doorbell->begin_with_psb = first_start || psb_on_enable;
        doorbell->tsc_on_pge = tsc_on_pge;
        doorbell->overflow_period = overflow_period;
        doorbell->habits = habits;
        doorbell->page_list = virt_to_phys(ring->pages);
        doorbell->size = ring->size;
        doorbell->position = unit->output.head;
        doorbell->limit = ring->overwrite ? DOORBELL_NO_LIMIT : unit->output.head + unit->output.size;
        doorbell->full = false;
        send(unit, DOORBELL_START);
        return true;
}

static void end_output(struct unit *unit) {
        struct ring *ring = perf_get_aux(&unit->output);
        const struct doorbell *doorbell = unit->doorbell;

        if (!ring)
                return;

        /* The real driver counts no laps: the head is an offset, and the size is the whole ring. */
        if (ring->overwrite) {
                unit->output.head = doorbell->position & (ring->size - 1);
                perf_aux_output_end(&unit->output, ring->size);
                return;
        }

        if (doorbell->full) {
                perf_aux_output_flag(&unit->output, PERF_AUX_FLAG_TRUNCATED);
                unit->output.event->hw.config = 0; /* Start afresh, with a PSB. */
        }
        perf_aux_output_end(&unit->output, doorbell->position - unit->output.head);
}

/* Stands in for the interrupt that tells a reader to drain the ring. Overwriting rings have none. */
static enum hrtimer_restart check_watermark(struct hrtimer *timer) {
        struct unit *unit = container_of(timer, struct unit, watermark_timer);
        struct perf_event *event = unit->output.event;

        if (!event || event->hw.state == PERF_HES_STOPPED)
                return HRTIMER_NORESTART;

        if (READ_ONCE(unit->doorbell->full) || READ_ONCE(unit->doorbell->position) >= unit->output.wakeup) {
                send(unit, DOORBELL_STOP);
                end_output(unit);
                if (!begin_output(unit, event)) {
                        event->hw.state = PERF_HES_STOPPED;
                        return HRTIMER_NORESTART;
                }
        }

        hrtimer_forward_now(timer, NSEC_PER_MSEC);
        return HRTIMER_RESTART;
}

static void event_start(struct perf_event *event, int flags) {
        struct unit *unit = this_cpu_ptr(&units);

        if (!begin_output(unit, event)) {
                event->hw.state = PERF_HES_STOPPED;
                return;
        }

        event->hw.state = 0;
        if (unit->doorbell->limit != DOORBELL_NO_LIMIT)
                hrtimer_start(&unit->watermark_timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
}

static void event_stop(struct perf_event *event, int flags) {
        struct unit *unit = this_cpu_ptr(&units);

        if (event->hw.state == PERF_HES_STOPPED)
                return;

        event->hw.state = PERF_HES_STOPPED;
        hrtimer_try_to_cancel(&unit->watermark_timer);
        send(unit, DOORBELL_STOP);
        if (flags & PERF_EF_UPDATE)
                end_output(unit);
}

static int event_add(struct perf_event *event, int flags) {
        if (this_cpu_ptr(&units)->output.event)
                return -EBUSY;

        event->hw.state = PERF_HES_STOPPED;
        if (!(flags & PERF_EF_START))
                return 0;

        event_start(event, 0);
        return event->hw.state == PERF_HES_STOPPED ? -EINVAL : 0;
}

static void event_del(struct perf_event *event, int flags) {
        event_stop(event, PERF_EF_UPDATE);
}

/* The kernel keeps this from modules, and a probe is the way to learn its address. */
static typeof(perf_output_copy_aux) *copy_from_ring;

static int __init find_copy_function(void) {
        struct kprobe probe = { .symbol_name = "perf_output_copy_aux", .flags = KPROBE_FLAG_DISABLED };
        int r = register_kprobe(&probe);

        if (r < 0)
                return r;
        copy_from_ring = (void *) probe.addr;
        unregister_kprobe(&probe);
        return 0;
}

/* For PERF_SAMPLE_AUX. The real driver too stops the unit while it copies. */
static long event_snapshot(struct perf_event *event, struct perf_output_handle *sample, unsigned long size) {
        struct unit *unit = this_cpu_ptr(&units);
        struct ring *ring = perf_get_aux(&unit->output);
        struct doorbell *doorbell = unit->doorbell;
        long copied;

        if (WARN_ON_ONCE(!ring || !ring->overwrite))
                return 0;

        send(unit, DOORBELL_STOP);
        copied = copy_from_ring(&unit->output, sample, doorbell->position - size, doorbell->position);
        doorbell->begin_with_psb = psb_on_enable;
        send(unit, DOORBELL_START);
        return copied;
}

static void event_read(struct perf_event *event) {
        /* PT counts nothing. */
}

static bool config_is_valid(u64 config) {
        const u64 known = CONFIG_BIT_PT | CONFIG_BIT_CYC | CONFIG_BIT_MTC | CONFIG_BIT_TSC |
                          CONFIG_BIT_NORETCOMP | CONFIG_BIT_BRANCH | 15ULL << CONFIG_SHIFT_MTC_PERIOD |
                          15ULL << CONFIG_SHIFT_CYC_THRESHOLD | 15ULL << CONFIG_SHIFT_PSB_PERIOD;

        if (config & ~known)
                return false;
        if ((config & CONFIG_BIT_BRANCH) && !(config & CONFIG_BIT_PT))
                return false;

        return (VALID_MTC_PERIODS & BIT(CONFIG_FIELD(config, MTC_PERIOD))) &&
               (VALID_CYC_THRESHOLDS & BIT(CONFIG_FIELD(config, CYC_THRESHOLD))) &&
               (VALID_PSB_PERIODS & BIT(CONFIG_FIELD(config, PSB_PERIOD)));
}

static int event_init(struct perf_event *event) {
        if (event->attr.type != pt_pmu.type)
                return -ENOENT;
        if (!config_is_valid(event->attr.config))
                return -EINVAL;
        /* The plugin follows user code only. */
        if (!event->attr.exclude_kernel || event->attr.exclude_user)
                return -EOPNOTSUPP;
        return 0;
}

static void *ring_new(struct perf_event *event, void **pages, int n_pages, bool overwrite) {
        struct ring *ring;

        if (n_pages == 0)
                return NULL;

        ring = kzalloc(struct_size(ring, pages, n_pages), GFP_KERNEL);
        if (!ring)
                return NULL;

        ring->size = (u64) n_pages * PAGE_SIZE;
        ring->overwrite = overwrite;
        for (int i = 0; i < n_pages; i++)
                ring->pages[i] = virt_to_phys(pages[i]);
        return ring;
}

static void ring_free(void *ring) {
        kfree(ring);
}

static struct pmu pt_pmu = {
        .module = THIS_MODULE,
        .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
        .attr_groups = pt_attribute_groups,
        .task_ctx_nr = perf_sw_context,
        .event_init = event_init,
        .add = event_add,
        .del = event_del,
        .start = event_start,
        .stop = event_stop,
        .read = event_read,
        .snapshot_aux = event_snapshot,
        .setup_aux = ring_new,
        .free_aux = ring_free,
};

static void __init attach_plugin(void) {
        struct unit *unit = get_cpu_ptr(&units);
        struct desc_ptr idt;

        store_idt(&idt);
        for (int vector = 0; vector < DOORBELL_VECTORS; vector++)
                unit->doorbell->vector_entry[vector] = gate_offset((gate_desc *) idt.address + vector);
        rdmsrl(MSR_LSTAR, unit->doorbell->syscall_entry);

        send(unit, DOORBELL_ATTACH);
        put_cpu_ptr(&units);
}

/* There is no exit function and no unwinding: the guest is thrown away instead. */
static int __init emulated_pt_init(void) {
        int cpu;

        for_each_possible_cpu(cpu) {
                struct unit *unit = per_cpu_ptr(&units, cpu);

                unit->doorbell = kzalloc(sizeof(*unit->doorbell), GFP_KERNEL);
                if (!unit->doorbell)
                        return -ENOMEM;

                hrtimer_init(&unit->watermark_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
                unit->watermark_timer.function = check_watermark;
        }

        attach_plugin();
        return find_copy_function() ?: perf_pmu_register(&pt_pmu, "intel_pt", -1);
}
module_init(emulated_pt_init);

MODULE_DESCRIPTION("Emulated Intel PT for ptd's tests");
MODULE_LICENSE("Dual MIT/GPL");
