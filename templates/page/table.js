// A table that sorts, searches and pages, and only ever builds the rows in view.

import { el, fill } from "./dom.js";
import { t } from "./text.js";
import { duration, exactDuration, integer, measured } from "./units.js";

const collator = new Intl.Collator(undefined, { numeric: true });
// Each table's order and search outlive a change of step, language or theme.
const remembered = new Map();

/** A column of durations in ns: readable in the cell, exact in its tooltip. */
export const durationColumn = (label, value) => ({
  label,
  value,
  numeric: true,
  format: duration,
  tooltip: exactDuration,
});

/**
 * `columns` are [{ label, value(row), format(value, row)?, tooltip(value)?, numeric? }]; `format` gives text
 * or an element. Rows start in the order given. A search finds any part of a text, or a whole number
 * in a column without `format`. `onRows` is told the rows in view whenever they change.
 */
export function table({ id, label, columns, rows, pageSize = 15, onRows }) {
  if (!remembered.has(id)) remembered.set(id, { column: null, descending: false, query: "" });
  const view = remembered.get(id);
  const searchable = rows.length > 1;
  let shown = rows;
  let page = 0;

  const body = el("tbody");
  const status = el("span", { role: "status" });
  const previous = el("button", { type: "button", onclick: () => show(page - 1) }, t("page.previous"));
  const next = el("button", { type: "button", onclick: () => show(page + 1) }, t("page.next"));
  const headers = columns.map((column, index) =>
    el(
      "th",
      { scope: "col", class: column.numeric && "numeric", onclick: () => sortBy(index) },
      el("button", { type: "button" }, column.label),
    ),
  );
  const search = el("input", {
    type: "search",
    value: view.query,
    placeholder: t("page.search"),
    "aria-label": `${t("page.search")}: ${label}`,
    oninput: () => {
      view.query = search.value;
      arrange();
    },
  });

  function sortBy(index) {
    view.descending = view.column === index ? !view.descending : Boolean(columns[index].numeric);
    view.column = index;
    arrange();
  }

  function arrange() {
    const query = searchable ? view.query.trim().toLowerCase() : "";
    shown = query ? rows.filter((row) => columns.some((column) => matches(column, row, query))) : rows;
    if (columns[view.column]) shown = sorted(shown, columns[view.column], view.descending);
    const order = view.descending ? "descending" : "ascending";
    headers.forEach((header, index) => header.setAttribute("aria-sort", index === view.column ? order : "none"));
    show(0);
  }

  function show(number) {
    page = number;
    const first = page * pageSize;
    const last = Math.min(first + pageSize, shown.length);
    const inView = shown.slice(first, last);
    fill(body, inView.map((row) => el("tr", columns.map((column) => cell(column, row)))));
    onRows?.(inView);
    const counts = { first: integer(first + 1), last: integer(last), total: integer(shown.length) };
    fill(status, shown.length ? t("page.rows", counts) : t("page.no_rows"));
    previous.disabled = page === 0;
    next.disabled = last === shown.length;
    previous.hidden = next.hidden = shown.length <= pageSize;
  }

  arrange();
  return el(
    "div",
    { class: "table", id: `table-${id}` },
    searchable && el("div", { class: "table-bar" }, search, status, previous, next),
    el("div", { class: "scroll" }, el("table", { "aria-label": label }, el("thead", el("tr", headers)), body)),
  );
}

function cell(column, row) {
  const value = column.value(row);
  const content = measured(value) ? (column.format?.(value, row) ?? String(value)) : "";
  return el("td", { class: column.numeric && "numeric", title: column.tooltip?.(value) }, content);
}

function matches(column, row, query) {
  const value = column.value(row);
  if (typeof value === "string") return value.toLowerCase().includes(query);
  return !column.format && measured(value) && String(value) === query;
}

/** Blanks go last in either direction. */
function sorted(rows, column, descending) {
  const keyed = rows.map((row) => [column.value(row), row]);
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  const known = keyed.filter(([key]) => measured(key));
  known.sort(([a], [b]) => (descending ? compare(b, a) : compare(a, b)));
  return known.concat(keyed.filter(([key]) => !measured(key))).map(([, row]) => row);
}
