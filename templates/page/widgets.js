// The small parts that views are made of.

import { el, fill } from "./dom.js";
import { select, selected } from "./state.js";

export const card = (title, ...children) => el("section", { class: "card" }, title && el("h2", title), children);

/** Cards side by side, where the window is wide enough. */
export const columns = (...cards) => el("div", { class: "columns" }, cards);

/** A quiet sentence that explains what is next to it. */
export const hint = (...text) => el("p", { class: "hint" }, text);

/** A boxed sentence. `tone` is "info", "warning" or "good". */
export const notice = (text, tone = "info") => el("div", { class: `notice ${tone}`, role: "note" }, text);

/** The page's answer, which comes first. `tone` is as for a notice. */
export const verdict = (text, tone, ...details) =>
  el("section", { class: `verdict ${tone}` }, el("h2", text), details);

/** Headline figures: [{ label, value, hint }]. Those with a blank value are left out. */
export function tiles(figures) {
  const tile = ({ label, value, hint: more }) =>
    el("div", el("dt", label), el("dd", value), more && el("dd", { class: "hint" }, more));
  return el("dl", { class: "tiles" }, figures.filter((figure) => figure && figure.value !== "").map(tile));
}

export const controls = (...pickers) => el("div", { class: "controls" }, pickers);

// Kept between redraws, so that a picker stays the same element while someone steps through it.
const selects = new Map();

/**
 * A labelled <select> bound to the fragment's `key`. `options` are [{ value, label }].
 * Returns { node, value }: the selected option's value, else `fallback`, else the first.
 */
export function picker({ key, label, options, fallback }) {
  const wanted = selected(key);
  const chosen =
    options.find((option) => String(option.value) === wanted) ??
    options.find((option) => option.value === fallback) ??
    options[0];
  const id = `pick-${key}`;
  if (!selects.has(key)) {
    selects.set(key, el("select", { id, onchange: (event) => select({ [key]: event.target.value }) }));
  }
  const menu = fill(
    selects.get(key),
    options.map((option) => el("option", { value: String(option.value) }, option.label)),
  );
  menu.selectedIndex = options.indexOf(chosen);
  return { node: el("div", { class: "picker" }, el("label", { for: id }, label), menu), value: chosen?.value };
}
