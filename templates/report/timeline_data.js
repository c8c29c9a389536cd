// Reads what mstxan/write/report/timeline/section.py writes. A sheet is one role's step. Times are ns from its opening.

import { largest, measured, sum } from "../page/units.js";
import { column, rowsOf } from "./columns.js";

/** As BarKind in mstxan/write/report/timeline/bars.py. */
export const KIND = {
  work: 0,
  input: 1,
  garbageCollection: 2,
  unrecorded: 3,
  presumed: 4,
  communication: 5,
  waiting: 6,
  transfer: 7,
};
export const NONE = -1;
/** A blank under this share of the step is not worth reading another step's bars for. */
const LEAST_BLANK = 0.01;

/**
 * @typedef {object} Bars One row's bars in time order, none overlapping.
 * @property {Float64Array} start
 * @property {Float64Array} end
 * @property {Uint8Array} kind
 * @property {Int32Array} marker A place in the index's `markers`, or NONE.
 * @property {Float32Array} busy The share in which a kernel ran, or NaN.
 * @property {Int32Array} peer A rank, or NONE.
 */

let index = null;
let rowsRead = null;
let lastSheet = null;

/** { roles, markers, ticks, grains, replayed, apart }, the last four by sheet. */
export function timelineIndex() {
  if (index) return index;
  const bytes = atob(document.getElementById("block-timeline.index").textContent);
  index = JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (letter) => letter.charCodeAt(0))));
  let sheets = 0;
  for (const role of index.roles) {
    role.firstSheet = sheets;
    sheets += role.steps.length;
  }
  return index;
}

/** Whether the role ran this step, kept or not. */
export function ranStep({ step_runs: [firsts, lasts] }, step) {
  return firsts.some((first, run) => first <= step && step <= lasts[run]);
}

export const isReplayed = (role, step) => timelineIndex().replayed[role.firstSheet + role.steps.indexOf(step)];

/** { rows, path, grain, tick, isApart }. A row's bars are read when `bars(fixed)` first asks for them. */
export function sheetOf(role, step) {
  const number = role.firstSheet + role.steps.indexOf(step);
  if (lastSheet?.number === number) return lastSheet;
  const { ticks, grains, apart } = timelineIndex();
  const own = everyRow().filter(({ sheet }) => sheet === number);
  const extent = largest(own.map(({ end }) => end));
  const rows = own.map((row) => described(row, role, extent));
  lastSheet = { number, rows, tick: ticks[number], path: pathOf(own), grain: grains[number], isApart: apart[number] };
  return lastSheet;
}

/** A row for a suspect that was not captured. */
export function absentRow(rank) {
  const none = { own: joined([]), hidden: joined([]), hasKernels: false };
  return { rank, isAbsent: true, work: NaN, start: 0, end: 0, fixedEnd: 0, bars: () => none };
}

