// The Overview's cards on where the step's time goes: by marker, and while the device is idle.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { partColor, partMarker, partName, partsIn } from "../page/parts.js";
import { select } from "../page/state.js";
import { durationColumn, shareColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { duration, measured } from "../page/units.js";
import { card, columns, hint } from "../page/widgets.js";
import { rankedBars } from "./ranked_bars.js";
import { markerLink, markerNamed, markerSelection, omission } from "./wording.js";

const MOST_MARKER_BARS = 12;
const IDLE_PAGE_SIZE = 6;

const markerName = ({ name, role }) => name ?? (role ? `${role} · ` : "") + t("report.uncovered");

export function markerCosts() {
  const { rows, omitted } = data.shares.markers;
  return rows.some(({ name }) => name !== null) && columns(markerChart(rows), markerTable(rows, omitted));
}

function markerChart(markers) {
  const name = t("report.costliest");
  const rows = markers.slice(0, MOST_MARKER_BARS);
  const split = rows.some(({ waiting }) => measured(waiting));
  const series = partsIn(rows).map((part) => ({
    name: partName(part, split),
    marker: partMarker(part),
    value: (row) => row[part],
  }));
  const onClick = (row) => markerNamed(row.name) && select(markerSelection(row.name));
  const bars = rankedBars({ name, rows, nameOf: markerName, series, onClick, legend: true });
  return card(name, hint(t("report.costliest.hint")), bars);
}

function markerTable(rows, omitted) {
  const label = t("report.all_markers");
  const comparesRanks = data.figures.ranks > 1 || rows.some(({ last_rank }) => measured(last_rank));
  const hasPath = rows.some(({ critical }) => measured(critical));
  const nameCell = (text, { name }) => (name ? markerLink(name) : el("em", text));
  const slowestRank = (row) => row.slowest_rank ?? row.last_rank;
  const rankCell = (rank, { last_rank }) => (measured(last_rank) ? t("report.last_to_come", { rank }) : String(rank));
  const fields = [
    { label: t("report.name"), value: markerName, format: nameCell },
    durationColumn(t("report.per_step"), ({ total }) => total),
    shareColumn(t("report.share"), ({ share }) => share),
    hasPath && shareColumn(t("report.of_critical_path"), ({ critical }) => critical),
    comparesRanks && { label: t("report.slowest_rank"), value: slowestRank, format: rankCell, numeric: true },
  ];
  return card(
    label,
    table({ id: "costs", label, columns: fields.filter(Boolean), rows, pageSize: 10 }),
    hint(comparesRanks && t("report.slowest_rank.hint"), " ", hasPath && t("report.of_critical_path.hint")),
    omission(omitted, "report.thinned_names"),
  );
}

export function idleTime() {
  const { idle } = data.shares;
  if (!idle) return null;
  const name = t("report.idle");
  const activityName = ({ activity }) => t(`breakdown.activity.${activity}`);
  const series = [{ name: partName("idle", false), marker: { color: partColor("idle") }, value: ({ time }) => time }];
  const chartCard = card(
    name,
    hint(t("report.idle.hint")),
    rankedBars({ name, rows: idle.activities, nameOf: activityName, series }),
    measured(idle.launch_wait) && hint(t("report.launch_wait", { time: duration(idle.launch_wait) })),
  );
  const label = t("report.idle_calls");
  const fields = [
    { label: t("report.call"), value: ({ call }) => call },
    { label: t("report.host_was"), value: activityName },
    durationColumn(partName("idle", false), ({ time }) => time),
    durationColumn(t("report.host_time"), ({ host_time }) => host_time),
  ];
  const { rows, omitted } = idle.calls;
  const calls = table({ id: "idle", label, columns: fields, rows, pageSize: IDLE_PAGE_SIZE });
  const section = columns(chartCard, rows.length > 0 && card(label, calls, omission(omitted)));
  section.id = "idle";
  return section;
}
