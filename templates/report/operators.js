// From a marker to its operators, and from an operator to its ranks.

import { shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { partColor } from "../page/parts.js";
import { link, select } from "../page/state.js";
import { durationColumn, shareColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { sum } from "../page/units.js";
import { card, columns, controls, hint, notice, picker } from "../page/widgets.js";
import { launchingMarkers, operatorsIn, timesByRank } from "./operator_times.js";
import { nameOption, rankRangePicker, rolePicker } from "./pickers.js";
import { rankBars } from "./rank_bars.js";
import { rankedBars } from "./ranked_bars.js";
import { membersOf } from "./run.js";
import { markerLink, omission } from "./wording.js";

const MOST_BARS = 10;
const LONGEST_TITLE = 40;
const LONGEST_CELL = 110;

/** Without the namespaces and template arguments of a C++ kernel's name. */
const bareName = (name) => name.replace(/\(anonymous namespace\)::/g, "").split(/[<(]/)[0].split("::").pop() || name;
const titleName = ({ name }) => shorten(bareName(name), LONGEST_TITLE);

/** A link to the operators of a marker, { name, role }, if it launched any. */
export function operatorsLink({ name, role }) {
  if (!data.operators?.markers.some((marker) => name && marker.name === name)) return "";
  const href = link({ view: "operators", role: role || null, within: name, operator: null });
  return el("a", { href }, `${t("report.operators")} →`);
}

export function operators() {
  const { node: roleNode, value: role } = rolePicker(["within", "operator"]);
  const wholeStep = { value: "", label: t("report.whole_step") };
  const markerOptions = [wholeStep, ...[...new Set(launchingMarkers(role))].map(nameOption)];
  const within = picker({ key: "within", label: t("page.marker"), options: markerOptions, clears: ["operator"] });
  const rows = operatorsIn(role, within.value);
  if (!rows.length) return [controls(roleNode), notice(t("report.no_operators"))];
  const operatorOptions = rows.map(({ name }) => nameOption(name));
  const chosen = picker({ key: "operator", label: t("report.operator"), options: operatorOptions });
  const operator = rows.find(({ name }) => name === chosen.value);
  const ranks = rankRangePicker(membersOf(role));
  const comparesRanks = membersOf(role).length > 1 && data.operators.has_ranks;
  return [
    controls(roleNode, within.node, chosen.node, ranks.node),
    columns(costliestCard(rows, operator), comparesRanks ? ranksCard(operator, ranks) : launchesCard(operator)),
    tableCard(rows, comparesRanks),
    comparesRanks && launchesCard(operator),
  ];
}

function costliestCard(operators, chosen) {
  const name = t("report.costliest_operators");
  const rows = operators.slice(0, MOST_BARS);
  const color = rows.map((operator) => partColor(operator === chosen ? "compute" : "other"));
  const series = [{ name: t("report.per_step"), marker: { color }, value: ({ time }) => time }];
  const onClick = (operator) => select({ operator: operator.name });
  const nameOf = (operator) => operator.name;
  const bars = rankedBars({ name, rows, nameOf, tickOf: titleName, series, onClick });
  return card(name, hint(t("report.operators.hint")), bars);
}

function ranksCard(operator, ranks) {
  const name = t("report.on_every_rank", { name: titleName(operator) });
  const byRank = timesByRank(operator);
  if (!byRank.size) return card(name, notice(t("report.operator_ranks_omitted")));
  const value = ({ rank }) => byRank.get(rank) ?? null;
  const series = [{ name: t("report.per_step"), marker: { color: partColor("compute") }, value }];
  const bars = rankBars({ name, members: ranks.value, series, legend: false });
  return card(name, hint(t("report.operator_ranks.hint")), ranks.caveat, bars);
}

const callsColumn = () => ({
  label: t("report.calls_per_step"),
  value: ({ calls }) => calls,
  format: (calls) => calls.toLocaleString("en-US", { maximumFractionDigits: 2 }),
  numeric: true,
});

function tableCard(rows, comparesRanks) {
  const label = t("report.all_operators");
  const allTime = sum(rows.map(({ time }) => time));
  const toRanks = (name) =>
    el("a", { href: link({ operator: name }), onclick: () => scrollTo(0, 0) }, shorten(name, LONGEST_CELL));
  const fields = [
    { label: t("report.operator"), value: ({ name }) => name, format: toRanks, tooltip: String },
    callsColumn(),
    durationColumn(t("report.per_step"), ({ time }) => time),
    shareColumn(t("report.of_kernel_time"), ({ time }) => time / allTime),
    durationColumn(t("report.per_call"), ({ time, calls }) => time / calls),
  ];
  const rankFields = [
    { label: t("report.slowest_rank"), value: (operator) => slowest(operator).rank, numeric: true },
    durationColumn(t("report.on_that_rank"), (operator) => slowest(operator).time),
  ];
  const omitted = omission(data.operators.omitted, "report.omitted_operators");
  const shown = comparesRanks ? [...fields, ...rankFields] : fields;
  return card(label, table({ id: "operators", label, columns: shown, rows }), omitted);
}

/** Worked out only for the rows that are shown or sorted, as it reads every rank. */
function slowest(operator) {
  if (operator.slowest) return operator.slowest;
  operator.slowest = {};
  for (const [rank, time] of timesByRank(operator)) {
    if (!(time <= operator.slowest.time)) operator.slowest = { rank, time };
  }
  return operator.slowest;
}

function launchesCard(operator) {
  const label = t("report.launched_in", { name: titleName(operator) });
  const fields = [
    {
      label: t("page.marker"),
      value: ({ marker }) => marker.name ?? t("report.uncovered"),
      format: (name) => markerLink(name),
    },
    callsColumn(),
    durationColumn(t("report.per_step"), ({ time }) => time),
  ];
  return card(label, table({ id: "launches", label, columns: fields, rows: operator.launches }));
}
