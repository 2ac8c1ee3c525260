// The selected call, or the calls in the timeline's view, added up by stack. Callees hang below their callers.
"use strict";

/** One stack, with all the calls that had it. */
class Frame {
  /**
   * @param {Frame | null} parent
   * @param {Name} name
   * @param {number} id of the name in the trace; -1 for a thread or the whole
   */
  constructor(parent, name, id) {
    this.parent = parent;
    this.name = name;
    this.id = id;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.weight = 0;
    this.calls = 0;
    /** The weight to its left. */
    this.offset = 0;
    /** @type {Map<number | string, Frame>} */
    this.children = new Map();
  }

  /**
   * @param {Name} name
   * @param {number} id
   */
  child(name, id) {
    const key = id < 0 ? name.text : id;
    let child = this.children.get(key);
    if (!child) this.children.set(key, (child = new Frame(this, name, id)));
    return child;
  }
}

class FlameGraph {
  /**
   * @param {Timeline} timeline
   * @param {boolean} countIdle whether time off the CPU has weight
   */
  constructor(timeline, countIdle) {
    const { trace, selected, from, span } = timeline;
    this.trace = trace;
    this.painter = timeline.painter;
    this.scroller = timeline.scroller;
    this.countIdle = countIdle;
    this.ofCall = selected !== null && trace.names[selected.lane.name[selected.index]].kind === CALL;

    const part = span < trace.length ? `the ${formatLength(trace, span)} that the timeline shows` : "the whole trace";
    const text = this.ofCall ? "The selected call alone; Esc for all threads" : `All threads, over ${part}`;
    this.root = new Frame(null, { text, module: "", kind: OFF_CPU }, -1);
    if (selected && this.ofCall)
      this.addSlices(selected.lane, selected.index, selected.lane.after(selected.index), 0, Infinity);
    else for (const lane of trace.lanes) this.addSlices(lane, 0, lane.size, from, from + span);

    /**
     * The frames at each depth, heaviest first under each parent.
     * @type {Frame[][]}
     */
    this.rows = [];
    for (let row = [this.root]; row.length > 0; row = row.flatMap(placeChildren)) this.rows.push(row);
    this.height = this.rows.length * ROW_HEIGHT + 2 * LANE_MARGIN;
    /**
     * It and its callers fill the width.
     * @type {Frame | null}
     */
    this.selected = null;
    /** @type {boolean[] | null} */
    this.matches = null;
  }

  /**
   * Threads of one name, as a pool's are, are added together. As in "ptctl profile", a call that began earlier
   * is not counted as one, and time outside all calls has no weight.
   * @param {Lane} lane
   * @param {number} first
   * @param {number} end
   * @param {number} from
   * @param {number} until
   */
  addSlices(lane, first, end, from, until) {
    const stack = [this.root, this.root.child({ text: lane.label, module: "", kind: ON_CPU }, -1)];
    for (let index = first; index < end && lane.start[index] <= until; index++) {
      if (lane.end[index] < from) continue;
      const weight = Math.min(lane.end[index], until) - Math.max(lane.start[index], from);
      const name = this.trace.names[lane.name[index]];
      const depth = lane.depth[index] - (this.ofCall ? lane.depth[first] : 0) + 2;

      if (name.kind !== CALL && depth === 2) continue;
      if (name.kind === OFF_CPU && !this.countIdle) {
        for (let above = 0; above < depth; above++) stack[above].weight -= weight;
        continue;
      }
      if (depth === 2) for (let above = 0; above < depth; above++) stack[above].weight += weight;
      stack[depth] = stack[depth - 1].child(name, lane.name[index]);
      stack[depth].weight += weight;
      stack[depth].calls += Number(!(lane.marks[index] & NO_START));
    }
  }

  /** Why there is nothing to draw, or "". */
  whyEmpty() {
    if (this.root.weight > 0) return "";
    if (!this.countIdle) return "Nothing ran on a CPU in this time. Count time off CPU to see the waits.";
    return this.ofCall
      ? "The selected call is shorter than the clock can tell. Press Esc for all threads."
      : "No call lies in the time that the timeline shows. Go back to it with T, and zoom out.";
  }

  /** @param {number} offset */
  xOf(offset) {
    const focus = this.selected ?? this.root;
    return ((offset - focus.offset) / focus.weight) * this.painter.width;
  }

