// Lines over ranks, on which a missing rank leaves a gap.

import { data } from "../page/data.js";

// A symbol is an element of its own, and more than this many are slow to draw.
const MOST_SYMBOLS = 700;
const OUTLINE_STRETCHES = 400;

/** Lines over more ranks than this are drawn in outline, as they have far more points than pixels. */
export const MOST_RANKS = 2048;

/** @typedef {{ x: number[], y: Array<number | null> }} Line A null is a gap. */

/**
 * A line over members in rank order. `valueOf(member)` is null where a member has no value, and undefined
 * where the report left it out, which is no gap in the data.
 * @returns {Line}
 */
export function overRanks(members, valueOf) {
  const line = { x: [], y: [] };
  const add = (rank, value) => {
    line.x.push(rank);
    line.y.push(value);
  };
  members.forEach((member, place) => {
    const expected = place ? members[place - 1].rank + 1 : member.rank;
    if (member.rank > expected && !data.thinned.members) add(expected, null);
    const value = valueOf(member);
    if (value !== undefined) add(member.rank, value);
  });
  return members.length > MOST_RANKS ? outline(line) : line;
}

/**
 * The lowest and highest point of each stretch of ranks. A stretch with no point is a gap.
 * @param {Line} line
 */
function outline({ x, y }) {
  const width = Math.ceil((x[x.length - 1] - x[0] + 1) / OUTLINE_STRETCHES);
  const stretches = [];
  let gap = null;
  for (let point = 0; point < x.length; point++) {
    if (y[point] === null) {
      gap ??= point;
      continue;
    }
    const number = Math.floor((x[point] - x[0]) / width);
    const current = stretches[stretches.length - 1];
    if (current?.number === number) {
      if (y[point] < y[current.lowest]) current.lowest = point;
      if (y[point] > y[current.highest]) current.highest = point;
    } else {
      const skipsStretch = current && number > current.number + 1;
      stretches.push({ number, lowest: point, highest: point, gapBefore: skipsStretch ? gap : null });
    }
    gap = null;
  }
  const kept = stretches.flatMap(({ gapBefore, lowest, highest }) => {
    const points = [gapBefore, Math.min(lowest, highest), Math.max(lowest, highest)];
    return [...new Set(points)].filter((point) => point !== null);
  });
  return { x: kept.map((point) => x[point]), y: kept.map((point) => y[point]) };
}

/**
 * A line's traces. Among many `points`, only those between two gaps get a symbol, as no line would show them.
 * @param {Line} line
 */
export function lineTraces(line, style, points) {
  const trace = { type: "scatter", ...style, ...line };
  if (points <= MOST_SYMBOLS) return [{ ...trace, mode: "lines+markers" }];
  const { x, y } = line;
  const present = [...y.keys()].filter((point) => y[point] != null);
  const alone = present.filter((point) => y[point - 1] == null && y[point + 1] == null);
  if (!alone.length) return [{ ...trace, mode: "lines" }];
  if (alone.length === present.length) return [{ ...trace, mode: "markers" }];
  const grouped = { ...trace, legendgroup: style.name };
  const dots = { x: alone.map((point) => x[point]), y: alone.map((point) => y[point]) };
  return [
    { ...grouped, mode: "lines" },
    { ...grouped, ...dots, mode: "markers", showlegend: false },
  ];
}
