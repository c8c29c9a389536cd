// Nested markers, with the time that each takes in all and by itself.

import { chart, colors, plain, shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { durationColumn, table } from "../page/table.js";
import { t } from "../page/text.js";
import { duration, largest, measured } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { layerPicker, wordPicker } from "./pickers.js";
import { layerAbsence, layerMeaning, layerName } from "./layers.js";
import { markerLink, omission } from "./wording.js";

// Narrower blocks could not be seen, and thousands of them are slow to draw.
const NARROWEST = 0.002;
const MOST_LEVELS = 6;
const DEEPEST_INDENT = 16;
const LETTERS_ACROSS = 160;

export function tree() {
  const layer = layerPicker(data.layers[data.layers.length - 1]);
  const scope = wordPicker("scope", Object.keys(data.trees));
  const rows = nodes(data.trees[scope.value], layer.value);
  const label = `${t("report.tree")} · ${layerName(layer.value)}`;
  return [
    controls(layer.node, scope.node),
    card(
      label,
      hint(layerMeaning(layer.value), " ", t(`report.scope_${scope.value}.hint`), " ", t("report.tree.hint")),
      rows.some(({ total }) => total > 0) ? icicle(label, blocksOf(rows)) : notice(layerAbsence(layer.value)),
      table({ id: "tree", label, columns: columns(rows), rows, pageSize: 50, parentOf: (row) => (row.depth ? row.parent : null) }),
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

/** The nodes wide enough to draw, under one for them all. `rest` is what a block's drawn children leave. */
function blocksOf(rows) {
  const outermost = rows.filter(({ depth }) => depth === 0);
  const total = outermost.reduce((sum, node) => sum + node.total, 0) || null;
  const top = { id: "top", name: t("report.all_markers"), total, level: 0, rest: total };
  const blocks = new Map([[rows[0].parent, top]]);
  const narrowest = NARROWEST * (total ?? largest(rows.map((node) => node.total)));
  for (const node of rows.filter((row) => row.total > narrowest)) {
    let ancestor = node.parent;
    while (!blocks.has(ancestor)) ancestor = ancestor.parent;
    const above = blocks.get(ancestor);
    above.rest -= node.total;
    blocks.set(node, { ...node, above, level: above.level + 1, rest: node.total });
  }
  return [...blocks.values()];
}

function icicle(name, blocks) {
  const { accent, surface, text } = colors();
  const levels = Math.min(MOST_LEVELS, largest(blocks.map(({ level }) => level)) + 1);
  const describe = (block) => {
    const times = ["total", "self"].filter((key) => measured(block[key]));
    const lines = times.map((key) => `${t(`report.${key}`)} ${duration(block[key])}`);
    return [plain(shorten(block.name, 80)), ...lines].join("<br>");
  };
  // Plotly hides a label that is wider than its block.
  const whole = largest(blocks.map(({ total }) => total));
  const room = ({ total }) => Math.max(7, Math.min(60, (LETTERS_ACROSS * (total ?? whole)) / whole));
  const trace = {
    type: "icicle",
    ids: blocks.map(({ id }) => `n${id}`),
    parents: blocks.map(({ above }) => (above ? `n${above.id}` : "")),
    labels: blocks.map((block) => `${plain(shorten(block.name, room(block)))}<br>${duration(block.total)}`),
    values: blocks.map(({ rest }) => Math.max(0, rest)),
    hovertext: blocks.map(describe),
    hoverinfo: "text",
    branchvalues: "remainder",
    maxdepth: levels,
    tiling: { orientation: "v" },
    marker: {
      colors: blocks.map(({ level }) => accent + (level % 2 ? "55" : "28")),
      line: { color: surface, width: 2 },
    },
    leaf: { opacity: 1 },
    textfont: { color: text },
    textposition: "middle center",
  };
  const layout = { uniformtext: { minsize: 11, mode: "hide" }, margin: { l: 0, r: 0, t: 32, b: 8 } };
  return chart({ name, traces: [trace], layout, height: 40 + 52 * levels });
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
