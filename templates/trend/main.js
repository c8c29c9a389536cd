// trend.html: a job over many runs.

import { listCard, problemsCard } from "../compare/lists.js";
import { signedPercent } from "../compare/changes.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { start } from "../page/shell.js";
import { countColumn, durationColumn, table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { card, columns, controls, optionalPicker, verdict } from "../page/widgets.js";
import { markersCard, partsCard, timeCard } from "./charts.js";

const MOST_SUSPECTS = 30;

start([{ id: "trend", label: "trend.title", render: trendView }]);

function trendView() {
  const options = data.jobs.map((job, value) => ({ value, label: job.roles || t("trend.all_roles") }));
  const chosen = optionalPicker({ key: "job", label: t("compare.column.role"), options });
  const job = data.jobs[chosen.value];
  return [
    verdict(say(data.headline), data.tone),
    chosen.node && controls(chosen.node),
    timeCard(job),
    columns(eventsCard(job), suspectsCard()),
    problemsCard(data.problems),
    columns(partsCard(job), markersCard(job)),
    runsCard(job),
    listCard(t("compare.notes"), data.notes),
  ];
}

function eventsCard({ events }) {
  const describe = ({ kind, title, details }) =>
    el("div", { class: "event", "data-kind": kind }, el("h3", say(title)), el("ul", details.map((line) => el("li", say(line)))));
  return events.length > 0 && card(t("trend.events"), events.map(describe));
}

function suspectsCard() {
  const lines = data.suspects.slice(0, MOST_SUSPECTS);
  const others = data.suspects.length - lines.length;
  return listCard(t("trend.suspects"), others ? [...lines, t("trend.more_suspects", { count: others })] : lines);
}

function runsCard({ figures, events, measure }) {
  const rows = data.runs.map((run, place) => ({ ...run, place, event: events.find((event) => event.run === place) }));
  const figure = (name) => (row) => figures[name][row.place];
  const happening = ({ readable, event }) => (readable ? event && t(`trend.kind.${event.kind}`) : t("trend.kind.unreadable"));
  const fields = [
    countColumn("#", (row) => row.place + 1),
    { label: t("trend.run"), value: (row) => row.name, format: (name, row) => el("span", { title: row.path }, name) },
    countColumn(t("trend.ranks"), figure("ranks")),
    countColumn(t("trend.steps"), figure("steps")),
    durationColumn(t(`trend.measure.${measure}`), figure("time")),
    { label: t("compare.column.change"), value: (row) => row.event?.percent, format: signedPercent, numeric: true },
    { label: t("trend.event"), value: happening },
    { label: t("compare.tab.findings"), value: (row) => row.findings.map(say).join(" · ") },
  ];
  const label = t("trend.runs");
  return card(label, table({ id: "runs", label, rows, columns: fields, pageSize: 30 }));
}
