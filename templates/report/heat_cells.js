// The heat map's numbers.

import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { measured } from "../page/units.js";
import { missingEnds } from "./run.js";

/** No more than a laptop has pixels for: beyond that, one slow rank could fall between two. */
export const MOST_COLUMNS = 1024;

/** @typedef {{ first: string, last: string, members: object[] }} Group Only missing ranks have two names. */

/**
 * A group for each rank. With `showGaps`, each run of missing ranks is an empty group.
 * @returns {Group[]}
 */
export function rankGroups(members, showGaps) {
  const group = (first, last, own) => ({ first: String(first), last: String(last), members: own });
  if (!showGaps || data.thinned.members || !members.length) {
    return members.map((member) => group(member.rank, member.rank, [member]));
  }
  const { before, after } = missingEnds(members);
  const groups = [];
  let expected = before ? before[0] : members[0].rank;
  for (const member of members) {
    if (member.rank > expected) groups.push(group(expected, member.rank - 1, []));
    groups.push(group(member.rank, member.rank, [member]));
    expected = member.rank + 1;
  }
  return after ? [...groups, group(after[0], after[1], [])] : groups;
}

/**
 * A group for each "host" or "stage".
 * @returns {Group[]}
 */
export function labelGroups(members, field) {
  const byLabel = new Map();
  for (const member of members) {
    if (!byLabel.has(member[field])) byLabel.set(member[field], []);
    byLabel.get(member[field]).push(member);
  }
  const labels = [...byLabel.keys()];
  if (field === "stage") labels.sort((a, b) => a - b);
  return labels.map((label) => {
    const name = label === "" || label === -1 ? t("report.unknown") : String(label);
    return { first: name, last: name, members: byLabel.get(label) };
  });
}

export const groupName = ({ first, last }) => (first === last ? first : `${first}–${last}`);

/**
 * { columns, values[step][column], merged }. A value is its group's mean in that step. Where there are too many
 * groups, `merged` neighbours share a column, which shows the slowest of them.
 */
export function heatCells(rows, valueOf, groups, steps) {
  const merged = Math.max(1, Math.ceil(groups.length / MOST_COLUMNS));
  const columns = [];
  for (let first = 0; first < groups.length; first += merged) {
    const shared = groups.slice(first, first + merged);
    const members = shared.flatMap((group) => group.members);
    columns.push({ first: shared[0].first, last: shared[shared.length - 1].last, members });
  }
  const values = groupMeans(rows, valueOf, groups, steps).map((means) => {
    const slowest = columns.map(() => NaN);
    means.forEach((mean, place) => {
      const column = Math.floor(place / merged);
      if (measured(mean) && !(mean <= slowest[column])) slowest[column] = mean;
    });
    return slowest;
  });
  return { columns, values, merged };
}

function groupMeans(rows, valueOf, groups, steps) {
  const placeOf = new Map();
  groups.forEach((group, place) => group.members.forEach((member) => placeOf.set(member, place)));
  const lineOf = new Map(steps.map((step, line) => [step, line]));
  const sums = steps.map(() => new Float64Array(groups.length));
  const counts = steps.map(() => new Float64Array(groups.length));
  for (const row of rows) {
    const line = lineOf.get(row.step);
    const place = placeOf.get(row.member);
    const value = line === undefined || place === undefined ? NaN : valueOf(row);
    if (!measured(value)) continue;
    sums[line][place] += value;
    counts[line][place] += 1;
  }
  return sums.map((line, number) => line.map((sum, place) => sum / counts[number][place]));
}

/** How far each value lies above the median of them all, in percent. */
export function relativeToMedian(values) {
  const sorted = values.filter(measured).sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  const median = (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
  return values.map((value) => (measured(value) && median > 0 ? (value / median - 1) * 100 : null));
}
