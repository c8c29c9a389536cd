// The run's settings, with those that differ between ranks first.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { table } from "../page/table.js";
import { sectionName, t } from "../page/text.js";
import { integer } from "../page/units.js";
import { card, hint, notice } from "../page/widgets.js";
import { omission } from "./wording.js";

const differs = (setting) => setting.values.length > 1;

export function configuration() {
  const { rows, omitted } = data.settings;
  const label = t("report.configuration");
  const badge = () => el("span", { class: "badge" }, t("report.differs"));
  const keyCell = (key, setting) => [el("code", key), differs(setting) && badge()];
  const columns = [
    { label: t("report.section"), value: sectionName },
    { label: t("report.key"), value: ({ key }) => key, format: keyCell },
    { label: t("report.value"), value: ({ values }) => values.map(([value]) => value).join(" "), format: valueCell },
  ];
  const differing = rows.filter(differs).length;
  return card(
    label,
    hint(t("report.configuration.hint")),
    differing > 0 && notice(t("report.differing", { count: integer(differing) }), "warning"),
    rows.length ? table({ id: "settings", label, columns, rows, pageSize: 100 }) : notice(t("report.no_settings")),
    omission(omitted),
  );
}

function valueCell(_, { values, omitted }) {
  const line = ([value, ranks]) =>
    el("div", el("code", value), ranks && el("span", { class: "hint" }, ` ${t("report.on_ranks", { ranks })}`));
  return [values.map(line), omission(omitted, "report.omitted_values")];
}
