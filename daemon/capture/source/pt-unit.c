#include "daemon/capture/source/pt-unit.h"

const ptd_source *ptd_pt_unit_holder(const ptd_pt_unit *unit, bool per_cpu) {
        const ptd_source *source, *oldest = NULL;

        LIST_FOREACH(source, &unit->users, pt_users)
                if (source->driver->per_cpu == per_cpu)
                        oldest = source;
        return oldest;
}

void ptd_pt_unit_yield(ptd_pt_unit *unit) {
        ptd_source *source;

        if (PTD_EXCHANGE(unit->yielded, true))
                return;
        LIST_FOREACH(source, &unit->users, pt_users)
                source->driver->yield(source);
}

int ptd_pt_unit_take_back(ptd_pt_unit *unit, ptd_error *err) {
        ptd_source *source;

        LIST_FOREACH(source, &unit->users, pt_users) {
                int r = source->driver->take_back(source, err);

                if (r < 0)
                        return r;
        }
        unit->yielded = false;
        return 0;
}

static int check_free(const ptd_pt_unit *unit, bool per_cpu, ptd_error *err) {
        const ptd_source *holder = ptd_pt_unit_holder(unit, !per_cpu);

        if (unit->yielded)
                return ptd_error_set(
                        err, -EBUSY,
                        "The Intel PT unit is lent out through ptctl yield; wait for that command to "
                        "end, or record with --source sample");
        if (holder)
                return ptd_error_set(
                        err, -EBUSY,
                        "Recording \"%s\" uses Intel PT per %s, which rules out doing so per %s; stop it, %s",
                        holder->name, per_cpu ? "thread" : "CPU", per_cpu ? "CPU" : "thread",
                        per_cpu ? "or record with --source sample" : "or record with --pid and --per-cpu");
        return 0;
}

int ptd_pt_configure(ptd_source *source, const ptd_recorder_options *options, ptd_error *err) {
        bool per_cpu = source->driver->per_cpu;
        int r;

        if (!source->unit->pmu.present)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_PT);
        if (options->pt.no_tsc && per_cpu)
                return ptd_error_set(
                        err, -EINVAL,
                        "Per-CPU rings need time stamps to tell threads apart; leave out --no-tsc, or "
                        "record with --pid or --tid");

        source->pt = options->pt;
        r = ptd_pmu_resolve(&source->unit->pmu, &source->pt, err);
        if (r >= 0)
                r = ptd_clock_read(source->clock, err);
        if (r < 0)
                return r;
        if (per_cpu && source->clock->conversion.mult == 0)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_TSC);
        source->psb_period_given = options->pt.has_psb_period;
        return check_free(source->unit, per_cpu, err);
}

void ptd_pt_describe(const ptd_source *source, ptd_bundle *bundle) {
        const ptd_pmu *pmu = &source->unit->pmu;

        /* Not where company alone turned it off: the history from before that has compressed returns. */
        bundle->recording.no_return_compression = source->pt.no_return_compression;
        bundle->conversion = source->clock->conversion;
        bundle->timing.nominal_ratio = pmu->nominal_ratio;
        if (bundle->conversion.mult)
                bundle->timing.reference_tsc = ptd_ns_to_tsc(&bundle->conversion, bundle->recording.end_ns);
        if (source->pt.has_mtc_period) {
                bundle->timing.mtc_period = source->pt.mtc_period;
                bundle->timing.tsc_ctc_numerator = pmu->tsc_ctc_numerator;
                bundle->timing.tsc_ctc_denominator = pmu->tsc_ctc_denominator;
        }
}
