// collectives.csv: transfer against waiting for each group, who came last, and bandwidth against message size.

import { chart, colors, plain, shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { partMarker, partName } from "../page/parts.js";
import { countColumn, durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { byteSize, integer, largest, measured, percent, smallest, sum } from "../page/units.js";
import { card, columns, controls, hint, notice, optionalPicker } from "../page/widgets.js";
import { focusOn, followedFinding, inFocus } from "./evidence.js";
import { rolePicker } from "./pickers.js";
import { rankedBars } from "./ranked_bars.js";
import { omission, rankRangeName } from "./wording.js";

const EVERY_KIND = "*";
const MOST_BARS = 12;
const MOST_SIZE_TICKS = 8;
const SYMBOLS = ["circle", "square", "triangle-up", "cross", "triangle-down", "x", "star"];

// An HCCL group's own name is an address and a timestamp, which tell a reader little.
const shortName = (name) => shorten(name, 16);
const bandwidthText = (rate) => `${Number(rate.toPrecision(3))} GB/s`;

function groupName({ label, group, ranks }) {
  const name = shortName(label || group || t("report.unnamed_group"));
  return ranks ? t("report.group_of", { name, ranks }) : name;
}

export function communication() {
  const { groups, rows, late_ranks, suspect_groups, row_count } = data.communication;
  const { node: roleNode, value: role } = rolePicker(["kind"]);
  const ofRole = (row) => row.role === role;
  const suspectNumber = suspect_groups[data.findings.rows.indexOf(followedFinding())];
  const suspect = groups.filter(ofRole).find(({ number }) => number === suspectNumber);
  const kind = kindPicker(groups.filter(ofRole), suspect);
  const ofKind = (row) => ofRole(row) && (kind.value === EVERY_KIND || row.label === kind.value);
  const lateRanks = late_ranks.filter((row) => ofRole(row) && row.label === kind.value);
  if (!groups.some(ofRole)) return [controls(roleNode), notice(t("report.no_collectives"))];
  return [
    (roleNode || kind.node) && controls(roleNode, kind.node),
    columns(groupsCard(groups.filter(ofKind), suspect), lateCard(lateRanks, role, rows)),
    bandwidthCard(rows.filter(ofKind), suspect),
    rowsCard(rows.filter(ofKind), row_count - rows.length),
  ];
}

/** A suspect group opens among its siblings, as groups of other kinds move other amounts. */
function kindPicker(groups, suspect) {
  const labels = [...new Set(groups.map(({ label }) => label))].sort();
  const kinds = labels.map((label) => ({ value: label, label: label || t("report.unlabelled") }));
  const options = [{ value: EVERY_KIND, label: t("report.all") }, ...(kinds.length > 1 ? kinds : [])];
  return optionalPicker({ key: "kind", label: t("report.group_kind"), options, fallback: suspect?.label });
}

function groupsCard(groups, suspect) {
  const name = t("report.groups");
  const order = followedFinding()?.kind === "slow_collective" ? "transfer" : "total";
  const ranked = [...groups].sort((a, b) => Number(b === suspect) - Number(a === suspect) || b[order] - a[order]);
  const rows = ranked.slice(0, MOST_BARS);
  const series = [
    { field: "transfer", name: partName("transfer", true), marker: partMarker("transfer") },
    { field: "waiting", name: partName("waiting", true), marker: partMarker("waiting") },
    { field: "unsplit", name: t("report.unsplit"), marker: { color: colors().quiet } },
  ]
    .filter(({ field }) => rows.some((row) => row[field] > 0))
    .map((one) => ({ ...one, value: (row) => row[one.field] }));
  const countByKind = new Map(groups.map(({ label, of_kind }) => [label, of_kind]));
  return card(
    name,
    hint(t("report.groups.hint")),
    rankedBars({ name, rows, nameOf: groupName, series, isSuspect: (group) => group === suspect, legend: true }),
    omission(sum(countByKind.values()) - rows.length),
  );
}

function lateCard(lateRanks, role, collectives) {
  const name = t("report.came_last");
  if (!lateRanks.length) {
    const inTable = collectives.some((row) => row.role === role && measured(row.last_rank));
    return card(name, notice(t(inTable ? "report.late_ranks_in_table" : "report.no_late_ranks")));
  }
  const focus = followedFinding()?.kind === "slow_collective" ? null : focusOn(role);
  const nameOf = ({ rank, captured }) =>
    captured ? rankRangeName(rank, rank) : t("report.not_captured", { rank: rankRangeName(rank, rank) });
  const series = [{ name: partName("waiting", true), marker: partMarker("waiting"), value: ({ waiting }) => waiting }];
  const isSuspect = ({ rank }) => Boolean(focus) && inFocus(focus, rank);
  const suspectsFirst = [...lateRanks.filter(isSuspect), ...lateRanks.filter((row) => !isSuspect(row))];
  const rows = suspectsFirst.slice(0, MOST_BARS).sort((a, b) => b.waiting - a.waiting);
  const bars = rankedBars({ name, rows, nameOf, series, isSuspect });
  return card(name, hint(t("report.came_last.hint")), bars);
}

function bandwidthCard(allRows, suspect) {
  const name = t("report.bandwidth_by_size");
  const rows = allRows.filter(({ size, bus_bandwidth }) => size > 0 && bus_bandwidth > 0);
  if (!rows.length) return card(name, notice(t("report.no_bandwidth")));
  const palette = colors();
  const ordinary = rows.filter(({ number }) => number !== suspect?.number);
  const seriesName = ({ operation, label }) => (label ? `${operation} · ${label}` : operation);
  const traces = [...new Set(ordinary.map(seriesName))].map((series, place) => {
    const marker = { color: palette.series[place % palette.series.length], symbol: SYMBOLS[place % SYMBOLS.length] };
    return points(series, ordinary.filter((row) => seriesName(row) === series), { ...marker, size: 8, opacity: 0.8 });
  });
  if (ordinary.length < rows.length) {
    const marker = { color: palette.suspect, symbol: "diamond", size: 13 };
    traces.push(points(groupName(suspect), rows.filter(({ number }) => number === suspect.number), marker));
  }
  const layout = {
    xaxis: { ...sizeAxis(rows.map(({ size }) => size)), title: { text: t("report.message_size") } },
    yaxis: { ticksuffix: " GB/s", rangemode: "tozero", exponentformat: "none" },
    showlegend: true,
  };
  return card(name, hint(t("report.bandwidth_by_size.hint")), chart({ name, traces, layout, height: 300 }));
}

const points = (name, rows, marker) => ({
  type: "scatter",
  mode: "markers",
  name: plain(shorten(name, 48)),
  x: rows.map(({ size }) => size),
  y: rows.map(({ bus_bandwidth }) => bus_bandwidth),
  marker,
  hoverinfo: "text",
  hovertext: rows.map((row) => {
    const figures = `${row.operation} ${byteSize(row.size)}: ${bandwidthText(row.bus_bandwidth)}`;
    return `${plain(groupName(row))}<br>${plain(figures)}`;
  }),
});

/** Logarithmic, with ticks at powers of two. */
function sizeAxis(sizes) {
  const lowest = Math.floor(Math.log2(smallest(sizes))) - 1;
  const highest = Math.ceil(Math.log2(largest(sizes))) + 1;
  const stride = Math.ceil((highest - lowest) / MOST_SIZE_TICKS);
  const tickvals = [];
  for (let power = Math.max(0, lowest); power <= highest; power += stride) tickvals.push(2 ** power);
  const range = [lowest * Math.log10(2), highest * Math.log10(2)];
  return { type: "log", range, tickmode: "array", tickvals, ticktext: tickvals.map(byteSize) };
}

function rowsCard(rows, omitted) {
  const label = t("report.collectives");
  const lastRank = (rank, row) => (measured(row.last_percent) ? `${rank} (${percent(row.last_percent / 100)})` : rank);
  const fields = [
    { label: t("report.call_group"), value: (row) => row.label || row.group, format: shortName, tooltip: String },
    { label: t("page.ranks"), value: ({ ranks }) => ranks },
    { label: t("report.operation"), value: ({ operation }) => operation },
    { label: t("report.message_size"), value: ({ size }) => size, format: byteSize, tooltip: integer, numeric: true },
    countColumn(t("report.calls"), ({ calls }) => calls),
    durationColumn(t("report.total"), ({ total }) => total),
    durationColumn(partName("transfer", true), ({ transfer }) => transfer),
    durationColumn(partName("waiting", true), ({ waiting }) => waiting),
    durationColumn(t("report.exposed"), ({ exposed }) => exposed),
    { label: t("report.bus_bandwidth"), value: (row) => row.bus_bandwidth, format: bandwidthText, numeric: true },
    { label: t("report.most_often_last"), value: (row) => row.last_rank, format: lastRank, numeric: true },
  ];
  return card(
    label,
    hint(t("report.collectives.hint")),
    table({ id: "collectives", label, columns: fields, rows }),
    omission(omitted, "report.omitted_collectives"),
  );
}
