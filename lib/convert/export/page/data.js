// Reads the blocks of JSON that export-html.c puts into the page.
"use strict";

/**
 * @typedef {{text: string, module: string, kind: number}} Name
 * @typedef {{pid: number, tid: number, name: string}} ThreadSummary
 *
 * @typedef {object} Summary
 * @property {string} title
 * @property {string} host
 * @property {string} target
 * @property {string} why
 * @property {boolean} crashed
 * @property {number} endUnixMs
 * @property {number} triggerTid
 * @property {boolean} clocked whether the axis is nanoseconds rather than instructions
 * @property {boolean} sampled
 * @property {number} resolution of the clock
 * @property {number} length of the axis, which starts at 0
 * @property {number} minLength calls that are shorter were left out
 * @property {number} leftOut
 * @property {Name[]} names
 * @property {(string | null)[]} notes
 * @property {ThreadSummary[]} threads
 *
 * @typedef {Summary & {lanes: Lane[], cpus: Lane[], calls: number, gaps: number}} Trace
 * @typedef {{lane: Lane, index: number}} Slice
 */

const CALL = 0;
const GAP = 1;
const OFF_CPU = 2;
const ON_CPU = 3;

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
    /** Instructions or samples. */
    this.count = new Float64Array(size);
    this.note = new Uint8Array(size);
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
    this.crashed = false;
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

  lastTime() {
    return this.end[this.rows[0][this.rows[0].length - 1]];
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
 * @param {number[]} numbers for each slice: depth, name, start after the previous one's, length, count, note
 * @param {Name[]} names
 */
function readThread(thread, numbers, names) {
  const lane = new Lane(thread.name, `thread ${thread.tid} of process ${thread.pid}`, numbers.length / 6);
  let start = 0;
  for (let index = 0, at = 0; index < lane.size; index++, at += 6) {
    start += numbers[at + 2];
    lane.depth[index] = numbers[at];
    lane.name[index] = numbers[at + 1];
    lane.start[index] = start;
    lane.end[index] = start + numbers[at + 3];
    lane.count[index] = numbers[at + 4];
    lane.note[index] = numbers[at + 5];
    lane.addToRow(index);
    if (names[lane.name[index]].kind === GAP) lane.gaps.push(index);
  }
  return lane;
}

/**
 * Adds a name for each thread to the summary's.
 * @param {number[]} numbers for each stay, CPU by CPU: the CPU, the thread's id, start, length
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
 * The thread that set the snapshot off comes first, and then the busiest.
 * @returns {Trace}
 */
function readTrace() {
  /** @type {Summary} */
  const summary = takeJson(document.querySelectorAll("script#summary")[0]);
  const blocks = document.querySelectorAll("script.slices");
  const all = summary.threads.map((thread, at) => readThread(thread, takeJson(blocks[at]), summary.names));
  const first = all[summary.threads.findIndex(({ tid }) => tid === summary.triggerTid)];
  if (first) first.crashed = summary.crashed;
  const lanes = all
    .filter((lane) => lane.size > 0)
    .sort((a, b) => Number(b === first) - Number(a === first) || b.size - a.size);
  const cpus = readCpus(takeJson(document.querySelectorAll("script.stays")[0]), summary);

  let calls = 0;
  let gaps = 0;
  for (const lane of lanes) {
    for (let index = 0; index < lane.size; index++) calls += Number(summary.names[lane.name[index]].kind === CALL);
    gaps += lane.gaps.length;
  }
  return { ...summary, length: Math.max(summary.length, 1), lanes, cpus, calls, gaps };
}
