// Work against waiting for each rank, and step time over the steps.

import { chart, colors, plain, spacing, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { measured } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { rowsOf } from "./columns.js";
import { rankRangePicker, rolePicker } from "./pickers.js";
import { rankLayout } from "./rank_axis.js";
import { lineTraces, overRanks } from "./rank_lines.js";
import { membersOf } from "./run.js";
import { memberColumns, memberName, thinning } from "./wording.js";

const MOST_BARS = 128;
const MOST_WAITING_NAMES = 12;

export function balance() {
  const role = rolePicker();
  const members = membersOf(role.value);
  const ranks = rankRangePicker(members);
  const parts = ["work", "wait", "uncovered"].filter((key) => members.some((member) => measured(member[key])));
  const trend = rowsOf("trend", ["role", "step", "min", "median", "max", "cut"]).filter(
    (row) => data.roles[row.role] === role.value,
  );
  return [
    (role.node || ranks.node) && controls(role.node, ranks.node),
    data.thinned.members > 0 && thinning(),
    card(
      t("report.balance"),
      hint(t("report.balance.meaning"), " ", t("report.balance.hint")),
      parts.includes("work")
        ? [ranks.caveat, shares(ranks.value, parts), waitingNames(role.value)]
        : notice(t("report.no_balance")),
    ),
    card(
      t("report.step_time"),
      hint(t("report.step_time.meaning"), " ", data.thinned.trend && t("report.thinned_chart")),
      trend.length ? stepTimes(trend) : notice(t("report.no_step_time")),
    ),
    rankTable(members),
  ];
}

function shares(members, parts) {
  const { accent, quiet, series } = colors();
  const color = { work: accent, wait: quiet, uncovered: series[1] };
  const time = timeScale(parts.flatMap((key) => members.map((member) => member[key])));
  const crowded = spacing(members.map(({ rank }) => rank)).places > MOST_BARS;
  const traces = parts.flatMap((key) => {
    const name = t(`report.measure_${key}`);
    const values = time.scale(members.map((member) => member[key]));
    if (crowded) {
      let next = 0;
      const hovertemplate = `${t("report.rank")} %{x}: ${time.hover("y")}`;
      const line = { color: color[key], width: 1.2 };
      const style = { name, hovertemplate, line, marker: { color: color[key], size: 4 } };
      return lineTraces(overRanks(members, () => values[next++]), style, members.length * parts.length);
    }
    return {
      type: "bar",
      name,
      x: members.map(({ rank }) => rank),
      y: values,
      hovertext: members.map((member) => plain(memberName(member))),
      hovertemplate: `%{hovertext}: ${time.hover("y")}`,
      marker: { color: color[key] },
    };
  });
  const yaxis = { ...time.axis, rangemode: "tozero" };
  const layout = { ...rankLayout(members), yaxis, barmode: "stack", bargap: 0.3, showlegend: true };
  return chart({ name: t("report.balance"), traces, layout });
}

function waitingNames(role) {
  const names = data.names.filter((marker) => marker.waiting && marker.role === role).map(({ name }) => name);
  const shown = names.slice(0, MOST_WAITING_NAMES).join(", ") + (names.length > MOST_WAITING_NAMES ? ", …" : "");
  return hint(names.length ? t("report.waiting_names", { names: shown }) : t("report.no_waiting_names"));
}

function stepTimes(trend) {
  const { accent, quiet, suspect } = colors();
  const time = timeScale(trend.map(({ max }) => max));
  const trace = (name, rows, key, style) => ({
    type: "scatter",
    mode: trend.length > 200 ? "lines" : "lines+markers",
    name: t(name),
    x: rows.map(({ step }) => step),
    y: time.scale(rows.map((row) => row[key])),
    hovertemplate: time.hover("y"),
    ...style,
  });
  const bound = (dash) => ({ line: { color: quiet, width: 1.5, dash }, marker: { size: 4 } });
  const cut = trend.filter((row) => row.cut);
  const cross = { mode: "markers", marker: { color: suspect, symbol: "x", size: 11 } };
  const traces = [
    trace("report.slowest_rank", trend, "max", bound("solid")),
    trace("report.fastest_rank", trend, "min", bound("dot")),
    trace("report.median", trend, "median", { line: { color: accent } }),
    ...(cut.length ? [trace("report.cut_short", cut, "min", cross)] : []),
  ];
  const layout = {
    xaxis: wholeAxis(t("report.step"), traces[0].x),
    yaxis: { ...time.axis, rangemode: "tozero" },
    hovermode: "x unified",
  };
  return chart({ name: t("report.step_time"), traces, layout, height: 280 });
}

function rankTable(rows) {
  const label = t("report.rank_means");
  const timeColumn = (key) => durationColumn(t(`report.measure_${key}`), (member) => member[key]);
  const columns = [
    ...memberColumns(rows, (member) => member),
    ...["duration", "work", "wait", "uncovered"].map(timeColumn),
  ];
  return card(label, table({ id: "ranks", label, columns, rows }));
}
