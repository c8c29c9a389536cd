// The opening view: the verdict, and what accounts for it.

import { chart, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { link, select } from "../page/state.js";
import { say, t } from "../page/text.js";
import { duration, integer, measured } from "../page/units.js";
import { card, columns, hint, notice, tiles, verdict } from "../page/widgets.js";
import { accountCards } from "./account.js";
import { signedPercent } from "./changes.js";
import { listCard, problemsCard } from "./lists.js";
import { changedOperatorsCard } from "./operators.js";
import { interval, pairedBoxes, sideLine, sides } from "./sides.js";

const MOST_FINDINGS = 4;
const MOST_BOXES = 8;
const GATE_TONES = { fail: "warning", pass: "good", unknown: "info" };

export function summaryView() {
  const { gate } = data;
  const timed = data.base.steps.length + data.new.steps.length > 0;
  return [
    verdict(
      say(data.headline),
      data.tone,
      data.otherJobs.map((line) => el("p", say(line))),
      data.findingLines.slice(0, MOST_FINDINGS).map(findingLink),
      data.sideLines.map((line) => hint(say(line))),
    ),
    gate && notice(say(gate.reason), GATE_TONES[gate.outcome]),
    listCard(t("compare.advice"), data.advice),
    problemsCard(data.problems),
    figures(),
    accountCards(),
    columns(changedOperatorsCard(), timed && stepsCard()),
    boxesCard(),
    listCard(t("compare.notes"), data.notes),
  ];
}

const findingLink = (line) => el("p", el("a", { href: link({ view: "findings" }) }, say(line)));

function figures() {
  const { stepTime, tokens } = data;
  const size = (run) => t("compare.tile.size", { ranks: integer(run.ranks), steps: integer(run.steps.length) });
  const range = (change) => interval(change) && t("compare.tile.interval", { interval: interval(change) });
  if (!measured(stepTime.base) && !measured(stepTime.new) && !tokens) return null;
  return tiles([
    { label: t("compare.tile.base"), value: duration(stepTime.base), hint: size(data.base) },
    { label: t("compare.tile.new"), value: duration(stepTime.new), hint: size(data.new) },
    { label: t("compare.column.change"), value: signedPercent(stepTime.percent), hint: range(stepTime) },
    { label: t("compare.tile.speedup"), value: measured(stepTime.speedup) ? `${stepTime.speedup.toFixed(2)}×` : "" },
    tokens && {
      label: t("compare.tile.tokens"),
      value: signedPercent(tokens.percent),
      hint: `${integer(tokens.base)} → ${integer(tokens.new)}`,
    },
  ]);
}

function stepsCard() {
  const time = timeScale([...data.base.stepTimes, ...data.new.stepTimes]);
  const traces = sides().map((side) => ({
    ...sideLine(side, side.run.steps.length),
    x: side.run.steps.map((_, index) => index + 1),
    y: time.scale(side.run.stepTimes),
    customdata: side.run.steps,
    hovertemplate: `step %{customdata}: ${time.hover("y")}`,
  }));
  const layout = {
    showlegend: true,
    xaxis: wholeAxis(t("compare.steps.order"), traces.flatMap((trace) => trace.x)),
    yaxis: { ...time.axis, rangemode: "tozero" },
  };
  const name = t("compare.steps");
  return card(name, hint(t("compare.steps.hint")), chart({ name, traces, layout }));
}

function boxesCard() {
  const rows = data.changedMarkers.filter((row) => data.charted.includes(row.name)).slice(0, MOST_BOXES);
  if (!rows.length) return null;
  const name = t("compare.boxes");
  const onClick = (row) => select({ view: "markers", marker: row.name, layer: row.layer });
  return card(name, hint(t("compare.boxes.hint")), pairedBoxes({ name, rows, height: 340, onClick }));
}
