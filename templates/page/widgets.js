// The small parts that views are made of.

import { el, fill } from "./dom.js";
import { select, selected } from "./state.js";
import { t } from "./text.js";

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

/**
 * @typedef {object} Choice
 * @property {string} key The fragment's key that holds it.
 * @property {string} label
 * @property {Array<{ value: any, label: string } & Record<string, any>>} options
 * @property {any} [fallback] The value where the fragment names none of them; else the first is taken.
 * @property {string[]} [clears] The keys whose options depend on this choice, which start afresh when it changes.
 * @property {boolean} [lenient] The options vary with other choices, so a stale value needs no remark.
 */

/** A sentence for each key whose value in the address is none of its options. */
const unmet = new Map();

/**
 * The option that the address names, else the fallback, which the page then owns up to.
 * @param {Choice} choice
 */
export function choose({ key, label, options, fallback, lenient = false }) {
  const wanted = selected(key);
  const named = options.find((option) => String(option.value) === wanted);
  const chosen = named ?? options.find((option) => option.value === fallback) ?? options[0];
  if (wanted !== null && !named && chosen && !lenient) {
    unmet.set(key, t("page.unmet", { label, wanted, shown: chosen.label }));
  }
  return chosen;
}

/** Notices of what the address asked for in vain, since this was last called. */
export function unmetRequests() {
  const notices = [...unmet.values()].map((sentence) => notice(sentence, "warning unmet"));
  unmet.clear();
  return notices;
}

// Kept between redraws, so that a picker stays the same element while someone steps through it.
const menus = new Map();

/**
 * A labelled <select> as `node`, and the `value` that is chosen.
 * @param {Choice} choice
 */
export function picker(choice) {
  const { key, label, options, clears = [] } = choice;
  const chosen = choose(choice);
  const id = `pick-${key}`;
  if (!menus.has(key)) menus.set(key, el("select", { id }));
  const menu = menus.get(key);
  const cleared = Object.fromEntries(clears.map((dependent) => [dependent, null]));
  menu.onchange = () => select({ ...cleared, [key]: menu.value });
  fill(menu, options.map((option) => el("option", { value: String(option.value) }, option.label)));
  menu.selectedIndex = options.indexOf(chosen);
  return { node: el("div", { class: "picker" }, el("label", { for: id }, label), menu), value: chosen?.value };
}

/**
 * As `picker`, with no `node` where there is nothing to choose.
 * @param {Choice} choice
 */
export const optionalPicker = (choice) =>
  choice.options.length > 1 ? picker(choice) : { node: null, value: choose(choice)?.value };
