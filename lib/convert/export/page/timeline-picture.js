// Draws one frame of the timeline. Its cost follows the pixels, not the calls.
"use strict";

const STAND_IN_WIDTH = 260;
/** Or a long call just before would seem to reach the event. */
const MIN_EVENT_WIDTH = 8;

class TimelinePicture {
  /** @param {Timeline} view */
  constructor(view) {
    this.view = view;
    this.trace = view.trace;
    this.painter = view.painter;
    // Read once: asking the browser for each of thousands of lanes is slow.
    this.scrollTop = view.scroller.scrollTop;
    this.eventX = Math.round(view.xOf(view.eventTime()));
    this.eventColour = this.trace.crashed ? this.painter.theme.alert : this.painter.theme.accent;
  }

  /**
   * Calls back for each wide slice in view, and for each run of narrow ones that look the same.
   * @param {Lane} lane
   * @param {number[]} row
   * @param {(left: number, right: number, name: number, wide: boolean) => void} draw
   */
  visit(lane, row, draw) {
    const { plainFills, width } = this.painter;
    const run = { left: 0, right: -Infinity, name: -1 };
    const endRun = () => run.name >= 0 && draw(run.left, run.right, run.name, false);

    for (let at = lane.seek(row, this.view.from); at < row.length; at++) {
      const index = row[at];
      const name = lane.name[index];
      const left = this.view.xOf(lane.start[index]);
      const right = this.view.xOf(lane.end[index]);
      if (left > width) break;
      if (right - left >= NARROW) {
        draw(left, right, name, true);
        continue;
      }
      const pixel = Math.min(Math.floor(left), width - 1);
      if (pixel > run.right || plainFills[name] !== plainFills[run.name]) {
        endRun();
        run.left = pixel;
        run.name = name;
      }
      run.right = Math.max(Math.round(right), pixel + 1);
      at = lane.seek(row, this.view.timeAt(run.right + 0.5), at + 1) - 1;
    }
    endRun();
  }

  /**
   * @param {Lane} lane
   * @param {number[]} row
   * @param {number} y
   * @param {string} [fill] for every slice
   */
  drawRow(lane, row, y, fill) {
    const { painter } = this;
    this.visit(lane, row, (left, right, name, wide) => {
      if (wide) painter.box(left, right, y, this.trace.names[name], fill ?? painter.fills[name]);
      else painter.rectangle(left, y, right - left, ROW_HEIGHT - 1, fill ?? painter.plainFills[name]);
    });
  }

  /**
   * @param {number} y
   * @param {boolean} open
   * @param {string} label
   * @returns {number} where more text may go
   */
  drawHeading(y, open, label) {
    const { painter } = this;
    const middle = y + HEADING_HEIGHT / 2 + 1;
    painter.rectangle(0, y, painter.width, HEADING_HEIGHT, painter.theme.panel);
    painter.rectangle(0, y, painter.width, 1, painter.theme.line);
    painter.text(open ? "▾" : "▸", 12, middle, painter.theme.faint, "normal");
    return painter.text(label, 28, middle, painter.theme.text, "bold") + 10;
  }

  /** @param {Lane} lane */
  drawThreadHeading(lane) {
    const { painter, trace, view } = this;
    const y = view.headingY(lane, this.scrollTop);
    const middle = y + HEADING_HEIGHT / 2 + 1;
    const gaps = lane.gaps.length > 0 ? ` · ${formatCount(lane.gaps.length, "gap")}` : "";
    const x = painter.text(lane.detail + gaps, this.drawHeading(y, lane.open, lane.label), middle, painter.theme.faint, "normal");
    if (lane.state)
      painter.text(`at the ${trace.eventName}: ${describeState(lane.state)}`, x + 14, middle, painter.theme.text, "normal");
    if (lane === view.current) painter.rectangle(0, y + 1, 4, HEADING_HEIGHT - 1, painter.theme.accent);
  }

