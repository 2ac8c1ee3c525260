// What both views draw with.
"use strict";

const ROW_HEIGHT = 18;
/** Neighbours are far apart, and none is the red of a gap or the yellow of a match. */
const HUES = [212, 152, 268, 28, 186, 96, 305];

/**
 * What a view says of a thing in it.
 * @typedef {{title: string, lines: string[]}} Description
 */

/** @param {string} text */
function hashText(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1);
  return hash >>> 8;
}

class Painter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Name[]} names
   */
  constructor(canvas, names) {
    this.canvas = canvas;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    this.names = names;
    this.width = 0;
    this.height = 0;
    /**
     * The style sheet's colours and fonts.
     * @type {Record<string, string>}
     */
    this.theme = {};
    /**
     * By name: a shade of its module's colour.
     * @type {string[]}
     */
    this.fills = [];
    /**
     * By name: its module's colour, for slices too narrow to tell apart.
     * @type {string[]}
     */
    this.plainFills = [];
    this.characterWidth = 1;
    /** Boxes start no further left than this. */
    this.margin = 0;
  }

  /** @param {boolean} dark */
  loadTheme(dark) {
    const style = getComputedStyle(this.canvas);
    for (const key of "page panel line text faint accent alert match on-match idle sans mono".split(" "))
      this.theme[key] = style.getPropertyValue(`--${key}`).trim();

    /** @type {Map<string, number>} */
    const hues = new Map();
    /** @type {(name: Name, shade: number) => string} */
    const fill = (name, shade) => {
      if (name.kind === GAP || name.kind === OFF_CPU) return this.theme.idle;
      const group = name.kind === CALL ? name.module : name.text;
      const hue = hues.get(group) ?? HUES[hues.size % HUES.length];
      hues.set(group, hue);
      const lightness = (dark ? 25 : 78) + (dark ? 2 : 3) * (shade % 3);
      return `hsl(${hue + 3 * shade}, ${dark ? 48 : 62}%, ${lightness}%)`;
    };
    this.fills = this.names.map((name) => fill(name, (hashText(name.text) % 9) - 4));
    this.plainFills = this.names.map((name) => fill(name, 0));
  }

  /**
   * Starts a frame.
   * @param {number} width
   * @param {number} height
   */
  clear(width, height) {
    const scale = window.devicePixelRatio;
    if (this.canvas.width !== Math.round(width * scale) || this.canvas.height !== Math.round(height * scale)) {
      this.canvas.width = Math.round(width * scale);
      this.canvas.height = Math.round(height * scale);
    }
    this.canvas.style.width = `${width}px`;
    this.canvas.style.height = `${height}px`;
    this.width = width;
    this.height = height;
    this.context.setTransform(scale, 0, 0, scale, 0, 0);
    this.context.textBaseline = "middle";
    this.context.font = `11px ${this.theme.mono}`;
    this.characterWidth = this.context.measureText("0").width;
    this.rectangle(0, 0, width, height, this.theme.page);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   * @param {string} fill
   */
  rectangle(x, y, width, height, fill) {
    this.context.fillStyle = fill;
    this.context.fillRect(x, y, width, height);
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y of its middle
   * @param {string} fill
   * @param {string} [weight] sets it in the page's font rather than the fixed one
   * @returns {number} where it ends
   */
  text(text, x, y, fill, weight) {
    this.context.save();
    if (weight) this.context.font = `${weight} 12px ${this.theme.sans}`;
    this.context.fillStyle = fill;
    this.context.fillText(text, x, y);
    const width = this.context.measureText(text).width;
    this.context.restore();
    return x + width;
  }

  /**
   * @param {Name} name
   * @param {string} fill
   */
  inkFor(name, fill) {
    const { theme } = this;
    if (fill === theme.match) return theme["on-match"];
    return name.kind === GAP ? theme.alert : fill === theme.idle ? theme.faint : theme.text;
  }

  /**
   * One row high, with as much of its name as fits.
   * @param {number} left
   * @param {number} right
   * @param {number} y
   * @param {Name} name
   * @param {string} fill
   */
  box(left, right, y, name, fill) {
    const x = Math.round(Math.max(left, this.margin));
    const width = Math.round(Math.min(right, this.width + 1)) - x;
    if (width < 0) return;
    this.rectangle(x, y, width > 2 ? width - 1 : Math.max(width, 1), ROW_HEIGHT - 1, fill);

    const room = Math.floor((width - 6) / this.characterWidth);
    if (room < 3) return;
    this.context.fillStyle = this.inkFor(name, fill);
    const label = name.text.length <= room ? name.text : `${name.text.slice(0, room - 1)}…`;
    this.context.fillText(label, x + 3, y + ROW_HEIGHT / 2);
  }

  /**
   * @param {number} left
   * @param {number} right
   * @param {number} y
   */
  outline(left, right, y) {
    const x = Math.max(left, -2);
    this.context.strokeStyle = this.theme.text;
    this.context.lineWidth = 2;
    this.context.strokeRect(x, y, Math.max(Math.min(right, this.width + 2) - x - 1, 1), ROW_HEIGHT - 1);
  }

  /**
   * It bows to the left, since it often runs straight along the event's line.
   * @param {number} fromX
   * @param {number} fromY
   * @param {number} x
   * @param {number} y
   */
  arrow(fromX, fromY, x, y) {
    const { context } = this;
    const bowX = Math.min(fromX, x) - 80;
    const bowY = y + Math.sign(fromY - y) * Math.min(Math.abs(fromY - y) / 2, 60);
    const angle = Math.atan2(y - bowY, x - bowX);
    context.strokeStyle = this.theme.text;
    context.lineWidth = 2;
    context.beginPath();
    context.arc(fromX, fromY, 2, 0, 2 * Math.PI);
    context.quadraticCurveTo(bowX, bowY, x, y);
    for (const barb of [angle - 0.5, angle + 0.5]) {
      context.moveTo(x, y);
      context.lineTo(x - 10 * Math.cos(barb), y - 10 * Math.sin(barb));
    }
    context.stroke();
  }

  /**
   * @param {number} alpha
   * @param {() => void} draw
   */
  faded(alpha, draw) {
    this.context.globalAlpha = alpha;
    draw();
    this.context.globalAlpha = 1;
  }
}
