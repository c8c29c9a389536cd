// The mean step as one stacked bar, for each role.

import { chart, colors, plain, timeScale } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { partMarker, partName, partsIn, swatch, totalOf } from "../page/parts.js";
import { freshLink } from "../page/state.js";
import { t } from "../page/text.js";
import { duration, percent } from "../page/units.js";
import { hint } from "../page/widgets.js";
import { omission } from "./wording.js";

// The others are light, and take dark letters.
const DARK_PARTS = ["compute", "transfer"];
// Less than this would show as 0.0% of the step.
const LEAST_OVERLAP_SHARE = 0.0005;

export function stepBars() {
  const { rows, omitted } = data.shares.steps;
  if (!rows.length) return null;
  const bases = new Set(rows.flatMap((step) => step.bases));
  const toOperators = el("a", { href: freshLink({ view: "operators" }) }, `${t("report.costliest_operators")} →`);
  return el(
    "div",
    { id: "step-bars" },
    rows.map(stepBar),
    omission(omitted),
    hint([...bases].map((basis) => t(`report.basis_${basis}`)).join(" "), " ", data.operators && toOperators),
  );
}

function stepBar(step) {
  const whole = totalOf(step.parts);
  const parts = partsIn([step.parts]);
  const name = t(step.role ? "report.mean_step_of" : "report.mean_step", { role: step.role, time: duration(whole) });
  const entry = (part) =>
    el(
      "span",
      { "data-part": part, title: t(`page.part_${part}.meaning`) },
      swatch(part),
      `${partName(part, data.split)} `,
      el("strong", percent(step.parts[part] / whole)),
      ` ${duration(step.parts[part])}`,
    );
  const hidden = step.overlapped > LEAST_OVERLAP_SHARE * whole && t("report.overlapped", { time: duration(step.overlapped) });
  return [
    el("h3", name),
    bar(name, step.parts, whole),
    el("p", { class: "legend" }, parts.map(entry), hidden && el("span", { class: "hint" }, hidden)),
  ];
}

function bar(name, times, whole) {
  const time = timeScale([whole]);
  const traces = partsIn([times]).map((part) => ({
    type: "bar",
    orientation: "h",
    name: partName(part, data.split),
    x: time.scale([times[part]]),
    y: [0],
    width: 1,
    text: [`${plain(partName(part, data.split))} ${percent(times[part] / whole)}`],
    textposition: "inside",
    insidetextanchor: "middle",
    textangle: 0,
    textfont: { color: DARK_PARTS.includes(part) ? "#ffffff" : "#11151b", weight: 600 },
    marker: { ...partMarker(part), line: { color: colors().surface, width: 1 } },
    hovertemplate: `%{text}<br>${time.hover("x")}<extra></extra>`,
  }));
  const layout = {
    barmode: "stack",
    showlegend: false,
    uniformtext: { minsize: 12, mode: "hide" },
    // The right margin is the PNG button's.
    margin: { l: 0, r: 36, t: 0, b: 0 },
    xaxis: { ...time.axis, visible: false, fixedrange: true, range: time.scale([0, whole]) },
    yaxis: { visible: false, fixedrange: true, range: [-0.5, 0.5] },
  };
  return chart({ name, traces, layout, height: 36 });
}
