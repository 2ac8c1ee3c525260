#include "daemon/capture/perf/budget.h"

uint64_t ptd_budget_available(const ptd_budget *budget) {
        uint64_t available = UINT64_MAX;

        for (; budget; budget = budget->parent) {
                if (budget->used_bytes >= budget->limit_bytes)
                        return 0;
                available = PTD_MIN(available, budget->limit_bytes - budget->used_bytes);
        }
        return available;
}

int ptd_budget_charge(ptd_budget *budget, uint64_t bytes) {
        if (bytes > ptd_budget_available(budget))
                return -EDQUOT;
        for (; budget; budget = budget->parent)
                budget->used_bytes += bytes;
        return 0;
}

void ptd_budget_refund(ptd_budget *budget, uint64_t bytes) {
        for (; budget; budget = budget->parent)
                budget->used_bytes -= bytes;
}
