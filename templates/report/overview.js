// The opening view: the verdict, where the step's time goes, and why. It needs none of the bulk data.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { durationColumn, table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { duration, integer, measured, percent } from "../page/units.js";
import { card, hint, tiles, verdict } from "../page/widgets.js";
import { causeCards } from "./causes.js";
import { idleTime, markerCosts } from "./costs.js";
import { devices } from "./devices.js";
import { loneMarks, notes, problemAlert, problems } from "./problems.js";
import { stepBars } from "./step_bar.js";
import { omission, thinning } from "./wording.js";

const MOST_RESERVATIONS = 2;
const PARALLEL_SIZES = ["tp", "pp", "dp", "cp", "ep"];

/** @param {string[]} offered The ids of this report's views. */
export function overview(offered) {
  const rough = data.rough && el("span", { class: "badge", title: t("report.rough.meaning") }, t("report.rough"));
  return [
    verdict([say(data.verdict), rough], data.tone, stepBars(), reservations(data.unjudged)),
    figures(data.figures),
    problemAlert(),
    causeCards(offered),
    whatIfs(data.what_ifs),
    markerCosts(),
    idleTime(),
    devices(),
    thinning(data.thinned.whole_names >= data.names.length),
    problems(),
    notes(),
    loneMarks(),
  ];
}

/** What could not be judged. */
function reservations({ rows, omitted }) {
  const reasons = rows.map((reason) => hint(say(reason)));
  const folded = reasons.splice(MOST_RESERVATIONS);
  const count = folded.length + omitted;
  const summary = el("summary", t("report.more", { count: integer(count) }));
  const more = count > 0 && el("details", summary, folded, omission(omitted));
  return reasons.length > 0 && el("div", { class: "reservations" }, reasons, more);
}

function figures(run) {
  const sizes = PARALLEL_SIZES.filter((key) => run.layout[key] > 1);
  const shape = [
    run.roles > 1 && t("report.role_count", { count: run.roles }),
    run.job_ranks > run.ranks && t("report.of_job", { count: integer(run.job_ranks) }),
    ...sizes.map((key) => `${key.toUpperCase()} ${run.layout[key]}`),
  ];
  const steps = [
    t("report.step_numbers", run),
    run.warm_up_steps && t("report.warm_up_steps", run),
    run.cut_steps && t("report.cut_steps", run),
  ];
  const count = (value) => integer(value || null);
  const listed = (remarks) => remarks.filter(Boolean).join(" · ");
  // The replay's error matters only beside a figure that rests on it.
  const replayed = measured(run.replay_error_percent) && (measured(run.slowdown) || data.what_ifs.rows.length > 0);
  const replayError = replayed ? percent(Math.abs(run.replay_error_percent) / 100) : "";
  return tiles([
    { label: t("page.ranks"), value: count(run.ranks), hint: listed(shape) },
    { label: t("page.hosts"), value: count(run.hosts) },
    { label: t("report.steps"), value: count(run.steps), hint: listed(steps) },
    ...stepTimeTiles(run),
    {
      label: t("report.slowdown"),
      value: measured(run.slowdown) ? `${run.slowdown.toFixed(2)}×` : "",
      hint: t(data.rough ? "report.slowdown.rough_hint" : "report.slowdown.hint"),
    },
    { label: t("report.replay_error"), value: replayError, hint: t("report.replay_error.hint") },
    { label: t("report.problems"), value: integer(run.problems) },
  ]);
}

/** A server has one for each phase, since a median over prefill and decode together means nothing. */
function stepTimeTiles(run) {
  const byPhase = run.phases.map(({ name, steps, median, p99 }) => ({
    label: t("report.phase_time", { name }),
    value: duration(median),
    hint: t("report.phase_time.hint", { steps: integer(steps), p99: duration(p99) }),
  }));
  const overall = {
    label: t("report.step_time"),
    value: duration(run.step_time),
    hint: t(run.roles > 1 ? "report.step_time.role_hint" : "report.step_time.hint"),
  };
  return byPhase.length < run.roles ? [overall, ...byPhase] : byPhase;
}

function whatIfs({ rows, omitted }) {
  if (!rows.length) return null;
  const label = t("report.what_ifs");
  const saving = (value) => percent(value / 100);
  const columns = [
    { label: t("report.change"), value: ({ change }) => change, format: (change) => el("code", change) },
    durationColumn(t("report.step_time"), ({ step_time }) => step_time),
    { label: t("report.saving"), value: ({ saving_percent }) => saving_percent, format: saving, numeric: true },
  ];
  const changes = table({ id: "what-ifs", label, columns, rows });
  return card(label, hint(t("report.what_ifs.hint")), changes, omission(omitted));
}
