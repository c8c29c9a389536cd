// The training log: figures for the whole run, and curves with the profiled steps shaded.

import { chart, colors, plain, shorten, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { table } from "../page/table.js";
import { t } from "../page/text.js";
import { duration, integer, measured, percent } from "../page/units.js";
import { card, columns, hint, notice, tiles } from "../page/widgets.js";
import { omission } from "./wording.js";

const MOST_SYMBOLS = 60;

/** As `timeScale`, for numbers that need no unit. */
const plainScale = (format, axis = {}) => ({
  scale: (values) => values,
  hover: (field) => `%{${field}:${format}}`,
  axis,
});
const SHARE = plainScale(".1%", { tickformat: "~%", rangemode: "tozero" });

export function training() {
  const { curves, off_by_one, omitted_datasets } = data.training;
  const time = timeScale(curves.step_time.y);
  const logged = (key, scale) => curveCard(key, [{ label: t(`report.${key}`), ...curves[key] }], scale);
  const cards = {
    loss: lossCard(),
    learning_rate: logged("learning_rate", plainScale(".3e", { tickformat: ".2~e" })),
    step_time: logged("step_time", { ...time, axis: { ...time.axis, rangemode: "tozero" } }),
    token_rate: logged("token_rate", plainScale(",.0f", { rangemode: "tozero" })),
    padding: logged("padding", SHARE),
    match_rate: curveCard("match_rate", evaluationLines("match_rate"), SHARE),
  };
  const absent = Object.keys(cards).filter((key) => !cards[key]);
  const absentNames = absent.map((key) => t(`report.${key}`)).join(t("report.comma"));
  return [
    off_by_one && notice(t("report.off_by_one", { steps: off_by_one }), "warning"),
    wholeRun(data.training.figures),
    columns(Object.values(cards)),
    data.training.profiled_assumed && hint(t("report.profiled_assumed")),
    absent.length > 0 && notice(t("report.not_logged", { names: absentNames })),
    omission(omitted_datasets, "report.omitted_datasets"),
    predictions(data.training.predictions),
  ];
}

function wholeRun(figures) {
  const loss = (value) => value.toPrecision(4);
  const losses = measured(figures.last_loss) ? `${loss(figures.first_loss)} → ${loss(figures.last_loss)}` : "";
  const tokenRanks = figures.token_ranks > 0 && t("report.ranks_that_logged", { count: integer(figures.token_ranks) });
  return tiles([
    { label: t("report.logged_steps"), value: integer(figures.steps) },
    { label: t("report.step_time"), value: duration(figures.step_time), hint: t("report.step_time.hint") },
    { label: t("report.real_tokens"), value: integer(figures.real_tokens), hint: tokenRanks },
    { label: t("report.token_rate"), value: integer(figures.token_rate), hint: t("report.token_rate.whole_run") },
    { label: t("report.padding"), value: percent(figures.padding) },
    { label: t("report.loss"), value: losses, hint: t("report.loss.whole_run") },
  ]);
}

function lossCard() {
  const { curves, diverged } = data.training;
  const alarm = diverged && notice(t("report.diverged", { steps: diverged }), "warning");
  const lines = [{ label: t("report.training"), ...curves.loss }, ...evaluationLines("loss")];
  return curveCard("loss", lines, plainScale(".4f"), alarm) || alarm;
}

const evaluationLines = (key) =>
  data.training.evaluations.map((set) => ({ label: set.dataset, ...set[key], evaluation: true }));

function curveCard(key, allLines, { scale, hover, axis }, remark) {
  const lines = allLines.filter(({ y }) => y.some(measured));
  if (!lines.length) return null;
  const { series } = colors();
  const name = t(`report.${key}`);
  const traces = lines.map(({ label, x, y, evaluation }, place) => ({
    type: "scatter",
    mode: x.length <= MOST_SYMBOLS ? "lines+markers" : "lines",
    name: plain(shorten(label)),
    x,
    y: scale(y),
    line: { color: series[place % series.length], width: 1.5 },
    marker: evaluation ? { size: 8, symbol: "diamond" } : { size: 4, symbol: "circle" },
    hovertemplate: `${t("report.step")} %{x}: ${hover("y")}`,
    showlegend: lines.length > 1 || Boolean(evaluation),
  }));
  const xaxis = wholeAxis(t("report.step"), lines.flatMap(({ x }) => x));
  const layout = { xaxis, yaxis: axis, shapes: profiledBands(), showlegend: true };
  return card(
    name,
    hint(t(`report.${key}.logged`), " ", lines.some(({ thinned }) => thinned) && t("report.thinned_chart")),
    remark,
    chart({ name, traces, layout, height: 250 }),
  );
}

function profiledBands() {
  const { quiet } = colors();
  return data.training.profiled.map(([first, last], place) => ({
    type: "rect",
    x0: first - 0.5,
    x1: last + 0.5,
    yref: "paper",
    y0: 0,
    y1: 1,
    layer: "below",
    fillcolor: `${quiet}44`,
    line: { color: `${quiet}88`, width: 1 },
    name: t("report.profiled"),
    showlegend: place === 0,
  }));
}

function predictions({ rows, omitted }) {
  if (!rows.length) return null;
  const label = t("report.predictions");
  const fields = [
    { label: t("report.step"), field: "step", value: ([step]) => step, numeric: true },
    { label: t("report.predicted"), value: ([, predicted]) => predicted },
    { label: t("report.expected"), value: ([, , expected]) => expected },
  ];
  return card(label, table({ id: "predictions", label, columns: fields, rows }), omission(omitted));
}
