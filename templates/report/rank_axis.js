// An axis of ranks, which shows who is suspected and who is missing.

import { colors, plain, spacing, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { focusOn, inFocus } from "./evidence.js";
import { missingEnds } from "./run.js";
import { rankRangeName } from "./wording.js";

const MOST_BANDS = 40;
// The share of a chart's width that a pointer's words may take.
const LABEL_SHARE = 1 / 8;
// Above this many ranks, one rank's band is too thin to see without a border.
const CROWD = 256;
// A gap at either end is drawn no wider than this, or than half the ranks, so that it cannot crowd them out.
const WIDEST_SMALL_GAP = 8;

/** The layout for a chart over these members, which are of one role and in rank order. */
export function rankLayout(members) {
  const ranks = members.map(({ rank }) => rank);
  const halfPlace = spacing(ranks).gap / 2;
  const gaps = endGaps(members, halfPlace);
  const suspects = suspectRuns(members);
  const left = Math.min(ranks[0] - halfPlace, ...gaps.map(({ x0 }) => x0));
  const right = Math.max(ranks[ranks.length - 1] + halfPlace, ...gaps.map(({ x1 }) => x1));
  const ticks = [...ranks, ...gaps.flatMap((gap) => gap.ranks)];
  const margin = Math.max(0.2 * halfPlace, (right - left) / 100);
  const labels = pointers(suspects.map((run) => suspectPlace(run, members[0].role)), right - left);
  return {
    xaxis: { ...wholeAxis(t("report.rank"), ticks), range: [left - margin, right + margin] },
    shapes: [...suspectBands(suspects, halfPlace, members.length > CROWD), ...gapBands(gaps)],
    annotations: labels,
    legend: { y: labels.length ? 1.12 : 1.02 },
  };
}

/** The words over a suspect's place `x`, at the top of a chart. */
export function pointer(x, text) {
  const font = { color: colors().suspect, size: 12, weight: 600 };
  const aboveChart = { y: 1, yref: "paper", yanchor: "bottom", yshift: -5 };
  return { x, ...aboveChart, text: `${plain(text)}<br>▼`, font, showarrow: false };
}

/**
 * A pointer for each place on an axis `width` long. They go without words if those would run together.
 * @param {Array<{ x: number, text: string }>} places From left to right.
 */
export function pointers(places, width) {
  const apart = places.slice(1).every(({ x }, before) => x - places[before].x >= LABEL_SHARE * width);
  return places.map(({ x, text }) => pointer(x, apart ? text : ""));
}

/** Names the culprit: its ranks, and the step if the cause is a passing one. */
export function culpritName(ranks, role) {
  const focus = focusOn(role);
  return focus?.passing ? t("report.in_step", { ranks, step: focus.step }) : ranks;
}

/** [first, last] of each run of neighbouring suspects. None if they are all suspects, as that singles out nobody. */
function suspectRuns(members) {
  const focus = focusOn(members[0].role);
  const suspected = members.map((member) => (focus ? inFocus(focus, member.rank) : Boolean(member.suspect)));
  const runs = [];
  members.forEach(({ rank }, place) => {
    if (!suspected[place]) return;
    if (suspected[place - 1]) runs[runs.length - 1][1] = rank;
    else runs.push([rank, rank]);
  });
  return runs.length > MOST_BANDS || suspected.every(Boolean) ? [] : runs;
}

const suspectPlace = ([first, last], role) => ({
  x: (first + last) / 2,
  text: culpritName(rankRangeName(first, last), role),
});

const band = (x0, x1) => ({ type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, layer: "below" });

function suspectBands(runs, halfPlace, crowded) {
  const { suspect } = colors();
  return runs.map(([first, last], place) => ({
    ...band(first - halfPlace, last + halfPlace),
    fillcolor: `${suspect}1f`,
    line: { color: `${suspect}33`, width: crowded ? 6 : 0 },
    name: t("report.suspects"),
    showlegend: place === 0,
  }));
}

/** Where the job has ranks with no data before the first of these members, or after the last. */
function endGaps(members, halfPlace) {
  const first = members[0].rank;
  const last = members[members.length - 1].rank;
  const widest = Math.max(WIDEST_SMALL_GAP, (last - first) / 2);
  const { before, after } = data.thinned.members ? {} : missingEnds(members);
  const gaps = [
    before && { ranks: before, x0: Math.max(before[0], first - widest) - 0.5, x1: first - halfPlace },
    after && { ranks: after, x0: last + halfPlace, x1: Math.min(after[1], last + widest) + 0.5 },
  ];
  return gaps.filter((gap) => gap && gap.x0 < gap.x1);
}

function gapBands(gaps) {
  const { quiet } = colors();
  return gaps.map(({ ranks, x0, x1 }) => ({
    ...band(x0, x1),
    fillcolor: `${quiet}26`,
    line: { width: 0 },
    name: t("report.no_data_for", { ranks: rankRangeName(ranks[0], ranks[1]) }),
    showlegend: true,
  }));
}
