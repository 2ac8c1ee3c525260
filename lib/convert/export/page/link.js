// The address's fragment says what is in view, so that a link to it can be passed on.
"use strict";

/** @param {Page} page */
function saveLink(page) {
  const { panel, timeline, trace, view } = page;
  const { from, span, selected } = timeline;
  const frame = view instanceof FlameGraph && view.selected;
  const toggled = trace.lanes.filter((lane, at) => lane.open !== timeline.openAtFirst[at]).map(({ tid }) => `${tid}`);
  if (timeline.cpusOpen !== timeline.cpusOpenAtFirst) toggled.push("cpus");
  const fields = {
    range: `${Math.round(from)}-${Math.round(from + span)}`,
    view: view !== timeline && "flame",
    search: page.query.value,
    select: selected && `${[...trace.lanes, ...trace.cpus].indexOf(selected.lane)}.${selected.index}`,
    frame: frame && `${frame.depth}.${view.rows[frame.depth].indexOf(frame)}`,
    only: !page.countIdle.checked && "cpu",
    fold: toggled.join("."),
    tab: panel.tab !== "summary" && panel.tab,
    panel: panel.size !== "normal" && panel.size,
    scroll: Math.round(page.scroller.scrollTop),
  };
  const given = Object.entries(fields).filter(([, value]) => value).map(([key, value]) => [key, `${value}`]);
  history.replaceState(null, "", `#${new URLSearchParams(given)}`);
}

/**
 * What makes no sense for this trace is passed over. Without a fragment, the event is in view.
 * @param {Page} page
 */
function loadLink(page) {
  const { panel, timeline, trace } = page;
  const state = new URLSearchParams(location.hash.slice(1));
  /** @type {(key: string, separator: string) => number[]} */
  const numbers = (key, separator) => state.get(key)?.split(separator).map(Number) ?? [];

  const [from, until] = numbers("range", "-");
  if (until > from && until - from < trace.length - 1) timeline.show(from, until - from);
  else timeline.show(0, trace.length);

  const toggled = state.get("fold")?.split(".") ?? [];
  trace.lanes.forEach((lane, at) => (lane.open = timeline.openAtFirst[at] !== toggled.includes(`${lane.tid}`)));
  timeline.cpusOpen = timeline.cpusOpenAtFirst !== toggled.includes("cpus");
  timeline.layOut();

  const [number, index] = numbers("select", ".");
  const lane = [...trace.lanes, ...trace.cpus][number];
  timeline.select(lane?.start[index] === undefined ? null : { lane, index });

  panel.tab = TABS.find((tab) => tab === state.get("tab")) ?? "summary";
  panel.size = PANEL_SIZES.find((size) => size === state.get("panel")) ?? "normal";
  page.query.value = state.get("search") ?? "";
  page.countIdle.checked = state.get("only") !== "cpu";
  page.setView(state.get("view") === "flame");

  const [depth, place] = numbers("frame", ".");
  if (page.view instanceof FlameGraph) page.view.selected = page.view.rows[depth]?.[place] ?? null;
  page.update();
  page.scroller.scrollTop = Number(state.get("scroll"));
  if (location.hash.length > 1) return;
  if (timeline.slowCall) panel.choose("call");
  if (timeline.slowCall || trace.lanes[0]?.eventIndex >= 0) page.go(() => timeline.showEvent());
}
