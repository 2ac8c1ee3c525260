// The calls in the timeline's view, added up by stack. Callees hang below their callers.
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
   * @param {Trace} trace
   * @param {Painter} painter
   * @param {HTMLElement} scroller
   * @param {{from: number, span: number}} view
   * @param {boolean} countIdle whether gaps and time off the CPU have weight
   */
  constructor(trace, painter, scroller, { from, span }, countIdle) {
    this.trace = trace;
    this.painter = painter;
    this.scroller = scroller;
    const part = span < trace.length ? `the ${formatLength(trace, span)} that the timeline shows` : "the whole trace";
    this.root = new Frame(null, { text: `All threads, over ${part}`, module: "", kind: OFF_CPU }, -1);
    for (const lane of trace.lanes) this.addLane(lane, from, from + span, countIdle);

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
   * Threads of one name, as a pool's are, are added together.
   * @param {Lane} lane
   * @param {number} from
   * @param {number} until
   * @param {boolean} countIdle
   */
  addLane(lane, from, until, countIdle) {
    const stack = [this.root, this.root.child({ text: lane.label, module: "", kind: ON_CPU }, -1)];
    for (let index = 0; index < lane.size && lane.start[index] <= until; index++) {
      if (lane.end[index] < from) continue;
      const weight = Math.min(lane.end[index], until) - Math.max(lane.start[index], from);
      const name = this.trace.names[lane.name[index]];
      const depth = lane.depth[index] + 2;

      if (name.kind !== CALL && !countIdle) {
        if (depth > 2) for (let above = 0; above < depth; above++) stack[above].weight -= weight;
        continue;
      }
      if (depth === 2) for (let above = 0; above < depth; above++) stack[above].weight += weight;
      stack[depth] = stack[depth - 1].child(name, lane.name[index]);
      stack[depth].weight += weight;
      stack[depth].calls++;
    }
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

  /**
   * @param {boolean[] | null} matches by name
   * @returns {string} what was found
   */
  search(matches) {
    this.matches = matches;
    if (!matches) return "";
    const weight = this.outermost(matches).reduce((sum, frame) => sum + frame.weight, 0);
    return `${formatShare(weight, this.root.weight)} found`;
  }

  /**
   * @param {boolean[]} matches
   * @param {number} step 1 or -1
   */
  findNext(matches, step) {
    const found = this.outermost(matches);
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

  /**
   * @param {Frame | null} frame
   * @returns {Description | null}
   */
  describe(frame) {
    if (!frame) return null;
    let own = frame.weight;
    for (const child of frame.children.values()) own -= child.weight;
    const isCall = frame.name.kind === CALL;
    const lines = [
      `${formatLength(this.trace, frame.weight)}, ${formatShare(frame.weight, this.root.weight)} of all`,
      isCall ? `${formatLength(this.trace, Math.max(own, 0))} in itself` : "",
      isCall && !this.trace.sampled ? formatCount(frame.calls, "call") : "",
      frame.name.module && `in ${frame.name.module}`,
    ];
    return { title: frame.name.text, lines: lines.filter(Boolean) };
  }

  draw() {
    const { painter, matches, selected } = this;
    for (const row of this.rows) {
      const y = this.yOf(row[0]);
      if (y < -ROW_HEIGHT || y > painter.height) continue;
      for (const frame of row) {
        const left = this.xOf(frame.offset);
        const right = this.xOf(frame.offset + frame.weight);
        if (!(right - left >= 0.5) || right < 0.5 || left > painter.width - 0.5) continue;
        const fill = matches?.[frame.id] ? painter.theme.match : painter.fills[frame.id] ?? painter.theme.idle;
        const alpha = matches && !matches[frame.id] ? 0.4 : 1;
        painter.faded(alpha, () => painter.box(left, right, y, frame.name, fill));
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
