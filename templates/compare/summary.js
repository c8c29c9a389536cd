// The opening view: the verdict, and what accounts for it.

import { chart, colors, nameAxis, plain, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { link, select } from "../page/state.js";
import { table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { duration, integer, measured } from "../page/units.js";
import { card, columns, hint, notice, tiles, verdict } from "../page/widgets.js";
import { details, interval, pairedBoxes, sideLine, sides, signedDuration, signedPercent } from "./sides.js";

const MOST_PARTS = 9;
const MOST_FINDINGS = 4;
const MOST_BOXES = 8;
const TONES = { slower: "warning", faster: "good", same: "good", fail: "warning", pass: "good" };

export function summaryView() {
  const { gate, tokens, stepTime } = data;
  const timed = data.base.steps.length + data.new.steps.length > 0;
  return [
    verdict(
      say(data.headline),
      TONES[(tokens ?? stepTime).verdict] ?? "info",
      data.findings.slice(0, MOST_FINDINGS).map(findingLink),
      data.sideLines.map((line) => hint(say(line))),
    ),
    gate && notice(say(gate.reason), TONES[gate.outcome] ?? "info"),
    listCard("compare.advice", data.advice),
    data.problems.length > 0 && problemsCard(),
    figures(),
    columns(data.account.some((part) => part.change) && accountCard(), timed && stepsCard()),
    boxesCard(),
    listCard("compare.notes", data.notes),
  ];
}

function findingLink({ status, finding }) {
  const text = t("compare.side_note", { side: t(`compare.status.${status}`), text: finding.title });
  return el("p", el("a", { href: link({ view: "findings" }) }, text));
}

const listCard = (title, messages) =>
  messages.length > 0 && card(t(title), el("ul", messages.map((message) => el("li", say(message)))));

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

function accountCard() {
  const parts = data.account.slice(0, MOST_PARTS).map((part) => ({ ...part, label: part.name || t("compare.rest") }));
  if (data.account.length > MOST_PARTS) {
    const change = data.account.slice(MOST_PARTS).reduce((sum, part) => sum + part.change, 0);
    parts.push({ label: t("compare.account.others"), kind: "rest", change });
  }
  const palette = colors();
  const time = timeScale(parts.map((part) => Math.abs(part.change)));
  const looks = { work: [palette.accent, ""], waiting: [palette.series[1], "/"], rest: [palette.quiet, ""] };
  const traces = Object.entries(looks).map(([kind, [color, shape]]) => {
    const own = parts.filter((part) => part.kind === kind);
    return {
      type: "bar",
      orientation: "h",
      width: 0.75,
      name: kind === "rest" ? "" : t(`compare.kind.${kind}`),
      showlegend: kind !== "rest",
      y: own.map((part) => parts.indexOf(part)),
      x: time.scale(own.map((part) => part.change)),
      text: own.map((part) => signedDuration(part.change)),
      textposition: "outside",
      cliponaxis: false,
      hovertext: own.map((part) => plain(part.label)),
      hovertemplate: "%{hovertext}: %{text}<extra></extra>",
      marker: { color, pattern: { shape, solidity: 0.15, fillmode: "overlay" } },
    };
  });
  // Room for the labels at the bars' ends.
  const reach = [0, ...time.scale(parts.map((part) => part.change))];
  const [least, most] = [Math.min(...reach), Math.max(...reach)];
  const room = (most - least || 1) * 0.22;
  const range = [least < 0 ? least - room : 0, most + room];
  const layout = {
    barmode: "overlay",
    showlegend: true,
    xaxis: { ...time.axis, range, zeroline: true, zerolinecolor: palette.muted },
    yaxis: { ...nameAxis(parts.map((part) => part.label), 28), range: [parts.length - 0.5, -0.5] },
  };
  const onClick = ({ y }) => parts[y].name && select({ view: "markers", marker: parts[y].name, layer: parts[y].layer });
  const name = t("compare.account");
  return card(name, hint(t("compare.account.hint")), chart({ name, traces, layout, onClick }));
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

/** Each marker once, in the layer where it changed most. */
function boxesCard() {
  const rows = [];
  for (const { name, layer } of data.markers) {
    if (rows.length === MOST_BOXES) break;
    const drawable = details(data.base, name, layer) || details(data.new, name, layer);
    if (drawable && !rows.some((row) => row.name === name)) rows.push({ name, layer });
  }
  if (!rows.length) return notice(t("compare.no_markers"));
  const name = t("compare.boxes");
  const onClick = (row) => select({ view: "markers", marker: row.name, layer: row.layer });
  return card(name, hint(t("compare.boxes.hint")), pairedBoxes({ name, rows, height: 340, onClick }));
}

function problemsCard() {
  const label = t("compare.problems");
  const column = (key) => ({ label: t(`compare.column.${key}`), value: (problem) => say(problem[key]) });
  const fields = ["path", "reason", "remedy"].map(column);
  return card(label, table({ id: "problems", label, rows: data.problems, columns: fields, pageSize: 3 }));
}
