// The choices that several views offer.

import { shorten } from "../page/chart.js";
import { data } from "../page/data.js";
import { t } from "../page/text.js";
import { hint, picker } from "../page/widgets.js";
import { MOST_RANKS } from "./rank_lines.js";
import { LAYERS } from "./run.js";
import { layerName } from "./wording.js";

/** Its value is one of `data.names`. It starts at the top finding's marker, else the costliest. */
export function markerPicker() {
  const options = data.names.map(({ name }) => ({ value: name, label: shorten(name, 120) }));
  const fallback = data.findings.rows[0]?.marker;
  const { node, value } = picker({ key: "marker", label: t("page.marker"), options, fallback });
  return { node, value: data.names.find(({ name }) => name === value) };
}

export function layerPicker(fallback = data.layers[data.layers.length - 1]) {
  const options = LAYERS.map((layer) => ({ value: layer, label: layerName(layer) }));
  return picker({ key: "layer", label: t("report.layer"), options, fallback });
}

export function rolePicker() {
  const options = data.roles.map((role) => ({ value: role, label: role }));
  return optional(options, { key: "role", label: t("page.role"), fallback: data.findings.rows[0]?.role });
}

/** A choice among text keys `report.<key>_<value>`, labelled `report.<key>`. */
export function wordPicker(key, values) {
  const options = values.map((value) => ({ value, label: t(`report.${key}_${value}`) }));
  return optional(options, { key, label: t(`report.${key}`) });
}

/** Cuts a long list into stretches; its value is the chosen one. With `whole`, the entire list comes first. */
export function stretchPicker({ key, label, items, size, name, whole = false }) {
  const options = whole || !items.length ? [{ value: "all", label: t("report.all") }] : [];
  for (let first = 0; first < items.length && !(whole && items.length <= size); first += size) {
    const last = Math.min(first + size, items.length) - 1;
    options.push({ value: first, label: `${name(items[first])} – ${name(items[last])}` });
  }
  const { node, value } = optional(options, { key, label });
  return { node, value: value === "all" ? items : items.slice(value, value + size) };
}

/** A range of ranks to draw point by point, where there are too many to draw them all so. */
export function rankRangePicker(members) {
  const [label, name] = [t("page.ranks"), ({ rank }) => rank];
  const range = stretchPicker({ key: "ranks", label, items: members, size: MOST_RANKS, name, whole: true });
  return { ...range, caveat: range.value.length > MOST_RANKS && hint(t("report.outline")) };
}

/** No picker is shown where there is nothing to choose. */
function optional(options, settings) {
  return options.length > 1 ? picker({ ...settings, options }) : { node: null, value: options[0]?.value };
}
