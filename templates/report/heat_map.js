// Ranks across, steps down: a slow rank is a column, a slow step a row.

import { chart, colors, nameAxis, plain, timeScale } from "../page/chart.js";
import { t } from "../page/text.js";
import { largest, measured } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { MOST_COLUMNS, groupsOf, heatCells, relativeToMedian } from "./heat_cells.js";
import { layerPicker, markerPicker, rolePicker, stretchPicker, wordPicker } from "./pickers.js";
import { timesOf, totalsOf } from "./run.js";
import { layerAbsence, layerMeaning, layerName, stepName, thinning } from "./wording.js";

const MOST_ROWS = 250;
// The colours span at least this share of the values, so that noise does not look like a straggler.
const LEAST_CONTRAST = 0.2;

export function heatMap() {
  const measure = wordPicker("measure", ["marker", "duration", "work", "wait"]);
  const subject = measure.value === "marker" ? markerSubject() : stepSubject(measure.value);
  const { rows, members, whole, value } = subject.source;
  const known = (key) => members.some((member) => member[key] !== members[0][key]);
  const group = wordPicker("group", ["rank", ...["host", "stage"].filter(known)]);
  const colour = wordPicker("colour", ["time", "relative"]);
  const present = new Set(whole ? members : rows.map(({ member }) => member));
  const part = stretchPicker({
    key: "part",
    label: t("report.range"),
    items: groupsOf(members.filter((member) => present.has(member)), group.value, whole),
    size: MOST_COLUMNS,
    name: ({ name }) => name,
    whole: true,
  });
  const items = subject.source.steps;
  const steps = stretchPicker({ key: "rows", label: t("report.steps"), items, size: MOST_ROWS, name: stepName });
  const cells = heatCells(rows, value(subject.field), part.value, steps.value);
  const drawn = cells.values.some((row) => row.some(measured));
  return [
    controls(measure.node, subject.pickers, group.node, colour.node, part.node, steps.node),
    thinning(whole),
    card(
      subject.title,
      hint(subject.meaning, " ", t(group.value === "rank" ? "report.heat.hint" : "report.heat_groups.hint")),
      !whole && group.value !== "rank" && hint(t("report.heat_sampled")),
      cells.merged > 1 && hint(t("report.heat_merged", { count: cells.merged })),
      drawn
        ? picture(subject.title, cells, steps.value, group.value, colour.value === "relative")
        : notice(subject.absence),
    ),
  ];
}

function markerSubject() {
  const marker = markerPicker();
  const layer = layerPicker(marker.value.layer);
  return {
    pickers: [marker.node, layer.node],
    source: totalsOf(marker.value),
    field: layer.value,
    title: `${marker.value.name} · ${layerName(layer.value)}`,
    meaning: layerMeaning(layer.value),
    absence: layerAbsence(layer.value),
  };
}

function stepSubject(field) {
  const role = rolePicker();
  return {
    pickers: [role.node],
    source: timesOf(role.value),
    field,
    title: t(`report.measure_${field}`),
    meaning: t(field === "duration" ? "report.step_time.meaning" : "report.balance.meaning"),
    absence: t(field === "duration" ? "report.no_step_time" : "report.no_balance"),
  };
}

function picture(name, { names, values }, steps, group, relative) {
  const { heat } = colors();
  const time = timeScale(values.flat());
  const [xTitle, yTitle] = [t(`report.group_${group}`), t("report.step")];
  const labels = names.map(plain);
  const roomy = names.length <= 128 && steps.length <= 60;
  const z = values.map(relative ? relativeToMedian : time.scale);
  const zmin = -largest(z.flat().filter(measured).map((value) => -value));
  const trace = {
    type: "heatmap",
    z,
    zmin,
    zmax: Math.max(largest(z.flat()), zmin + LEAST_CONTRAST * (relative ? 100 : zmin)),
    text: steps.map((step) => {
      const where = `, ${yTitle} ${stepName(step)}`;
      return labels.map((label) => label + where);
    }),
    hovertemplate: `${xTitle} %{text}<br>${relative ? "%{z:+.1f}%" : time.hover("z")}<extra></extra>`,
    hoverongaps: false,
    colorscale: heat.map((color, place) => [place / (heat.length - 1), color]),
    colorbar: { thickness: 12, outlinewidth: 0, ...(relative ? { ticksuffix: "%" } : time.axis) },
    xgap: roomy ? 1 : 0,
    ygap: roomy ? 1 : 0,
  };
  const layout = {
    xaxis: { ...someTicks(names, group === "host" ? 32 : 16), title: { text: xTitle } },
    yaxis: { ...someTicks(steps.map(stepName), 20), title: { text: yTitle }, autorange: "reversed" },
  };
  return chart({ name, traces: [trace], layout, height: Math.min(540, 190 + 34 * steps.length) });
}

/** Ticks a power of two apart, which is where hosts and groups begin. */
function someTicks(names, most) {
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2(names.length / most)));
  const axis = nameAxis(names, 20);
  const kept = (_, position) => position % stride === 0;
  return { ...axis, tickvals: axis.tickvals.filter(kept), ticktext: axis.ticktext.filter(kept) };
}
