// Time from left to right, and a lane for each CPU and thread: what is where, and what is selected.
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
    /**
     * The thread that the keys act on, which may have nothing to select.
     * @type {Lane | undefined}
     */
    this.current = trace.lanes[0];
    /** @type {boolean[] | null} */
    this.matches = null;
    this.cpusOpenAtFirst = trace.cpus.length <= 4;
    this.cpusOpen = this.cpusOpenAtFirst;

    let rows = 0;
    this.openAtFirst = trace.lanes.map((lane) => {
      lane.open = rows < 40;
      rows += this.allRows(lane) + 2;
      return lane.open;
    });
    this.slowCall = findSlowCall(trace);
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

  /**
   * A thread of which the history has no call shows its stack at the event instead.
   * @param {Lane} lane
   */
  standInStack(lane) {
    return lane.rows.length <= 1 && this.trace.names[lane.name[0]]?.kind !== CALL ? lane.state?.stack ?? [] : [];
  }

  /** @param {Lane} lane */
  allRows(lane) {
    return lane.rows.length + this.standInStack(lane).length;
  }

  /** @param {Lane} lane */
  shownRows(lane) {
    return lane.open ? this.allRows(lane) : 1;
  }

  /**
   * On the canvas. It stays in view for as long as the lane does.
   * @param {Lane} lane
   * @param {number} scrollTop
   */
  headingY(lane, scrollTop) {
    const top = lane.top - scrollTop;
    const bottom = top + this.shownRows(lane) * ROW_HEIGHT;
    return Math.min(Math.max(top - HEADING_HEIGHT - 2, RULER_HEIGHT), bottom - HEADING_HEIGHT);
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

  /** @param {Slice | null} slice */
  select(slice) {
    this.selected = slice;
    if (slice && this.trace.lanes.includes(slice.lane)) this.current = slice.lane;
  }

  /**
   * Selects a slice, and moves no more than it takes to see it.
   * @param {Slice} slice
   */
  reveal(slice) {
    const { lane, index } = slice;
    const length = lane.end[index] - lane.start[index];
    const span = Math.min(this.span, Math.max(length * 25, MIN_SPAN));
    const unseen = lane.end[index] < this.from || lane.start[index] > this.from + this.span;
    if (unseen && length > span / 2) this.fit(slice);
    else if (unseen || span < this.span)
      this.show(lane.start[index] + Math.min(length, span / 2) / 2 - span / 2, span);
    this.select(slice);
    if (this.current === lane) this.setOpen(lane, true);
  }

  /**
   * @param {Lane} lane
   * @param {boolean} open
   */
  setOpen(lane, open) {
    lane.open = open;
    this.layOut();
  }

  /**
   * A heading that was pinned to the top stays there.
   * @param {Lane | undefined} lane
   */
  toggle(lane) {
    if (!lane) return;
    this.current = lane;
    this.setOpen(lane, !lane.open);
    this.scroller.scrollTop = Math.min(this.scroller.scrollTop, lane.top - HEADING_HEIGHT - 2 - RULER_HEIGHT);
  }

  toggleCpus() {
    this.cpusOpen = !this.cpusOpen;
    this.layOut();
  }

  /**
   * Selects what a thread was doing at a time, and keeps the zoom.
   * @param {Lane | undefined} lane
   * @param {number} time
   */
  goToThread(lane, time) {
    if (!lane) return;
    const index = lane.indexAt(time);
    this.current = lane;
    this.selected = index === undefined ? null : { lane, index };
    if (time < this.from || time > this.from + this.span) this.show(time - this.span / 2, this.span);
    this.setOpen(lane, true);
  }

  /** @param {number} step 1 or -1 */
  stepThread(step) {
    const { lanes } = this.trace;
    const { selected } = this;
    const start = selected ? Math.max(selected.lane.start[selected.index], this.from) : this.from;
    const event = this.eventTime();
    const inView = event >= this.from && event <= this.from + this.span;
    if (this.current) this.goToThread(lanes[lanes.indexOf(this.current) + step], inView ? event : start);
  }

  /** How far to scroll to have the selection in view. */
  scrollToSelection() {
    const { current, selected } = this;
    const y = selected ? this.yOf(selected) : current ? current.top - this.scroller.scrollTop : Infinity;
    const hidden = y < RULER_HEIGHT + HEADING_HEIGHT || y + ROW_HEIGHT > this.painter.height;
    return hidden && y < Infinity ? y - this.painter.height / 2 : 0;
  }

  /** @param {Slice} slice */
  yOf({ lane, index }) {
    return lane.top + lane.depth[index] * ROW_HEIGHT - this.scroller.scrollTop;
  }

  /** Without a clock, only the event's own thread has a place for it. */
  eventTime() {
    const { holdsEvent, clocked, lanes, exportedLength, zero } = this.trace;
    if (holdsEvent && !clocked && lanes[0]?.eventIndex >= 0) return lanes[0].end[lanes[0].eventIndex];
    return holdsEvent && zero !== undefined ? zero : exportedLength;
  }

  /** Selects what the waker of the selected wait was doing. */
  goToWaker() {
    const waker = wakerOf(this.trace, this.selected);
    if (waker) this.goToThread(waker.lane, waker.time);
  }

  /** Shows the slow call or the few dozen calls before the event, and selects the one in which it happened. */
  showEvent() {
    const lane = this.trace.lanes[0];
    if (!lane) return;
    if (this.slowCall) {
      this.fit(this.slowCall);
      return this.reveal(this.slowCall);
    }
    const time = this.eventTime();
    let last = lane.size - 1;
    while (last > 0 && lane.start[last] > time) last--;
    // One long call among them would leave the last ones too narrow to see.
    const reach = (/** @type {number} */ index) => time - lane.start[index];
    let first = Math.max(last - 8, 0);
    while (first > Math.max(last - 40, 0) && reach(first - 1) <= 10 * reach(first)) first--;
    if (reach(first) > 0) this.show(lane.start[first], reach(first) * 1.1);
    this.goToThread(lane, Math.min(Math.max(time, 0), this.trace.length));
    if (lane.eventIndex >= 0) this.selected = { lane, index: lane.eventIndex };
  }

  /**
   * Moves the selection along its row, or to its caller or first callee.
   * @param {number} across
   * @param {number} down
   */
  walk(across, down) {
    const lane = this.selected?.lane ?? this.current;
    if (!lane?.size) return;
    if (!this.selected) return this.reveal({ lane, index: lane.rows[0][lane.seek(lane.rows[0], this.from)] ?? 0 });

    const { index } = this.selected;
    const depth = lane.depth[index] + down;
    let next = index + (across || down);
    if (down <= 0) while (next >= 0 && next < lane.size && lane.depth[next] !== depth) next += across || down;
    if (lane.depth[next] === depth) this.reveal({ lane, index: next });
  }

  /** @param {boolean[] | null} matches by name */
  search(matches) {
    this.matches = matches;
    for (const lane of this.trace.lanes)
      lane.found = matches ? lane.rows.map((row) => row.filter((index) => matches[lane.name[index]])) : [];
  }

  /** What the search found, and which of that is selected. */
  describeMatches() {
    const { matches, selected } = this;
    if (!matches) return "";
    let count = 0;
    let place = 0;
    for (const lane of this.trace.lanes) {
      if (selected?.lane === lane && matches[lane.name[selected.index]]) {
        place = count;
        for (let index = 0; index <= selected.index; index++) place += Number(matches[lane.name[index]]);
      }
      for (const row of lane.found) count += row.length;
    }
    const calls = formatCount(count, "call");
    return place > 0 ? `${place.toLocaleString("en-US")} of ${calls}` : `${calls} found`;
  }

  /**
   * Goes to the next match after the selection, thread by thread and round again.
   * @param {number} step 1 or -1
   */
  findNext(step) {
    const { lanes } = this.trace;
    const at = this.selected ? lanes.indexOf(this.selected.lane) : -1;
    for (let turn = 0; this.matches && lanes.length > 0 && turn <= lanes.length; turn++) {
      const lane = lanes[(Math.max(at, 0) + step * turn + lanes.length) % lanes.length];
      let index = step > 0 ? 0 : lane.size - 1;
      if (turn === 0 && at >= 0 && this.selected) index = this.selected.index + step;
      for (; index >= 0 && index < lane.size; index += step)
        if (this.matches[lane.name[index]]) return this.reveal({ lane, index });
    }
  }

  /** @param {number} y */
  headingAt(y) {
    const { scrollTop } = this.scroller;
    return this.trace.lanes.find((lane) => {
      const top = this.headingY(lane, scrollTop);
      return y >= Math.max(top, RULER_HEIGHT) && y < top + HEADING_HEIGHT;
    });
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Slice | null}
   */
  sliceAt(x, y) {
    if (y < RULER_HEIGHT || this.headingAt(y)) return null;
    const place = y + this.scroller.scrollTop;
    for (const lane of [...this.shownCpus(), ...this.trace.lanes]) {
      const depth = Math.floor((place - lane.top) / ROW_HEIGHT);
      if (depth < 0 || depth >= Math.min(this.shownRows(lane), lane.rows.length)) continue;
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
    const lane = this.headingAt(y);
    if (lane) this.toggle(lane);
    else if (y < RULER_HEIGHT) return;
    else if (y + this.scroller.scrollTop < RULER_HEIGHT + HEADING_HEIGHT) this.toggleCpus();
    else this.select(this.sliceAt(x, y));
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describeAt(x, y) {
    return describeSlice(this.trace, this.sliceAt(x, y));
  }

  describeSelection() {
    return describeSlice(this.trace, this.selected);
  }

  draw() {
    new TimelinePicture(this).draw();
  }
}
