// Fills in the page, and switches between its two views.
"use strict";

/**
 * What the page lacks, and why.
 * @param {Trace} trace
 */
function describeOmissions(trace) {
  const step = Math.max(trace.resolution, 1);
  const limits = [
    trace.since === undefined ? "" : `from ${formatTime(trace, trace.since, step)}`,
    trace.until === undefined ? "" : `until ${formatTime(trace, trace.until, step)}`,
  ].filter(Boolean).join(" ");
  const notices = [];
  if (trace.calls === 0 && trace.leftOut === 0)
    notices.push(limits
      ? `No thread ran in the exported time, ${limits}. To see what came before, export without --since or --until.`
      : "The bundle holds no history of the exported threads; the summary has what is known of them.");
  else if (limits) notices.push(`This page has only the time ${limits}.`);
  if (trace.leftOut > 0)
    notices.push(`It leaves out ${formatCount(trace.leftOut, "call")} shorter than ` +
      `${formatLength(trace, trace.minLength)}, but none that was under way at the ${trace.eventName}. ` +
      "To see them, export less with --tid, --since or --until, or raise --max-calls.");
  return notices.join(" ").replace(/^It/, "This page");
}

/** @param {Trace} trace */
function showHeader(trace) {
  const resolution = formatLength(trace, trace.resolution);
  const clock = `${trace.sampled ? "sampled every" : "times good to about"} ${resolution}`;
  const facts = [
    [trace.target, trace.host].filter(Boolean).join(" on "),
    trace.endUnixMs ? `${new Date(trace.endUnixMs).toISOString().slice(0, 19).replace("T", " ")} UTC` : "",
    formatLength(trace, trace.exportedLength),
    formatCount(trace.lanes.length, "thread"),
    trace.sampled ? "" : formatCount(trace.calls, "call"),
    trace.gaps > 0 ? formatCount(trace.gaps, "gap") : "",
    trace.clocked ? clock : "no clock: each thread counts its own instructions",
  ];
  document.title = `${trace.title} – ptd`;
  element("title").textContent = trace.title;
  element("facts").append(...facts.filter(Boolean).map((fact) => make("li", fact)));
  element("headline").textContent = trace.whyText.split("\n")[0];
  element("explanation").textContent = trace.why.explanation ?? "";
  element("why").classList.toggle("alert", trace.crashed);
  element("zoom-end").textContent = trace.eventName[0].toUpperCase() + trace.eventName.slice(1);
  element("notice").textContent = describeOmissions(trace);
  element("notice").hidden = !element("notice").textContent;
}

class Page {
  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.scroller = element("scroller");
    this.canvas = /** @type {HTMLCanvasElement} */ (element("canvas"));
    this.query = /** @type {HTMLInputElement} */ (element("search"));
    this.countIdle = /** @type {HTMLInputElement} */ (element("idle"));
    this.painter = new Painter(this.canvas, trace.names);
    this.timeline = new Timeline(trace, this.painter, this.scroller);
    this.panel = new Panel(this.timeline, (move) => this.go(move));
    /** @type {Timeline | FlameGraph} */
    this.view = this.timeline;
    /** @type {unknown} the selection that the search's count was made for */
    this.counted = undefined;
    this.frameRequest = 0;
    this.saveTimer = 0;
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.classList.toggle("dark", dark);
    this.painter.loadTheme(dark);
    this.update();
  }

  /** @param {boolean} flame */
  setView(flame) {
    this.view = flame ? new FlameGraph(this.timeline, this.countIdle.checked) : this.timeline;
    document.body.classList.toggle("flame", flame);
    element("show-flame").setAttribute("aria-pressed", String(flame));
    element("show-timeline").setAttribute("aria-pressed", String(!flame));
    this.scroller.scrollTop = 0;
    this.search();
    this.followSelection();
  }

  search() {
    const query = this.query.value.trim().toLowerCase();
    this.view.search(query ? this.trace.names.map(({ text }) => text.toLowerCase().includes(query)) : null);
    this.counted = undefined;
    this.update();
  }

  /** @param {number} step */
  findNext(step) {
    this.view.findNext(step);
    this.followSelection();
  }

  /**
   * @param {number} across
   * @param {number} down
   */
  walk(across, down) {
    this.view.walk(across, down);
    this.followSelection();
  }

  /** @param {() => void} move in the timeline, which comes into view for it */
  go(move) {
    move();
    if (this.view !== this.timeline) this.setView(false);
    this.followSelection();
  }

  /** Undoes one thing: the search, the selection, or a flame graph's being of one call. */
  back() {
    if (this.query.value) {
      this.query.value = "";
      this.search();
    } else if (this.view.selected) this.view.selected = null;
    else if (this.timeline.selected) {
      this.timeline.selected = null;
      this.setView(true);
    }
  }

  followSelection() {
    this.update();
    this.scroller.scrollTop += this.view.scrollToSelection();
  }

  /** Shows a change: in the text at once, and on the canvas with the next frame. */
  update() {
    const { view } = this;
    const selection = view.describeSelection();
    element("selection").replaceChildren(...(selection ? [make("b", selection.title), selection.lines.join(" · ")] : []));
    if (this.counted !== view.selected) element("matches").textContent = view.describeMatches();
    this.counted = view.selected;
    this.panel.update();
    element("spacer").style.height = `max(${view.height}px, 100%)`;
    element("tooltip").hidden = true;
    this.frameRequest ||= requestAnimationFrame(() => this.draw());
    clearTimeout(this.saveTimer);
    this.saveTimer = setTimeout(() => saveLink(this), 300);
  }

  draw() {
    this.frameRequest = 0;
    this.painter.clear(this.scroller.clientWidth, this.scroller.clientHeight);
    this.view.draw();
  }

  /** @param {MouseEvent} event */
  showTooltip(event) {
    const tooltip = element("tooltip");
    const description = this.view.describeAt(event.offsetX, event.offsetY);
    tooltip.hidden = !description;
    if (!description) return;
    tooltip.replaceChildren(make("b", description.title), description.lines.join("\n"));
    const below = event.clientY + 18 + tooltip.offsetHeight < window.innerHeight;
    tooltip.style.left = `${Math.min(event.clientX + 12, window.innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + (below ? 18 : -tooltip.offsetHeight - 8)}px`;
  }
}

function start() {
  const page = new Page(readTrace());
  const prefersDark = window.matchMedia("(prefers-color-scheme: dark)");

  showHeader(page.trace);
  page.setTheme(prefersDark.matches);
  page.draw();
  loadLink(page);
  bindMouse(page);
  bindControls(page);
  prefersDark.addEventListener("change", () => page.setTheme(prefersDark.matches));
  window.addEventListener("hashchange", () => loadLink(page));
  page.scroller.addEventListener("scroll", () => page.update());
  new ResizeObserver(() => page.draw()).observe(page.scroller);
  return page;
}

const page = start();
