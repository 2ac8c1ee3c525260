# Turns the files "host" and "guest", which measure wrote, into a table.

{ figure[FILENAME, $1] = $2 }

function duration(ns) {
        if (ns >= 1e6)
                return sprintf("%.2f ms", ns / 1e6)
        return sprintf("%.1f µs", ns / 1e3)
}

function cell(place, key, style,    value) {
        if (!((place, key) in figure))
                return "-"

        value = figure[place, key]
        if (style == "slowdown")
                return sprintf("%+.1f%%", 100 * (value / figure[place, substr(key, 1, index(key, "/")) "none"] - 1))
        if (style == "ratio")
                return sprintf("%.2f×", value / figure[place, "standstill/memcpy"])
        if (style == "duration")
                return duration(value)
        if (style == "size")
                return sprintf("%.1f MB", value / 1e6)
        if (style == "share")
                return value " of " figure[place, "complete/of"]
        return value
}

function row(title, key, style) {
        printf "| %s | %s | %s |\n", title, cell("host", key, style), cell("guest", key, style)
}

END {
        print "| | Host | Guest |"
        print "|---|--:|--:|"
        row("Two context switches, unrecorded", "swap/none", "duration")
        row("Slowdown under ptd", "swap/ptd", "slowdown")
        row("Slowdown under perf", "swap/perf", "slowdown")
        row("Two switches across the cgroup's edge, unrecorded", "edge/none", "duration")
        row("Slowdown under ptd", "edge/ptd", "slowdown")
        row("Slowdown under ptd, beside a second PT recording", "edge/pair", "slowdown")
        row("Slowdown under perf", "edge/perf", "slowdown")
        row("Wake-ups of ptd in 10 s", "wake-ups/ptd")
        row("Wake-ups of perf in 10 s", "wake-ups/perf")
        row("Memory of ptd beyond its rings", "memory/ptd", "size")
        row("Memory of perf beyond its rings", "memory/perf", "size")
        row("Peak memory of ptd with 2,000 workers that inherit 500 libraries", "workers/workers", "size")
        row("The same when each loads them after its fork", "workers/loaders", "size")
        row("Size of the trace or sample rings", "standstill/bytes", "size")
        row("A memcpy of that size", "standstill/memcpy", "duration")
        row("Standstill in a snapshot", "standstill/ptd", "duration")
        row("Standstill against the memcpy", "standstill/ptd", "ratio")
        row("Fault to freeze, median", "latency-median/ptd", "duration")
        row("Fault to freeze, worst", "latency-worst/ptd", "duration")
        row("Crashes with the last retired instruction", "complete/ptd", "share")
}
