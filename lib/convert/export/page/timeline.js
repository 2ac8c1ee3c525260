// Time from left to right, and a lane for each CPU and thread. A frame's cost follows the pixels, not the calls.
"use strict";

const RULER_HEIGHT = 26;
const HEADING_HEIGHT = 24;
const LANE_MARGIN = 8;
/** Slices narrower than this many pixels are drawn together. */
const NARROW = 2;
const MIN_SPAN = 10;

class Timeline {
  /**
   * @param {Trace} trace
   * @param {Painter} painter
   * @param {HTMLElement} scroller
   */
  constructor(trace, painter, scroller) {
    this.trace = trace;
    this.painter = painter;
    this.scroller = scroller;
    this.from = 0;
    this.span = trace.length;
    /** @type {Slice | null} */
    this.selected = null;
    this.searching = false;
    this.cpusOpen = trace.cpus.length <= 8;

    let rows = 0;
    for (const lane of trace.lanes) {
      lane.open = rows < 40;
      rows += lane.rows.length + 2;
    }
    this.height = 0;
    this.layOut();
  }

  layOut() {
    let top = RULER_HEIGHT + (this.trace.cpus.length > 0 ? HEADING_HEIGHT : 0);
    for (const lane of this.shownCpus()) {
      lane.top = top + 2;
      top += ROW_HEIGHT + 2;
    }
    if (this.shownCpus().length > 0) top += 4;
    for (const lane of this.trace.lanes) {
      lane.top = top + HEADING_HEIGHT + 2;
      top = lane.top + this.shownRows(lane) * ROW_HEIGHT + LANE_MARGIN;
    }
    this.height = top;
  }

  shownCpus() {
    return this.cpusOpen ? this.trace.cpus : [];
  }

  /** @param {Lane} lane */
  shownRows(lane) {
    return lane.open ? lane.rows.length : 1;
  }

