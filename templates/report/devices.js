// Each rank's peak memory and clock.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { byteSize, integer, measured } from "../page/units.js";
import { card, notice } from "../page/widgets.js";
import { omission } from "./wording.js";

const megahertz = (value) => `${integer(value)} MHz`;
const FORMATS = {
  peak_allocated: byteSize,
  peak_reserved: byteSize,
  highest_mhz: megahertz,
  mean_mhz: megahertz,
  lowest_mhz: megahertz,
};

export function devices() {
  if (!data.devices) return null;
  const { messages, dropped, rows, omitted } = data.devices;
  const label = t("report.devices");
  const figures = Object.entries(FORMATS)
    .filter(([field]) => rows.some((row) => measured(row[field])))
    .map(([field, format]) => ({ label: t(`report.${field}`), value: (row) => row[field], format, numeric: true }));
  const columns = [
    { label: t("report.rank"), field: "rank", value: ({ rank }) => rank, numeric: true },
    ...(data.figures.roles > 1 ? [{ label: t("page.role"), value: ({ role }) => role }] : []),
    ...figures,
  ];
  const text = messages.map(say).join(" ");
  return card(
    label,
    dropped ? notice(text, "warning") : el("p", text),
    table({ id: "devices", label, columns, rows, pageSize: 8 }),
    omission(omitted),
  );
}