/** The place of the first bar that ends after a moment. */
export function firstAfter({ end }, moment) {
  let [low, high] = [0, end.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (end[middle] <= moment) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The rows of all sheets, each linked to the same rank's row in the kept step before and after. */
function everyRow() {
  if (rowsRead) return rowsRead;
  const { roles, ticks } = timelineIndex();
  const steps = roles.flatMap((role) => role.steps);
  const latest = new Map();
  const names = ["sheet", "rank", "work", "since_previous", "start", "end", "fixed_end"];
  rowsRead = rowsOf("timeline.rows", names).map((read, place) => {
    const tick = ticks[read.sheet];
    const times = { start: read.start * tick, end: read.end * tick, fixedEnd: read.fixed_end * tick };
    const previous = measured(read.since_previous) ? latest.get(read.rank) : null;
    const row = { ...read, ...times, place, tick, step: steps[read.sheet], previous, next: null };
    if (previous) previous.next = row;
    latest.set(read.rank, row);
    return row;
  });
  return rowsRead;
}

function described(row, role, extent) {
  const member = role.ranks.indexOf(row.rank);
  const [host, stage, replica] = [role.hosts, role.stages, role.replicas].map((labels) => labels[member]);
  const versions = new Map();
  function bars(fixed) {
    if (!versions.has(fixed)) {
      const [own, hidden] = ["own", "hidden"].map((table) =>
        fixed ? readBars(table, row, true) : withNeighbours(table, row, extent),
      );
      versions.set(fixed, { own, hidden, hasKernels: own.busy.some((share) => share >= 0) });
    }
    return versions.get(fixed);
  }
  return { ...row, host, stage, replica, bars };
}

/** The row's bars, and where it opens late or closes early, those of the steps on either side. */
function withNeighbours(table, row, extent) {
  const { previous, next } = row;
  const own = readBars(table, row, false);
  const pieces = [own];
  const least = LEAST_BLANK * extent;
  if (previous && row.start > least) {
    pieces.unshift(between(readBars(table, previous, false, -row.since_previous), 0, row.start));
  }
  if (next && extent - row.end > least) {
    const from = Math.max(row.end, own.end.at(-1) ?? 0);
    pieces.push(between(readBars(table, next, false, next.since_previous), from, extent));
  }
  return pieces.length > 1 ? joined(pieces) : own;
}

/** The bars that reach into a stretch of time. */
function between(bars, from, to) {
  const first = firstAfter(bars, from);
  let after = first;
  while (after < bars.start.length && bars.start[after] < to) after++;
  return sliced(bars, first, after);
}

/** @returns {any} */
const sliced = (bars, first, after) =>
  Object.fromEntries(Object.entries(bars).map(([name, values]) => [name, values.subarray(first, after)]));

function joined(pieces) {
  const bars = blankBars(sum(pieces.map(({ start }) => start.length)));
  let filled = 0;
  for (const piece of pieces) {
    for (const name of Object.keys(bars)) bars[name].set(piece[name], filled);
    filled += piece.start.length;
  }
  return bars;
}

const blankBars = (count) => ({
  start: new Float64Array(count),
  end: new Float64Array(count),
  kind: new Uint8Array(count),
  marker: new Int32Array(count),
  busy: new Float32Array(count),
  peer: new Int32Array(count),
});

/** @returns {Bars} */
function readBars(table, { place, tick }, fixed, shift = 0) {
  const read = (name) => column(`timeline.${table}.${name}`).at;
  const [pause, length] = ["pause", "length"].map((name) => read(fixed ? `fixed_${name}` : name));
  const [kind, marker, busy, peer] = ["kind", "marker", "busy", "peer"].map(read);
  const first = read("first")(place);
  const most = read("first")(place + 1) - first;
  const bars = blankBars(most);
  let count = 0;
  let now = shift;
  for (let bar = first; bar < first + most; bar++) {
    const start = now + pause(bar) * tick;
    now = start + length(bar) * tick;
    if (now === start) continue;
    bars.start[count] = start;
    bars.end[count] = now;
    bars.kind[count] = kind(bar);
    bars.marker[count] = orNone(marker(bar));
    bars.busy[count] = busy(bar) / 100;
    bars.peer[count] = orNone(peer(bar));
    count++;
  }
  return sliced(bars, 0, count);
}

const orNone = (value) => (Number.isNaN(value) ? NONE : value);

function pathOf(rows) {
  const rowAt = new Map(rows.map((row) => [row.place, row]));
  const [place, start, end, isJoined] = ["row", "start", "end", "joined"].map((name) => column(`timeline.path.${name}`));
  const visits = [];
  for (let visit = 0; visit < place.length; visit++) {
    const row = rowAt.get(place.at(visit));
    if (!row) continue;
    const times = { start: start.at(visit) * row.tick, end: end.at(visit) * row.tick };
    visits.push({ rank: row.rank, ...times, joined: isJoined.at(visit) === 1 });
  }
  return visits;
}
