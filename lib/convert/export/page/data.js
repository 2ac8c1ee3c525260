// Reads the blocks of JSON that html.c puts into the page.
"use strict";

/**
 * @typedef {{text: string, module: string, kind: number}} Name
 * @typedef {{pid: number, tid: number, name: string}} ThreadSummary
 * @typedef {{cause: string, details: string, otherTid: number}} Wait
 * @typedef {{path: string, text: Record<number, string>}} SourceFile
 *
 * The parts of "ptctl why --json" that the page uses.
 * @typedef {{function?: string, module?: string, address: string, source?: string, line?: number, count: number}} StackFrame
 * @typedef {{state: string, description?: string, at?: {function?: string}, stack?: StackFrame[]}} Activity
 * @typedef {{pid: number, tid: number, sameStackAs?: number} & Activity} ThreadState
 * @typedef {{function: string, durationNs: number, returned: boolean, calls: number, medianNs: number}} SlowCall
 * @typedef {{explanation?: string, thread?: ThreadState, otherThreads: ThreadState[], slowCall?: SlowCall}} Why
 *
 * @typedef {object} Summary
 * @property {string} title
 * @property {string} host
 * @property {string} target
 * @property {string} whyText
 * @property {Why} why
 * @property {boolean} crashed
 * @property {boolean} holdsEvent whether there is one, and the exported time does not end before it
 * @property {number} [zero] the event's place on the axis, which may lie outside it
 * @property {number} [since] likewise, if the export was limited
 * @property {number} [until]
 * @property {number} endUnixMs
 * @property {boolean} clocked whether the axis is nanoseconds rather than instructions
 * @property {boolean} sampled
 * @property {number} resolution of the clock
 * @property {number} length of the axis, which starts at 0
 * @property {number} minLength calls that are shorter were left out
 * @property {number} leftOut
 * @property {Name[]} names
 * @property {(string | null)[]} notes
 * @property {ThreadSummary[]} threads
 * @property {Wait[]} waits
 * @property {SourceFile[]} files
 * @property {number[]} lines for each: its file, its number
 *
 * @typedef {{lanes: Lane[], cpus: Lane[], calls: number, gaps: number, eventName: string, exportedLength: number}} Read
 * @typedef {Summary & Read} Trace
 * @typedef {{lane: Lane, index: number}} Slice
 */

const CALL = 0;
const GAP = 1;
const OFF_CPU = 2;
const ON_CPU = 3;

/** A slice's marks. The lowest bits choose its note. */
const NOTE_MASK = 0x0f;
const NO_START = 0x10;
const NO_END = 0x20;
const AT_EVENT = 0x40;

/** The slices of a thread or a CPU, in order of their start, with each caller before its callees. */
class Lane {
  /**
   * @param {string} label
   * @param {string} detail
   * @param {number} size
   */
  constructor(label, detail, size) {
    this.label = label;
    this.detail = detail;
    this.size = size;
    this.start = new Float64Array(size);
    this.end = new Float64Array(size);
    this.depth = new Uint32Array(size);
    this.name = new Uint32Array(size);
    /** Instructions or samples; off the CPU, the number of the wait, from 1. */
    this.count = new Float64Array(size);
    this.marks = new Uint8Array(size);
    /**
     * By the index of a wait, when its waker acted, if that was before its end.
     * @type {Map<number, number>}
     */
    this.wokenAt = new Map();
    /**
     * The indexes of the slices at each depth.
     * @type {number[][]}
     */
    this.rows = [];
    /**
     * Likewise, of those that the search found.
     * @type {number[][]}
     */
    this.found = [];
    /** @type {number[]} */
    this.gaps = [];
    /**
     * By depth, the calls in which the event happened.
     * @type {number[]}
     */
    this.atEvent = [];
    /** The innermost of those, or -1. A jump to nowhere is passed over, even if a signal handler ran on top of it. */
    this.eventIndex = -1;
    /**
     * Pairs of a slice and a source line that it ran.
     * @type {number[]}
     */
    this.lines = [];
    this.tid = 0;
    /**
     * Where the thread stood at the event.
     * @type {ThreadState | undefined}
     */
    this.state = undefined;
    this.open = false;
    /** Where the timeline has put it. */
    this.top = 0;
  }

