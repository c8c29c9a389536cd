// Which rows of a table a search keeps, and their order.

import { measured } from "./units.js";

const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * The test of a row against a search. "step:4" or "step 4" looks in the column with that `field` alone.
 * What is left is a rank if it is a number and the table has ranks; else any part of a text, or a whole number.
 */
export function searchFor(query, columns) {
  const tests = [];
  let rest = query.toLowerCase();
  for (const column of columns.filter(({ field }) => field)) {
    const term = new RegExp(`(?:^|\\s)${column.field}\\s*[:：=\\s]\\s*(\\S+)`);
    const wanted = rest.match(term)?.[1];
    if (wanted === undefined) continue;
    tests.push((row) => equals(column, row, wanted));
    rest = rest.replace(term, "");
  }
  rest = rest.trim();
  const ranks = columns.find(({ field }) => field === "rank");
  if (ranks && /^\d+$/.test(rest)) tests.push((row) => equals(ranks, row, rest));
  else if (rest) tests.push((row) => columns.some((column) => contains(column, row, rest)));
  return (row) => tests.every((test) => test(row));
}

const equals = (column, row, text) => String(column.value(row)).toLowerCase() === text;

function contains(column, row, text) {
  const value = column.value(row);
  if (typeof value === "string") return value.toLowerCase().includes(text);
  return !column.format && measured(value) && String(value) === text;
}

/** Blanks go last in either direction. */
export function sorted(rows, column, descending) {
  const keyed = rows.map((row) => ({ row, key: column.value(row) }));
  const known = keyed.filter(({ key }) => measured(key));
  const blank = keyed.filter(({ key }) => !measured(key));
  known.sort((a, b) => (descending ? compare(b.key, a.key) : compare(a.key, b.key)));
  return known.concat(blank).map(({ row }) => row);
}

const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));

/** The rows of a tree that were found, and those above them, without which their place would be lost. */
export function withAncestors(found, parentOf) {
  const kept = new Set();
  for (const match of found) {
    for (let row = match; row && !kept.has(row); row = parentOf(row)) kept.add(row);
  }
  return [...kept];
}

/** Each row followed by those nested in it. Siblings keep their order. */
export function depthFirst(rows, parentOf) {
  const children = new Map();
  for (const row of rows) {
    const parent = parentOf(row) ?? null;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent).push(row);
  }
  const ordered = [];
  const pending = [null];
  while (pending.length) {
    const row = pending.pop();
    if (row) ordered.push(row);
    pending.push(...(children.get(row) ?? []).reverse());
  }
  return ordered;
}
