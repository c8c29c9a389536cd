// A finding: who, the evidence, the cost, what to try, and the chart that proves it.

import { chart, colors, nameAxis, plain, shorten, spacing, timeScale, wholeAxis } from "./chart.js";
import { el } from "./dom.js";
import { say, t } from "./text.js";
import { measured, percent, ranges } from "./units.js";

const MOST_BARS = 256;
const MOST_SYMBOLS = 600;

/** `finding` is a Python Finding, whose ranks may already be text. `links` lead to the matching views. */
export function findingCard(finding, links = []) {
  const facts = [
    ["page.ranks", Array.isArray(finding.ranks) ? ranges(finding.ranks) : finding.ranks],
    ["page.role", finding.role],
    ["page.hosts", finding.hosts.slice(0, 6).join(", ") + (finding.hosts.length > 6 ? ", …" : "")],
    ["page.devices", ranges([...new Set(finding.devices)].sort((a, b) => a - b))],
    ["page.marker", finding.marker],
    ["page.persistence", finding.steps_judged && t("page.steps_affected", finding)],
  ].filter(([, value]) => value);
  const cost = measured(finding.cost_percent) && t("page.cost", { share: percent(finding.cost_percent / 100) });
  return el(
    "article",
    { class: "card finding", "data-kind": finding.kind },
    el(
      "div",
      cost && el("p", { class: "badge" }, cost),
      el("h3", say(finding.title)),
      el("p", say(finding.evidence)),
      el("dl", { class: "facts" }, facts.map(([label, value]) => el("div", el("dt", t(label)), el("dd", value)))),
      el("p", el("strong", t("page.advice")), " ", say(finding.advice)),
      links.length > 0 && el("p", { class: "links" }, links),
    ),
    finding.chart?.series.length > 0 && proof(finding.chart, say(finding.title)),
  );
}

function proof({ style, series, x_title, y_title }, name) {
  const palette = colors();
  const xs = [...new Set(series.flatMap((one) => one.x))];
  const named = xs.some((x) => typeof x === "string");
  const places = named ? xs.length : spacing(xs).places;
  const positions = new Map(xs.map((x, position) => [x, position]));
  const time = timeScale(series.flatMap((one) => one.y));
  const others = [palette.accent, palette.quiet, palette.series[2], palette.series[3]];
  const ordinary = series.filter((one) => !one.suspect);
  const traces = series.map((one) => {
    const color = one.suspect ? palette.suspect : others[ordinary.indexOf(one) % others.length];
    return {
      ...shape(style, one, places, color),
      name: plain(shorten(say(one.label), 48)),
      x: named ? one.x.map((x) => positions.get(x)) : one.x,
      y: time.scale(one.y),
      hovertext: named ? one.x.map(plain) : undefined,
      hovertemplate: `${plain(say(x_title))} %{${named ? "hovertext" : "x"}}: ${time.hover("y")}`,
    };
  });
  const sideBySide = series.reduce((count, one) => count + one.x.length, 0) > xs.length;
  const layout = {
    xaxis: named ? { ...nameAxis(xs, 18), title: { text: plain(say(x_title)) } } : wholeAxis(say(x_title), xs),
    yaxis: { ...time.axis, title: { text: plain(say(y_title)) }, rangemode: "tozero" },
    // Unlike overlaid bars, stacked ones share a width however sparse each series is.
    barmode: sideBySide ? "group" : "stack",
    showlegend: series.length > 1,
  };
  return chart({ name, traces, layout, height: 300 });
}

/** Suspects differ in shape as well as colour. Crowds become a line, as an element for each is slow to draw. */
function shape(style, { x, suspect }, places, color) {
  if (style === "bars" && places <= MOST_BARS) {
    const pattern = { shape: suspect ? "/" : "", solidity: 0.15, fillmode: "overlay" };
    return { type: "bar", marker: { color, pattern } };
  }
  const crowded = x.length > MOST_SYMBOLS;
  return {
    type: "scatter",
    mode: crowded ? "lines" : style === "lines" ? "lines+markers" : "markers",
    line: { color, width: crowded ? 1 : 2 },
    marker: { color, size: suspect ? 9 : 5, symbol: suspect ? "diamond" : "circle" },
  };
}
