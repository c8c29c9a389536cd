// Cost against real tokens per batch.

import { chart, colors } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { integer, largest } from "../page/units.js";
import { card, hint } from "../page/widgets.js";
import { doublingAxis } from "./axes.js";

const isPacked = (point) => point.strategy.endsWith("_fit");

function plot(name, points, style) {
  const describe = (point) =>
    t(isPacked(point) ? "packing.pack_point" : "packing.batch_point", {
      name: t(`packing.curve_${point.strategy}`),
      setting: point.setting,
      tokens: integer(point.tokens_per_batch),
      cost: point.cost.toFixed(3),
    });
  return {
    name,
    x: points.map((point) => point.tokens_per_batch),
    y: points.map((point) => point.cost),
    customdata: points.map(describe),
    hovertemplate: "%{customdata}<extra></extra>",
    ...style,
  };
}

export function curvesCard() {
  const { series, muted, text } = colors();
  const { batch_size: size, pack_length: limit } = data.settings;
  const curve = (strategy, style) =>
    plot(t(`packing.curve_${strategy}`), data.curves.filter((point) => point.strategy === strategy), style);
  const solid = (color, width) => ({ mode: "lines+markers", line: { color, width }, marker: { size: 2 * width } });
  const chosen = data.curves.filter(
    ({ strategy, setting }) => (strategy === "padding" && setting === size) || (strategy === "best_fit" && setting === limit),
  );
  const traces = [
    curve("worst", { mode: "lines", line: { color: muted, dash: "dash", width: 1.5 } }),
    curve("padding", solid(series[1], 2.5)),
    curve("sorted", solid(series[3], 1.5)),
    curve("next_fit", solid(series[2], 1.5)),
    curve("best_fit", solid(series[0], 2.5)),
    plot(t("packing.chosen"), chosen, {
      mode: "markers+text",
      text: chosen.map((point) => (isPacked(point) ? `L = ${limit}` : `N = ${size}`)),
      textposition: chosen.map((point) => (isPacked(point) ? "bottom center" : "top left")),
      marker: { size: 12, symbol: "circle-open", color: text, line: { width: 2 } },
      cliponaxis: false,
    }),
  ];
  const tokens = data.curves.map((point) => point.tokens_per_batch);
  const highest = largest(data.curves.map((point) => point.cost));
  // The room below 1× is for the label of the chosen pack length.
  const scale = highest > 8 ? doublingAxis(1, highest) : { range: [1 - 0.15 * (highest - 0.9), highest * 1.04] };
  return card(
    t("packing.curves"),
    hint(t("packing.curves_hint")),
    chart({
      name: t("packing.curves"),
      traces,
      height: 360,
      layout: {
        margin: { l: 16, r: 36, t: 32, b: 28 },
        xaxis: { title: { text: t("packing.tokens_axis") }, ...doublingAxis(Math.min(...tokens), largest(tokens)) },
        yaxis: { title: { text: t("packing.cost") }, ticksuffix: "×", ...scale },
      },
    }),
  );
}
