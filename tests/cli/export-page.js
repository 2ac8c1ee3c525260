// What the scripts in export-html.bats use to work the page.

function say(...words) {
  element("said").append(`\nsaid: ${words.join(" ")}\n`);
}

window.addEventListener("error", (event) => say(event.message));

function text(id) {
  return element(id).textContent;
}

function selected() {
  return element("selection").firstChild?.textContent ?? "nothing";
}

function press(key) {
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
}

function point(Event, type, x, y, more) {
  const { left, top } = page.canvas.getBoundingClientRect();
  page.canvas.dispatchEvent(new Event(type, { clientX: left + x, clientY: top + y, ...more }));
}

function pixels(x, y, width, height) {
  page.draw();
  return new Uint32Array(page.painter.context.getImageData(x, y, width, height).data.buffer);
}

function pixel(x, y) {
  return pixels(x, y, 1, 1)[0];
}

function colours() {
  return new Set(pixels(0, 0, page.canvas.width, page.canvas.height)).size;
}

function find(name) {
  page.query.value = name;
  page.search();
  press("n");
}

function pane(tab) {
  element(`tab-${tab}`).click();
  return element(`pane-${tab}`);
}

function cells(row) {
  return [...row.children].map((cell) => cell.textContent).join("|");
}

// WCAG's ratio of two CSS colours.
function contrast(...colours) {
  const { context } = page.painter;
  const [darker, lighter] = colours.map((colour) => {
    context.fillStyle = colour;
    const [red, green, blue] = context.fillStyle.match(/\w\w/g).map((hex) => parseInt(hex, 16) / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }).sort();
  return (lighter + 0.05) / (darker + 0.05);
}
