// Fills in the page, and ties the mouse, the keyboard and the address's fragment to the two views.
"use strict";

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Names reach the page only through here and the canvas, so they are never taken for markup.
 * @param {string} tag
 * @param {string} text
 */
function textElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** @param {Trace} trace */
function showSummary(trace) {
  const resolution = formatLength(trace, trace.resolution);
  const clock = `${trace.sampled ? "sampled every" : "times good to about"} ${resolution}`;
  const facts = [
    [trace.target, trace.host].filter(Boolean).join(" on "),
    trace.endUnixMs ? `${new Date(trace.endUnixMs).toISOString().slice(0, 19).replace("T", " ")} UTC` : "",
    formatLength(trace, trace.length),
    formatCount(trace.lanes.length, "thread"),
    trace.sampled ? "" : formatCount(trace.calls, "call"),
    trace.gaps > 0 ? formatCount(trace.gaps, "gap") : "",
    trace.clocked ? clock : "no clock: each thread counts its own instructions",
  ];
  document.title = `${trace.title} – ptd`;
  element("title").textContent = trace.title;
  element("facts").append(...facts.filter(Boolean).map((fact) => textElement("li", fact)));

  const [headline, ...rest] = trace.why.split("\n");
  element("headline").textContent = headline;
  const parts = rest.join("\n").trim().split(/\n\n+/);
  element("explanation").append(...parts.map((part) => textElement("pre", part)));
  element("why").classList.toggle("alert", trace.crashed);

  element("notice").hidden = trace.leftOut === 0;
  element("notice").textContent =
    `This page leaves out ${formatCount(trace.leftOut, "call")} shorter than ` +
    `${formatLength(trace, trace.minLength)}. To see them, export less with --tid, --since or --until.`;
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
    /** @type {Timeline | FlameGraph} */
    this.view = this.timeline;
    /**
     * By name, or null without a search.
     * @type {boolean[] | null}
     */
    this.matches = null;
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
    this.view = flame
      ? new FlameGraph(this.trace, this.painter, this.scroller, this.timeline, this.countIdle.checked)
      : this.timeline;
    document.body.classList.toggle("flame", flame);
    element("show-flame").setAttribute("aria-pressed", String(flame));
    element("show-timeline").setAttribute("aria-pressed", String(!flame));
    this.scroller.scrollTop = 0;
    this.search();
    this.followSelection();
  }

  search() {
    const query = this.query.value.trim().toLowerCase();
    this.matches = query ? this.trace.names.map(({ text }) => text.toLowerCase().includes(query)) : null;
    element("matches").textContent = this.view.search(this.matches);
    this.update();
  }

  /** @param {number} step */
  findNext(step) {
    if (this.matches) this.view.findNext(this.matches, step);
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

  showLastCalls() {
    this.timeline.showLastCalls();
    this.followSelection();
  }

  followSelection() {
    this.update();
    this.scroller.scrollTop += this.view.scrollToSelection();
  }

  /** Shows a change: in the text at once, and on the canvas with the next frame. */
  update() {
    const { view } = this;
    // The branches differ in their types, which is what the type checker needs.
    const selection = view instanceof Timeline ? view.describe(view.selected) : view.describe(view.selected);
    element("selection").replaceChildren(
      ...(selection ? [textElement("b", selection.title), selection.lines.join(" · ")] : []),
    );
    element("spacer").style.height = `max(${view.height}px, 100%)`;
    element("tooltip").hidden = true;
    this.frameRequest ||= requestAnimationFrame(() => this.draw());
    clearTimeout(this.saveTimer);
    this.saveTimer = setTimeout(() => this.saveState(), 300);
  }

  draw() {
    this.frameRequest = 0;
    this.painter.clear(this.scroller.clientWidth, this.scroller.clientHeight);
    this.view.draw();
  }

  /** The fragment says what is in view, so that a link to it can be passed on. */
  saveState() {
    const { from, span } = this.timeline;
    const state = new URLSearchParams();
    if (span < this.trace.length) state.set("range", `${Math.round(from)}-${Math.round(from + span)}`);
    if (this.view !== this.timeline) state.set("view", "flame");
    if (this.query.value) state.set("search", this.query.value);
    history.replaceState(null, "", `#${state}`);
  }

  loadState() {
    const state = new URLSearchParams(location.hash.slice(1));
    const [from, until] = (state.get("range") ?? "").split("-").map(Number);
    if (until > from) this.timeline.show(from, until - from);
    this.query.value = state.get("search") ?? "";
    this.setView(state.get("view") === "flame");
  }

  /** @param {MouseEvent} event */
  showTooltip(event) {
    const tooltip = element("tooltip");
    const description = this.view.describeAt(event.offsetX, event.offsetY);
    tooltip.hidden = !description;
    if (!description) return;
    tooltip.replaceChildren(textElement("b", description.title), description.lines.join("\n"));
    const below = event.clientY + 18 + tooltip.offsetHeight < window.innerHeight;
    tooltip.style.left = `${Math.min(event.clientX + 12, window.innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + (below ? 18 : -tooltip.offsetHeight - 8)}px`;
  }
}

