// The run's settings, with those that differ between ranks first.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { table } from "../page/table.js";
import { sectionName, t } from "../page/text.js";
import { integer } from "../page/units.js";
import { card, hint, notice } from "../page/widgets.js";
import { omission } from "./wording.js";

const differs = (setting) => setting.values.length > 1;
const valueText = (value) => (value === "" ? t("settings.unset") : value);

export function configuration() {
  const { rows, omitted } = data.settings;
  const label = t("report.configuration");
  const columns = [
    { label: t("report.section"), value: sectionName },
    { label: t("report.key"), value: ({ key }) => key, format: keyCell },
    {
      label: t("report.value"),
      value: ({ values }) => values.map(([value]) => valueText(value)).join(" "),
      format: (_, setting) => valueCell(setting),
    },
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

const keyCell = (key, setting) => [
  el("code", key),
  differs(setting) && el("span", { class: "badge" }, t("report.differs")),
];

/** A line for each value. Its ranks are named unless the whole job is known to have it. */
function valueCell({ values, omitted, unknown }) {
  const line = ([value, ranks]) =>
    el(
      "div",
      el(value === "" ? "em" : "code", valueText(value)),
      ranks && el("span", { class: "hint" }, ` ${t("report.on_ranks", { ranks })}`),
    );
  return [
    values.map(line),
    omission(omitted, "report.omitted_values"),
    unknown && hint(t("report.unknown_on_ranks", { ranks: unknown })),
  ];
}