  /**
   * These boxes have no width in time: the stack is known for one moment only.
   * @param {Lane} lane
   * @param {number} top
   */
  drawStandIn(lane, top) {
    const { painter } = this;
    const right = Math.min(Math.max(this.eventX, STAND_IN_WIDTH), painter.width);
    const frames = [...this.view.standInStack(lane)].reverse();
    frames.slice(0, this.view.shownRows(lane) - lane.rows.length).forEach((frame, depth) => {
      const name = { text: formatFrame(frame), module: "", kind: OFF_CPU };
      const y = top + (lane.rows.length + depth) * ROW_HEIGHT;
      painter.box(right - STAND_IN_WIDTH, right, y, name, painter.theme.idle);
    });
    if (frames.length > 0 && lane.size === 0)
      painter.text("The history has nothing of this thread.", 28, top + ROW_HEIGHT / 2, painter.theme.faint, "normal");
  }

  /**
   * A coloured edge sets the calls in which the event happened off from those that had returned.
   * @param {Lane} lane
   * @param {number} depth
   * @param {number} y
   */
  markEventCall(lane, depth, y) {
    const index = lane.atEvent[depth];
    if (index === undefined) return;
    const { painter } = this;
    const left = Math.max(this.view.xOf(lane.start[index]), -MIN_EVENT_WIDTH);
    const right = Math.min(this.view.xOf(lane.end[index]), painter.width + MIN_EVENT_WIDTH);
    // The kernel dates the event a little after the last instruction.
    if (lane.marks[index] & NO_END && this.eventX > right)
      painter.faded(0.35, () =>
        painter.rectangle(right, y, this.eventX - right, ROW_HEIGHT - 1, painter.fills[lane.name[index]]));
    if (right - left >= MIN_EVENT_WIDTH) painter.rectangle(left, y + ROW_HEIGHT - 3, right - left, 2, this.eventColour);
    else if (right > 0 && left < painter.width)
      painter.rectangle(right - MIN_EVENT_WIDTH, y, MIN_EVENT_WIDTH, ROW_HEIGHT - 1, this.eventColour);
  }

  /** @param {Lane} lane */
  drawThread(lane) {
    const { painter, view } = this;
    const top = lane.top - this.scrollTop;
    const height = view.shownRows(lane) * ROW_HEIGHT;
    if (top + height < 0 || top - HEADING_HEIGHT > painter.height) return;

    const last = Math.min(view.shownRows(lane), lane.rows.length, Math.ceil((painter.height - top) / ROW_HEIGHT));
    for (let depth = Math.max(0, Math.floor(-top / ROW_HEIGHT)); depth < last; depth++) {
      const y = top + depth * ROW_HEIGHT;
      this.drawRow(lane, lane.rows[depth], y, view.matches ? painter.theme.idle : undefined);
      if (view.matches) this.drawRow(lane, lane.found[depth], y, painter.theme.match);
      this.markEventCall(lane, depth, y);
    }
    // However short a gap is, it must not be missed.
    this.visit(lane, lane.gaps, (left, right, _name, wide) => {
      const x = Math.max(left, -2);
      const width = Math.min(right, painter.width + 2) - x;
      painter.faded(0.15, () => painter.rectangle(x, top, width, height, painter.theme.alert));
      painter.rectangle(x - Number(!wide), top, 2, height, painter.theme.alert);
    });
    this.drawStandIn(lane, top);
    if (view.selected?.lane === lane) this.drawSelection(view.selected);
    this.drawThreadHeading(lane);
  }

  /** @param {Slice} slice */
  drawSelection(slice) {
    const { lane, index } = slice;
    const { view } = this;
    if (lane.depth[index] < view.shownRows(lane))
      this.painter.outline(view.xOf(lane.start[index]), view.xOf(lane.end[index]), view.yOf(slice));
  }

