// The panel below the trace: the summary, every thread at the event, and the selected call.
"use strict";

const TABS = ["summary", "threads", "call", "keys"];
const PANEL_SIZES = ["hidden", "normal", "large"];
const COMPARED_ROWS = 8;
const CONTEXT_LINES = 2;

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Names reach the page only through here and the canvas, as text nodes, so they are never taken for markup.
 * @param {string} kind a tag, and classes after dots
 * @param {...(Node | string)} children
 */
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
function makeLink(text, action) {
  const link = make("button", text);
  link.addEventListener("click", action);
  return link;
}

/** @param {string} path */
function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

class Panel {
  /**
   * @param {Timeline} timeline
   * @param {(move: () => void) => void} go makes a move in the timeline, and shows it
   */
  constructor(timeline, go) {
    this.timeline = timeline;
    this.trace = timeline.trace;
    this.go = go;
    this.tab = "summary";
    this.size = "normal";
    /** @type {Slice | null | undefined} what the call's pane shows */
    this.shown = undefined;

    const parts = this.trace.whyText.trim().split(/\n\n+/).slice(1);
    const { explanation } = this.trace.why;
    const isNew = (/** @type {string} */ part) => part.replace(/\s+/g, " ").trim() !== explanation;
    element("pane-summary").append(...parts.filter(isNew).map((part) => make("pre", part)));
    element("pane-threads").append(this.threadTable());
  }

  /** @param {string} tab */
  choose(tab) {
    this.tab = tab;
    if (this.size === "hidden") this.size = "normal";
    element("panel").scrollTop = 0;
  }

  /** @param {number} step */
  resize(step) {
    this.size = PANEL_SIZES[PANEL_SIZES.indexOf(this.size) + step] ?? this.size;
  }

  update() {
    for (const size of PANEL_SIZES) document.body.classList.toggle(`panel-${size}`, size === this.size);
    for (const tab of TABS) {
      element(`pane-${tab}`).hidden = tab !== this.tab;
      element(`tab-${tab}`).setAttribute("aria-pressed", String(tab === this.tab && this.size !== "hidden"));
    }
    const { selected } = this.timeline;
    if (this.tab !== "call" || selected === this.shown) return;
    this.shown = selected;
    element("pane-call").replaceChildren(...this.callSections(selected));
  }

  /** @param {Lane} lane */
  threadLink(lane) {
    const { timeline } = this;
    return makeLink(`${lane.label} ${lane.tid}`, () => this.go(() => timeline.goToThread(lane, timeline.eventTime())));
  }

  /** Threads with the same stack share a row. */
  threadTable() {
    const { trace } = this;
    /** @type {Map<number, Lane[]>} */
    const groups = new Map();
    for (const lane of trace.lanes) {
      const key = lane.state?.sameStackAs ?? lane.tid;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key)?.push(lane);
    }

