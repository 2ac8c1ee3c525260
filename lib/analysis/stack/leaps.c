#include "lib/analysis/stack/leaps.h"

int ptd_leaps_prepare(ptd_leaps *leaps, ptd_call_filter *filter) {
        if (leaps->sites && leaps->edition == filter->edition)
                return 0;

        ptd_leaps_clear(leaps);
        while (leaps->count <= PTD_LEAPS_UNUSUAL)
                if (!PTD_APPEND(leaps->items, leaps->count))
                        return -ENOMEM;
        leaps->items[PTD_LEAPS_UNUSUAL].function = PTD_UNUSUAL_CODE;
        leaps->filter = filter;
        leaps->edition = filter->edition;
        leaps->sites = calloc(filter->graph->capacity, sizeof(*leaps->sites));
        return leaps->sites ? 0 : -ENOMEM;
}

void ptd_leaps_clear(ptd_leaps *leaps) {
        free(leaps->sites);
        free(leaps->items);
        *leaps = (ptd_leaps){ .places = leaps->places };
}

/* NULL unless the code is usual, and what is found holds for every process and time that has the node. */
static const ptd_function *locate(const ptd_leaps *leaps, uint64_t bias, uint64_t offset, bool *ret_entry) {
        ptd_code_view *view = &leaps->filter->view;
        ptd_location location;

        ptd_symbols_locate(leaps->places->symbols, view->process, bias + offset, leaps->places->time_ns,
                           &location);
        if (!location.file || location.file != ptd_code_view_find(view, bias + offset)->file ||
            location.file_offset != offset || location.function->role > PTD_ROLE_STUB ||
            ptd_location_is_retpoline(&location))
                return NULL;
        *ret_entry = location.entry;
        return location.function->id != 0 && location.function->id < PTD_UNUSUAL_CODE ? location.function
                                                                                      : NULL;
}

static ptd_landing find_landing(const ptd_leaps *leaps, uint32_t node, uint64_t bias) {
        bool entry = false;
        const ptd_function *function =
                node < PTD_LONE_NODES
                        ? NULL
                        : locate(leaps, bias, leaps->filter->graph->blocks[node].offset, &entry);

        if (!function)
                return (ptd_landing){ .function = PTD_UNUSUAL_CODE };
        return (ptd_landing){ function->id, entry, function->role == PTD_ROLE_STUB };
}

void ptd_leaps_find_landing(ptd_leaps *leaps, uint32_t node, uint64_t bias) {
        leaps->sites[node].landing = find_landing(leaps, node, bias);
}

static ptd_leap describe(const ptd_leaps *leaps, const ptd_exit *exit, uint32_t node, uint64_t bias) {
        bool entry;
        const ptd_function *function = locate(leaps, bias, exit->offset, &entry);
        int64_t end = (int64_t) (exit->offset + exit->length - leaps->sites[node].offset);
        ptd_leap leap = {
                .function = PTD_UNUSUAL_CODE,
                .end = (int32_t) end,
                .count = exit->count,
                .length = exit->length,
                .must_be_taken = exit->must_be_taken,
                .is_last = exit->is_last,
        };

        if (!function || leap.end != end || exit->flow >= PTD_FLOW_FAR_CALL)
                return leap;
        if (exit->flow == PTD_FLOW_CALL &&
            (function->role == PTD_ROLE_STUB || (!exit->indirect && exit->displacement == 0)))
                return leap;

        leap.function = function->id;
        if (exit->count < leaps->filter->graph->nodes[node].count)
                leap.landing = find_landing(leaps, exit->successor, bias);
        if (exit->flow == PTD_FLOW_CALL)
                leap.kind = PTD_LEAP_CALL;
        else if (exit->flow == PTD_FLOW_RETURN)
                leap.kind = PTD_LEAP_RETURN;
        else
                leap.kind = exit->indirect && function->role != PTD_ROLE_STUB ? PTD_LEAP_INDIRECT_JUMP
                                                                              : PTD_LEAP_JUMP;
        return leap;
}

static uint32_t list_leaps(ptd_leaps *leaps, uint32_t node, uint64_t bias) {
        size_t first = leaps->count;
        const ptd_exit *exit;

        if (!ptd_call_filter_exits(leaps->filter, node, bias, &exit))
                return PTD_LEAPS_NONE;
        if (!exit)
                return PTD_LEAPS_UNUSUAL;
        do {
                ptd_leap *added = PTD_APPEND(leaps->items, leaps->count);

                if (!added)
                        return PTD_LEAPS_UNUSUAL;
                *added = describe(leaps, exit, node, bias);
        } while (!(exit++)->is_last);
        return first;
}

void ptd_leaps_list(ptd_leaps *leaps, uint32_t node, uint64_t bias) {
        leaps->sites[node].offset = leaps->filter->graph->blocks[node].offset;
        leaps->sites[node].first_leap = list_leaps(leaps, node, bias);
}
