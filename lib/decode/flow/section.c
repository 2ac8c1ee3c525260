#include "lib/decode/flow/section.h"

void ptd_sections_clear(ptd_sections *sections) {
        free(sections->items);
        free(sections->return_addresses);
        *sections = (ptd_sections){};
}

int ptd_sections_finish(ptd_sections *sections, ptd_returns *returns, const ptd_graph *graph) {
        ptd_section *last = &sections->items[sections->count - 1];

        last->first_return = sections->n_return_addresses;
        while (returns->n_inherited > 0) {
                uint64_t *address = PTD_APPEND(sections->return_addresses, sections->n_return_addresses);

                if (!address)
                        return -ENOMEM;
                *address = ptd_node_ref_address(graph, returns->inherited[--returns->n_inherited]);
        }
        last->end_return = sections->n_return_addresses;
        return 0;
}

int ptd_sections_cut(ptd_sections *sections, ptd_section next, ptd_returns *returns,
                     const ptd_graph *graph) {
        ptd_section *added;

        if (sections->count == 0 && !PTD_APPEND(sections->items, sections->count))
                return -ENOMEM;
        if (ptd_sections_finish(sections, returns, graph) < 0)
                return -ENOMEM;
        sections->items[sections->count - 1].end_offset = next.entrance.offset;

        added = PTD_APPEND(sections->items, sections->count);
        if (!added)
                return -ENOMEM;
        *added = next;
        for (size_t i = 0; i < PTD_ELEMENTS(returns->places); i++)
                returns->places[i].tag = PTD_TAG_INHERITED;
        return 0;
}

const ptd_section *ptd_sections_find(const ptd_sections *sections, uint32_t slice) {
        return &sections->items[PTD_BISECT(i, 1, sections->count, sections->items[i].first_slice <= slice) -
                                1];
}

void ptd_sections_recall(const ptd_sections *sections, const ptd_section *section, ptd_returns *returns) {
        for (uint32_t i = section->first_return; i < section->end_return; i++)
                ptd_returns_push(returns, (ptd_node_ref){ .bias = sections->return_addresses[i],
                                                          .tag = PTD_TAG_INHERITED });
}
