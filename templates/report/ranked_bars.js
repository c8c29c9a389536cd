// Horizontal bars for a short list of named things, the first at the top.

import { chart, colors, nameAxis, plain, shorten, timeScale } from "../page/chart.js";
import { t } from "../page/text.js";
import { sum } from "../page/units.js";

const ROW_HEIGHT = 26;
const FRAME_HEIGHT = 84;
const LONGEST_TICK = 38;
const LONGEST_HOVER = 90;

/**
 * @param {object} bars
 * @param {string} bars.name
 * @param {any[]} bars.rows
 * @param {(row: any) => string} bars.nameOf
 * @param {(row: any) => string} [bars.tickOf] A shorter name, for the axis.
 * @param {Array<{ name: string, marker: object, value: (row: any) => number }>} bars.series Stacked; in ns.
 * @param {(row: any) => void} [bars.onClick]
 * @param {(row: any) => boolean} [bars.isSuspect] Such a row is framed.
 * @param {boolean} [bars.legend]
 */
export function rankedBars(bars) {
  const { name, rows, nameOf, tickOf = nameOf, series, onClick, isSuspect = () => false, legend = false } = bars;
  const time = timeScale(rows.map((row) => sum(series.map(({ value }) => value(row)))));
  const traces = series.map((one) => ({
    type: "bar",
    orientation: "h",
    name: one.name,
    showlegend: legend,
    x: time.scale(rows.map(one.value)),
    y: [...rows.keys()],
    width: 0.65,
    marker: one.marker,
    hovertext: rows.map((row) => plain(shorten(nameOf(row), LONGEST_HOVER))),
    hovertemplate: `%{hovertext}<br>${one.name} ${time.hover("x")}<extra></extra>`,
  }));
  const names = nameAxis(rows.map(tickOf), LONGEST_TICK);
  names.ticktext = names.ticktext.map((text, place) => (isSuspect(rows[place]) ? `<b>${text}</b>` : text));
  const layout = {
    xaxis: { ...time.axis, rangemode: "tozero" },
    yaxis: { ...names, range: [rows.length - 0.5, -0.5] },
    shapes: [...rows.keys()].filter((place) => isSuspect(rows[place])).map(suspectFrame),
    barmode: "stack",
    showlegend: legend || rows.some(isSuspect),
  };
  const height = FRAME_HEIGHT + ROW_HEIGHT * rows.length;
  return chart({ name, traces, layout, height, onClick: onClick && (({ y }) => onClick(rows[y])) });
}

function suspectFrame(place, number) {
  const { suspect } = colors();
  return {
    type: "rect",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: place - 0.47,
    y1: place + 0.47,
    layer: "below",
    fillcolor: `${suspect}1f`,
    line: { color: suspect, width: 1.5 },
    name: t("report.suspects"),
    showlegend: number === 0,
  };
}
