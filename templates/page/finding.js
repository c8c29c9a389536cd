// A finding: who, the evidence, the cost, what to try, and the chart that proves it.

import { chart, colors, nameAxis, plain, shorten, spacing, timeScale, wholeAxis } from "./chart.js";
import { el } from "./dom.js";
import { say, t } from "./text.js";
import { measured, percent, ranges } from "./units.js";

// A bar or a symbol is an element of its own, and more than these are slow to draw.
const MOST_BARS = 256;
const MOST_SYMBOLS = 600;
const MOST_HOSTS = 6;
const LONGEST_SERIES_NAME = 48;
const LONGEST_TICK = 18;

/** `finding` is a Python Finding, whose ranks may already be text. `links` lead to the matching views. */
export function findingCard(finding, links = []) {
  const cost = measured(finding.cost_percent) && t("page.cost", { share: percent(finding.cost_percent / 100) });
  const words = el(
    "div",
    cost && el("p", { class: "badge" }, cost),
    el("h3", say(finding.title)),
    el("p", say(finding.evidence)),
    facts(finding),
    el("p", el("strong", t("page.advice")), " ", say(finding.advice)),
    links.length > 0 && el("p", { class: "links" }, links),
  );
  const picture = finding.chart?.series.length > 0 && proof(finding.chart, say(finding.title));
  return el("article", { class: "card finding", "data-kind": finding.kind }, words, picture);
}

function facts(finding) {
  const { ranks, hosts, devices } = finding;
  const values = {
    "page.ranks": Array.isArray(ranks) ? ranges(ranks) : ranks,
    "page.role": finding.role,
    "page.hosts": hosts.slice(0, MOST_HOSTS).join(", ") + (hosts.length > MOST_HOSTS ? ", …" : ""),
    "page.devices": ranges([...new Set(devices)].sort((a, b) => a - b)),
    "page.marker": finding.marker,
    "page.persistence": finding.steps_judged && t("page.steps_affected", finding),
  };
  const known = Object.entries(values).filter(([, value]) => value);
  return el("dl", { class: "facts" }, known.map(([label, value]) => el("div", el("dt", t(label)), el("dd", value))));
}

/** Draws a Python Chart, whose x values are ranks, steps or names. */
function proof({ style, series, x_title, y_title }, name) {
  const xs = [...new Set(series.flatMap(({ x }) => x))];
  const named = xs.some((x) => typeof x === "string");
  const positions = new Map(xs.map((x, position) => [x, position]));
  const places = named ? xs.length : spacing(xs).places;
  const time = timeScale(series.flatMap(({ y }) => y));
  const xTitle = plain(say(x_title));
  const traces = series.map((one) => ({
    ...look(style, one, places, seriesColor(one, series)),
    name: plain(shorten(say(one.label), LONGEST_SERIES_NAME)),
    x: named ? one.x.map((x) => positions.get(x)) : one.x,
    y: time.scale(one.y),
    hovertext: named ? one.x.map(plain) : undefined,
    hovertemplate: `${xTitle} %{${named ? "hovertext" : "x"}}: ${time.hover("y")}`,
  }));
  const sharePlaces = series.flatMap(({ x }) => x).length > xs.length;
  const layout = {
    xaxis: named ? { ...nameAxis(xs, LONGEST_TICK), title: { text: xTitle } } : wholeAxis(say(x_title), xs),
    yaxis: { ...time.axis, title: { text: plain(say(y_title)) }, rangemode: "tozero" },
    // Unlike overlaid bars, stacked ones share a width however sparse each series is.
    barmode: sharePlaces ? "group" : "stack",
    showlegend: series.length > 1,
  };
  return chart({ name, traces, layout, height: 290 });
}

function seriesColor(one, series) {
  const palette = colors();
  if (one.suspect) return palette.suspect;
  const calmColors = [palette.accent, palette.quiet, palette.series[2], palette.series[3]];
  const place = series.filter(({ suspect }) => !suspect).indexOf(one);
  return calmColors[place % calmColors.length];
}

/** Suspects differ in shape as well as colour. Crowds become a line. */
function look(style, { x, suspect }, places, color) {
  if (style === "bars" && places <= MOST_BARS) {
    const pattern = { shape: suspect ? "/" : "", solidity: 0.15, fillmode: "overlay" };
    return { type: "bar", marker: { color, pattern } };
  }
  if (x.length > MOST_SYMBOLS) return { type: "scatter", mode: "lines", line: { color, width: 1 } };
  return {
    type: "scatter",
    mode: style === "lines" ? "lines+markers" : "markers",
    line: { color, width: 2 },
    marker: suspect ? { color, size: 9, symbol: "diamond" } : { color, size: 5, symbol: "circle" },
  };
}
