// Curves from the training log, with the profiled steps shaded.

import { chart, colors, plain, shorten, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { table } from "../page/table.js";
import { t } from "../page/text.js";
import { card, columns, hint, notice } from "../page/widgets.js";
import { omission } from "./wording.js";

const MOST_SYMBOLS = 60;
const plainScale = (format, axis = {}) => ({
  scale: (values) => values,
  hover: (field) => `%{${field}:${format}}`,
  axis,
});
const SHARE = plainScale(".1%", { tickformat: "~%", rangemode: "tozero" });

export function training() {
  const { curves, off_by_one, omitted_datasets } = data.training;
  const own = (key) => [{ label: t(`report.${key}`), ...curves[key] }];
  const time = timeScale(curves.step_time.y);
  const cards = [
    ["loss", lossCard()],
    ["learning_rate", curveCard("learning_rate", own("learning_rate"), plainScale(".3e", { tickformat: ".2~e" }))],
    ["step_time", curveCard("step_time", own("step_time"), { ...time, axis: { ...time.axis, rangemode: "tozero" } })],
    ["token_rate", curveCard("token_rate", own("token_rate"), plainScale(",.0f", { rangemode: "tozero" }))],
    ["padding", curveCard("padding", own("padding"), SHARE)],
    ["match_rate", curveCard("match_rate", evaluated("match_rate"), SHARE)],
  ];
  const absent = cards.filter(([, drawn]) => !drawn).map(([key]) => t(`report.${key}`));
  return [
    off_by_one && notice(t("report.off_by_one", { steps: off_by_one }), "warning"),
    columns(cards.map(([, drawn]) => drawn)),
    data.training.profiled_assumed && hint(t("report.profiled_assumed")),
    absent.length > 0 && notice(t("report.not_logged", { names: absent.join(t("report.comma")) })),
    omission(omitted_datasets, "report.omitted_datasets"),
    predictions(data.training.predictions),
  ];
}

function lossCard() {
  const { curves, diverged } = data.training;
  const alarm = diverged && notice(t("report.diverged", { steps: diverged }), "warning");
  const lines = [{ label: t("report.training"), ...curves.loss }, ...evaluated("loss")];
  return curveCard("loss", lines, plainScale(".4f"), alarm) || alarm;
}

const evaluated = (key) => data.training.evaluations.map((set) => ({ label: set.dataset, ...set[key], rare: true }));

function curveCard(key, allLines, { scale, hover, axis }, remark) {
  const lines = allLines.filter(({ x }) => x.length);
  if (!lines.length) return null;
  const { series, quiet } = colors();
  const name = t(`report.${key}`);
  const traces = lines.map(({ label, x, y, rare }, place) => ({
    type: "scatter",
    mode: x.length <= MOST_SYMBOLS ? "lines+markers" : "lines",
    name: plain(shorten(label)),
    x,
    y: scale(y),
    line: { color: series[place % series.length], width: 1.5 },
    marker: { size: rare ? 8 : 4, symbol: rare ? "diamond" : "circle" },
    hovertemplate: `${t("report.step")} %{x}: ${hover("y")}`,
    showlegend: lines.length > 1 || Boolean(rare),
  }));
  const shapes = data.training.profiled.map(([first, last], place) => ({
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
  const xaxis = wholeAxis(t("report.step"), lines.flatMap(({ x }) => x));
  return card(
    name,
    hint(t(`report.${key}.logged`), " ", lines.some(({ thinned }) => thinned) && t("report.thinned_chart")),
    remark,
    chart({ name, traces, layout: { xaxis, yaxis: axis, shapes, showlegend: true }, height: 250 }),
  );
}

function predictions({ rows, omitted }) {
  const label = t("report.predictions");
  const fields = [
    { label: t("report.step"), value: ([step]) => step, numeric: true },
    { label: t("report.predicted"), value: ([, predicted]) => predicted },
    { label: t("report.expected"), value: ([, , expected]) => expected },
  ];
  return rows.length > 0 && card(label, table({ id: "predictions", label, columns: fields, rows }), omission(omitted));
}
