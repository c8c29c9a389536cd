// The heat map's numbers.

import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { measured } from "../page/units.js";

/** No more than a laptop has pixels for: beyond that, one slow rank could fall between two. */
export const MOST_COLUMNS = 1024;

/** [{ name, members }] by "rank", "host" or "stage". If `whole`, missing ranks get an empty group. */
export function groupsOf(members, key, whole) {
  const groups = new Map();
  members.forEach((member, place) => {
    const [first, last] = [members[place - 1]?.rank + 1, member.rank - 1];
    if (key === "rank" && whole && !data.thinned.members && first <= last) {
      groups.set(first, { name: first === last ? String(first) : `${first}–${last}`, members: [] });
    }
    const label = member[key];
    const name = label === "" || label === -1 ? t("report.unknown") : String(label);
    if (!groups.has(label)) groups.set(label, { name, members: [] });
    groups.get(label).members.push(member);
  });
  const entries = [...groups];
  if (key === "stage") entries.sort(([a], [b]) => a - b);
  return entries.map(([, group]) => group);
}

/** Each group's mean in each step, as values[step][column]. Surplus groups share a column: its slowest's. */
export function heatCells(rows, valueOf, groups, steps) {
  const groupOf = new Map();
  groups.forEach((group, place) => group.members.forEach((member) => groupOf.set(member, place)));
  const lineOf = new Map(steps.map((step, line) => [step, line]));
  const [sums, counts] = [0, 1].map(() => steps.map(() => new Float64Array(groups.length)));
  for (const row of rows) {
    const [line, place] = [lineOf.get(row.step), groupOf.get(row.member)];
    const value = line === undefined || place === undefined ? NaN : valueOf(row);
    if (!measured(value)) continue;
    sums[line][place] += value;
    counts[line][place] += 1;
  }
  const merged = Math.max(1, Math.ceil(groups.length / MOST_COLUMNS));
  const names = [];
  for (let first = 0; first < groups.length; first += merged) {
    const last = Math.min(first + merged, groups.length) - 1;
    names.push(first === last ? groups[first].name : `${groups[first].name}–${groups[last].name}`);
  }
  const values = sums.map((sum, line) => {
    const slowest = names.map(() => NaN);
    sum.forEach((total, place) => {
      const column = Math.floor(place / merged);
      const mean = total / counts[line][place];
      if (measured(mean) && !(mean <= slowest[column])) slowest[column] = mean;
    });
    return slowest;
  });
  return { names, values, merged };
}

/** How far each value lies above the median of them all, in percent. */
export function relativeToMedian(values) {
  const sorted = values.filter(measured).sort((a, b) => a - b);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  return values.map((value) => (measured(value) && median > 0 ? (value / median - 1) * 100 : null));
}
