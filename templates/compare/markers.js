// One marker in detail, and the table of all of them.

import { chart, timeScale, wholeAxis } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { link } from "../page/state.js";
import { durationColumn, table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { duration, measured } from "../page/units.js";
import { card, columns, controls, hint, notice, picker, tiles } from "../page/widgets.js";
import { signedPercent } from "./changes.js";
import { details, interval, pairedBoxes, sideLine, sides, verdictColumn, verdictText } from "./sides.js";

export function markersView() {
  if (!data.markers.length) return notice(t("compare.no_markers"));
  const options = data.charted.map((name) => ({ value: name, label: name }));
  // The largest change is often the waiting that some other marker caused.
  const fallback = data.account.markers.find((row) => row.layer)?.name;
  const marker = picker({ key: "marker", label: t("compare.column.marker"), options, fallback });
  const rows = data.markers.filter((row) => row.name === marker.value);
  const layers = Object.entries(data.layers).filter(([layer]) => rows.some((row) => row.layer === layer));
  const layer = picker({
    key: "layer",
    label: t("compare.column.layer"),
    options: layers.map(([value, label]) => ({ value, label })),
    fallback: rows[0].layer,
  });
  const chosen = rows.find((row) => row.layer === layer.value);
  const boxes = pairedBoxes({ name: t("compare.by_step"), rows: [chosen], height: 280 });
  const isThinned = Math.max(chosen.base_steps, chosen.new_steps) > data.mostBoxPoints;
  const thinned = isThinned && hint(t("compare.thinned_steps", { count: data.mostBoxPoints }));
  return [
    controls(marker.node, layer.node),
    data.thinnedNames && notice(t("compare.thinned_names", { count: data.charted.length })),
    figures(chosen),
    columns(card(t("compare.by_step"), thinned, boxes), ranksCard(chosen)),
    card(t("compare.table"), hint(t("compare.table.hint", { effect: data.minEffect })), markerTable()),
  ];
}

const kindText = (row) => t(row.waiting ? "compare.kind.waiting" : "compare.kind.work");

function figures(row) {
  const median = (side) => `${t(`compare.column.${side}_median`)}: ${duration(row[`${side}_median`])}`;
  const range = interval(row) && t("compare.tile.interval", { interval: interval(row) });
  return tiles([
    ...["base", "new"].map((side) => ({ label: t(`compare.${side}`), value: duration(row[side]), hint: median(side) })),
    { label: t("compare.column.change"), value: signedPercent(row.percent), hint: range },
    { label: t("compare.column.verdict"), value: verdictText(row), hint: say(row.reason) ?? kindText(row) },
  ]);
}

function ranksCard({ name: marker, layer }) {
  const times = (run) => details(run, marker, layer)?.ranks ?? [];
  const time = timeScale([data.base, data.new].flatMap(times));
  const { ranks, ranksPerPoint } = data;
  const traces = sides().map((side) => {
    const scaled = time.scale(times(side.run));
    // A rank that neither run has breaks the line too.
    const points = scaled.flatMap((y, index) => {
      const gap = ranks[index] - ranks[index - 1] > ranksPerPoint;
      return [...(gap && ranksPerPoint === 1 ? [[ranks[index] - 1, null]] : []), [ranks[index], y]];
    });
    return {
      ...sideLine(side, scaled.filter(measured).length),
      x: points.map(([x]) => x),
      y: points.map(([, y]) => y),
      hovertemplate: `rank %{x}: ${time.hover("y")}`,
    };
  });
  const layout = {
    showlegend: true,
    xaxis: wholeAxis(t("compare.column.rank"), ranks),
    yaxis: { ...time.axis, rangemode: "tozero" },
  };
  const name = t("compare.by_rank");
  const thinned = ranksPerPoint > 1 && hint(t("compare.thinned_ranks", { count: ranksPerPoint }));
  return card(name, thinned, chart({ name, traces, layout, height: 280 }));
}

function markerTable() {
  const toDetail = (name, row) =>
    data.charted.includes(name)
      ? el("a", { href: link({ marker: name, layer: row.layer }), onclick: () => scrollTo(0, 0) }, name)
      : name;
  const columns = [
    { label: t("compare.column.marker"), value: (row) => row.name, format: toDetail },
    { label: t("compare.column.layer"), value: (row) => data.layers[row.layer] },
    { label: t("compare.column.kind"), value: kindText },
    durationColumn(t("compare.base"), (row) => row.base),
    durationColumn(t("compare.new"), (row) => row.new),
    { label: t("compare.column.change"), value: (row) => row.percent, format: signedPercent, numeric: true },
    { label: t("compare.column.interval"), value: (row) => row.low, format: (_, row) => interval(row), numeric: true },
    verdictColumn(),
    durationColumn(t("compare.column.base_median"), (row) => row.base_median),
    durationColumn(t("compare.column.new_median"), (row) => row.new_median),
  ];
  return table({ id: "markers", label: t("compare.table"), rows: data.markers, columns });
}
