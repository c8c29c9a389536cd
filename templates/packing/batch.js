// One batch as it is padded, beside the same samples packed.

import { chart, colors, nameAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { integer, largest, percent } from "../page/units.js";
import { card, hint } from "../page/widgets.js";

const sumOf = (values) => values.reduce((sum, value) => sum + value, 0);

/** `rows` hold sample numbers; `rest` names what fills each row up to `width`. */
function stackedRows({ name, rows, labels, axis, width, shown, rest }) {
  const { lengths, records } = data.batch;
  const { accent, surface } = colors();
  const pieces = rows.flatMap((samples, row) => samples.map((sample) => ({ row, sample })));
  const left = rows.map((samples) => width - sumOf(samples.map((sample) => lengths[sample])));
  const bars = { type: "bar", orientation: "h", hovertemplate: "%{customdata}<extra></extra>" };
  const traces = [
    {
      ...bars,
      name: t("packing.real_tokens"),
      y: pieces.map(({ row }) => row),
      x: pieces.map(({ sample }) => lengths[sample]),
      customdata: pieces.map(({ sample }) =>
        t("packing.sample_tokens", { index: records[sample], tokens: integer(lengths[sample]) }),
      ),
      marker: { color: accent, line: { color: surface, width: 1 } },
    },
    {
      ...bars,
      name: rest.name,
      y: rows.map((_, row) => row),
      x: left,
      customdata: left.map((tokens) => `${rest.name}: ${integer(tokens)}`),
      marker: { color: rest.color, line: { color: surface, width: 1 } },
    },
  ];
  return chart({
    name,
    traces,
    height: Math.min(120 + 24 * lengths.length, 520),
    layout: {
      barmode: "stack",
      bargap: 0.15,
      xaxis: { title: { text: t("packing.tokens") }, tickformat: ",d", range: [0, shown] },
      yaxis: {
        ...(labels.length <= 24 ? nameAxis(labels) : { showticklabels: false, showgrid: false }),
        title: { text: axis },
        range: [Math.max(rows.length, Math.min(lengths.length, 3)) - 0.5, -0.5],
      },
    },
  });
}

export function batchCards() {
  const { lengths, records, packs, width, size } = data.batch;
  const { series, line } = colors();
  const limit = data.settings.pack_length;
  const real = sumOf(lengths);
  const computed = width * lengths.length;
  const fullest = largest(packs.map((pack) => sumOf(pack.map((sample) => lengths[sample]))));
  const padded = t("packing.batch_hint", {
    computed: integer(computed),
    real: integer(real),
    share: percent(1 - real / computed),
  });
  const sizes = { real: integer(real), share: percent(real / limit), packs: packs.length, limit };
  const packed = t(packs.length > 1 ? "packing.packed_several" : "packing.packed_one", sizes);
  // In a pack of its full length, short samples would be too thin to see.
  const shown = Math.min(limit, Math.max(computed, fullest));
  return [
    card(
      t("packing.batch"),
      hint(padded, size > lengths.length && ` ${t("packing.batch_thinned", { shown: lengths.length, size })}`),
      stackedRows({
        name: t("packing.batch"),
        rows: lengths.map((_, sample) => [sample]),
        labels: records,
        axis: t("packing.sample_axis"),
        width,
        shown: width,
        rest: { name: t("packing.padding_tokens"), color: series[1] },
      }),
    ),
    card(
      t("packing.packed"),
      hint(packed, shown < limit && ` ${t("packing.packed_start", { shown: integer(shown) })}`),
      stackedRows({
        name: t("packing.packed"),
        rows: packs,
        labels: packs.map((_, pack) => pack),
        axis: t("packing.pack_axis"),
        width: limit,
        shown,
        rest: { name: t("packing.free_room"), color: line },
      }),
    ),
  ];
}
