/* What the perf.data format adds to the kernel's records. */
#pragma once

#include "lib/format/perf-record.h"

#define PTD_PERF_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" */

typedef struct ptd_perf_section {
        uint64_t offset, size;
} ptd_perf_section;

/* What perf writes to a pipe has only the first two fields; records stand in for the rest. */
typedef struct ptd_perf_header {
        uint64_t magic;
        uint64_t size;
        uint64_t attr_size; /* of a perf_event_attr and the section with its ids */
        ptd_perf_section attrs, data, event_types;
        uint64_t features[4]; /* each set bit has a section, listed after the data */
} ptd_perf_header;

enum {
        PTD_PERF_FEATURE_BUILD_ID = 2,
        PTD_PERF_FEATURE_HOSTNAME = 3,
        PTD_PERF_FEATURE_OS_RELEASE = 4,
        PTD_PERF_FEATURE_CPUID = 9,
        PTD_PERF_FEATURE_COMMAND_LINE = 11,
};

/* Records that perf makes itself. They have no sample_id. */
enum {
        PTD_PERF_RECORD_ATTR = 64,
        PTD_PERF_RECORD_TRACING_DATA = 66,
        PTD_PERF_RECORD_BUILD_ID = 67,
        PTD_PERF_RECORD_AUXTRACE_INFO = 70,
        PTD_PERF_RECORD_AUXTRACE = 71,
        PTD_PERF_RECORD_FEATURE = 80,
        PTD_PERF_RECORD_COMPRESSED = 81,
        PTD_PERF_RECORD_COMPRESSED2 = 83,
};

enum {
        PTD_PERF_AUXTRACE_INTEL_PT = 1,
};

/* Bits of an Intel PT event's config, as the PMU's format directory has them. */
#define PTD_PT_CONFIG_PT (1 << 0)
#define PTD_PT_CONFIG_CYC (1 << 1)
#define PTD_PT_CONFIG_MTC (1 << 9)
#define PTD_PT_CONFIG_TSC (1 << 10)
#define PTD_PT_CONFIG_NO_RETURN_COMPRESSION (1 << 11)
#define PTD_PT_CONFIG_BRANCH (1 << 13)
#define PTD_PT_CONFIG_MTC_PERIOD (0xf << 14)
#define PTD_PT_CONFIG_EVENT (UINT64_C(1) << 31)
#define PTD_PT_CONFIG_NO_TNT (UINT64_C(1) << 55)

/* How the recording learnt which thread ran when. */
enum {
        PTD_PERF_SWITCHES_NONE,
        PTD_PERF_SWITCHES_TRACEPOINT,
        PTD_PERF_SWITCHES_PER_TASK,
        PTD_PERF_SWITCHES_CPU_WIDE,
};

/* The bodies of records, which follow their perf_event_header. */

/* Each mask selects a setting in the event's config. Older versions of perf write fewer fields. */
typedef struct ptd_perf_pt_info {
        uint32_t kind, reserved;
        uint64_t pmu_type;
        uint64_t time_shift, time_mult, time_zero, has_time_zero;
        uint64_t tsc_mask, no_return_compression_mask;
        uint64_t switches, snapshot, per_cpu;
        uint64_t mtc_mask, mtc_period_mask;
        uint64_t tsc_ctc_numerator, tsc_ctc_denominator;
        uint64_t cyc_mask, nominal_ratio;
        uint64_t filter_length;
} ptd_perf_pt_info;

/* size bytes of packets follow, padded to a multiple of 8. */
typedef struct ptd_perf_auxtrace {
        uint64_t size;
        uint64_t offset;        /* of the first byte among all that the ring received */
        uint64_t reference_tsc; /* when perf read the ring */
        uint32_t ring;
        int32_t tid, cpu;
        uint32_t reserved;
} ptd_perf_auxtrace;

/* A path follows. size counts only with PTD_PERF_MISC_BUILD_ID_SIZE. */
typedef struct ptd_perf_build_id {
        int32_t pid;
        uint8_t bytes[20], size, reserved[3];
} ptd_perf_build_id;

#define PTD_PERF_MISC_BUILD_ID_SIZE (1 << 15)
