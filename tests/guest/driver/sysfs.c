/* The files of /sys/bus/event_source/devices/intel_pt, in the real driver's notation. */
#include <linux/device.h>

#include "doorbell.h"
#include "sysfs.h"

static ssize_t show_text(struct device *device, struct device_attribute *attribute, char *page) {
        const char *text = container_of(attribute, struct dev_ext_attribute, attr)->var;

        return sysfs_emit(page, "%s\n", text);
}

static ssize_t show_hex(struct device *device, struct device_attribute *attribute, char *page) {
        const void *value = container_of(attribute, struct dev_ext_attribute, attr)->var;

        return sysfs_emit(page, "%lx\n", (unsigned long) value);
}

#define CONSTANT(name, show, value) \
        (&((struct dev_ext_attribute){ { { #name, 0444 }, show }, (void *) (value) }).attr.attr)
#define FORMAT(name, bits) CONSTANT(name, show_text, "config:" bits)
#define CAPABILITY(name, value) CONSTANT(name, show_hex, value)

static struct attribute *formats[] = {
        FORMAT(pt, "0"),
        FORMAT(cyc, "1"),
        FORMAT(pwr_evt, "4"),
        FORMAT(fup_on_ptw, "5"),
        FORMAT(mtc, "9"),
        FORMAT(tsc, "10"),
        FORMAT(noretcomp, "11"),
        FORMAT(ptw, "12"),
        FORMAT(branch, "13"),
        FORMAT(mtc_period, "14-17"),
        FORMAT(cyc_thresh, "19-22"),
        FORMAT(psb_period, "24-27"),
        FORMAT(event, "31"),
        FORMAT(notnt, "55"),
        NULL,
};

static struct attribute *capabilities[] = {
        CAPABILITY(cr3_filtering, 0),
        CAPABILITY(cycle_thresholds, VALID_CYC_THRESHOLDS),
        CAPABILITY(event_trace, 0),
        CAPABILITY(ip_filtering, 0),
        CAPABILITY(max_subleaf, 1),
        CAPABILITY(mtc, 1),
        CAPABILITY(mtc_periods, VALID_MTC_PERIODS),
        CAPABILITY(num_address_ranges, 0),
        CAPABILITY(output_subsys, 0),
        CAPABILITY(payloads_lip, 0),
        CAPABILITY(power_event_trace, 0),
        CAPABILITY(psb_cyc, 1),
        CAPABILITY(psb_periods, VALID_PSB_PERIODS),
        CAPABILITY(ptwrite, 0),
        CAPABILITY(single_range_output, 0),
        CAPABILITY(tnt_disable, 0),
        CAPABILITY(topa_multiple_entries, 1),
        CAPABILITY(topa_output, 1),
        NULL,
};

static ssize_t max_nonturbo_ratio_show(struct device *device, struct device_attribute *attribute,
                                       char *page) {
        return sysfs_emit(page, "%u\n", bus_ratio());
}
static DEVICE_ATTR_RO(max_nonturbo_ratio);

/* Hardware does not reduce this fraction either. */
static ssize_t tsc_art_ratio_show(struct device *device, struct device_attribute *attribute, char *page) {
        return sysfs_emit(page, "%u:2\n", 2 * TSC_PER_CTC);
}
static DEVICE_ATTR_RO(tsc_art_ratio);

static struct attribute *timing[] = {
        &dev_attr_max_nonturbo_ratio.attr,
        &dev_attr_tsc_art_ratio.attr,
        NULL,
};

const struct attribute_group *pt_attribute_groups[] = {
        &(const struct attribute_group){ .name = "format", .attrs = formats },
        &(const struct attribute_group){ .name = "caps", .attrs = capabilities },
        &(const struct attribute_group){ .attrs = timing },
        NULL,
};
