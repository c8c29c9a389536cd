// Findings that came or went, and the configuration keys that differ.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { findingCard } from "../page/finding.js";
import { table } from "../page/table.js";
import { say, sectionName, t } from "../page/text.js";
import { card, columns, notice } from "../page/widgets.js";

export function findingsView() {
  const groups = ["came", "went", "stayed", "not comparable"].map((status) => {
    const changes = data.findings.filter((change) => change.status === status);
    const cards = changes.map((change) => [change.reason && notice(say(change.reason)), findingCard(change.finding)]);
    return cards.length > 0 && [el("h2", t(`compare.status.${status}`)), cards];
  });
  return [
    columns(...["base", "new"].map((side) => card(t(`compare.${side}`), el("p", say(data[side].verdict))))),
    data.findings.length ? groups : notice(t("compare.no_findings")),
  ];
}

export function settingsView() {
  const uncompared = data.uncomparedSettings.map((reason) => notice(say(reason)));
  if (!data.settings.length) return uncompared.length ? uncompared : notice(t("compare.same_settings"));
  const label = t("compare.settings");
  const fields = [
    { label: t("compare.column.section"), value: sectionName },
    { label: t("compare.column.key"), value: (row) => row.key },
    ...["base", "new"].map((side) => ({ label: t(`compare.${side}`), value: (row) => row[side] || t("compare.absent") })),
  ];
  return [uncompared, card(label, table({ id: "settings", label, rows: data.settings, columns: fields, pageSize: 50 }))];
}
