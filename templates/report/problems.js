// What could not be read, what was chosen for the user, and marks that were never timed.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { countColumn, table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { integer, measured } from "../page/units.js";
import { card, hint, notice } from "../page/widgets.js";
import { jumpButton, omission } from "./wording.js";

// A longer run of like problems is folded away behind its first.
const MOST_UNFOLDED = 4;

export function problemAlert() {
  const count = data.figures.problems;
  const button = jumpButton("problems", t("report.see_problems"));
  return count > 0 && notice([t("report.problem_alert", { count: integer(count) }), " ", button], "warning");
}

export function problems() {
  const { rows, omitted } = data.problems;
  if (!data.figures.problems) return null;
  const section = card(t("report.problems"), rows.map(group), omission(omitted, "report.omitted_problem_kinds"));
  section.id = "problems";
  return section;
}

function group({ rows, omitted, ranks }) {
  const count = rows.length + omitted;
  if (!omitted && count <= MOST_UNFOLDED) return rows.map(problem);
  const title = t(ranks ? "report.alike_on_ranks" : "report.alike", { count: integer(count), ranks });
  const rest = [rows.slice(1).map(problem), omission(omitted, "report.omitted_problems")];
  return [rows.slice(0, 1).map(problem), el("details", el("summary", title), rest)];
}

function problem({ path, rank, reason, remedy }) {
  const place = [measured(rank) && `${t("report.rank")} ${rank}`, path].filter(Boolean).join(" · ");
  return el("div", { class: "problem" }, place && el("code", place), el("p", say(reason)), hint(say(remedy)));
}

export function notes() {
  const { rows, omitted } = data.notes;
  const list = el("ul", rows.map((note) => el("li", say(note))));
  return rows.length > 0 && card(t("report.notes"), list, omission(omitted));
}

export function loneMarks() {
  const { rows, omitted } = data.lone_marks;
  const label = t("report.lone_marks");
  const columns = [
    { label: t("report.name"), value: ({ name }) => name },
    countColumn(t("report.count"), ({ count }) => count),
    countColumn(t("report.rank_count"), ({ ranks }) => ranks),
  ];
  return (
    rows.length > 0 &&
    card(label, hint(t("report.lone_marks.hint")), table({ id: "lone", label, columns, rows }), omission(omitted))
  );
}
