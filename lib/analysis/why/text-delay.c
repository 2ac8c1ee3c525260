/* The section "Where the call's time went". */
#include "lib/analysis/why/text-page.h"
#include "lib/base/units.h"

#define MAX_SHARE_LINES 8

/* The stack of the longest wait, on one line. */
static void print_wait_stack(const ptd_why_page *p, const ptd_wait *wait) {
        ptd_call_chain chain;
        int width = 0;

        ptd_chain_of_wait(p->why->analysis, wait->thread, wait->interval, &chain);
        PTD_FOREACH(link, chain.links, chain.count)
                if (width < PTD_WHY_STACK_WIDTH &&
                    (link->function == wait->callee || !ptd_function_is_runtime(link->function)))
                        width += fprintf(p->file, "%*s%s%s", width > 0 ? 0 : PTD_WHY_TIME_WIDTH + 4, "",
                                         width > 0 ? " < " : p->style.faint,
                                         PTD_ESCAPED(ptd_short_name(link->function->name).text));
        if (width > 0)
                fprintf(p->file, "%s\n", p->style.plain);
}

void ptd_why_print_delay(const ptd_why_page *p) {
        const ptd_delay *delay = &p->why->delay;

        if (delay->n_shares > 0)
                ptd_why_print_heading(p, "Where the call's time went", "");
        PTD_FOREACH(share, delay->shares, PTD_MIN(delay->n_shares, MAX_SHARE_LINES)) {
                ptd_phrase what = ptd_delay_share_describe(share);

                if (share->running && delay->unsampled)
                        ptd_phrase_append(&what, ", mostly without samples");
                else if (share->running && delay->path.count > 0)
                        ptd_phrase_append(&what, ", mostly in %s", ptd_hot_path_describe(&delay->path).text);
                if (share->running && delay->kernel.time_ns != 0)
                        ptd_phrase_append(
                                &what, "; about %s of it in the kernel",
                                ptd_format_duration(PTD_MIN(delay->kernel.time_ns, share->time_ns)).text);
                if (share->n_waits > 1)
                        ptd_phrase_append(&what, ", %s times", ptd_format_count(share->n_waits).text);
                if (!share->running && ptd_wait_describe_end(&share->wait).text[0])
                        ptd_phrase_append(&what, "; %s%s", share->n_waits > 1 ? "the longest " : "",
                                          ptd_wait_describe_end(&share->wait).text);
                fprintf(p->file, "%*s  %s\n", PTD_WHY_TIME_WIDTH, ptd_format_duration(share->time_ns).text,
                        PTD_ESCAPED(what.text));
                if (!share->running)
                        print_wait_stack(p, &share->wait);
        }
        if (delay->n_shares > 0 && delay->unknown_ns > 0)
                fprintf(p->file, "%*s  not in the history\n", PTD_WHY_TIME_WIDTH,
                        ptd_format_duration(delay->unknown_ns).text);
}
