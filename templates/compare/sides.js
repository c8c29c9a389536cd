// How the two runs and their differences look, wherever they appear.

import { chart, colors, nameAxis, timeScale } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { say, t } from "../page/text.js";
import { measured } from "../page/units.js";
import { signedPercent } from "./changes.js";

/** The runs, told apart by dash and symbol as well as colour. */
export function sides() {
  const { muted, accent } = colors();
  return [
    { run: data.base, label: t("compare.base"), color: muted, dash: "dot", symbol: "circle-open" },
    { run: data.new, label: t("compare.new"), color: accent, dash: "solid", symbol: "circle" },
  ];
}

export const interval = ({ low, high }) =>
  measured(low) ? t("compare.interval", { low: signedPercent(low), high: signedPercent(high) }) : "";

export const verdictText = (row) => t(`compare.verdict.${row.verdict}`);

/** For rows of markers or operators. Why one is untested or not comparable is in its tooltip. */
export const verdictColumn = () => ({
  label: t("compare.column.verdict"),
  value: verdictText,
  format: (text, row) => el("span", { class: "outcome", "data-verdict": row.verdict, title: say(row.reason) }, text),
});

/** One run's { steps, ranks } for a marker's layer, if it has them. */
export const details = (run, name, layer) => run.markers[data.charted.indexOf(name)]?.[layer];

export function sideLine({ label, color, dash, symbol }, points) {
  const mode = points > 300 ? "lines" : "lines+markers";
  return { type: "scatter", mode, name: label, line: { color, dash, width: 1.5 }, marker: { color, symbol, size: 6 } };
}

/** A box for each run at each of `rows`, which are { name, layer }. */
export function pairedBoxes({ name, rows, height, onClick = undefined }) {
  const samples = (run) => rows.map((row) => details(run, row.name, row.layer)?.steps ?? []);
  const time = timeScale([data.base, data.new].flatMap(samples).flat());
  const traces = sides().map(({ run, label, color }) => ({
    type: "box",
    name: label,
    x: samples(run).flatMap((steps, position) => steps.map(() => position)),
    y: time.scale(samples(run).flat()),
    marker: { color, size: 4 },
    line: { width: 1.5 },
    boxpoints: rows.length === 1 ? "all" : "outliers",
    pointpos: 0,
    offsetgroup: label,
    hoverinfo: "y+name",
  }));
  const names = nameAxis(rows.map((row) => row.name), rows.length === 1 ? 60 : 22);
  const ticktext = names.ticktext.map((text, position) => `${text}<br>${data.layers[rows[position].layer]}`);
  const layout = {
    boxmode: "group",
    showlegend: true,
    xaxis: { ...names, ticktext, range: [-0.5, rows.length - 0.5] },
    yaxis: { ...time.axis, hoverformat: ".3f", rangemode: rows.length > 1 ? "tozero" : "normal" },
  };
  return chart({ name, traces, layout, height, onClick: onClick && ((point) => onClick(rows[Math.round(point.x)])) });
}
