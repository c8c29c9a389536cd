// Stacked bars over ranks, or a line for each series where the ranks are too many for bars.

import { chart, plain, spacing, timeScale } from "../page/chart.js";
import { t } from "../page/text.js";
import { sum } from "../page/units.js";
import { rankLayout } from "./rank_axis.js";
import { lineTraces, overRanks } from "./rank_lines.js";
import { memberName } from "./wording.js";

const MOST_BARS = 128;

export const tooManyForBars = (members) => spacing(members.map(({ rank }) => rank)).places > MOST_BARS;

/**
 * @param {object} bars
 * @param {string} bars.name
 * @param {any[]} bars.members Of one role, in rank order.
 * @param {Array<{ name: string, marker: { color: string }, value: (member: any) => number }>} bars.series In ns.
 * @param {boolean} [bars.legend] Whether the series need their names.
 */
export function rankBars({ name, members, series, legend = true }) {
  const time = timeScale(members.map((member) => sum(series.map(({ value }) => value(member)))));
  const traces = tooManyForBars(members)
    ? series.flatMap((one) => lines(one, members, time, members.length * series.length))
    : series.map((one) => bars(one, members, time));
  if (!legend) for (const trace of traces) trace.showlegend = false;
  const layout = {
    ...rankLayout(members),
    yaxis: { ...time.axis, rangemode: "tozero" },
    barmode: "stack",
    bargap: 0.3,
    showlegend: true,
  };
  return chart({ name, traces, layout, height: 340 });
}

const bars = ({ name, marker, value }, members, time) => ({
  type: "bar",
  name,
  x: members.map(({ rank }) => rank),
  y: time.scale(members.map(value)),
  hovertext: members.map((member) => plain(memberName(member))),
  hovertemplate: `%{hovertext}: ${time.hover("y")}`,
  marker,
});

function lines({ name, marker: { color }, value }, members, time, points) {
  const line = overRanks(members, (member) => {
    const ns = value(member);
    return ns === undefined ? undefined : time.scale([ns])[0];
  });
  const hovertemplate = `${t("report.rank")} %{x}: ${time.hover("y")}`;
  return lineTraces(line, { name, hovertemplate, line: { color, width: 1.2 }, marker: { color, size: 4 } }, points);
}
