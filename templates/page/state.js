// The selection lives in the URL fragment, so that any view can be linked and Back works.

/** @typedef {Record<string, string | number | null | undefined>} Changes New values by key; null removes a key. */

// These belong to the reader, not to a place in the page, so Back leaves them alone.
const PREFERENCES = ["lang", "theme"];
export const PAGE_PREFIX = "page.";

/** How far each history entry was scrolled when the reader left it. */
const scrollOfEntry = new Map();
let shown = { entry: null, fragment: null };
/** @type {(scroll?: number) => void} */
let redraw = () => {};

const parse = (fragment) => new URLSearchParams(fragment.slice(1));

/** The fragment's value for a key, as text, or null. */
export const selected = (key) => parse(location.hash).get(key);

/**
 * The href of the current selection with some keys changed. Tables go back to their first page.
 * @param {Changes} changes
 */
export function link(changes) {
  const pageKeys = [...parse(location.hash).keys()].filter((key) => key.startsWith(PAGE_PREFIX));
  const firstPages = Object.fromEntries(pageKeys.map((key) => [key, null]));
  return changed(location.hash, { ...firstPages, ...changes });
}

/**
 * The href of exactly this selection. No earlier range, search or marker can hide what it points at.
 * @param {Changes} selection
 */
export const freshLink = (selection) => changed("", { ...selection, ...preferencesIn(location.hash) });

/**
 * Goes to another selection, as a step in the browser's history.
 * @param {Changes} changes
 */
export function select(changes) {
  location.hash = link(changes);
  refresh();
}

/**
 * Changes the language or theme, without a step in the history.
 * @param {Changes} changes
 */
export function prefer(changes) {
  replaceFragment(changed(location.hash, changes));
  redraw();
}

/**
 * Notes in the address what is already on screen, such as a table's search.
 * @param {Changes} changes
 */
export function record(changes) {
  replaceFragment(changed(location.hash, changes));
  document.querySelector("main").dataset.fragment = location.hash;
  // Links that are already drawn must carry it too, or it would be lost on the way to another view.
  const lasting = Object.fromEntries(Object.entries(changes).filter(([key]) => !key.startsWith(PAGE_PREFIX)));
  for (const anchor of document.querySelectorAll('a[href^="#"]')) {
    anchor.setAttribute("href", changed(anchor.getAttribute("href"), lasting));
  }
}

/**
 * Calls `draw` now and whenever the selection changes. After Back or Forward, it is told where to scroll to.
 * @param {(scroll?: number) => void} draw
 */
export function onSelection(draw) {
  redraw = draw;
  history.scrollRestoration = "manual";
  addEventListener("hashchange", refresh);
  addEventListener("popstate", refresh);
  refresh();
}

function refresh() {
  const arrivedAt = history.state?.entry;
  if (arrivedAt === shown.entry && location.hash === shown.fragment) return;
  scrollOfEntry.set(shown.entry, scrollY);
  const revisited = scrollOfEntry.has(arrivedAt);
  const fragment = revisited ? changed(location.hash, preferencesIn(shown.fragment)) : location.hash;
  shown = { entry: revisited ? arrivedAt : Math.random(), fragment };
  replaceFragment(fragment);
  redraw(scrollOfEntry.get(arrivedAt));
}

function replaceFragment(fragment) {
  const address = location.href.split("#")[0] + (fragment === "#" ? "" : fragment);
  history.replaceState({ entry: shown.entry }, "", address);
  shown.fragment = location.hash;
}

const preferencesIn = (fragment) => Object.fromEntries(PREFERENCES.map((key) => [key, parse(fragment).get(key)]));

function changed(fragment, changes) {
  const selection = parse(fragment);
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) selection.delete(key);
    else selection.set(key, String(value));
  }
  return `#${selection}`;
}