  /** @param {Frame} frame */
  yOf(frame) {
    return LANE_MARGIN + frame.depth * ROW_HEIGHT - this.scroller.scrollTop;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  frameAt(x, y) {
    const row = this.rows[Math.floor((y + this.scroller.scrollTop - LANE_MARGIN) / ROW_HEIGHT)] ?? [];
    return row.find(({ offset, weight }) => this.xOf(offset) <= x && x < this.xOf(offset + weight)) ?? null;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  click(x, y) {
    this.selected = this.frameAt(x, y);
  }

  /**
   * Moves the selection along its row, or to its caller or heaviest callee.
   * @param {number} across
   * @param {number} down
   */
  walk(across, down) {
    const frame = this.selected ?? this.root;
    const row = this.rows[frame.depth + down] ?? [];
    if (down < 0) this.selected = frame.parent;
    else if (down > 0) this.selected = row.find(({ parent }) => parent === frame) ?? frame;
    else this.selected = row[row.indexOf(frame) + across] ?? frame;
  }

  /** How far to scroll to have the selection in view. */
  scrollToSelection() {
    const y = this.yOf(this.selected ?? this.root);
    return y < 0 || y + ROW_HEIGHT > this.painter.height ? y - this.painter.height / 2 : 0;
  }

  /**
   * The matching frames that are under no other, heaviest first.
   * @param {boolean[]} matches
   */
  outermost(matches) {
    const found = [];
    for (const pending = [this.root]; pending.length > 0; ) {
      const frame = /** @type {Frame} */ (pending.pop());
      if (frame.weight <= 0) continue;
      if (matches[frame.id]) found.push(frame);
      else for (const child of frame.children.values()) pending.push(child);
    }
    return found.sort((a, b) => b.weight - a.weight);
  }

  /** @param {boolean[] | null} matches by name */
  search(matches) {
    this.matches = matches;
  }

  /** What the search found, and which of that is selected. */
  describeMatches() {
    if (!this.matches) return "";
    const found = this.outermost(this.matches);
    const share = formatShare(found.reduce((sum, frame) => sum + frame.weight, 0), this.root.weight);
    const place = this.selected ? found.indexOf(this.selected) + 1 : 0;
    return `${place > 0 ? `${place} of ` : ""}${formatCount(found.length, "stack")}, ${share}`;
  }

  /** @param {number} step 1 or -1 */
  findNext(step) {
    const found = this.outermost(this.matches ?? []);
    const at = this.selected ? found.indexOf(this.selected) : -1;
    this.selected = found[at < 0 ? 0 : (at + step + found.length) % found.length] ?? this.selected;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describeAt(x, y) {
    return this.describe(this.frameAt(x, y));
  }

  describeSelection() {
    return this.describe(this.selected);
  }

  /**
   * @param {Frame | null} frame
   * @returns {Description | null}
   */
  describe(frame) {
    if (!frame) return null;
    let own = frame.weight;
    for (const child of frame.children.values()) if (child.name.kind === CALL) own -= child.weight;
    const isCall = frame.name.kind === CALL;
    const lines = [
      `${formatLength(this.trace, frame.weight)}, ${formatShare(frame.weight, this.root.weight)} of all`,
      this.countIdle ? "" : "on CPU only",
      isCall ? `${formatLength(this.trace, Math.max(own, 0))} in itself` : "",
      isCall && !this.trace.sampled ? formatCount(frame.calls, "call") : "",
      frame.name.module && `in ${frame.name.module}`,
    ];
    return { title: frame.name.text, lines: lines.filter(Boolean) };
  }

  draw() {
    const { painter, matches, selected } = this;
    painter.text(this.whyEmpty(), 14, 30, painter.theme.text, "normal");
    for (const row of this.rows) {
      const y = this.yOf(row[0]);
      if (y < -ROW_HEIGHT || y > painter.height) continue;
      for (const frame of row) {
        const left = this.xOf(frame.offset);
        const right = this.xOf(frame.offset + frame.weight);
        if (!(right - left >= 0.5) || right < 0.5 || left > painter.width - 0.5) continue;
        const fill = matches ? matches[frame.id] && painter.theme.match : painter.fills[frame.id];
        painter.box(left, right, y, frame.name, fill || painter.theme.idle);
      }
    }
    if (selected) painter.outline(1, painter.width, this.yOf(selected));
  }
}

/**
 * Gives a frame's children their offsets, and returns those that have weight.
 * @param {Frame} frame
 */
function placeChildren(frame) {
  const children = [...frame.children.values()].filter(({ weight }) => weight > 0);
  let { offset } = frame;
  for (const child of children.sort((a, b) => b.weight - a.weight)) {
    child.offset = offset;
    offset += child.weight;
  }
  return children;
}
