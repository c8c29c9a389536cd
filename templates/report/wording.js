// Labels and caveats that several views share.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { link } from "../page/state.js";
import { t } from "../page/text.js";
import { integer } from "../page/units.js";
import { hint, notice } from "../page/widgets.js";
import { NO_STEP } from "./run.js";

// Off Ascend there is no CANN: the middle layer is the runtime's launch calls.
const layerKey = (layer) => `report.${layer === "cann" && data.platform !== "ascend" ? "runtime" : layer}`;

export const layerName = (layer) => t(layerKey(layer));
export const layerMeaning = (layer) => t(`${layerKey(layer)}.meaning`);

/** Why a layer is blank, here or in the whole run. */
export function layerAbsence(layer) {
  if (data.layers.includes(layer)) return t("report.layer_blank", { layer: layerName(layer) });
  return t(data.platform === "cpu" && layer !== "framework" ? "report.cpu_only" : `${layerKey(layer)}.absent`);
}

export const stepName = (step) => (step === NO_STEP ? t("report.outside_steps") : String(step));

export const memberName = ({ rank, host }) => `${t("report.rank")} ${rank}${host ? ` · ${host}` : ""}`;

/** Table columns that say who a row is about, of which those that no member knows are left out. */
export function memberColumns(members, memberOf) {
  const known = (value) => (value === "" || value === -1 ? null : value);
  const labels = { rank: "report.rank", host: "report.host", device: "report.device_id", stage: "report.stage" };
  return Object.entries(labels)
    .filter(([key]) => members.some((member) => known(member[key]) !== null))
    .map(([key, label]) => ({ label: t(label), value: (row) => known(memberOf(row)[key]), numeric: key !== "host" }));
}

export const markerLink = (name) => el("a", { href: link({ view: "marker", marker: name }) }, name);

export const omission = (count, key = "report.omitted") => count > 0 && hint(t(key, { count: integer(count) }));

/** What the report left out to stay small. `whole` is false if the rows on show were sampled. */
export function thinning(whole = true) {
  const { thinned } = data;
  const cuts = [
    ...["names", "steps", "members"].map((key) => [key, thinned[key]]),
    ["rows", whole ? 0 : thinned.sampled],
  ].filter(([, count]) => count > 0);
  const sentences = cuts.map(([key, count]) => t(`report.thinned_${key}`, { count: integer(count) }));
  return cuts.length > 0 && notice([t("report.thinned"), ...sentences, t("report.csv_complete")].join(" "));
}
