// Ties the mouse, the keyboard and the buttons to the page.
"use strict";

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

/**
 * The keys, and the ids of the buttons, that do a thing.
 * @typedef {[string[], () => void]} Action
 */

/**
 * @param {Page} page
 * @returns {Action[]}
 */
function timelineActions(page) {
  const { timeline } = page;
  return [
    [["w", "+", "=", "#zoom-in"], () => timeline.zoom(0.5)],
    [["s", "-", "#zoom-out"], () => timeline.zoom(2)],
    [["a"], () => timeline.pan(-page.painter.width / 5)],
    [["d"], () => timeline.pan(page.painter.width / 5)],
    [["0", "#zoom-all"], () => timeline.show(0, page.trace.length)],
    [["f"], () => timeline.selected && timeline.fit(timeline.selected)],
    [["j"], () => page.go(() => timeline.stepThread(1))],
    [["k"], () => page.go(() => timeline.stepThread(-1))],
    [["x"], () => timeline.toggle(timeline.current)],
    [["c"], () => timeline.toggleCpus()],
  ];
}

/**
 * @param {Page} page
 * @returns {Action[]}
 */
function commonActions(page) {
  const { panel } = page;
  return [
    [["t", "#show-timeline"], () => page.setView(false)],
    [["g", "#show-flame"], () => page.setView(true)],
    [["o"], () => page.countIdle.click()],
    [["e", "#zoom-end"], () => page.go(() => page.timeline.showEvent())],
    [["m"], () => page.go(() => panel.goToMedian())],
    [["b"], () => page.go(() => page.timeline.goToWaker())],
    [["/"], () => page.query.select()],
    [["n", "#next"], () => page.findNext(1)],
    [["p", "#previous"], () => page.findNext(-1)],
    [["arrowleft"], () => page.walk(-1, 0)],
    [["arrowright"], () => page.walk(1, 0)],
    [["arrowup"], () => page.walk(0, -1)],
    [["arrowdown"], () => page.walk(0, 1)],
    [["pageup"], () => page.scroller.scrollBy(0, -0.8 * page.painter.height)],
    [["pagedown"], () => page.scroller.scrollBy(0, 0.8 * page.painter.height)],
    [["escape"], () => page.back()],
    [["1", "#tab-summary"], () => panel.choose("summary")],
    [["2", "#tab-threads"], () => panel.choose("threads")],
    [["3", "#tab-call"], () => panel.choose("call")],
    [["?", "#tab-keys"], () => panel.choose("keys")],
    [["i", "#panel-larger"], () => panel.resize(1)],
    [["shift+i", "#panel-smaller"], () => panel.resize(-1)],
    [["#theme"], () => page.setTheme(!document.documentElement.classList.contains("dark"))],
  ];
}

/** @param {Page} page */
function bindControls(page) {
  /** @param {string} trigger */
  const perform = (trigger) => {
    const available = [...commonActions(page), ...(page.view === page.timeline ? timelineActions(page) : [])];
    const action = available.find(([triggers]) => triggers.includes(trigger));
    action?.[1]();
    page.update();
    return action !== undefined;
  };

  for (const button of document.querySelectorAll("button[id]"))
    button.addEventListener("click", () => perform(`#${button.id}`));
  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const scrollsPanel = /^(arrow|page)/.test(key) && element("panel").contains(document.activeElement);
    if (event.ctrlKey || event.metaKey || event.altKey || scrollsPanel) return;
    if (event.target === page.query && key === "enter") page.findNext(event.shiftKey ? -1 : 1);
    if (event.target === page.query && key !== "escape" && key !== "arrowdown") return;
    if (event.target === page.query) page.scroller.focus();
    if ((event.shiftKey && perform(`shift+${key}`)) || perform(key)) event.preventDefault();
  });
  page.query.addEventListener("input", () => page.search());
  page.countIdle.addEventListener("change", () => page.setView(page.view !== page.timeline));
}