  /** @param {number} time */
  xOf(time) {
    return ((time - this.from) / this.span) * this.painter.width;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x / this.painter.width) * this.span;
  }

  /**
   * @param {number} from
   * @param {number} span
   */
  show(from, span) {
    this.span = Math.min(Math.max(span, MIN_SPAN), this.trace.length);
    this.from = Math.min(Math.max(from + (span - this.span) / 2, 0), this.trace.length - this.span);
  }

  /**
   * @param {number} factor above 1 to see more
   * @param {number} [x] the place that stays still; the selection or the middle if left out
   */
  zoom(factor, x) {
    const selected = this.selected && this.xOf(this.selected.lane.start[this.selected.index]);
    x ??= selected !== null && selected >= 0 && selected <= this.painter.width ? selected : this.painter.width / 2;
    const span = Math.max(this.span * factor, MIN_SPAN);
    this.show(this.timeAt(x) - (x / this.painter.width) * span, span);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.timeAt(pixels), this.span);
  }

  /** @param {Slice} slice */
  fit({ lane, index }) {
    const length = lane.end[index] - lane.start[index];
    this.show(lane.start[index] - 0.1 * length, 1.2 * length);
  }

  /**
   * Selects a slice, and moves no more than it takes to see it.
   * @param {Slice} slice
   */
  reveal(slice) {
    const { lane, index } = slice;
    const length = lane.end[index] - lane.start[index];
    const span = Math.min(this.span, Math.max(length * 25, MIN_SPAN));
    if (span < this.span || lane.end[index] < this.from || lane.start[index] > this.from + this.span)
      this.show(lane.start[index] + Math.min(length, span / 2) / 2 - span / 2, span);
    this.selected = slice;
    if (this.trace.lanes.includes(lane)) lane.open = true;
    this.layOut();
  }

  /** How far to scroll to have the selection in view. */
  scrollToSelection() {
    const y = this.selected ? this.yOf(this.selected) : RULER_HEIGHT;
    return y < RULER_HEIGHT || y + ROW_HEIGHT > this.painter.height ? y - this.painter.height / 2 : 0;
  }

  /** @param {Slice} slice */
  yOf({ lane, index }) {
    return lane.top + lane.depth[index] * ROW_HEIGHT - this.scroller.scrollTop;
  }

  /** The first thread's last few dozen calls, where a crash is. */
  showLastCalls() {
    const lane = this.trace.lanes[0];
    if (!lane) return;
    const from = lane.start[Math.max(lane.size - 40, 0)];
    this.show(from, (lane.lastTime() - from) * 1.05);
    this.selected = { lane, index: lane.size - 1 };
    lane.open = true;
    this.layOut();
  }

  /**
   * Moves the selection along its row, or to its caller or first callee.
   * @param {number} across
   * @param {number} down
   */
  walk(across, down) {
    const lane = this.selected?.lane ?? this.trace.lanes[0];
    if (!lane) return;
    if (!this.selected) return this.reveal({ lane, index: lane.rows[0][lane.seek(lane.rows[0], this.from)] ?? 0 });

    const { index } = this.selected;
    const depth = lane.depth[index] + down;
    let next = index + (across || down);
    if (down <= 0) while (next >= 0 && next < lane.size && lane.depth[next] !== depth) next += across || down;
    if (lane.depth[next] === depth) this.reveal({ lane, index: next });
  }

  /**
   * @param {boolean[] | null} matches by name
   * @returns {string} what was found
   */
  search(matches) {
    let count = 0;
    for (const lane of this.trace.lanes) {
      lane.found = matches ? lane.rows.map((row) => row.filter((index) => matches[lane.name[index]])) : [];
      for (const row of lane.found) count += row.length;
    }
    this.searching = matches !== null;
    return matches ? `${formatCount(count, "call")} found` : "";
  }

  /**
   * Goes to the next match after the selection, thread by thread and round again.
   * @param {boolean[]} matches
   * @param {number} step 1 or -1
   */
  findNext(matches, step) {
    const { lanes } = this.trace;
    const at = this.selected ? lanes.indexOf(this.selected.lane) : -1;
    for (let turn = 0; lanes.length > 0 && turn <= lanes.length; turn++) {
      const lane = lanes[(Math.max(at, 0) + step * turn + lanes.length) % lanes.length];
      let index = step > 0 ? 0 : lane.size - 1;
      if (turn === 0 && at >= 0 && this.selected) index = this.selected.index + step;
      for (; index >= 0 && index < lane.size; index += step)
        if (matches[lane.name[index]]) return this.reveal({ lane, index });
    }
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Slice | null}
   */
  sliceAt(x, y) {
    if (y < RULER_HEIGHT) return null;
    const place = y + this.scroller.scrollTop;
    for (const lane of [...this.shownCpus(), ...this.trace.lanes]) {
      const depth = Math.floor((place - lane.top) / ROW_HEIGHT);
      if (depth < 0 || depth >= this.shownRows(lane)) continue;
      for (const [row, slack] of /** @type {[number[], number][]} */ ([
        [lane.gaps, NARROW], [lane.rows[depth], 0], [lane.rows[depth], NARROW],
      ])) {
        const index = row[lane.seek(row, this.timeAt(x - slack))];
        if (index !== undefined && lane.start[index] <= this.timeAt(x + slack)) return { lane, index };
      }
    }
    return null;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  click(x, y) {
    const place = y + this.scroller.scrollTop;
    const lane = this.trace.lanes.find(({ top }) => place >= top - HEADING_HEIGHT - 2 && place < top - 2);
    if (y < RULER_HEIGHT) return;
    if (lane) lane.open = !lane.open;
    else if (place < RULER_HEIGHT + HEADING_HEIGHT) this.cpusOpen = !this.cpusOpen;
    else this.selected = this.sliceAt(x, y);
    this.layOut();
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describeAt(x, y) {
    return this.describe(this.sliceAt(x, y));
  }

  /**
   * @param {Slice | null} slice
   * @returns {Description | null}
   */
  describe(slice) {
    if (!slice) return null;
    const { lane, index } = slice;
    const { trace } = this;
    const name = trace.names[lane.name[index]];
    const length = lane.end[index] - lane.start[index];
    const lines = [
      `${formatLength(trace, length)}, from ${formatTime(trace, lane.start[index], 1)}`,
      name.kind === CALL && trace.clocked
        ? formatCount(lane.count[index], trace.sampled ? "sample" : "instruction")
        : "",
      name.module && `in ${name.module}`,
      name.kind === GAP ? "what ran here is not in the trace" : trace.notes[lane.note[index]] ?? "",
    ];
    return { title: name.text, lines: lines.filter(Boolean) };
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

    for (let at = lane.seek(row, this.from); at < row.length; at++) {
      const index = row[at];
      const name = lane.name[index];
      const left = this.xOf(lane.start[index]);
      const right = this.xOf(lane.end[index]);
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
      at = lane.seek(row, this.timeAt(run.right + 0.5), at + 1) - 1;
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
   * @param {string} detail
   */
  drawHeading(y, open, label, detail) {
    const { painter } = this;
    const middle = y + HEADING_HEIGHT / 2 + 1;
    painter.rectangle(0, y, painter.width, HEADING_HEIGHT, painter.theme.panel);
    painter.rectangle(0, y, painter.width, 1, painter.theme.line);
    painter.text(open ? "▾" : "▸", 12, middle, painter.theme.faint, "normal");
    const end = painter.text(label, 28, middle, painter.theme.text, "bold");
    painter.text(detail, end + 10, middle, painter.theme.faint, "normal");
  }

  /**
   * @param {Lane} lane
   * @param {number} top of its first row, on the canvas
   */
  drawThread(lane, top) {
    const { painter } = this;
    const height = this.shownRows(lane) * ROW_HEIGHT;
    if (top + height < 0 || top - HEADING_HEIGHT > painter.height) return;

    const last = Math.min(this.shownRows(lane), Math.ceil((painter.height - top) / ROW_HEIGHT));
    for (let depth = Math.max(0, Math.floor(-top / ROW_HEIGHT)); depth < last; depth++) {
      const y = top + depth * ROW_HEIGHT;
      painter.faded(this.searching ? 0.4 : 1, () => this.drawRow(lane, lane.rows[depth], y));
      if (this.searching) this.drawRow(lane, lane.found[depth], y, painter.theme.match);
    }
    // However short a gap is, it must not be missed.
    this.visit(lane, lane.gaps, (left, right, _name, wide) => {
      const x = Math.max(left, -2);
      const width = Math.min(right, painter.width + 2) - x;
      painter.faded(0.15, () => painter.rectangle(x, top, width, height, painter.theme.alert));
      painter.rectangle(x - Number(!wide), top, 2, height, painter.theme.alert);
    });

    const gaps = lane.gaps.length > 0 ? ` · ${formatCount(lane.gaps.length, "gap")}` : "";
    const y = Math.min(Math.max(top - HEADING_HEIGHT - 2, RULER_HEIGHT), top + height - HEADING_HEIGHT);
    this.drawHeading(y, lane.open, lane.label, lane.detail + gaps);
    if (lane.crashed) this.drawCrash(this.xOf(lane.lastTime()), y, top + height);
  }

  /**
   * @param {number} x
   * @param {number} top
   * @param {number} bottom
   */
  drawCrash(x, top, bottom) {
    const { painter } = this;
    const width = 7 * painter.characterWidth;
    painter.rectangle(x - 2, top + 4, 2, bottom - top - 4, painter.theme.alert);
    painter.rectangle(x - width, top + 4, width, ROW_HEIGHT - 1, painter.theme.alert);
    painter.text("crash", x - width + painter.characterWidth, top + 4 + ROW_HEIGHT / 2, painter.theme.page);
  }

  drawCpus() {
    const { painter } = this;
    const { scrollTop } = this.scroller;
    if (this.trace.cpus.length > 0) this.drawHeading(RULER_HEIGHT - scrollTop, this.cpusOpen, "CPUs", "who ran where");
    for (const lane of this.shownCpus()) {
      const y = lane.top - scrollTop;
      if (y < 0 || y > painter.height) continue;
      const width = (lane.label.length + 2) * painter.characterWidth;
      painter.margin = width;
      this.drawRow(lane, lane.rows[0], y);
      painter.margin = 0;
      painter.rectangle(0, y, width, ROW_HEIGHT - 1, painter.theme.panel);
      painter.text(lane.label, painter.characterWidth, y + ROW_HEIGHT / 2, painter.theme.faint);
    }
  }

  /** Round times, about 120 pixels apart. */
  ticks() {
    const least = Math.max((this.span * 120) / this.painter.width, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
    const first = Math.ceil(this.from / step) * step;
    // Counted, since far along a long axis a step can be too small to change a number.
    return Array.from({ length: Math.floor(this.span / step) + 1 }, (_, index) => {
      const time = first + index * step;
      return { x: Math.round(this.xOf(time)), label: formatTime(this.trace, time, step) };
    });
  }

  draw() {
    const { painter, selected, trace } = this;
    const { theme, width } = painter;
    // Read once: asking the browser for each of thousands of lanes is slow.
    const { scrollTop } = this.scroller;
    const ticks = this.ticks();

    painter.faded(0.5, () => ticks.forEach(({ x }) => painter.rectangle(x, 0, 1, painter.height, theme.line)));
    this.drawCpus();
    for (const lane of trace.lanes) this.drawThread(lane, lane.top - scrollTop);
    if (trace.lanes.length === 0) painter.text("No thread ran in this time.", 14, 60, theme.faint, "normal");
    if (selected && selected.lane.depth[selected.index] < this.shownRows(selected.lane)) {
      const { lane, index } = selected;
      painter.outline(this.xOf(lane.start[index]), this.xOf(lane.end[index]), this.yOf(selected));
    }

    painter.rectangle(0, 0, width, RULER_HEIGHT, theme.page);
    for (const { x, label } of ticks) {
      painter.rectangle(x, 8, 1, RULER_HEIGHT - 8, theme.line);
      painter.text(label, x + 5, 16, theme.faint);
    }
    // The bar along the top shows which part of the whole is in view.
    const part = Math.max((this.span / trace.length) * width, 4);
    painter.rectangle(0, 0, width, 3, theme.idle);
    painter.rectangle(Math.min((this.from / trace.length) * width, width - part), 0, part, 3, theme.accent);
  }
}