  /**
   * The first place in a row whose slice ends at or after a time.
   * @param {number[]} row
   * @param {number} time
   * @param {number} low a place that is not past it
   */
  seek(row, time, low = 0) {
    let high = row.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.end[row[middle]] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /**
   * The innermost slice at a time, or else the outermost one that is nearest. Undefined in an empty lane.
   * @param {number} time
   * @returns {number | undefined}
   */
  indexAt(time) {
    for (const row of [...this.rows].reverse()) {
      const index = row[this.seek(row, time)];
      if (this.start[index] <= time) return index;
    }
    const row = this.rows[0] ?? [];
    return row[Math.min(this.seek(row, time), row.length - 1)];
  }

  /**
   * The first slice that is not inside this one.
   * @param {number} index
   */
  after(index) {
    let next = index + 1;
    while (next < this.size && this.depth[next] > this.depth[index]) next++;
    return next;
  }

  /** @param {number} index */
  addToRow(index) {
    while (this.rows.length <= this.depth[index]) this.rows.push([]);
    this.rows[this.depth[index]].push(index);
  }
}

/**
 * Takes a block out of the page, so that its text can be freed.
 * @param {Element} element
 */
function takeJson(element) {
  element.remove();
  return JSON.parse(element.textContent ?? "");
}

/**
 * @param {ThreadSummary} thread
 * @param {number[]} numbers for each slice: depth, name, start after the previous one's, length, count, marks.
 *   For a wait, the last is how long before its end it was woken.
 * @param {Name[]} names
 * @param {number[]} waitNames
 */
function readThread(thread, numbers, names, waitNames) {
  const lane = new Lane(thread.name, `thread ${thread.tid} of process ${thread.pid}`, numbers.length / 6);
  let start = 0;
  lane.tid = thread.tid;
  for (let index = 0, at = 0; index < lane.size; index++, at += 6) {
    start += numbers[at + 2];
    lane.depth[index] = numbers[at];
    lane.name[index] = numbers[at + 1];
    lane.start[index] = start;
    lane.end[index] = start + numbers[at + 3];
    lane.count[index] = numbers[at + 4];
    if (names[lane.name[index]].kind === OFF_CPU) {
      lane.name[index] = waitNames[lane.count[index] - 1] ?? lane.name[index];
      if (numbers[at + 5] > 0) lane.wokenAt.set(index, lane.end[index] - numbers[at + 5]);
    } else lane.marks[index] = numbers[at + 5];
    lane.addToRow(index);
    if (lane.marks[index] & AT_EVENT) lane.atEvent[lane.depth[index]] = index;
    if (lane.marks[index] & AT_EVENT && names[lane.name[index]].module) lane.eventIndex = index;
    if (names[lane.name[index]].kind === GAP) lane.gaps.push(index);
  }
  return lane;
}

/**
 * Adds a name for each cause to the summary's, so that waits are drawn, found and added up by their cause.
 * @param {Summary} summary
 * @returns {number[]} by wait
 */
function nameWaits({ names, waits }) {
  const byCause = new Map();
  for (const { cause } of waits)
    if (!byCause.has(cause)) byCause.set(cause, names.push({ text: `[${cause}]`, module: "", kind: OFF_CPU }) - 1);
  return waits.map(({ cause }) => byCause.get(cause));
}

/**
 * Adds a name for each thread to the summary's.
 * @param {number[]} numbers for each time slice, CPU by CPU: the CPU, the thread's id, start, length
 * @param {Summary} summary
 */
function readCpus(numbers, summary) {
  const nameByTid = new Map(summary.threads.map(({ tid, name }) => {
    const text = `${name} ${tid}`;
    return [tid, summary.names.push({ text, module: "", kind: ON_CPU }) - 1];
  }));
  const lanes = [];
  for (let at = 0; at < numbers.length; ) {
    let size = 1;
    while (numbers[at + 4 * size] === numbers[at]) size++;
    const lane = new Lane(`CPU ${numbers[at]}`, "", size);
    for (let index = 0; index < size; index++, at += 4) {
      lane.name[index] = nameByTid.get(numbers[at + 1]) ?? 0;
      lane.start[index] = numbers[at + 2];
      lane.end[index] = numbers[at + 2] + numbers[at + 3];
      lane.addToRow(index);
    }
    lanes.push(lane);
  }
  return lanes;
}

/**
 * The event's thread comes first, and then the busiest.
 * @returns {Trace}
 */
function readTrace() {
  /** @type {Summary} */
  const summary = takeJson(document.querySelectorAll("script#summary")[0]);
  const slices = document.querySelectorAll("script.slices");
  const lines = document.querySelectorAll("script.lines");
  const { thread: first, otherThreads } = summary.why;
  const states = new Map([...otherThreads, ...(first ? [first] : [])].map((each) => [`${each.pid} ${each.tid}`, each]));
  const waitNames = nameWaits(summary);
  const lanes = summary.threads
    .map((thread, at) =>
      Object.assign(readThread(thread, takeJson(slices[at]), summary.names, waitNames), {
        lines: takeJson(lines[at]),
        state: states.get(`${thread.pid} ${thread.tid}`),
      }))
    .filter((lane) => lane.size > 0 || lane.state?.stack?.length)
    .sort((a, b) => Number(b.state === first) - Number(a.state === first) || b.size - a.size);
  const cpus = readCpus(takeJson(document.querySelectorAll("script.cpus")[0]), summary);
  const eventName = !summary.holdsEvent ? "end" : summary.crashed ? "crash" : "event";

  let calls = 0;
  let gaps = 0;
  for (const lane of lanes) {
    for (let index = 0; index < lane.size; index++)
      calls += Number(summary.names[lane.name[index]].kind === CALL);
    gaps += lane.gaps.length;
  }
  // The event gets some room, so that its line is not lost at the edge.
  const length = Math.max(summary.length * (summary.holdsEvent ? 1.02 : 1), 1);
  return { ...summary, length, exportedLength: summary.length, lanes, cpus, calls, gaps, eventName };
}
