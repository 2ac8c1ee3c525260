# Makes a Markdown table of ratios, with a row for each trace and a column for each verb. A ratio that
# misses its goal is bold. Each line of the input is: TRACE VERB OUR-SECONDS THEIR-SECONDS GOAL

function ratio_text(ratio) {
        return sprintf(ratio < 3 ? "%.2f×" : "%.1f×", ratio)
}

function print_line(title, cells,    v) {
        printf "| %s |", title
        for (v = 1; v <= n_verbs; v++)
                printf " %s |", cells[verbs[v]]
        print ""
}

!($1 in seen) {
        seen[$1]
        traces[++n_traces] = $1
}

!($2 in goal) {
        verbs[++n_verbs] = $2
        heading[$2] = $2
        rule[$2] = "--:"
        goal[$2] = $5 "×"
}

{
        ratio = $4 / $3
        cell[$1, $2] = sprintf(ratio < $5 ? "**%s** %.0f" : "%s %.0f", ratio_text(ratio), 1000 * $3)
        logarithms[$2] += log(ratio)
}

END {
        print ""
        print_line("Trace", heading)
        print_line("---", rule)
        for (t = 1; t <= n_traces; t++) {
                for (verb in goal)
                        line[verb] = cell[traces[t], verb]
                print_line(traces[t], line)
        }
        for (verb in goal)
                line[verb] = ratio_text(exp(logarithms[verb] / n_traces))
        print_line("Geometric mean", line)
        print_line("Goal", goal)
        print ""
}
