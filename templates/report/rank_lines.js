// Lines over ranks, on which a missing rank leaves a gap.

import { colors, plain, spacing, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";

const MOST_SYMBOLS = 700;
const MOST_BANDS = 40;
const OUTLINE_STRETCHES = 400;

/** Lines over more ranks than this are drawn in outline, as they have far more points than pixels. */
export const MOST_RANKS = 2048;

/**
 * { x, y } for members in rank order. `valueOf(member)` is null where a member has no value, and undefined
 * where the report left it out, which is no gap in the data.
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

/** The lowest and highest point of each stretch of ranks. A stretch with no point is a gap. */
function outline({ x, y }) {
  const width = Math.ceil((x[x.length - 1] - x[0] + 1) / OUTLINE_STRETCHES);
  const stretchAt = (at) => Math.floor((x[at] - x[0]) / width);
  const kept = [];
  let [stretch, lowest, highest, gap] = [null, null, null, null];
  const close = () => stretch !== null && kept.push(...new Set([lowest, highest].sort((a, b) => a - b)));
  for (let at = 0; at < x.length; at++) {
    if (y[at] === null) gap ??= at;
    else if (stretchAt(at) === stretch) {
      if (y[at] < y[lowest]) lowest = at;
      if (y[at] > y[highest]) highest = at;
      gap = null;
    } else {
      close();
      if (gap !== null && stretchAt(at) > stretch + 1) kept.push(gap);
      [stretch, lowest, highest, gap] = [stretchAt(at), at, at, null];
    }
  }
  close();
  return { x: kept.map((at) => x[at]), y: kept.map((at) => y[at]) };
}

/** A line's traces. Among many `points` only those between two gaps get a symbol, as no line would show them. */
export function lineTraces(line, style, points) {
  const trace = { type: "scatter", ...style, ...line };
  if (points <= MOST_SYMBOLS) return [{ ...trace, mode: "lines+markers" }];
  const { x, y } = line;
  const alone = x.map((_, at) => at).filter((at) => y[at] != null && y[at - 1] == null && y[at + 1] == null);
  const dots = { mode: "markers", x: alone.map((at) => x[at]), y: alone.map((at) => y[at]), showlegend: false };
  if (alone.length && y.filter((value) => value != null).length === alone.length) {
    return [{ ...trace, mode: "markers" }];
  }
  if (!alone.length) return [{ ...trace, mode: "lines" }];
  return [{ mode: "lines" }, dots].map((part) => ({ ...trace, ...part, legendgroup: style.name }));
}

/** The layout of an axis of ranks, with a band behind the ranks that findings name. */
export function rankLayout(members) {
  const ranks = members.map(({ rank }) => rank);
  const [first, last] = [ranks[0], ranks[ranks.length - 1]];
  const half = spacing(ranks).gap / 2;
  const margin = Math.max(1.2 * half, (last - first) / 100);
  const bands = [];
  members.forEach(({ rank, suspect }, place) => {
    if (!suspect) return;
    if (members[place - 1]?.suspect) bands[bands.length - 1].x1 = rank + half;
    else bands.push({ x0: rank - half, x1: rank + half });
  });
  const { suspect } = colors();
  const band = (extent, place) => ({
    ...extent,
    type: "rect",
    yref: "paper",
    y0: 0,
    y1: 1,
    layer: "below",
    fillcolor: `${suspect}1f`,
    line: { color: `${suspect}33`, width: members.length > 256 ? 6 : 0 },
    name: plain(t("report.suspects")),
    showlegend: place === 0,
  });
  // A band behind every rank would single out none.
  const telling = bands.length <= MOST_BANDS && !members.every((member) => member.suspect);
  return {
    xaxis: { ...wholeAxis(t("report.rank"), ranks), range: [first - margin, last + margin] },
    shapes: telling ? bands.map(band) : [],
  };
}
