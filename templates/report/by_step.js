// One step: for each layer, a box and a row of statistics per name.

import { chart, colors, logTimeAxis, nameAxis, plain, shorten, timeScale } from "../page/chart.js";
import { data } from "../page/data.js";
import { el, fill } from "../page/dom.js";
import { countColumn, durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { duration } from "../page/units.js";
import { card, controls, hint, notice, picker } from "../page/widgets.js";
import { layerAbsence, layerMeaning, layerName } from "./layers.js";
import { wordPicker } from "./pickers.js";
import { LAYERS, NO_STEP, isCut, statistics } from "./run.js";
import { markerLink, markerNamed, stepName, thinning } from "./wording.js";

const QUANTILES = ["min", "q1", "median", "q3", "max"];

export function byStep() {
  const options = data.steps.map((step) => ({ value: step, label: stepName(step) }));
  const fallback = data.steps.find((step) => step !== NO_STEP);
  const step = picker({ key: "step", label: t("report.step"), options, fallback });
  const axis = wordPicker("axis", ["linear", "log"]);
  const cut = data.roles.some((role) => isCut(role, step.value));
  return [
    controls(step.node, axis.node, hint(t("report.boxes.hint"))),
    thinning(),
    cut && notice(t("report.cut_step"), "warning"),
    step.value === NO_STEP && notice(t("report.outside_steps.hint")),
    LAYERS.map((layer) => layerCard(layer, step.value, axis.value)),
  ];
}

function layerCard(layer, step, axis) {
  const rows = statistics(layer, step);
  const label = `${layerName(layer)} · ${t("report.step")} ${stepName(step)}`;
  const plot = el("div");
  const onRows = (shown) => fill(plot, shown.length > 0 && boxes(label, shown, axis));
  const content = rows.length
    ? [plot, table({ id: layer, label, columns: columns(layer), rows, pageSize: 20, onRows })]
    : notice(layerAbsence(layer));
  const waits = rows.some(({ name }) => markerNamed(name).waiting);
  return card(layerName(layer), hint(layerMeaning(layer)), content, waits && hint(t("report.waiting_rows")));
}

function columns(layer) {
  const timeColumn = (key) => durationColumn(t(`report.${key}`), (row) => row[key]);
  const rankColumn = (key) => ({ label: t(`report.${key}`), value: (row) => row[key], numeric: true });
  return [
    { label: t("report.name"), value: ({ name }) => name, format: (name) => markerLink(name, layer) },
    countColumn(t("report.count"), ({ count }) => count),
    ...["mean", "std", ...QUANTILES, "sum"].map(timeColumn),
    ...["min_rank", "max_rank"].map(rankColumn),
  ];
}

function boxes(name, rows, axis) {
  const { accent } = colors();
  const time = timeScale(rows.map(({ max }) => max));
  const scaled = (key) => time.scale(rows.map((row) => row[key]));
  const y = rows.map((_, position) => position);
  const box = {
    type: "box",
    orientation: "h",
    y,
    lowerfence: scaled("min"),
    q1: scaled("q1"),
    median: scaled("median"),
    q3: scaled("q3"),
    upperfence: scaled("max"),
    width: 0.6,
    line: { color: accent, width: 1.5 },
    hoverinfo: "skip",
  };
  // One label for the whole box, at its slowest rank: plotly's own is five that overlap.
  const slowest = {
    type: "scatter",
    mode: "markers",
    x: scaled("max"),
    y,
    marker: { color: accent, size: 5 },
    hovertext: rows.map(describe),
    hoverinfo: "text",
  };
  const extremes = rows.flatMap(({ min, max }) => [min, max]);
  const layout = {
    xaxis: axis === "log" ? logTimeAxis(extremes) : { ...time.axis, rangemode: "tozero" },
    yaxis: { ...nameAxis(rows.map((row) => row.name), 44), range: [rows.length - 0.4, -0.6] },
    hovermode: "y",
    showlegend: false,
  };
  return chart({ name, traces: [box, slowest], layout, height: 64 + 26 * rows.length });
}

function describe(row) {
  const figure = (key) => {
    const rank = row[`${key}_rank`];
    return `${t(`report.${key}`)} ${duration(row[key])}${rank == null ? "" : ` (${t("report.rank")} ${rank})`}`;
  };
  return [plain(shorten(row.name, 80)), ...QUANTILES.map(figure)].join("<br>");
}
