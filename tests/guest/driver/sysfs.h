#pragma once

#include <asm/tsc.h>
#include <linux/sysfs.h>

/* Bit n is set where value n is valid. These are Skylake's. */
#define VALID_MTC_PERIODS 0x249
#define VALID_CYC_THRESHOLDS 0x3fff
#define VALID_PSB_PERIODS 0x3f

/* The core runs at the TSC's speed, on a 100 MHz bus. */
static inline unsigned bus_ratio(void) {
        return DIV_ROUND_CLOSEST(tsc_khz, 100000);
}

extern const struct attribute_group *pt_attribute_groups[];
