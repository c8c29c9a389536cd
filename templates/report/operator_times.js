// Kernel time by operator, within a marker or over a role's whole step. mstxan/write/report/operators.py packs it.

import { data } from "../page/data.js";
import { measured, sum } from "../page/units.js";
import { column, rowsOf } from "./columns.js";

let everyLaunch = null;

/** A row for each operator and the marker that launched it: { number, operator, marker, calls, time }. */
function launches() {
  everyLaunch ??= rowsOf("operators", ["operator", "marker", "calls", "time"]).map((row, number) => ({
    number,
    operator: data.operators.names[row.operator],
    marker: data.operators.markers[row.marker],
    calls: row.calls / data.operators.call_scale,
    time: row.time,
  }));
  return everyLaunch;
}

/** The names of a marker and of those around it. */
function enclosingNames(marker) {
  const names = [];
  for (let node = marker; node; node = data.operators.markers[node.parent]) names.push(node.name);
  return names.filter((name) => name !== null);
}

/** The names of a role's markers that launched a kernel, themselves or in a marker nested in them. */
export const launchingMarkers = (role) =>
  data.operators.markers.filter((marker) => marker.role === role && marker.name !== null).map(({ name }) => name);

/**
 * A role's operators, the costliest first: { name, calls, time, launches }, per rank and step.
 * @param {string} role
 * @param {string} within A marker's name, or "" for the whole step.
 */
export function operatorsIn(role, within) {
  const inScope = (marker) => marker.role === role && (!within || enclosingNames(marker).includes(within));
  const markers = new Set(data.operators.markers.filter(inScope));
  const byName = new Map();
  for (const launch of launches().filter(({ marker }) => markers.has(marker))) {
    if (!byName.has(launch.operator)) byName.set(launch.operator, []);
    byName.get(launch.operator).push(launch);
  }
  const operators = [...byName].map(([name, own]) => ({
    name,
    calls: sum(own.map(({ calls }) => calls)),
    time: sum(own.map(({ time }) => time)),
    launches: own.sort((a, b) => b.time - a.time),
  }));
  return operators.sort((a, b) => b.time - a.time);
}

/** An operator's mean time per step, by rank. Empty if the report had no room for it. */
export function timesByRank(operator) {
  const starts = column("operators.start");
  const ranks = column("operator_ranks.rank");
  const times = column("operator_ranks.time");
  const byRank = new Map();
  for (const { number } of operator.launches) {
    const end = starts.at(number + 1);
    for (let row = starts.at(number); row < end; row++) {
      const rank = ranks.at(row);
      const time = times.at(row);
      if (measured(time)) byRank.set(rank, (byRank.get(rank) ?? 0) + time);
    }
  }
  return byRank;
}
