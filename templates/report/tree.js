// Nested markers: the part of the step that each takes in all, and by itself.

import { chart, colors, plain, shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { partsBar, partsIn, partsLegend, totalOf } from "../page/parts.js";
import { durationColumn, shareColumn, table } from "../page/table.js";
import { depthFirst } from "../page/table_rows.js";
import { t } from "../page/text.js";
import { duration, largest, measured, percent, sum } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { layerName } from "./layers.js";
import { operatorsLink } from "./operators.js";
import { rolePicker, wordPicker } from "./pickers.js";
import { markerLink, omission } from "./wording.js";

// Narrower blocks could not be seen, and thousands of them are slow to draw.
const NARROWEST_SHARE = 0.002;
const ROUNDING_NS = 2;
const MOST_LEVELS = 6;
const DEEPEST_INDENT = 16;
// About how many letters fit across the chart, and the bounds of one label.
const LETTERS_ACROSS = 160;
const SHORTEST_LABEL = 7;
const LONGEST_LABEL = 60;

const parentOf = (node) => node.parent;

export function tree() {
  const role = rolePicker();
  const scope = wordPicker("scope", Object.keys(data.trees));
  const { columns, omitted } = data.trees[scope.value];
  const nodes = nodesOf(columns, role.value);
  const content = scope.value === "within" ? withinSteps : outsideSteps;
  return [
    (role.node || scope.node) && controls(role.node, scope.node),
    card(
      t("report.tree"),
      hint(t(`report.scope_${scope.value}.hint`)),
      nodes.length ? content(nodes) : notice(t("page.no_rows")),
      omission(omitted, "report.thinned_names"),
    ),
  ];
}

/** A role's rows of a table in columns, which lists parents first. */
function nodesOf(columns, role) {
  const nodes = [];
  for (const id of columns.name.keys()) {
    const node = Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, values[id]]));
    const parent = nodes[node.parent];
    nodes.push({ ...node, id, parent, depth: parent ? parent.depth + 1 : 0 });
  }
  return nodes.filter((node) => node.role === role);
}

function withinSteps(nodes) {
  const step = totalOf(data.shares.steps.rows.find(({ role }) => role === nodes[0].role)?.parts ?? {});
  const whole = step || sum(nodes.filter(({ depth }) => depth === 0).map(({ total }) => total));
  const byCost = [...nodes, ...remainders(nodes, whole)].sort((a, b) => b.total - a.total);
  const rows = depthFirst(byCost, parentOf);
  const split = rows.some(({ waiting }) => measured(waiting));
  const widest = largest(rows.map(({ total }) => total));
  const columns = [
    nameColumn(),
    callsColumn(),
    durationColumn(t("report.total"), ({ total }) => total),
    durationColumn(t("report.self"), ({ self }) => self),
    shareColumn(t("report.share"), ({ total }) => total / whole),
    { label: t("report.parts"), value: ({ total }) => total, format: (_, node) => partsBar(node, widest, split) },
  ];
  const toOperators = { label: t("report.operators"), value: nameOf, format: (_, node) => operatorsLink(node) };
  if (data.operators) columns.push(toOperators);
  return [
    icicle(blocksOf(rows, whole), whole),
    partsLegend(partsIn(rows), split),
    table({ id: "tree", label: t("report.tree"), columns, rows, pageSize: 50, parentOf }),
  ];
}

/** A node for the time of the markers that were filtered or left out, so that the self times add up to the step. */
function remainders(nodes, step) {
  const left = new Map([[undefined, step], ...nodes.map((node) => [node, node.total - node.self])]);
  for (const node of nodes) left.set(node.parent, left.get(node.parent) - node.total);
  return [...left]
    .filter(([, time]) => time > ROUNDING_NS * nodes.length)
    .map(([parent, time]) => {
      const place = { id: `rest${parent?.id}`, parent, depth: parent ? parent.depth + 1 : 0 };
      return { ...place, name: null, unlisted: true, total: time, self: time };
    });
}

function outsideSteps(nodes) {
  const layers = data.layers.map((layer) => durationColumn(layerName(layer), (node) => node[layer]));
  const columns = [nameColumn(), callsColumn(), ...layers];
  return table({ id: "outside", label: t("report.tree"), columns, rows: nodes, pageSize: 50, parentOf });
}

/** The time in no marker is a node with no name. */
const nameOf = ({ name, unlisted }) => name ?? t(unlisted ? "report.unlisted" : "report.uncovered");

function nameColumn() {
  const indented = (text, { name, depth }) => {
    const style = `padding-left: ${20 * Math.min(depth, DEEPEST_INDENT)}px`;
    return el("div", { class: depth ? "nested" : null, style }, name === null ? el("em", text) : markerLink(name));
  };
  return { label: t("report.name"), value: nameOf, format: indented };
}

const callsColumn = () => ({ label: t("report.calls"), value: ({ calls }) => calls, format: String, numeric: true });

/** The nodes wide enough to draw, under one for the step. `rest` is what a block's drawn children leave of it. */
function blocksOf(rows, step) {
  const top = { id: "step", name: t("report.whole_step"), total: step, rest: step, depth: -1 };
  const blocks = new Map([[undefined, top]]);
  for (const node of rows.filter(({ total }) => total > NARROWEST_SHARE * step)) {
    const above = blocks.get(node.parent);
    above.rest -= node.total;
    blocks.set(node, { ...node, above, rest: node.total });
  }
  return [...blocks.values()];
}

function icicle(blocks, step) {
  const { accent, quiet, surface, text } = colors();
  const levels = Math.min(MOST_LEVELS, largest(blocks.map(({ depth }) => depth)) + 2);
  const color = ({ name, depth }) => (name === null ? `${quiet}55` : accent + (depth % 2 ? "28" : "55"));
  // Plotly hides a label that is wider than its block.
  const room = ({ total }) => Math.max(SHORTEST_LABEL, Math.min(LONGEST_LABEL, (LETTERS_ACROSS * total) / step));
  const trace = {
    type: "icicle",
    ids: blocks.map(({ id }) => `n${id}`),
    parents: blocks.map(({ above }) => (above ? `n${above.id}` : "")),
    labels: blocks.map((block) => `${plain(shorten(nameOf(block), room(block)))}<br>${duration(block.total)}`),
    values: blocks.map(({ rest }) => Math.max(0, rest)),
    hovertext: blocks.map((block) => describe(block, step)),
    hoverinfo: "text",
    branchvalues: "remainder",
    maxdepth: levels,
    tiling: { orientation: "v" },
    marker: { colors: blocks.map(color), line: { color: surface, width: 2 } },
    leaf: { opacity: 1 },
    textfont: { color: text },
    textposition: "middle center",
  };
  const layout = { uniformtext: { minsize: 11, mode: "hide" }, margin: { l: 0, r: 0, t: 32, b: 8 } };
  return chart({ name: t("report.tree"), traces: [trace], layout, height: 40 + 52 * levels });
}

function describe(block, step) {
  const total = `${t("report.total")} ${duration(block.total)} (${percent(block.total / step)})`;
  const self = block.above ? [`${t("report.self")} ${duration(block.self)}`] : [];
  return [plain(shorten(nameOf(block), 80)), total, ...self].join("<br>");
}
