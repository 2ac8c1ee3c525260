// What there is to say of one call, and of all calls of its function.
"use strict";

/** @param {ThreadState} state */
function describeState(state) {
  const name = state.at?.function ?? state.stack?.find(({ module }) => module)?.function;
  return state.description ?? (name ? `${state.state} in ${name}` : state.state);
}

/**
 * Whether a call was over at the event, in words.
 * @param {Trace} trace
 * @param {Slice} slice
 */
function describeFate(trace, { lane, index }) {
  const marks = lane.marks[index];
  const { eventName, zero } = trace;
  const placed = trace.holdsEvent && zero !== undefined;
  if (marks & AT_EVENT) return `under way at the ${eventName}`;
  if (placed && lane.start[index] > zero) return `began after the ${eventName}`;
  if (placed && lane.end[index] >= zero && lane !== trace.lanes[0]) return `under way at the ${eventName}`;
  if (marks & NO_END || trace.sampled) return "";
  return placed && lane.end[index] <= zero
    ? `finished ${formatLength(trace, zero - lane.end[index])} before the ${eventName}`
    : "finished";
}

/**
 * @param {Trace} trace
 * @param {Slice} slice
 * @returns {Wait | undefined}
 */
function waitOf(trace, { lane, index }) {
  return trace.names[lane.name[index]].kind === OFF_CPU ? trace.waits[lane.count[index] - 1] : undefined;
}

/**
 * The thread that ended a wait, and when; or the one that holds the lock which it still waits for.
 * @param {Trace} trace
 * @param {Slice | null} slice
 */
function wakerOf(trace, slice) {
  const otherTid = slice && waitOf(trace, slice)?.otherTid;
  const lane = otherTid ? trace.lanes.find(({ tid }) => tid === otherTid) : undefined;
  return slice && lane && { lane, time: slice.lane.wokenAt.get(slice.index) ?? slice.lane.end[slice.index] };
}

/**
 * @param {Trace} trace
 * @param {number} name
 */
function isSlowFunction({ names, why: { slowCall } }, name) {
  const { text } = names[name];
  return text === slowCall?.function || text.includes(`${slowCall?.function}(`);
}

/**
 * The call that set off a slow trigger: of its function's, the one that covers most of the time that it took.
 * A sampled stack lacks a function that has made a tail call, so then the longest that began within it stands in.
 * @param {Trace} trace
 * @returns {Slice | undefined}
 */
function findSlowCall(trace) {
  const { holdsEvent, lanes: [lane], names, why: { slowCall }, zero } = trace;
  if (!slowCall || !holdsEvent || !lane || zero === undefined) return undefined;
  const start = zero - slowCall.durationNs;
  const named = names.map((_, name) => isSlowFunction(trace, name));
  return coveringMost(lane, start, zero, (index) => named[lane.name[index]])
    ?? coveringMost(lane, start, zero, (index) => lane.start[index] >= start);
}

/**
 * @param {Lane} lane
 * @param {number} start
 * @param {number} end
 * @param {(index: number) => boolean} counts
 * @returns {Slice | undefined}
 */
function coveringMost(lane, start, end, counts) {
  let found;
  for (let index = 0, most = 0; index < lane.size; index++) {
    const covered = Math.min(lane.end[index], end) - Math.max(lane.start[index], start);
    if (!counts(index) || covered <= most) continue;
    most = covered;
    found = { lane, index };
  }
  return found;
}

/**
 * @param {Trace} trace
 * @param {Slice | null} slice
 * @returns {Description | null}
 */
function describeSlice(trace, slice) {
  if (!slice) return null;
  const { lane, index } = slice;
  const name = trace.names[lane.name[index]];
  const isCall = name.kind === CALL;
  const step = Math.max(trace.resolution / 10, 1);
  const lines = [
    isCall ? describeFate(trace, slice) : waitOf(trace, slice)?.details ?? "",
    `${formatLength(trace, lane.end[index] - lane.start[index])}, from ${formatTime(trace, lane.start[index], step)}`,
    isCall && trace.clocked ? formatCount(lane.count[index], trace.sampled ? "sample" : "instruction") : "",
    name.module && `in ${name.module}`,
    name.kind === GAP ? "what ran here is not in the trace" : trace.notes[lane.marks[index] & NOTE_MASK] ?? "",
  ];
  return { title: name.text, lines: lines.filter(Boolean) };
}

/**
 * All calls of a function, added up as "ptctl profile" does: one that began earlier is not counted as a call,
 * and what a recursion ran counts once. Samples do not tell one call from the next, so they give no whole ones.
 * @param {Trace} trace
 * @param {number} name
 */
function totalsOf(trace, name) {
  const totals = { calls: 0, length: 0, count: 0, offCpu: 0, whole: /** @type {Slice[]} */ ([]) };
  for (const lane of trace.lanes) {
    for (let index = 0, inside = 0; index < lane.size; index++) {
      const length = lane.end[index] - lane.start[index];
      if (index < inside && trace.names[lane.name[index]].kind === OFF_CPU) totals.offCpu += length;
      if (lane.name[index] !== name) continue;
      totals.calls += Number(!(lane.marks[index] & NO_START));
      if (!trace.sampled && !(lane.marks[index] & (NO_START | NO_END))) totals.whole.push({ lane, index });
      if (index < inside) continue;
      inside = lane.after(index);
      totals.length += length;
      totals.count += lane.count[index];
    }
  }
  return totals;
}

/** @param {Slice} slice */
function lengthOf({ lane, index }) {
  return lane.end[index] - lane.start[index];
}

/**
 * @param {Slice[]} calls
 * @returns {Slice | undefined}
 */
function medianOf(calls) {
  const lengths = Float64Array.from(calls, lengthOf).sort();
  return calls.find((call) => lengthOf(call) === lengths[(lengths.length - 1) >> 1]);
}

/**
 * How much of a call went to each function itself, and to each kind of wait.
 * @param {Slice} slice
 * @returns {Map<number, number>} by name
 */
function ownLengths({ lane, index }) {
  const lengths = new Map();
  /** @type {number[]} */
  const names = [];
  for (let at = index, end = lane.after(index); at < end; at++) {
    const length = lane.end[at] - lane.start[at];
    const depth = lane.depth[at] - lane.depth[index];
    names[depth] = lane.name[at];
    lengths.set(names[depth], (lengths.get(names[depth]) ?? 0) + length);
    if (depth > 0) lengths.set(names[depth - 1], lengths.get(names[depth - 1]) - length);
  }
  return lengths;
}
