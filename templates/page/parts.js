// The parts of a step, in the colours and patterns that they have on every page.

import { themeColor } from "./chart.js";
import { el } from "./dom.js";
import { t } from "./text.js";
import { duration, percent, sum } from "./units.js";

/**
 * A rank's own parts first. `transfer` is all of its communication where waiting cannot be told apart.
 * `presumed` is the share of `other` in markers that were taken for waiting.
 */
export const PARTS = ["compute", "other", "input", "idle", "presumed", "transfer", "waiting"];

// So that waiting and input stand out without their colours. page/parts.css has the same.
const PATTERNS = { input: ".", presumed: "\\", waiting: "/" };

/** @typedef {Record<string, number | null>} Parts Durations in ns by part; null or absent if unmeasured. */

export const partColor = (part) => themeColor(`part-${part}`);

/**
 * @param {string} part
 * @param {boolean} split Whether the run's communication could be split into transfer and waiting.
 */
export const partName = (part, split) => t(`page.part_${part === "transfer" && !split ? "communication" : part}`);

/** The `marker` of a plotly bar. */
export function partMarker(part) {
  const pattern = { shape: PATTERNS[part] ?? "", fillmode: "overlay", solidity: 0.12, size: 7, fgopacity: 0.45 };
  return { color: partColor(part), pattern: { ...pattern, fgcolor: themeColor("surface") } };
}

/**
 * The parts that have any time in these rows.
 * @param {Parts[]} rows
 */
export const partsIn = (rows) => PARTS.filter((part) => rows.some((row) => row[part] > 0));

/** @param {Parts} parts */
export const totalOf = (parts) => sum(PARTS.map((part) => parts[part]));

export const swatch = (part) => el("span", { class: `swatch part-${part}` });

/**
 * A small stacked bar for a table's cell, whose full width stands for `whole`.
 * @param {Parts} parts
 */
export function partsBar(parts, whole, split) {
  const piece = (part) => {
    const title = `${partName(part, split)} ${duration(parts[part])}`;
    return el("span", { class: `part-${part}`, style: `width: ${percent(parts[part] / whole)}`, title });
  };
  return el("div", { class: "parts-bar", "aria-hidden": "true" }, partsIn([parts]).map(piece));
}

export const partsLegend = (parts, split) =>
  el("p", { class: "legend" }, parts.map((part) => el("span", swatch(part), partName(part, split))));
