// Each rank's step in parts, and step time over the steps.

import { chart, colors, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { partMarker, partName, partsIn } from "../page/parts.js";
import { durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { measured } from "../page/units.js";
import { card, controls, hint, notice, optionalPicker } from "../page/widgets.js";
import { rowsOf } from "./columns.js";
import { onsetOf } from "./evidence.js";
import { rankRangePicker, rolePicker } from "./pickers.js";
import { pointer } from "./rank_axis.js";
import { rankBars, tooManyForBars } from "./rank_bars.js";
import { STEP_MEASURES, isCut, membersOf, stepsOf, timesOf } from "./run.js";
import { memberColumns, stepLabel, thinning } from "./wording.js";

const MEAN = "mean";
const MOST_WAITING_NAMES = 12;
const MOST_TREND_SYMBOLS = 200;

export function balance() {
  const { node: roleNode, value: role } = rolePicker();
  const members = membersOf(role);
  const during = duringPicker(role);
  const ranks = rankRangePicker(members);
  const times = during.value === MEAN ? new Map(members.map((member) => [member, member])) : inStep(role, during.value);
  const parts = partsIn([...times.values()]);
  const title = during.value === MEAN ? t("report.rank_means") : t("report.rank_parts", { step: during.value });
  const partsCard = card(
    title,
    hint(t("report.balance.hint"), " ", waitingMeaning(role)),
    ranks.caveat,
    parts.length ? partsChart(ranks.value, times, parts) : notice(t("report.no_balance")),
  );
  return [
    (roleNode || during.node || ranks.node) && controls(roleNode, during.node, ranks.node),
    thinning(during.value === MEAN || data.thinned.whole_names >= 0),
    isCut(role, during.value) && notice(t("report.cut_step"), "warning"),
    // A change over the steps shows in the step times alone.
    onsetOf(role) === null ? [partsCard, trendCard(role)] : [trendCard(role), partsCard],
    rankTable(title, times, parts),
  ];
}

function trendCard(role) {
  const everyRole = rowsOf("trend", ["role", "step", "min", "median", "max"]);
  const trend = everyRole.filter((row) => data.roles[row.role] === role);
  return card(
    t("report.step_time"),
    hint(t("report.step_time.meaning"), " ", data.thinned.trend && t("report.thinned_chart")),
    trend.length ? stepTimes(role, trend) : notice(t("report.no_step_time")),
  );
}

function duringPicker(role) {
  const steps = stepsOf(role).map((step) => ({ value: step, label: stepLabel(role, step) }));
  const mean = { value: MEAN, label: t("report.mean_of_steps") };
  const { node, value } = optionalPicker({ key: "during", label: t("report.step"), options: [mean, ...steps] });
  return { node: steps.length > 1 ? node : null, value };
}

/** Each member's times in one step. */
function inStep(role, step) {
  const { rows, value } = timesOf(role);
  const readers = STEP_MEASURES.map((field) => ({ field, read: value(field) }));
  const timesIn = (row) => Object.fromEntries(readers.map(({ field, read }) => [field, read(row)]));
  return new Map(rows.filter((row) => row.step === step).map((row) => [row.member, timesIn(row)]));
}

function partsChart(members, times, parts) {
  // A member that the report left out has no times, which is no gap in the data.
  const absent = data.thinned.whole_names >= 0 ? null : undefined;
  const series = (field, name, marker) => ({ name, marker, value: (member) => times.get(member)?.[field] ?? absent });
  const partSeries = (part) => series(part, partName(part, data.split), partMarker(part));
  // Lines are not stacked, so a rank's own parts are added up for them.
  const lines = [
    series("work", t("report.measure_work"), partMarker("compute")),
    ...parts.filter((part) => part !== "compute" && part !== "other").map(partSeries),
  ];
  const shown = tooManyForBars(members) ? lines : parts.map(partSeries);
  return rankBars({ name: t("report.balance"), members, series: shown });
}

function waitingMeaning(role) {
  const names = data.names.filter((marker) => marker.presumed && marker.role === role).map(({ name }) => name);
  if (!names.length) return null;
  const shown = names.slice(0, MOST_WAITING_NAMES).join(", ") + (names.length > MOST_WAITING_NAMES ? ", …" : "");
  return t("report.waiting_names", { names: shown });
}

function stepTimes(role, trend) {
  const { accent, quiet, suspect } = colors();
  const time = timeScale(trend.map(({ max }) => max));
  const trace = (name, rows, field, style) => ({
    type: "scatter",
    mode: trend.length > MOST_TREND_SYMBOLS ? "lines" : "lines+markers",
    name: t(name),
    x: rows.map(({ step }) => step),
    y: time.scale(rows.map((row) => row[field])),
    hovertemplate: time.hover("y"),
    ...style,
  });
  const bound = (dash) => ({ line: { color: quiet, width: 1.5, dash }, marker: { size: 4 } });
  const cross = { mode: "markers", marker: { color: suspect, symbol: "x", size: 11 } };
  const traces = [
    trace("report.slowest_rank", trend, "max", bound("solid")),
    trace("report.fastest_rank", trend, "min", bound("dot")),
    trace("report.median", trend, "median", { line: { color: accent } }),
  ];
  const cut = trend.filter(({ step }) => isCut(role, step));
  if (cut.length) traces.push(trace("report.cut_short", cut, "min", cross));
  const onset = onsetOf(role);
  const layout = {
    annotations: onset === null ? [] : [pointer(onset, t("report.from_step", { step: onset }))],
    legend: { y: onset === null ? 1.02 : 1.16 },
    xaxis: wholeAxis(t("report.step"), traces[0].x),
    yaxis: { ...time.axis, rangemode: "tozero" },
    hovermode: "x unified",
  };
  return chart({ name: t("report.step_time"), traces, layout, height: 280 });
}

function rankTable(label, times, parts) {
  const rows = [...times.keys()];
  const column = (field, name) => durationColumn(name, (member) => times.get(member)[field]);
  const totals = ["duration", "work"].filter((field) => rows.some((member) => measured(times.get(member)[field])));
  const columns = [
    ...memberColumns(rows, (member) => member),
    ...totals.map((field) => column(field, t(`report.measure_${field}`))),
    ...parts.map((part) => column(part, partName(part, data.split))),
  ];
  return card(label, hint(t("report.measure_work.meaning")), table({ id: "ranks", label, columns, rows }));
}
