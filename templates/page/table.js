// A table that sorts, searches and pages, and only ever builds the rows in view.

import { el, fill } from "./dom.js";
import { PAGE_PREFIX, record, selected } from "./state.js";
import { depthFirst, searchFor, sorted, withAncestors } from "./table_rows.js";
import { t } from "./text.js";
import { duration, exactDuration, integer, measured, percent } from "./units.js";

/**
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: any) => any} value What is sorted and searched.
 * @property {(value: any, row: any) => any} [format] The cell's text or element.
 * @property {(value: any) => string} [tooltip]
 * @property {boolean} [numeric]
 * @property {string} [field] A word by which a search can name this column, as in "step:4".
 */

/** A column of durations in ns: readable in the cell, exact in its tooltip. */
export const durationColumn = (label, value) => ({
  label,
  value,
  numeric: true,
  format: duration,
  tooltip: exactDuration,
});

export const countColumn = (label, value) => ({ label, value, numeric: true, format: integer });

/** A column of shares from 0 to 1. */
export const shareColumn = (label, value) => ({ label, value, numeric: true, format: percent });

/**
 * Rows start in the order given. The search, order and page are kept in the address, under the table's `id`.
 * @param {object} table
 * @param {string} table.id
 * @param {string} table.label
 * @param {Column[]} table.columns
 * @param {any[]} table.rows
 * @param {number} [table.pageSize]
 * @param {(rows: any[]) => void} [table.onRows] Told the rows in view whenever they change.
 * @param {(row: any) => any} [table.parentOf] Makes it a tree, in which a row always stays under its parent.
 */
export function table({ id, label, columns, rows, pageSize = 15, onRows, parentOf }) {
  const searchable = rows.length > 1;
  const view = viewInAddress(id);
  let shown = rows;

  const body = el("tbody");
  const status = el("span", { role: "status" });
  const previous = el("button", { type: "button", onclick: () => turnTo(view.page - 1) }, t("page.previous"));
  const next = el("button", { type: "button", onclick: () => turnTo(view.page + 1) }, t("page.next"));
  const headers = columns.map((column, index) => {
    const attributes = { scope: "col", class: column.numeric && "numeric", onclick: () => sortBy(index) };
    return el("th", attributes, el("button", { type: "button" }, column.label));
  });
  const search = el("input", {
    type: "search",
    value: view.query,
    placeholder: placeholder(columns, rows),
    "aria-label": `${t("page.search")}: ${label}`,
    oninput: () => rearrange({ query: search.value }),
  });

  function sortBy(index) {
    const descending = view.column === index ? !view.descending : Boolean(columns[index].numeric);
    rearrange({ column: index, descending });
  }

  function rearrange(changes) {
    Object.assign(view, changes);
    arrange();
    turnTo(0);
  }

  function turnTo(page) {
    show(page);
    recordView(id, view);
  }

  function arrange() {
    shown = searchable && view.query ? rows.filter(searchFor(view.query, columns)) : rows;
    if (parentOf) shown = withAncestors(shown, parentOf);
    if (columns[view.column]) shown = sorted(shown, columns[view.column], view.descending);
    if (parentOf) shown = depthFirst(shown, parentOf);
    const order = view.descending ? "descending" : "ascending";
    headers.forEach((header, index) => header.setAttribute("aria-sort", index === view.column ? order : "none"));
  }

  function show(page) {
    const lastPage = Math.max(0, Math.ceil(shown.length / pageSize) - 1);
    view.page = Math.max(0, Math.min(page, lastPage));
    const first = view.page * pageSize;
    const inView = shown.slice(first, first + pageSize);
    fill(body, inView.map((row) => el("tr", columns.map((column) => cell(column, row)))));
    onRows?.(inView);
    const counts = { first: integer(first + 1), last: integer(first + inView.length), total: integer(shown.length) };
    fill(status, shown.length ? t("page.rows", counts) : t("page.no_rows"));
    // A button that is really disabled would drop the keyboard's focus.
    previous.setAttribute("aria-disabled", String(view.page === 0));
    next.setAttribute("aria-disabled", String(view.page === lastPage));
    previous.hidden = next.hidden = lastPage === 0;
  }

  arrange();
  show(view.page);
  return el(
    "div",
    { class: "table", id: `table-${id}` },
    searchable && el("div", { class: "table-bar" }, search, status, previous, next),
    el("div", { class: "scroll" }, el("table", { "aria-label": label }, el("thead", el("tr", headers)), body)),
  );
}

/** In the address, columns and pages count from 1, and a negative column descends. */
function viewInAddress(id) {
  const sort = parseInt(selected(`sort.${id}`), 10) || 0;
  const page = parseInt(selected(PAGE_PREFIX + id), 10) || 1;
  return { query: selected(`search.${id}`) ?? "", column: Math.abs(sort) - 1, descending: sort < 0, page: page - 1 };
}

function recordView(id, { query, column, descending, page }) {
  const sort = (column + 1) * (descending ? -1 : 1);
  record({
    [`search.${id}`]: query || null,
    [`sort.${id}`]: sort || null,
    [PAGE_PREFIX + id]: page ? page + 1 : null,
  });
}

/** Shows by example that a search can name a column. */
function placeholder(columns, rows) {
  const named = columns.filter(({ field }) => field);
  const other = named[named.length - 1];
  if (named.length < 2 || named[0].field !== "rank" || !rows.length) return t("page.search");
  return t("page.search_fields", { example: `${other.field}:${other.value(rows[rows.length - 1])}` });
}

function cell(column, row) {
  const value = column.value(row);
  const content = measured(value) ? (column.format?.(value, row) ?? String(value)) : "";
  return el("td", { class: column.numeric && "numeric", title: column.tooltip?.(value) }, content);
}
