// Ranks across, steps down: a slow rank is a column, a slow step a row.

import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { measured } from "../page/units.js";
import { card, controls, hint, notice } from "../page/widgets.js";
import { MOST_COLUMNS, groupName, heatCells, labelGroups, rankGroups } from "./heat_cells.js";
import { heatPicture } from "./heat_picture.js";
import { layerAbsence, layerMeaning, layerName } from "./layers.js";
import { layerPicker, markerPicker, rolePicker, stepRangePicker, stretchPicker, wordPicker } from "./pickers.js";
import { isWholeStep, timesOf, totalsOf } from "./run.js";
import { thinning } from "./wording.js";

const MOST_ROWS = 250;
const STEP_MEASURES = ["duration", "work", "own", "wait", "compute", "input", "idle", "transfer", "waiting"];
// The others are offered only where the run has any such time.
const ALWAYS_OFFERED = ["duration", "work", "own", "wait"];

export function heatMap() {
  const offered = STEP_MEASURES.filter((name) => ALWAYS_OFFERED.includes(name) || data.measures.includes(name));
  const measure = wordPicker("measure", data.names.length ? ["marker", ...offered] : offered);
  const subject = measure.value === "marker" ? markerSubject() : stepSubject(measure.value);
  const { role, source } = subject;
  const varies = (field) => source.members.some((member) => member[field] !== source.members[0][field]);
  const group = wordPicker("group", ["rank", ...["host", "stage"].filter(varies)]);
  const colour = wordPicker("colour", ["time", "relative"]);
  const part = stretchPicker({
    key: "part",
    label: t("report.range"),
    items: groupsOf(source, group.value),
    size: MOST_COLUMNS,
    name: groupName,
    offerAll: true,
  });
  const steps = stepRangePicker({ key: "rows", role, steps: source.steps, size: MOST_ROWS });
  const cells = heatCells(source.rows, source.value(subject.field), part.value, steps.value);
  const anyValue = cells.values.some((row) => row.some(measured));
  const wholeSteps = steps.value.filter((step) => isWholeStep(role, step)).length;
  const byRank = group.value === "rank";
  const relative = colour.value === "relative";
  return [
    controls(measure.node, subject.pickers, group.node, colour.node, part.node, steps.node),
    thinning(source.whole),
    card(
      subject.title,
      hint(subject.meaning, " ", t(byRank ? "report.heat.hint" : "report.heat_groups.hint")),
      !source.whole && !byRank && hint(t("report.heat_sampled")),
      cells.merged > 1 && hint(t("report.heat_merged", { count: cells.merged })),
      wholeSteps > 0 && wholeSteps < steps.value.length && hint(t("report.heat_scale")),
      anyValue
        ? heatPicture({ name: subject.title, role, cells, steps: steps.value, group: group.value, relative })
        : notice(subject.absence),
    ),
  ];
}

function groupsOf({ members, rows, whole }, field) {
  const withRows = new Set(whole ? members : rows.map(({ member }) => member));
  const shown = members.filter((member) => withRows.has(member));
  return field === "rank" ? rankGroups(shown, whole) : labelGroups(shown, field);
}

function markerSubject() {
  const marker = markerPicker();
  const layer = layerPicker(marker.value.layers[0]);
  return {
    pickers: [marker.node, layer.node],
    role: marker.value.role,
    source: totalsOf(marker.value),
    field: layer.value,
    title: `${marker.value.name} · ${layerName(layer.value)}`,
    meaning: layerMeaning(layer.value),
    absence: layerAbsence(layer.value, marker.value),
  };
}

function stepSubject(field) {
  const role = rolePicker();
  return {
    pickers: [role.node],
    role: role.value,
    source: timesOf(role.value),
    field,
    title: t(`report.measure_${field}`),
    meaning: t(ALWAYS_OFFERED.includes(field) ? `report.measure_${field}.meaning` : `page.part_${field}.meaning`),
    absence: t(field === "duration" ? "report.no_step_time" : "report.no_measure"),
  };
}
