// The operators that changed, and the table of all of them.

import { colors } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { duration, measured } from "../page/units.js";
import { card, hint, notice } from "../page/widgets.js";
import { changeBars } from "./bars.js";
import { signedDuration, signedPercent } from "./changes.js";
import { interval, verdictColumn } from "./sides.js";

const MOST_BARS = 8;
const MOST_KERNELS = 3;

export function operatorsView() {
  if (!data.operators.length) return notice(t("compare.operators.none"));
  return [
    changedOperatorsCard() ?? notice(t("compare.operators.unchanged")),
    data.thinnedOperators && notice(t("compare.operators.thinned", { count: data.operators.length })),
    card(t("compare.operators.all"), hint(t("compare.operators.hint")), operatorTable()),
  ];
}

export function changedOperatorsCard() {
  const changed = data.operators.filter((row) => row.changed).slice(0, MOST_BARS);
  if (!changed.length) return null;
  const rows = changed.map((row) => ({ ...row, label: row.role ? `${row.role}/${row.operator}` : row.operator }));
  const { accent, series: palette } = colors();
  const hatched = { shape: "/", solidity: 0.15, fillmode: "overlay" };
  const series = [
    { name: t("compare.operators.from_call_time"), marker: { color: accent }, value: (row) => row.from_call_time },
    { name: t("compare.operators.from_calls"), marker: { color: palette[1], pattern: hatched }, value: (row) => row.from_calls },
  ];
  const name = t("compare.operators");
  return card(name, changeBars({ name, rows, series }));
}

const callsText = (mean) => (measured(mean) ? String(Number(mean.toFixed(1))) : "");
const kernelsText = (names) => (Array.isArray(names) ? names.slice(0, MOST_KERNELS).join(", ") : "");

/** "base → new" for the two fields that end in `suffix`, sorted by the new one. */
function pairColumn(key, suffix, text, numeric = true) {
  const pair = (row) => ["base", "new"].map((side) => text(row[`${side}_${suffix}`]) || "–").join(" → ");
  const value = numeric ? (row) => row[`new_${suffix}`] ?? row[`base_${suffix}`] : pair;
  return { label: t(`compare.column.${key}`), value, format: (_, row) => pair(row), numeric };
}

function operatorTable() {
  const rows = data.operators;
  const anyHas = (field) => rows.some((row) => row[field]);
  const columns = [
    { label: t("compare.column.operator"), value: (row) => row.operator },
    anyHas("role") && { label: t("compare.column.role"), value: (row) => row.role },
    anyHas("marker") && { label: t("compare.column.in_marker"), value: (row) => row.marker },
    durationColumn(t("compare.base"), (row) => row.base),
    durationColumn(t("compare.new"), (row) => row.new),
    { label: t("compare.column.difference"), value: (row) => row.change, format: signedDuration, numeric: true },
    { label: t("compare.column.change"), value: (row) => row.percent, format: changeText, numeric: true },
    pairColumn("calls", "calls", callsText),
    pairColumn("per_call", "per_call", duration),
    Math.max(data.base.ranks, data.new.ranks) > 1 && pairColumn("slowest", "slowest", duration),
    verdictColumn(),
    anyHas("cause") && { label: t("compare.column.cause"), value: (row) => row.cause && t(`compare.cause.${row.cause}`) },
    (anyHas("base_kernels") || anyHas("new_kernels")) && pairColumn("kernels", "kernels", kernelsText, false),
  ];
  return table({ id: "operators", label: t("compare.operators.all"), rows, columns: columns.filter(Boolean) });
}

const changeText = (percent, row) => el("span", { title: interval(row) }, signedPercent(percent));
