// Labels and caveats that several views share.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { link } from "../page/state.js";
import { t } from "../page/text.js";
import { integer } from "../page/units.js";
import { hint, notice } from "../page/widgets.js";
import { NO_STEP, isCut } from "./run.js";

export const stepName = (step) => (step === NO_STEP ? t("report.outside_steps") : String(step));

/** A step's name, which says so if the step was cut short. */
export const stepLabel = (role, step) => (isCut(role, step) ? t("report.cut_step_name", { step }) : stepName(step));

export const rankRangeName = (first, last) =>
  t("report.rank_number", { rank: first === last ? first : `${first}–${last}` });

export const memberName = ({ rank, host }) => `${t("report.rank")} ${rank}${host ? ` · ${host}` : ""}`;

const MEMBER_LABELS = { rank: "report.rank", host: "report.host", device: "report.device_id", stage: "report.stage" };
const known = (label) => (label === "" || label === -1 ? null : label);

/** Table columns that say who a row is about. Those that no member knows are left out. */
export function memberColumns(members, memberOf) {
  const fields = Object.keys(MEMBER_LABELS).filter((field) => members.some((member) => known(member[field]) !== null));
  return fields.map((field) => ({
    label: t(MEMBER_LABELS[field]),
    field,
    value: (row) => known(memberOf(row)[field]),
    numeric: field !== "host",
  }));
}

let markersByName = null;

/** One of `data.names`, unless that marker is not listed. */
export function markerNamed(name) {
  markersByName ??= new Map(data.names.map((marker) => [marker.name, marker]));
  return markersByName.get(name);
}

/** The selection that shows a marker on every rank, with its most telling layer first. */
export const markerSelection = (name, layer = markerNamed(name).layers[0]) => ({ view: "marker", marker: name, layer });

/** A marker's name, as a link if the marker is listed. */
export const markerLink = (name, layer) =>
  markerNamed(name) ? el("a", { href: link(markerSelection(name, layer)) }, name) : name;

/** Scrolls to an element of the view. A link to it would replace the selection in the address. */
export const jumpButton = (id, text) =>
  el("button", { type: "button", class: "link", onclick: () => document.getElementById(id).scrollIntoView() }, text);

export const omission = (count, key = "report.omitted") => count > 0 && hint(t(key, { count: integer(count) }));

/** What the report left out to stay small. `whole` is false if the rows on show were sampled. */
export function thinning(whole = true) {
  const { names, steps, members, sampled } = data.thinned;
  const counts = Object.entries({ names, steps, members, rows: whole ? 0 : sampled });
  const sentences = counts
    .filter(([, count]) => count > 0)
    .map(([key, count]) => t(`report.thinned_${key}`, { count: integer(count) }));
  return sentences.length > 0 && notice([t("report.thinned"), ...sentences, t("report.csv_complete")].join(" "));
}
