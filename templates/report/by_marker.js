// One marker: for each layer a line per step over the ranks, and its rows.

import { chart, colors, timeScale } from "../page/chart.js";
import { countColumn, durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { largest, measured, ranges } from "../page/units.js";
import { card, choose, controls, hint, notice } from "../page/widgets.js";
import { focusOn } from "./evidence.js";
import { layerAbsence, layerMeaning, layerName } from "./layers.js";
import { operatorsLink } from "./operators.js";
import { layerOptions, markerPicker, rankRangePicker, stepRangePicker } from "./pickers.js";
import { rankLayout } from "./rank_axis.js";
import { MOST_RANKS, lineTraces, overRanks } from "./rank_lines.js";
import { LAYERS, NO_STEP, isCut, totalsOf } from "./run.js";
import { memberColumns, stepLabel, stepName, thinning } from "./wording.js";

// More than these are slow to draw, so the steps are then offered in ranges.
const MOST_POINTS = 50_000;
const MOST_LINES = 50;
// Dashes tell lines of one colour apart, but are slow to draw over more ranks than this.
const MOST_DASHED_RANKS = 256;
const MOST_LARGE_SYMBOLS = 32;
const LINES_IN_ONE_LEGEND_ROW = 12;
// How the other steps are drawn when a finding points at one.
const FADED = 0.35;
const DASHES = ["solid", "dot", "dash", "dashdot"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "cross", "star"];

export function byMarker() {
  const { node: markerNode, value: marker } = markerPicker();
  const totals = totalsOf(marker);
  const ranks = rankRangePicker(totals.members);
  const affordable = Math.floor(MOST_POINTS / Math.min(MOST_RANKS, totals.members.length));
  const size = Math.min(MOST_LINES, affordable);
  const steps = stepRangePicker({ key: "steps", role: marker.role, steps: totals.steps, size });
  const shown = { ...totals, members: ranks.value, rowsByStep: rowsByStep(totals.rows, steps.value, ranks.value) };
  const layerCard = (layer) => card(layerName(layer), hint(layerMeaning(layer)), lines(marker, layer, shown));
  const cutSteps = steps.value.filter((step) => isCut(marker.role, step));
  return [
    controls(markerNode, steps.node, ranks.node, hint(t("report.lines.hint"), " ", operatorsLink(marker))),
    ranks.caveat,
    thinning(totals.whole),
    cutSteps.length > 0 && notice(t("report.cut_lines", { steps: ranges(cutSteps) }), "warning"),
    marker.waiting && notice(t("report.waiting_marker")),
    layersInOrder(marker).map(layerCard),
    rowsCard(marker, totals),
  ];
}

/** The layer that the address names comes first, so that a link opens on it. */
function layersInOrder(marker) {
  // On the host, a collective's time is only its launch.
  const fallback = marker.waiting ? marker.layers[0] : LAYERS[0];
  const first = choose({ key: "layer", label: t("report.layer"), options: layerOptions(), fallback }).value;
  return [first, ...LAYERS.filter((layer) => layer !== first)];
}

function rowsByStep(rows, steps, members) {
  const byStep = new Map(steps.map((step) => [step, []]));
  const firstRank = members[0]?.rank;
  const lastRank = members[members.length - 1]?.rank;
  for (const row of rows) {
    if (row.member.rank >= firstRank && row.member.rank <= lastRank) byStep.get(row.step)?.push(row);
  }
  return byStep;
}

function lines(marker, layer, shown) {
  const valueOf = shown.value(layer);
  const stepRows = [...shown.rowsByStep.values()];
  if (!stepRows.some((rows) => rows.some((row) => measured(valueOf(row))))) {
    return notice(layerAbsence(layer, marker));
  }
  const plot = () => {
    const values = stepRows.map((rows) => rows.map(valueOf));
    const time = timeScale(values.map(largest));
    const focus = focusOn(marker.role);
    const points = values.reduce((count, line) => count + line.length, 0);
    const traces = [...shown.rowsByStep].flatMap(([step, rows], place) => {
      const style = {
        ...lineStyle(place, shown.members.length, isCut(marker.role, step)),
        opacity: focus?.passing && step !== focus.step ? FADED : 1,
        name: step === NO_STEP ? stepName(step) : `${t("report.step")} ${stepLabel(marker.role, step)}`,
        hovertemplate: `${t("report.rank")} %{x}: ${time.hover("y")}`,
      };
      return lineTraces(stepLine(shown, rows, time.scale(values[place])), style, points);
    });
    const yaxis = { ...time.axis, rangemode: "tozero" };
    return { traces, layout: { ...rankLayout(shown.members), yaxis, showlegend: true } };
  };
  const height = stepRows.length > LINES_IN_ONE_LEGEND_ROW ? 400 : 320;
  return chart({ name: `${marker.name} · ${layerName(layer)}`, plot, height });
}

/** One step's `rows` are in the order of `members`, but may lack some. */
function stepLine({ members, whole }, rows, values) {
  let next = 0;
  return overRanks(members, (member) => {
    if (rows[next]?.member === member) return values[next++];
    return whole || member.sampled ? null : undefined;
  });
}

function lineStyle(place, rankCount, cut) {
  const { series, quiet } = colors();
  const color = cut ? quiet : series[place % series.length];
  const crowded = rankCount > MOST_DASHED_RANKS;
  const dash = cut ? "dot" : DASHES[Math.floor(place / series.length) % DASHES.length];
  return {
    line: { color, dash: crowded ? "solid" : dash, width: crowded ? 1 : 1.5 },
    marker: { color, size: rankCount > MOST_LARGE_SYMBOLS ? 4 : 7, symbol: SYMBOLS[place % SYMBOLS.length] },
  };
}

function rowsCard(marker, { rows, value, members }) {
  const label = t("report.rows_of", { name: marker.name });
  const stepColumn = {
    label: t("report.step"),
    field: "step",
    value: ({ step }) => step,
    format: (step) => stepLabel(marker.role, step),
    numeric: true,
  };
  const columns = [
    ...memberColumns(members, ({ member }) => member),
    stepColumn,
    countColumn(t("report.calls"), value("calls")),
    ...LAYERS.map((layer) => durationColumn(layerName(layer), value(layer))),
  ];
  return card(label, table({ id: "rows", label, columns, rows }));
}
