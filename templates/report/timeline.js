// One step on all ranks: a row for each, on one clock.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { select, selected } from "../page/state.js";
import { language, say, t } from "../page/text.js";
import { duration, integer, ranges } from "../page/units.js";
import { card, controls, hint, notice, optionalPicker, picker } from "../page/widgets.js";
import { followedFinding, inFocus } from "./evidence.js";
import { rolePicker } from "./pickers.js";
import { isCut } from "./run.js";
import { KIND, absentRow, isReplayed, ranStep, sheetOf, timelineIndex } from "./timeline_data.js";
import { Plot } from "./timeline_plot.js";
import { groupLabel, inGroups } from "./timeline_rows.js";
import { stepLabel } from "./wording.js";

// All ranks are shown at first while their rows are several pixels high, and offered while they are two.
const MOST_ROWS_AT_FIRST = 64;
const MOST_ROWS = 192;
const ROWS_PER_STRETCH = 32;
const ROWS_PER_SHORT_STRETCH = 16;
const MOST_ABSENT = 4;

export function timeline() {
  if (data.timeline.absent) return absence(data.timeline.absent);
  const rolePick = rolePicker(["step", "zoom", "rows_shown", "grouping"]);
  const role = timelineIndex().roles.find((one) => one.role === rolePick.value);
  if (!role) return [controls(rolePick.node), absence("role")];

  const findings = data.findings.rows.filter((finding) => finding.role === role.role);
  const followed = findings.find((finding) => finding === followedFinding());
  const stepPick = stepPicker(role, followed ?? findings[0]);
  const step = stepPick.value;
  const sheet = sheetOf(role, step);
  const grouping = groupingPicker(sheet.rows);
  const rows = rowsPicker(role, inGroups(sheet.rows, grouping.value), grouping.value, followed);
  const replayed = isReplayed(role, step);
  const fixed = replayed && selected("fixed") === "1";
  const isSuspect = suspectsIn(step, followed ? [followed] : findings, role);
  const shown = [...absentSuspects(findings, role).filter(isSuspect).map(absentRow), ...rows.value];
  const plot = new Plot({ role, sheet, rows: shown, grouping: grouping.value, isSuspect, fixed });
  const isFixable = findings.length > 0 && findings[0] === data.findings.rows[0];
  return [
    controls(rolePick.node, stepPick.node, rows.node, grouping.node, isFixable && fixSwitch(replayed, fixed), plot.buttons),
    stepPick.caveat,
    isCut(role.role, step) && notice(t("report.cut_step"), "warning"),
    el(
      "section",
      { class: "card timeline-card" },
      plot.legend(),
      plot.node,
      fixed && el("p", { id: "timeline-replay" }, replaySentence(plot)),
      isFixable && !replayed && hint(whyNoReplay(role)),
      caveats(role, sheet),
      omissions(role, sheet),
      readingHints(plot),
    ),
  ];
}

const paragraph = (sentences) => sentences.join(language() === "zh" ? "" : " ");
const absence = (reason) => card(t("timeline.absent"), el("p", t(`timeline.absent_${reason}`)));

/** It starts at the finding's worst step, or else at a typical one. */
function stepPicker(role, finding) {
  const worst = finding?.focus.step;
  const remark = (step) => {
    if (role.step_count === 1) return null;
    if (step === worst) return t("timeline.step_worst");
    if (step === role.typical_step) return t("timeline.step_typical");
    return step === role.slowest_step ? t("timeline.step_slowest") : null;
  };
  const options = role.steps.map((step) => ({
    value: step,
    label: [stepLabel(role.role, step), remark(step)].filter(Boolean).join(" · "),
  }));
  const wanted = /^\d+$/.test(selected("step")) ? Number(selected("step")) : null;
  const isLeftOut = wanted !== null && !role.steps.includes(wanted) && ranStep(role, wanted);
  const fallback = role.steps.includes(worst) ? worst : role.typical_step;
  const choice = picker({ key: "step", label: t("report.step"), options, fallback, clears: ["zoom"], lenient: isLeftOut });
  const caveat = isLeftOut && notice(t("timeline.step_left_out", { wanted, shown: choice.value }), "warning unmet");
  return { ...choice, caveat };
}

function groupingPicker(rows) {
  const varies = (field) => rows.some((row) => row[field] !== rows[0][field]);
  const isKnown = { stage: rows.every(({ stage }) => stage >= 0), replica: true, host: rows.every(({ host }) => host) };
  const fields = [...Object.keys(isKnown).filter((field) => isKnown[field] && varies(field)), "rank"];
  const options = fields.map((field) => ({ value: field, label: t(`timeline.by_${field}`) }));
  return optionalPicker({ key: "grouping", label: t("report.group"), options, clears: ["rows_shown"], lenient: true });
}

