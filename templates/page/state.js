// The selection lives in the URL fragment, so that any view can be linked and Back works.

const current = () => new URLSearchParams(location.hash.slice(1));
let redraw = () => {};
let drawn = null;

/** The fragment's value for a key, as text, or null. */
export const selected = (key) => current().get(key);

/** The href of the current selection with some keys changed; null removes a key. */
export function link(changes) {
  const selection = current();
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) selection.delete(key);
    else selection.set(key, value);
  }
  return `#${selection}`;
}

export function select(changes) {
  location.hash = link(changes);
  refresh();
}

/** Calls `draw` now and whenever the selection changes. */
export function onSelection(draw) {
  redraw = draw;
  addEventListener("hashchange", refresh);
  refresh();
}

function refresh() {
  if (drawn === location.hash) return;
  drawn = location.hash;
  redraw();
}
