// Numbers and times as people read them.
"use strict";

/** @type {[number, string][]} */
const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

/**
 * @param {number} count
 * @param {string} noun in the singular
 */
function formatCount(count, noun) {
  return `${Math.round(count).toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ns */
function unitFor(ns) {
  return TIME_UNITS.find(([size]) => ns >= size) ?? TIME_UNITS[TIME_UNITS.length - 1];
}

/**
 * A length on the trace's axis, which counts instructions where there is no clock.
 * @param {Trace} trace
 * @param {number} length
 */
function formatLength(trace, length) {
  if (!trace.clocked) return formatCount(length, "instruction");
  const [size, unit] = unitFor(length);
  return `${Number((length / size).toPrecision(3))} ${unit}`;
}

/**
 * A place on the axis, counted from the event, with the digits that tell it from one a step away.
 * @param {Trace} trace
 * @param {number} time
 * @param {number} step
 */
function formatTime(trace, time, step) {
  if (!trace.clocked) return Math.round(time).toLocaleString("en-US");
  const offset = time - (trace.zero ?? 0);
  if (offset === 0) return "0";
  const [size, unit] = unitFor(Math.abs(offset));
  const digits = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  const sign = offset < 0 ? "−" : trace.zero === undefined ? "" : "+";
  return `${sign}${(Math.abs(offset) / size).toFixed(digits)} ${unit}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/** @param {StackFrame} frame */
function formatFrame(frame) {
  return `${frame.function ?? frame.address}${frame.count > 1 ? ` ×${frame.count}` : ""}`;
}