/** Every choice fits on one screen: all ranks, the suspects among their peers, or a stretch of ranks. */
function rowsPicker(role, rows, grouping, followed) {
  const keyRanks = role.key_ranks[data.findings.rows.indexOf(followed) + 1] ?? role.key_ranks[0];
  const keyRows = rows.filter(({ rank }) => keyRanks.includes(rank));
  const counted = (key, some) => ({
    value: key,
    label: t(`timeline.rows_${key}`, { count: integer(some.length), all: integer(role.rank_count) }),
    rows: some,
  });
  const options = [];
  if (rows.length <= MOST_ROWS) options.push(counted(role.ranks.length < role.rank_count ? "kept" : "all", rows));
  if (keyRows.length > 0 && keyRows.length < rows.length) {
    const place = rows.length > MOST_ROWS_AT_FIRST ? 0 : options.length;
    options.splice(place, 0, counted("key", keyRows));
  }
  const size = rows.length > MOST_ROWS_AT_FIRST ? ROWS_PER_STRETCH : ROWS_PER_SHORT_STRETCH;
  for (let first = 0; rows.length > size && first < rows.length; first += size) {
    const some = rows.slice(first, first + size);
    options.push({ value: String(first), label: stretchName(some, grouping), rows: some });
  }
  const { node, value } = optionalPicker({ key: "rows_shown", label: t("page.ranks"), options, lenient: true });
  return { node, value: options.find((option) => option.value === value).rows };
}

function stretchName(rows, grouping) {
  const ranks = ranges(rows.map(({ rank }) => rank).sort((a, b) => a - b), 3);
  const groups = new Set(rows.map((row) => groupLabel(row, grouping)));
  return groups.size === 1 && grouping !== "rank" ? `${ranks} (${[...groups][0]})` : ranks;
}

/** A passing cause has suspects in its worst step alone. A finding that names everyone singles out nobody. */
function suspectsIn(step, findings, role) {
  const focuses = findings.map(({ focus }) => focus).filter((focus) => !focus.passing || focus.step === step);
  const telling = focuses.filter((focus) => role.ranks.some((rank) => !inFocus(focus, rank)));
  return (rank) => telling.some((focus) => inFocus(focus, rank));
}

/** The first few ranks that are blamed though they were not captured. */
function absentSuspects(findings, role) {
  const runs = findings.filter(({ kind }) => kind === "late_peer").flatMap(({ focus }) => focus.ranks);
  const ranks = runs.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, place) => first + place));
  return [...new Set(ranks)].filter((rank) => !role.ranks.includes(rank)).slice(0, MOST_ABSENT);
}

function fixSwitch(replayed, fixed) {
  const onchange = () => select({ fixed: fixed ? null : 1 });
  const state = { checked: fixed, disabled: !replayed };
  const box = el("input", { id: "timeline-fixed", type: "checkbox", role: "switch", ...state, onchange });
  return el("label", { class: "timeline-switch", title: say(data.findings.rows[0].title) }, box, t("timeline.fix"));
}

const replaySentence = ({ measuredEnd, fixedEnd }) =>
  t("timeline.replay", { fixed: duration(fixedEnd), measured: duration(measuredEnd), title: data.findings.rows[0].title });

function whyNoReplay(role) {
  const steps = role.steps.filter((step) => isReplayed(role, step));
  if (steps.length) return t("timeline.replayed_steps", { steps: ranges(steps) });
  return t(data.rough ? "timeline.no_replay" : "timeline.none_replayed");
}

function caveats(role, { rows, isApart }) {
  const present = new Set(rows.map(({ rank }) => rank));
  const without = role.ranks.filter((rank) => !present.has(rank));
  const sentences = [
    isApart && t("timeline.apart"),
    role.untimed_ranks && t("timeline.untimed", { ranks: role.untimed_ranks }),
    without.length > 0 && t("timeline.without_step", { ranks: ranges(without) }),
  ].filter(Boolean);
  return sentences.length > 0 && notice(paragraph(sentences), "warning");
}

function omissions(role, { grain }) {
  const counts = (kept, all) => ({ kept: integer(kept.length), all: integer(all) });
  const sentences = [
    role.steps.length < role.step_count && t("timeline.kept_steps", counts(role.steps, role.step_count)),
    role.ranks.length < role.rank_count && t("timeline.kept_ranks", counts(role.ranks, role.rank_count)),
    grain > 0 && t("timeline.merged", { time: duration(grain) }),
  ].filter(Boolean);
  return sentences.length > 0 && notice(paragraph([...sentences, t("timeline.see_the_rest")]), "info omitted");
}

function readingHints(plot) {
  const hasKernels = plot.lines.some(({ own }) => own.busy.some((share) => share >= 0));
  const hasCalls = plot.hasStrips || plot.lines.some(({ own }) => own.kind.some((kind) => kind >= KIND.communication));
  const hasOtherSteps = plot.lines.some(({ own, row }) => own.start[0] < row.start || own.end.at(-1) > row.end);
  const sentences = [
    hasKernels && t("timeline.hint_kernels"),
    plot.hasStrips && t("timeline.hint_strip"),
    !plot.fixed && hasOtherSteps && t("timeline.hint_faded"),
    plot.path.length > 0 && t("timeline.hint_path"),
    !hasCalls && data.figures.ranks > 1 && t("timeline.hint_no_calls"),
  ].filter(Boolean);
  return [sentences.length > 0 && hint(paragraph(sentences)), hint(t("timeline.keys"))];
}