  /** From the thread that ended the selected wait. */
  drawArrow() {
    const { painter, view } = this;
    const { selected } = view;
    const waker = wakerOf(this.trace, selected);
    if (!selected || !waker) return;
    const { lane, time } = waker;
    const index = lane.indexAt(time);
    const depth = index !== undefined && lane.open ? lane.depth[index] : 0;
    const y = lane.top - this.scrollTop + (depth + 0.5) * ROW_HEIGHT;
    painter.arrow(view.xOf(time), y, view.xOf(selected.lane.end[selected.index]), view.yOf(selected) + ROW_HEIGHT / 2);
  }

  drawCpus() {
    const { painter, scrollTop, view } = this;
    if (this.trace.cpus.length > 0) this.drawHeading(RULER_HEIGHT - scrollTop, view.cpusOpen, "CPUs");
    for (const lane of view.shownCpus()) {
      const y = lane.top - scrollTop;
      if (y < 0 || y > painter.height) continue;
      const width = (lane.label.length + 2) * painter.characterWidth;
      painter.margin = width;
      this.drawRow(lane, lane.rows[0], y);
      painter.margin = 0;
      painter.rectangle(0, y, width, ROW_HEIGHT - 1, painter.theme.panel);
      painter.text(lane.label, painter.characterWidth, y + ROW_HEIGHT / 2, painter.theme.faint);
      if (view.selected?.lane === lane) this.drawSelection(view.selected);
    }
  }

  /** Round times, about 120 pixels apart. */
  ticks() {
    const { from, span } = this.view;
    const zero = this.trace.zero ?? 0;
    const least = Math.max((span * 120) / this.painter.width, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
    const first = zero + Math.ceil((from - zero) / step) * step;
    // Counted, since far along a long axis a step can be too small to change a number.
    return Array.from({ length: Math.floor(span / step) + 1 }, (_, index) => {
      const time = first + index * step;
      return { x: Math.round(this.view.xOf(time)), label: formatTime(this.trace, time, step) };
    });
  }

  /** Across all lanes, but without a clock the other threads have axes of their own. */
  drawEvent() {
    const { painter, trace, view } = this;
    const { theme } = painter;
    const lane = trace.lanes[0];
    if (!trace.holdsEvent || !lane || this.eventX > painter.width + 1) return;
    const colour = this.eventColour;
    const bottom = trace.clocked ? painter.height : lane.top - this.scrollTop + view.shownRows(lane) * ROW_HEIGHT;
    const x = Math.min(this.eventX, painter.width - 1);
    const after = Math.max(x, 0);
    const width = (trace.eventName.length + 2) * painter.characterWidth;
    const left = x < width ? x : x - width;

    painter.faded(0.1, () => painter.rectangle(after, RULER_HEIGHT, painter.width - after, bottom - RULER_HEIGHT, colour));
    painter.rectangle(x - 1, 6, 2, Math.max(bottom - 6, 0), colour);
    painter.rectangle(left, 6, width, ROW_HEIGHT, colour);
    painter.text(trace.eventName, left + painter.characterWidth, 6 + ROW_HEIGHT / 2 + 1, theme.page);
  }

  draw() {
    const { painter, trace, view } = this;
    const { theme, width } = painter;
    const ticks = this.ticks();

    painter.faded(0.5, () => ticks.forEach(({ x }) => painter.rectangle(x, 0, 1, painter.height, theme.line)));
    this.drawCpus();
    for (const lane of trace.lanes) this.drawThread(lane);
    this.drawArrow();

    painter.rectangle(0, 0, width, RULER_HEIGHT, theme.page);
    for (const { x, label } of ticks) {
      painter.rectangle(x, 8, 1, RULER_HEIGHT - 8, theme.line);
      painter.text(label, x + 5, 16, theme.faint);
    }
    this.drawEvent();
    // The bar along the top shows which part of the whole is in view.
    const part = Math.max((view.span / trace.length) * width, 4);
    painter.rectangle(0, 0, width, 3, theme.idle);
    painter.rectangle(Math.min((view.from / trace.length) * width, width - part), 0, part, 3, theme.accent);
  }
}
