// One marker: for each layer a line per step over the ranks, and its rows.

import { chart, colors, timeScale } from "../page/chart.js";
import { durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { integer, largest, measured } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { markerPicker, rankRangePicker, stretchPicker } from "./pickers.js";
import { MOST_RANKS, lineTraces, overRanks, rankLayout } from "./rank_lines.js";
import { LAYERS, NO_STEP, totalsOf } from "./run.js";
import { layerAbsence, layerMeaning, layerName, memberColumns, stepName, thinning } from "./wording.js";

const MOST_POINTS = 50_000;
const MOST_LINES = 50;
const DASHES = ["solid", "dot", "dash", "dashdot"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "cross", "star"];

export function byMarker() {
  const marker = markerPicker();
  const totals = totalsOf(marker.value);
  const ranks = rankRangePicker(totals.members);
  const affordable = Math.floor(MOST_POINTS / Math.min(MOST_RANKS, totals.members.length));
  const size = Math.min(MOST_LINES, affordable);
  const steps = stretchPicker({ key: "steps", label: t("report.steps"), items: totals.steps, size, name: stepName });
  const rowsByStep = new Map(steps.value.map((step) => [step, []]));
  const [first, last] = [ranks.value[0]?.rank, ranks.value[ranks.value.length - 1]?.rank];
  for (const row of totals.rows) {
    if (row.member.rank >= first && row.member.rank <= last) rowsByStep.get(row.step)?.push(row);
  }
  const shown = { ...totals, members: ranks.value };
  return [
    controls(marker.node, steps.node, ranks.node, hint(t("report.lines.hint"))),
    ranks.caveat,
    thinning(totals.whole),
    LAYERS.map((layer) =>
      card(layerName(layer), hint(layerMeaning(layer)), lines(marker.value.name, layer, shown, rowsByStep)),
    ),
    rowsCard(marker.value.name, totals),
  ];
}

function lines(name, layer, { members, value, whole }, rowsByStep) {
  const valueOf = value(layer);
  if (![...rowsByStep.values()].some((rows) => rows.some((row) => measured(valueOf(row))))) {
    return notice(layerAbsence(layer));
  }
  const plot = () => {
    const values = [...rowsByStep.values()].map((rows) => rows.map(valueOf));
    const time = timeScale(values.map(largest));
    const { series } = colors();
    const points = values.reduce((count, line) => count + line.length, 0);
    const traces = [...rowsByStep].flatMap(([step, rows], place) => {
      const scaled = time.scale(values[place]);
      let next = 0;
      const line = overRanks(members, (member) => {
        if (rows[next]?.member === member) return scaled[next++];
        return whole || member.sampled ? null : undefined;
      });
      const color = series[place % series.length];
      // Dashes tell lines of one colour apart, but are slow to draw along thousands of points.
      const dash = members.length > 256 ? "solid" : DASHES[Math.floor(place / series.length) % DASHES.length];
      const style = {
        name: step === NO_STEP ? stepName(step) : `${t("report.step")} ${step}`,
        line: { color, dash, width: members.length > 256 ? 1 : 1.5 },
        marker: { color, size: members.length > 32 ? 4 : 7, symbol: SYMBOLS[place % SYMBOLS.length] },
        hovertemplate: `${t("report.rank")} %{x}: ${time.hover("y")}`,
      };
      return lineTraces(line, style, points);
    });
    const yaxis = { ...time.axis, rangemode: "tozero" };
    return { traces, layout: { ...rankLayout(members), yaxis, showlegend: true } };
  };
  return chart({ name: `${name} · ${layerName(layer)}`, plot, height: rowsByStep.size > 12 ? 380 : 300 });
}

function rowsCard(name, { rows, value, members }) {
  const label = t("report.rows_of", { name });
  const columns = [
    ...memberColumns(members, ({ member }) => member),
    { label: t("report.step"), value: ({ step }) => (step === NO_STEP ? stepName(step) : step), numeric: true },
    { label: t("report.calls"), value: value("calls"), format: integer, numeric: true },
    ...LAYERS.map((layer) => durationColumn(layerName(layer), value(layer))),
  ];
  return card(label, table({ id: "rows", label, columns, rows }));
}
