// Plotly charts in the page's theme, drawn once they are in the document.

import { el } from "./dom.js";
import { t } from "./text.js";
import { largest, measured, smallest, unitOf } from "./units.js";

const waiting = [];
const live = new Set();
let scheduled = false;
// Longer than this, and the remaining charts wait until the browser has painted.
const PATIENCE_MS = 120;
const MOST_TICKS = 16;

/** A colour of page/theme.css. */
export const themeColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** The theme's colours. `series` stay apart under the common kinds of colour blindness. */
export function colors() {
  return {
    text: themeColor("text"),
    muted: themeColor("muted"),
    line: themeColor("line"),
    surface: themeColor("surface"),
    accent: themeColor("accent"),
    suspect: themeColor("suspect"),
    quiet: themeColor("quiet"),
    series: themeColor("series").split(/\s+/),
    heat: themeColor("heat").split(/\s+/),
  };
}

/** Users' text for a label, legend or hover text, where plotly would read tags, entities and %{fields}. */
export const plain = (text) =>
  String(text)
    .replace(/[&<>]|%(?=\{)/g, (mark) => `&#${mark.charCodeAt(0)};`)
    // A PNG is made by way of XML, which has no control characters.
    .replace(/[\u0000-\u001f\ufffe\uffff]/g, " ");

/** Cuts the middle out of a text wider than `width` Latin letters. */
export function shorten(text, width = 36) {
  const letters = [...text];
  const wide = letters.filter((letter) => letter > "\u2e7f").length;
  const room = Math.floor((width * letters.length) / (letters.length + wide));
  if (!(letters.length > room)) return text;
  const half = Math.floor((room - 1) / 2);
  return `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}

/**
 * An axis with a name at each of the positions 0, 1, …. Plot against those positions: plotly's own
 * categories would merge names that look alike, and take some for numbers or dates.
 */
export const nameAxis = (names, width) => ({
  tickmode: "array",
  tickvals: names.map((_, position) => position),
  ticktext: names.map((name) => plain(shorten(String(name), width))),
  showgrid: false,
});

/** An axis of ranks or steps, which has no ticks between whole numbers. */
export function wholeAxis(title, numbers) {
  const distinct = [...new Set(numbers)];
  const each = spacing(distinct).places <= MOST_TICKS && { tickmode: "array", tickvals: distinct };
  return { title: { text: plain(title) }, tickformat: "d", showgrid: false, ...each };
}

/** The smallest gap between these ranks or steps, and how many such `places` an axis of them has. */
export function spacing(numbers) {
  const sorted = [...numbers].sort((a, b) => a - b);
  const gap = smallest(sorted.slice(1).map((number, before) => number - sorted[before])) || 1;
  return { gap, places: (sorted[sorted.length - 1] - sorted[0]) / gap + 1 };
}

/** One unit for durations in ns: scale(values) converts them, `axis` and `hover("y")` label them. */
export function timeScale(values) {
  const { name, size } = unitOf(largest(values));
  return {
    scale: (durations) => [...durations].map((ns) => (measured(ns) ? ns / size : null)),
    axis: { ticksuffix: ` ${name}`, exponentformat: "none" },
    hover: (field) => `%{${field}:.3f} ${name}`,
  };
}

/**
 * A logarithmic axis for durations in ns, in the unit of `timeScale(durations)`. Plotly's own ticks
 * overprint each other just below a power of ten.
 */
export function logTimeAxis(durations) {
  const positive = durations.filter((ns) => ns > 0);
  const ticks = logTicks(smallest(positive), largest(positive));
  const ticktext = ticks.map((ns) => `${Number((ns / unitOf(ns).size).toPrecision(6))} ${unitOf(ns).name}`);
  return { type: "log", tickmode: "array", tickvals: timeScale(durations).scale(ticks), ticktext };
}

/** Round numbers from about `least` to `most`: the finest of these series that gives few enough. */
function logTicks(least, most) {
  if (most < 3 * least) return evenTicks(least, most);
  const lowest = Math.floor(Math.log10(least));
  const highest = Math.ceil(Math.log10(most));
  const decades = Array.from({ length: highest - lowest + 1 }, (_, place) => 10 ** (lowest + place));
  const finer = decades.flatMap((decade) => [decade, 2 * decade, 5 * decade]);
  return finer.length <= MOST_TICKS ? finer : decades;
}

function evenTicks(least, most) {
  const roughStep = Math.max(most - least, most / 100) / 4;
  const decade = 10 ** Math.floor(Math.log10(roughStep));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= roughStep);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.ceil(most / step) - first + 1 }, (_, place) => (first + place) * step);
}

/**
 * `name` describes the chart to screen readers and names its PNG. `onClick` gets plotly's point.
 * Traces and a layout that are costly to build can come from `plot()`, which runs when it is their turn.
 * @param {object} chart
 * @param {string} chart.name
 * @param {any[]} [chart.traces]
 * @param {any} [chart.layout]
 * @param {() => { traces: any[], layout?: any }} [chart.plot]
 * @param {number} [chart.height]
 * @param {(point: any) => void} [chart.onClick]
 */
export function chart({ name, traces, layout, plot = () => ({ traces, layout }), height = 320, onClick }) {
  const node = el("div", { class: "chart", role: "figure", "aria-label": name });
  node.style.height = `${height}px`;
  waiting.push(() => {
    if (!node.isConnected) return;
    const figure = plot();
    Plotly.newPlot(node, figure.traces, themed(figure.layout), options(name));
    if (onClick) node.on("plotly_click", (event) => onClick(event.points[0]));
    live.add(node);
  });
  drawCharts();
  return node;
}

/** Soon frees the charts that left the document and draws the new ones. The page is busy until then. */
export function drawCharts() {
  if (!scheduled) queueMicrotask(drawWaiting);
  setBusy(true);
}

function setBusy(busy) {
  scheduled = busy;
  document.querySelector("main").setAttribute("aria-busy", busy);
}

function drawWaiting() {
  for (const node of live) {
    if (node.isConnected) continue;
    Plotly.purge(node);
    live.delete(node);
  }
  const deadline = performance.now() + PATIENCE_MS;
  try {
    while (waiting.length && performance.now() < deadline) waiting.shift()();
  } finally {
    if (waiting.length) setTimeout(drawWaiting, 20);
    else setBusy(false);
  }
}

function themed(layout) {
  const { text, muted, line, surface, accent, series } = colors();
  const axis = {
    automargin: true,
    gridcolor: line,
    zeroline: false,
    ticklabelstandoff: 6,
    title: { standoff: 10, font: { size: 12, color: muted } },
  };
  const theme = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: text },
    paper_bgcolor: surface,
    plot_bgcolor: surface,
    colorway: series,
    margin: { l: 16, r: 16, t: 32, b: 28 },
    hovermode: "closest",
    hoverlabel: { bgcolor: surface, bordercolor: muted, font: { color: text }, namelength: -1, align: "left" },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    modebar: { bgcolor: "rgba(0,0,0,0)", color: muted, activecolor: accent },
    xaxis: axis,
    yaxis: axis,
  };
  return { template: { layout: theme }, ...layout };
}

function options(name) {
  const filename = name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80);
  const save = {
    name: "toImage",
    title: t("page.save_png"),
    icon: Plotly.Icons.camera,
    click: (node) => Plotly.downloadImage(node, { format: "png", filename, scale: 2, width: null, height: null }),
  };
  return { modeBarButtons: [[save]], displayModeBar: true, displaylogo: false, responsive: true, showTips: false };
}
