// Changes in time as horizontal bars, with each figure in a column of its own that no label can cover.

import { chart, colors, nameAxis, plain, timeScale } from "../page/chart.js";
import { largest } from "../page/units.js";
import { signedDuration } from "./changes.js";

const ROW_HEIGHT = 28;
const FRAME_HEIGHT = 84;
// A bar under this share of the longest is too thin for its colour to need explaining.
const LEAST_VISIBLE = 0.01;

/**
 * @param {object} bars
 * @param {string} bars.name
 * @param {{ label: string, change: number }[]} bars.rows
 * @param {{ name: string, marker: any, value: (row: any) => number | null }[]} bars.series Stacked in each row.
 * @param {number} [bars.leastRows] Keeps charts that stand side by side equally high.
 * @param {boolean} [bars.legend]
 * @param {(row: any) => void} [bars.onClick]
 */
export function changeBars({ name, rows, series, leastRows = 0, legend = true, onClick }) {
  const { muted } = colors();
  const drawn = series.filter(({ value }) => rows.some(value));
  const time = timeScale(drawn.flatMap(({ value }) => rows.map((row) => Math.abs(value(row) ?? 0))));
  const longest = largest(rows.map((row) => Math.abs(row.change)));
  const traces = drawn.map((one) => ({
    type: "bar",
    orientation: "h",
    width: 0.7,
    name: one.name,
    showlegend: rows.some((row) => Math.abs(one.value(row)) > LEAST_VISIBLE * longest),
    y: rows.map((_, position) => position),
    x: time.scale(rows.map(one.value)),
    hovertext: rows.map((row) => `${plain(row.label)}: ${signedDuration(one.value(row))}`),
    hovertemplate: "%{hovertext}",
    marker: one.marker,
  }));
  const figures = rows.map((row, position) => ({
    text: signedDuration(row.change),
    xref: "paper",
    x: 1,
    xanchor: "right",
    xshift: 76,
    y: position,
    showarrow: false,
  }));
  const places = Math.max(rows.length, leastRows);
  const layout = {
    barmode: "relative",
    showlegend: legend,
    margin: { r: 84 },
    annotations: figures,
    xaxis: { ...time.axis, nticks: 5, tickangle: 0, zeroline: true, zerolinecolor: muted },
    yaxis: { ...nameAxis(rows.map((row) => row.label), 26), range: [places - 0.5, -0.5] },
  };
  const height = FRAME_HEIGHT + ROW_HEIGHT * places;
  return chart({ name, traces, layout, height, onClick: onClick && (({ y }) => onClick(rows[y])) });
}
