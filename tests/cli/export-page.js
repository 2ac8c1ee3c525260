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
