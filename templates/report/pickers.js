// The choices that several views offer.

import { shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { hint, optionalPicker, picker } from "../page/widgets.js";
import { focusOn } from "./evidence.js";
import { layerName } from "./layers.js";
import { MOST_RANKS } from "./rank_lines.js";
import { LAYERS } from "./run.js";
import { stepName } from "./wording.js";

const LONGEST_OPTION = 120;

export const nameOption = (name) => ({ value: name, label: shorten(name, LONGEST_OPTION) });

/** Its value is one of `data.names`. It starts at the top finding's marker, else the costliest. */
export function markerPicker() {
  const options = data.names.map(({ name }) => nameOption(name));
  const fallback = data.findings.rows[0]?.marker;
  const { node, value } = picker({ key: "marker", label: t("page.marker"), options, fallback });
  return { node, value: data.names.find(({ name }) => name === value) };
}

export const layerOptions = () => LAYERS.map((layer) => ({ value: layer, label: layerName(layer) }));

export const layerPicker = (fallback) =>
  picker({ key: "layer", label: t("report.layer"), options: layerOptions(), fallback });

export function rolePicker(clears = ["during"]) {
  const options = data.roles.map((role) => ({ value: role, label: role || t("report.all") }));
  const fallback = data.findings.rows[0]?.role;
  return optionalPicker({ key: "role", label: t("page.role"), options, fallback, clears });
}

/** A choice among text keys `report.<key>_<value>`, labelled `report.<key>`. */
export function wordPicker(key, values) {
  const options = values.map((value) => ({ value, label: t(`report.${key}_${value}`) }));
  return optionalPicker({ key, label: t(`report.${key}`), options });
}

/**
 * Cuts a long list into stretches of `size`; its value is the chosen one. With `offerAll`, the entire list
 * comes first. Otherwise it starts at the stretch that holds the item `startAt`.
 */
export function stretchPicker({ key, label, items, size, name, offerAll = false, startAt = null }) {
  const stretches = [];
  for (let first = 0; first < items.length; first += size) {
    const last = Math.min(first + size, items.length) - 1;
    stretches.push({ value: first, label: `${name(items[first])} – ${name(items[last])}` });
  }
  if (stretches.length <= 1) return { node: null, value: items };
  const options = offerAll ? [{ value: "all", label: t("report.all") }, ...stretches] : stretches;
  const fallback = offerAll ? "all" : Math.floor(items.indexOf(startAt) / size) * size;
  const { node, value } = picker({ key, label, options, fallback, lenient: true });
  return { node, value: value === "all" ? items : items.slice(value, value + size) };
}

/** At most `size` of a role's steps. They start around the worst step of the finding that was followed. */
export function stepRangePicker({ key, role, steps, size }) {
  const startAt = focusOn(role)?.step;
  return stretchPicker({ key, label: t("report.steps"), items: steps, size, name: stepName, startAt });
}

/** A range of ranks to draw point by point, where there are too many to draw them all so. */
export function rankRangePicker(members) {
  const range = stretchPicker({
    key: "ranks",
    label: t("page.ranks"),
    items: members,
    size: MOST_RANKS,
    name: ({ rank }) => rank,
    offerAll: true,
  });
  return { ...range, caveat: range.value.length > MOST_RANKS && hint(t("report.outline")) };
}
