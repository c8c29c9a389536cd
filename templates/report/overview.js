// The opening view: the verdict, the findings, and where the time goes. It needs none of the bulk data.

import { chart, colors, nameAxis, plain, shorten, timeScale } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { findingCard } from "../page/finding.js";
import { select } from "../page/state.js";
import { durationColumn, table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { duration, integer, measured, percent } from "../page/units.js";
import { card, columns, hint, tiles, verdict } from "../page/widgets.js";
import { loneMarks, notes, problemAlert, problems } from "./problems.js";
import { evidenceLinks } from "./evidence.js";
import { layerName } from "./layers.js";
import { markerLink, omission, thinning } from "./wording.js";

const MOST_BARS = 12;
const MOST_RESERVATIONS = 3;

export function overview(offered) {
  const { findings, unjudged, names, thinned } = data;
  const tone = findings.rows.length ? "warning" : unjudged.rows.length ? "info" : "good";
  const costs = names.filter(({ mean }) => measured(mean));
  return [
    verdict(say(data.verdict), tone, reservations(unjudged)),
    figures(data.figures),
    problemAlert(),
    findings.rows.map((finding) => findingCard(finding, evidenceLinks(finding, offered))),
    omission(findings.omitted, "report.omitted_findings"),
    costs.length > 0 && columns(costChart(costs.slice(0, MOST_BARS)), costTable(costs)),
    thinning(thinned.whole_names >= names.length),
    problems(),
    notes(),
    loneMarks(),
  ];
}

function reservations({ rows, omitted }) {
  const reasons = rows.map((reason) => hint(say(reason)));
  const rest = reasons.splice(MOST_RESERVATIONS);
  const more = el("summary", t("report.more", { count: integer(rest.length + omitted) }));
  return [reasons, rest.length + omitted > 0 && el("details", more, rest, omission(omitted))];
}

function figures(run) {
  const layout = ["tp", "pp", "dp", "cp", "ep"].filter((key) => run.layout[key] > 1);
  const shape = [
    run.roles > 1 && t("report.role_count", { count: run.roles }),
    run.layout.world > run.ranks && t("report.of_world", { count: integer(run.layout.world) }),
    ...layout.map((key) => `${key.toUpperCase()} ${run.layout[key]}`),
  ];
  const count = (value) => integer(value || null);
  return tiles([
    { label: t("page.ranks"), value: count(run.ranks), hint: shape.filter(Boolean).join(" · ") },
    { label: t("page.hosts"), value: count(run.hosts) },
    {
      label: t("report.steps"),
      value: count(run.steps),
      hint: [t("report.step_numbers", run), run.cut_steps && ` · ${t("report.cut_steps", run)}`],
    },
    {
      label: t("report.step_time"),
      value: duration(run.step_time),
      hint: t(run.roles > 1 ? "report.step_time.role_hint" : "report.step_time.hint"),
    },
    {
      label: t("report.slowdown"),
      value: measured(run.slowdown) ? `${run.slowdown.toFixed(2)}×` : "",
      hint: t("report.slowdown.hint"),
    },
    {
      label: t("report.uncovered"),
      value: measured(run.uncovered_percent) ? percent(run.uncovered_percent / 100) : "",
      hint: t("report.uncovered.hint"),
    },
    { label: t("report.problems"), value: integer(run.problems) },
  ]);
}

function costChart(costs) {
  const { accent, quiet } = colors();
  const time = timeScale(costs.map(({ mean }) => mean));
  const bars = (waiting) => {
    const own = costs.filter((cost) => cost.waiting === waiting);
    return {
      type: "bar",
      orientation: "h",
      name: t(waiting ? "report.measure_wait" : "report.measure_work"),
      x: time.scale(own.map(({ mean }) => mean)),
      y: own.map((cost) => costs.indexOf(cost)),
      hovertext: own.map(({ name, layer }) => `${plain(shorten(name, 80))} (${layerName(layer)})`),
      hovertemplate: `%{hovertext}<br>${time.hover("x")}<extra></extra>`,
      marker: { color: waiting ? quiet : accent },
      width: 0.65,
    };
  };
  const traces = [false, true].map(bars).filter((trace) => trace.x.length);
  const layout = {
    xaxis: time.axis,
    yaxis: { ...nameAxis(costs.map(({ name }) => name), 32), autorange: "reversed" },
    barmode: "overlay",
  };
  const onClick = ({ y }) => select({ view: "marker", marker: costs[y].name });
  const name = t("report.costliest");
  const height = 90 + 28 * costs.length;
  return card(name, hint(t("report.costliest.hint")), chart({ name, traces, layout, height, onClick }));
}

function costTable(rows) {
  const label = t("report.all_markers");
  const columns = [
    { label: t("report.name"), value: ({ name }) => name, format: (name) => markerLink(name) },
    { label: t("report.layer"), value: ({ layer }) => layerName(layer) },
    durationColumn(t("report.per_step"), ({ mean }) => mean),
    { label: t("report.share"), value: ({ share }) => share, format: percent, numeric: true },
    durationColumn(t("report.longest"), ({ max }) => max),
    { label: t("report.on_rank"), value: ({ max_rank }) => max_rank, numeric: true },
  ];
  return card(label, table({ id: "costs", label, columns, rows, pageSize: 10 }));
}
