// Changes and the parts of a step, as both compare.html and trend.html show them.

import { partMarker } from "../page/parts.js";
import { duration, measured } from "../page/units.js";

export const ACCOUNT_PARTS = ["compute", "other", "input", "idle", "communication", "waiting"];

/** The `marker` of a plotly bar, in the colour that the part has in the report. */
export const accountMarker = (part) => partMarker(part === "communication" ? "transfer" : part);

export const signedPercent = (value) =>
  measured(value) ? `${value > -0.05 ? "+" : "-"}${Math.abs(value).toFixed(1)}%` : "";

export const signedDuration = (ns) => (ns > 0 ? "+" : "") + duration(ns);
