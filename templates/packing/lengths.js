// The histogram of lengths, with its percentiles.

import { chart, colors } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { integer, largest } from "../page/units.js";
import { card, hint } from "../page/widgets.js";
import { doublingAxis } from "./axes.js";

export function lengthsCard() {
  const { edges, counts, logarithmic } = data.histogram;
  const { accent, muted, surface, suspect } = colors();
  const limit = data.settings.pack_length;
  const top = largest(counts);
  const bars = {
    type: "bar",
    x: counts.map((_, bin) => edges[bin] - 0.5),
    width: counts.map((_, bin) => edges[bin + 1] - edges[bin]),
    offset: 0,
    y: counts,
    customdata: counts.map((count, bin) =>
      t("packing.bin", { from: integer(edges[bin]), to: integer(edges[bin + 1] - 1), count: integer(count) }),
    ),
    hovertemplate: "%{customdata}<extra></extra>",
    marker: { color: accent, line: { width: 0.5, color: surface } },
  };
  const marks = data.percentiles.map(([percentile, length]) => [`P${percentile}`, length, muted]);
  if (data.longest > limit) marks.push(["L", limit, suspect]);
  marks.sort((a, b) => a[1] - b[1]);
  // Each line is shorter than the one before it, so that close percentiles keep their labels apart.
  const lines = marks.map(([label, length, color], place) => ({
    mode: "lines+text",
    x: [length, length],
    y: [0, top * (1.2 - 0.09 * place)],
    text: ["", ` ${label}: ${integer(length)}`],
    textposition: "top right",
    line: { color, width: 1, dash: "dot" },
    cliponaxis: false,
    hoverinfo: "skip",
  }));
  const scale = logarithmic ? doublingAxis(edges[0], data.longest) : { tickformat: ",d" };
  const range = edges.length < 12 && !logarithmic && { dtick: 1 };
  return card(
    t("packing.lengths"),
    hint(t("packing.lengths_hint", { median: integer(data.percentiles[0][1]), longest: integer(data.longest) })),
    chart({
      name: t("packing.lengths"),
      traces: [bars, ...lines],
      height: 360,
      layout: {
        showlegend: false,
        margin: { l: 16, r: 48, t: 32, b: 28 },
        xaxis: { title: { text: t("packing.length_axis") }, showgrid: false, ...scale, ...range },
        yaxis: { title: { text: t("packing.samples") }, tickformat: ",d", ...(top < 8 && { dtick: 1 }) },
      },
    }),
  );
}