/** @param {Page} page */
function bindMouse(page) {
  const { canvas, scroller, timeline } = page;
  /** @type {{x: number, y: number, moved: boolean} | null} */
  let drag = null;

  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, y: event.clientY, moved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag || event.buttons === 0) return page.showTooltip(event);
    if (!drag.moved && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < 4) return;
    if (page.view === timeline) timeline.pan(drag.x - event.clientX);
    scroller.scrollTop += drag.y - event.clientY;
    drag = { x: event.clientX, y: event.clientY, moved: true };
    page.update();
  });
  canvas.addEventListener("pointerleave", () => (element("tooltip").hidden = true));
  canvas.addEventListener("click", (event) => {
    if (!drag?.moved) page.view.click(event.offsetX, event.offsetY);
    drag = null;
    page.update();
  });
  canvas.addEventListener("dblclick", (event) => {
    const slice = page.view === timeline && timeline.sliceAt(event.offsetX, event.offsetY);
    if (slice) timeline.fit(slice);
    page.update();
  });
  canvas.addEventListener("wheel", (event) => {
    if (page.view !== timeline) return;
    event.preventDefault();
    if (event.shiftKey) scroller.scrollTop += event.deltaY || event.deltaX;
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) timeline.pan(event.deltaX);
    // Browsers report a pinch as a slight turn of the wheel with Ctrl held.
    else timeline.zoom(Math.exp(event.deltaY / (event.ctrlKey ? 100 : 300)), event.offsetX);
    page.update();
  }, { passive: false });
}

/** @param {Page} page */
function bindControls(page) {
  const { timeline, trace } = page;
  /** @type {[string[], () => void][]} the keys, and the ids of the buttons, that do a thing */
  const timelineActions = [
    [["w", "+", "=", "#zoom-in"], () => timeline.zoom(0.5)],
    [["s", "-", "#zoom-out"], () => timeline.zoom(2)],
    [["a"], () => timeline.pan(-page.painter.width / 5)],
    [["d"], () => timeline.pan(page.painter.width / 5)],
    [["0", "#zoom-all"], () => timeline.show(0, trace.length)],
    [["e", "#zoom-end"], () => page.showLastCalls()],
    [["f"], () => timeline.selected && timeline.fit(timeline.selected)],
  ];
  /** @type {[string[], () => void][]} */
  const actions = [
    [["t", "#show-timeline"], () => page.setView(false)],
    [["g", "#show-flame"], () => page.setView(true)],
    [["/"], () => page.query.select()],
    [["n", "#next"], () => page.findNext(1)],
    [["p", "#previous"], () => page.findNext(-1)],
    [["arrowleft"], () => page.walk(-1, 0)],
    [["arrowright"], () => page.walk(1, 0)],
    [["arrowup"], () => page.walk(0, -1)],
    [["arrowdown"], () => page.walk(0, 1)],
    [["escape"], () => (page.view.selected = null)],
    [["#theme"], () => page.setTheme(!document.documentElement.classList.contains("dark"))],
  ];
  /** @param {string} trigger */
  const perform = (trigger) => {
    const available = page.view === timeline ? [...actions, ...timelineActions] : actions;
    const action = available.find(([triggers]) => triggers.includes(trigger));
    action?.[1]();
    page.update();
    return action !== undefined;
  };

  for (const button of document.querySelectorAll("button"))
    button.addEventListener("click", () => perform(`#${button.id}`));
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === element("explanation")) return;
    if (event.target !== page.query) {
      if (perform(event.key.toLowerCase())) event.preventDefault();
    } else if (event.key === "Enter") page.findNext(event.shiftKey ? -1 : 1);
    else if (event.key === "Escape") page.scroller.focus();
  });
  page.query.addEventListener("input", () => page.search());
  page.countIdle.addEventListener("change", () => page.setView(true));
}

function start() {
  const page = new Page(readTrace());
  const prefersDark = window.matchMedia("(prefers-color-scheme: dark)");

  showSummary(page.trace);
  page.setTheme(prefersDark.matches);
  page.draw();
  page.loadState();
  bindMouse(page);
  bindControls(page);
  prefersDark.addEventListener("change", () => page.setTheme(prefersDark.matches));
  window.addEventListener("hashchange", () => page.loadState());
  page.scroller.addEventListener("scroll", () => page.update());
  new ResizeObserver(() => page.draw()).observe(page.scroller);
  return page;
}

const page = start();
