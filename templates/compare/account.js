// Where the change comes from: the parts of the step, then the markers.

import { colors } from "../page/chart.js";
import { data } from "../page/data.js";
import { select } from "../page/state.js";
import { t } from "../page/text.js";
import { sum } from "../page/units.js";
import { card, columns, hint } from "../page/widgets.js";
import { changeBars } from "./bars.js";
import { ACCOUNT_PARTS, accountMarker } from "./changes.js";

const MOST_MARKERS = 8;

export function accountCards() {
  const { hasChange, parts, markers } = data.account;
  if (!hasChange) return null;
  const hasMarkers = markers.some((row) => row.name);
  const rows = markerRows();
  const leastRows = hasMarkers ? Math.max(parts.length, rows.length) : 0;
  return columns(partsCard(leastRows), hasMarkers && markersCard(rows, leastRows));
}

/** Each bar has the colour of the part that changed most in its row. */
const partSeries = () =>
  ACCOUNT_PARTS.map((part) => ({
    name: t(`compare.part.${part}`),
    marker: accountMarker(part),
    value: (row) => (row.part === part ? row.change : null),
  }));

function partsCard(leastRows) {
  const { parts, method, addsUp } = data.account;
  const name = t("compare.parts");
  const rows = parts.map((row) => ({ ...row, label: t(`compare.part.${row.part}`) }));
  const explanation = hint(t(`compare.account.${method}`), " ", addsUp && t("compare.account.adds_up"));
  return card(name, explanation, changeBars({ name, rows, series: partSeries(), leastRows, legend: false }));
}

function markerRows() {
  const { markers } = data.account;
  const rows = markers.slice(0, MOST_MARKERS).map((row) => ({ ...row, label: row.name || t("compare.rest") }));
  const others = markers.slice(MOST_MARKERS).map((row) => row.change);
  if (others.length) rows.push({ label: t("compare.account.others"), change: sum(others) });
  return rows;
}

function markersCard(rows, leastRows) {
  const name = t("compare.account");
  const others = {
    name: t("compare.account.others"),
    marker: { color: colors().quiet },
    value: (row) => (row.part ? null : row.change),
  };
  const onClick = (row) => row.layer && select({ view: "markers", marker: row.name, layer: row.layer });
  const bars = changeBars({ name, rows, series: [...partSeries(), others], leastRows, onClick });
  return card(name, hint(t("compare.account.own_time")), bars);
}
