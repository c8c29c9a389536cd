// Step time, its parts and the costliest markers, each over the runs.

import { ACCOUNT_PARTS, accountMarker, signedPercent } from "../compare/changes.js";
import { chart, colors, plain, shorten, timeScale } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { measured } from "../page/units.js";
import { card, hint } from "../page/widgets.js";

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x", "triangle-down", "star"];
const MOST_SYMBOLS = 60;
const MOST_LABELLED_CHANGES = 12;

const places = () => data.runs.map((_, place) => place);
const hoverNames = () => data.runs.map((run) => plain(run.name));

/** Names every run, or as many evenly spaced ones as there is room for. */
function runAxis(mostTicks) {
  const stride = Math.ceil(data.runs.length / mostTicks);
  const tickvals = places().filter((place) => place % stride === 0);
  const ticktext = tickvals.map((place) => plain(shorten(data.runs[place].name, 20)));
  return { tickmode: "array", tickvals, ticktext, showgrid: false, range: [-0.6, data.runs.length - 0.4] };
}

export function timeCard({ figures, events, measure }) {
  const { accent, muted, suspect } = colors();
  const time = timeScale(figures.time);
  const isOutlier = (place) => events.some((event) => event.kind === "outlier" && event.run === place);
  const points = (name, chosen, marker) => ({
    type: "scatter",
    mode: "markers",
    name,
    x: places(),
    y: time.scale(figures.time.map((value, place) => (chosen(place) ? value : null))),
    hovertext: hoverNames(),
    hovertemplate: `%{hovertext}: ${time.hover("y")}<extra></extra>`,
    marker,
  });
  const level = levelLine(figures.level, events);
  const traces = [
    points(t("trend.run"), (place) => !isOutlier(place), { color: accent, size: 8 }),
    points(t("trend.kind.outlier"), isOutlier, { color: suspect, size: 11, symbol: "diamond" }),
    { type: "scatter", mode: "lines", name: t("trend.level"), x: level.x, y: time.scale(level.y), line: { color: muted, width: 1.5 }, hoverinfo: "skip" },
  ].filter((trace) => trace.y.some(measured));
  const changes = events.filter((event) => event.kind !== "outlier");
  const layout = {
    showlegend: true,
    xaxis: runAxis(24),
    yaxis: time.axis,
    shapes: changes.map(changeShape),
    annotations: changes.length > MOST_LABELLED_CHANGES ? [] : changes.map(changeLabel),
  };
  const name = t(`trend.measure.${measure}`);
  return card(name, hint(t("trend.time.hint")), chart({ name, traces, layout, height: 320 }));
}

/** The fitted times, as a line that breaks at each step. */
function levelLine(levels, events) {
  const line = { x: [], y: [] };
  const add = (x, y) => {
    line.x.push(x);
    line.y.push(y);
  };
  levels.forEach((level, place) => {
    if (events.some((event) => event.kind === "step" && event.run === place)) add(place - 0.5, null);
    if (measured(level)) add(place, level);
  });
  return line;
}

function changeShape({ kind, run, lastRun, percent }) {
  const color = percent > 0 ? colors().suspect : colors().series[2];
  const fullHeight = { yref: "paper", y0: 0, y1: 1, x0: run - 0.5, layer: "below" };
  if (kind === "step") return { ...fullHeight, type: "line", x1: run - 0.5, line: { color, dash: "dash", width: 1.5 } };
  return { ...fullHeight, type: "rect", x1: lastRun + 0.4, fillcolor: color, opacity: 0.08, line: { width: 0 } };
}

const changeLabel = ({ run, percent }) => ({
  text: `<b>${signedPercent(percent)}</b>`,
  x: run - 0.5,
  xanchor: "right",
  yref: "paper",
  y: percent > 0 ? 1 : 0,
  showarrow: false,
  ...(run < 2 && { xanchor: "left" }),
});

export function partsCard({ figures }) {
  const parts = ACCOUNT_PARTS.filter((part) => figures[part].some((value) => value > 0));
  if (!parts.length) return null;
  const time = timeScale(parts.flatMap((part) => figures[part]));
  const traces = parts.map((part) => ({
    type: "bar",
    name: t(`compare.part.${part}`),
    x: places(),
    y: time.scale(figures[part]),
    hovertext: hoverNames(),
    hovertemplate: `%{hovertext}: ${time.hover("y")}`,
    marker: accountMarker(part),
  }));
  const layout = { barmode: "stack", showlegend: true, xaxis: runAxis(10), yaxis: time.axis };
  const name = t("trend.parts");
  return card(name, hint(t("trend.parts.hint")), chart({ name, traces, layout, height: 360 }));
}

export function markersCard({ markers }) {
  if (!markers.some((marker) => marker.name)) return null;
  const time = timeScale(markers.flatMap((marker) => marker.times));
  const traces = markers.map((marker, index) => ({
    type: "scatter",
    mode: data.runs.length > MOST_SYMBOLS ? "lines" : "lines+markers",
    name: plain(shorten(marker.name || t("compare.rest"), 28)),
    x: places(),
    y: time.scale(marker.times),
    hovertext: hoverNames(),
    hovertemplate: `%{hovertext}: ${time.hover("y")}`,
    line: { width: 1.5 },
    marker: { symbol: SYMBOLS[index], size: 6 },
  }));
  const layout = { showlegend: true, xaxis: runAxis(10), yaxis: { ...time.axis, rangemode: "tozero" } };
  const name = t("trend.markers");
  return card(name, hint(t("trend.markers.hint")), chart({ name, traces, layout, height: 360 }));
}