    const headings = ["Thread", `At the ${trace.eventName}`, "Stack, innermost first"];
    const table = make("table", make("tr", ...headings.map((text) => make("th", text))));
    for (const [lane, ...alike] of groups.values()) {
      const frames = (lane.state?.stack ?? []).map((frame) =>
        formatFrame(frame) + (frame.source && frame.line ? ` (${baseName(frame.source)}:${frame.line})` : ""));
      const threads = make("td", this.threadLink(lane));
      if (alike.length > 0)
        threads.append(make("details", make("summary", `and ${alike.length.toLocaleString("en-US")} more`),
          ...alike.map((other) => make("div", this.threadLink(other)))));
      table.append(make("tr", threads, make("td", lane.state ? describeState(lane.state) : "not known"),
        make("td.code", frames.join(" ← "))));
    }
    return table;
  }

  /** @param {Slice | null} slice */
  callSections(slice) {
    const description = describeSlice(this.trace, slice);
    if (!slice || !description) return [make("p.faint", "Select a call in the timeline.")];

    const about = make("section", make("h2.code", description.title), make("p", description.lines.join(" · ")));
    const { lane, index } = slice;
    const waker = wakerOf(this.trace, slice);
    if (waker)
      about.append(makeLink(`Go to ${waker.lane.label} ${waker.lane.tid}`, () => this.go(() => this.timeline.goToWaker())));
    if (this.trace.names[lane.name[index]].kind !== CALL) return [about];

    const totals = totalsOf(this.trace, lane.name[index]);
    about.append(...this.describeSlowCall(slice), ...this.describeTotals(totals));
    return [about, this.comparison(slice, totals.whole), this.source(slice)];
  }

  /**
   * The trigger has timed every call, also those that the history lacks.
   * @param {Slice} slice
   */
  describeSlowCall({ lane, index }) {
    const { timeline, trace } = this;
    const slow = trace.why.slowCall;
    if (!slow || timeline.slowCall?.lane !== lane || timeline.slowCall.index !== index) return [];
    const took = `${slow.returned ? "took" : "had lasted"} ${formatLength(trace, slow.durationNs)}`;
    const median = slow.medianNs > 0
      ? `, against a median of ${formatLength(trace, slow.medianNs)} over ${formatCount(slow.calls, "call")}` : "";
    const call = isSlowFunction(trace, lane.name[index]) ? "this call" : `the call of ${slow.function} around this`;
    return [make("p", make("b", `As the trigger timed it, ${call} ${took}${median}.`))];
  }

  /** @param {ReturnType<typeof totalsOf>} totals */
  describeTotals(totals) {
    const { trace } = this;
    const figures = [
      trace.sampled ? "" : formatCount(totals.calls, "call"),
      trace.clocked ? formatLength(trace, totals.length) : "",
      totals.offCpu > 0 ? `${formatLength(trace, totals.offCpu)} of it off CPU` : "",
      formatCount(totals.count, trace.sampled ? "sample" : "instruction"),
    ];
    const difference = trace.leftOut > 0
      ? "ptctl profile has more: it also counts the short calls that this page leaves out."
      : trace.sampled
      ? "ptctl profile's times differ: it counts one period on the CPU for each sample."
      : "As ptctl profile's totals, but that lists PLT entries and lazy binding by themselves.";
    return [make("p", `The function in all: ${figures.filter(Boolean).join(" · ")}`), make("p.faint", difference)];
  }

  goToMedian() {
    const { selected } = this.timeline;
    const median = selected && medianOf(totalsOf(this.trace, selected.lane.name[selected.index]).whole);
    if (median) this.timeline.reveal(median);
  }

  /**
   * @param {Slice} slice
   * @param {Slice[]} whole the function's calls whose start and end are both known
   */
  comparison(slice, whole) {
    const { trace } = this;
    const median = whole.length > 1 ? medianOf(whole) : undefined;
    const own = ownLengths(slice);
    const usual = median ? ownLengths(median) : new Map();
    const excess = (/** @type {number} */ name) => Math.abs((own.get(name) ?? 0) - (usual.get(name) ?? 0));
    const names = [...new Set([...own.keys(), ...usual.keys()])].sort((a, b) => excess(b) - excess(a));
    /** @type {(label: string, ...lengths: (number | undefined)[]) => HTMLElement} */
    const row = (label, ...lengths) =>
      make("tr", make("td.code", label), ...lengths.slice(0, median ? 2 : 1).map((length) =>
        make("td.number", length === undefined ? "–" : formatLength(trace, length))));

    const headings = make("tr", make("th", "Spent in"), make("th.number", "This call"));
    if (median)
      headings.append(make("th.number",
        makeLink(`Median of ${whole.length.toLocaleString("en-US")}`, () => this.go(() => this.goToMedian()))));
    return make("section", make("table", headings, row("all", lengthOf(slice), median && lengthOf(median)),
      ...names.slice(0, COMPARED_ROWS).map((name) => row(trace.names[name].text, own.get(name), usual.get(name)))));
  }

  /** @param {Slice} slice */
  source({ lane, index }) {
    const { files, lines, sampled } = this.trace;
    const explain = (/** @type {string} */ text) => make("section", make("p.faint", text));
    if (sampled) return explain("Samples do not show which lines a call ran.");

    // Lines count from 1, and a 0 says that the call began before they are known.
    const ran = lane.lines.filter((_, at) => at % 2 === 1 && lane.lines[at - 1] === index);
    const places = ran.filter(Boolean).map((line) => ({ file: lines[2 * line - 2], number: lines[2 * line - 1] }));
    if (places.length === 0)
      return explain("No lines: the function has no debug info, or this call is not among the thread's last. " +
        "Export with --until to have those of an earlier time.");

    const last = places[places.length - 1];
    const section = make("section");
    for (const file of new Set(places.map((place) => place.file))) {
      const numbers = new Set(places.filter((place) => place.file === file).map(({ number }) => number));
      section.append(...this.listing(files[file], numbers, file === last.file ? last.number : 0));
    }
    const start = ran.includes(0) ? "Only the end of this call is marked." : "Marked lines ran in this call.";
    section.append(make("p.faint", `${start} ▶ ran last.`));
    return section;
  }

  /**
   * @param {SourceFile} file
   * @param {Set<number>} ran
   * @param {number} last
   */
  listing(file, ran, last) {
    const shown = new Set(ran);
    for (const number of ran)
      for (let near = number - CONTEXT_LINES; near <= number + CONTEXT_LINES; near++)
        if (near in file.text) shown.add(near);

    const table = make("table.code.source");
    for (const number of [...shown].sort((a, b) => a - b)) {
      if (table.childElementCount > 0 && !shown.has(number - 1)) table.append(make("tr.faint", make("td.number", "⋮")));
      table.append(make(`tr${ran.has(number) ? ".ran" : ".faint"}${number === last ? ".last" : ""}`,
        make("td.number", `${number === last ? "▶ " : ""}${number}`), make("td", file.text[number] ?? "")));
    }
    const heading = make("h2.code", baseName(file.path));
    if (Object.keys(file.text).length > 0) return [heading, table];
    const numbers = [...ran].sort((a, b) => a - b).map((number) => `${number === last ? "▶" : ""}${number}`);
    return [heading, make("p.code.ran", `Lines ${numbers.join(" ")}`),
      make("p.faint", "To see their text, export with --with-source where the source files are.")];
  }
}
