// Nested markers, with the time that each takes in all and by itself.

import { chart, colors, plain, shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { duration, largest } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { layerPicker, wordPicker } from "./pickers.js";
import { layerAbsence, layerMeaning, layerName, markerLink, omission } from "./wording.js";

// Narrower blocks could not be seen, and thousands of them are slow to draw.
const NARROWEST = 0.002;
const MOST_LEVELS = 6;
const DEEPEST_INDENT = 16;

export function tree() {
  const layer = layerPicker();
  const scope = wordPicker("scope", Object.keys(data.trees));
  const rows = nodes(data.trees[scope.value], layer.value);
  const label = `${t("report.tree")} · ${layerName(layer.value)}`;
  return [
    controls(layer.node, scope.node),
    card(
      label,
      hint(layerMeaning(layer.value), " ", t(`report.scope_${scope.value}.hint`), " ", t("report.tree.hint")),
      rows.some(({ total }) => total > 0) ? icicle(label, rows) : notice(layerAbsence(layer.value)),
      table({ id: "tree", label, columns: columns(rows), rows, pageSize: 50 }),
      omission(data.trees[scope.value].omitted, "report.thinned_names"),
    ),
  ];
}

/** Depth first, with the costliest of each marker's children first. */
function nodes(columns, layer) {
  const all = columns.name.map((name, id) => ({
    id,
    name,
    calls: columns.calls[id],
    total: columns[layer][id],
    self: columns[`${layer}_self`][id],
    children: [],
  }));
  const top = { depth: -1, children: [] };
  for (const node of all) {
    node.parent = all[columns.parent[node.id]] ?? top;
    node.parent.children.push(node);
  }
  const ordered = [];
  for (const stack = [top]; stack.length; ) {
    const node = stack.pop();
    if (node !== top) ordered.push(Object.assign(node, { depth: node.parent.depth + 1 }));
    stack.push(...node.children.sort((a, b) => (a.total ?? -1) - (b.total ?? -1)));
  }
  return ordered;
}

function icicle(name, rows) {
  const { accent, surface, text } = colors();
  const whole = rows.reduce((sum, node) => sum + (node.depth ? 0 : node.total), 0) || largest(rows.map((node) => node.total));
  const drawn = new Map();
  for (const node of rows) {
    if (!(node.total > whole * NARROWEST)) continue;
    let above = node.parent;
    while (above && !drawn.has(above)) above = above.parent;
    const level = above ? drawn.get(above).level + 1 : 1;
    drawn.set(node, { above, level, rest: node.total });
    if (above) drawn.get(above).rest -= node.total;
  }
  const blocks = [...drawn];
  const levels = Math.min(MOST_LEVELS, largest(blocks.map(([, { level }]) => level)) || 1);
  const describe = ({ name, total, self }) =>
    `${plain(shorten(name, 80))}<br>${t("report.total")} ${duration(total)}<br>${t("report.self")} ${duration(self)}`;
  const trace = {
    type: "icicle",
    ids: blocks.map(([node]) => `n${node.id}`),
    parents: blocks.map(([, { above }]) => (above ? `n${above.id}` : "")),
    labels: blocks.map(([node]) => `${plain(shorten(node.name, 40))}<br>${duration(node.total)}`),
    values: blocks.map(([, { rest }]) => Math.max(0, rest)),
    hovertext: blocks.map(([node]) => describe(node)),
    hoverinfo: "text",
    branchvalues: "remainder",
    maxdepth: levels + 1,
    tiling: { orientation: "v" },
    marker: { colors: blocks.map(([, { level }]) => accent + (level % 2 ? "55" : "30")), line: { color: surface, width: 2 } },
    leaf: { opacity: 1 },
    textfont: { color: text },
    textposition: "middle center",
  };
  const layout = { uniformtext: { minsize: 11, mode: "hide" }, margin: { l: 0, r: 0, t: 28, b: 8 } };
  return blocks.length > 0 && chart({ name, traces: [trace], layout, height: 36 + 52 * (levels + 1) });
}

function columns(rows) {
  const most = largest(rows.map(({ total }) => total)) || 1;
  const indented = (name, { depth }) => {
    const style = `padding-left: ${20 * Math.min(depth, DEEPEST_INDENT)}px`;
    return el("div", { class: depth ? "nested" : null, style }, markerLink(name));
  };
  const bar = (total, { self }) => {
    const part = (ns) => el("span", { style: `width: ${(100 * ns) / most}%` });
    return el("div", { class: "time-bar", "aria-hidden": "true" }, part(self), part(total - self));
  };
  return [
    { label: t("report.name"), value: ({ name }) => name, format: indented },
    { label: t("report.calls"), value: ({ calls }) => calls, format: String, numeric: true },
    durationColumn(t("report.total"), ({ total }) => total),
    durationColumn(t("report.self"), ({ self }) => self),
    { label: t("report.self_and_nested"), value: ({ total }) => total, format: bar },
  ];
}
