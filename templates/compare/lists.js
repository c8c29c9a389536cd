// Lists that close a summary: notes, and what could not be read.

import { el } from "../page/dom.js";
import { table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { card } from "../page/widgets.js";

/** `messages` are Python Messages. Without any there is no card. */
export const listCard = (title, messages) =>
  messages.length > 0 && card(title, el("ul", messages.map((message) => el("li", say(message)))));

/** `problems` are { path, reason, remedy }. The page needs the text topic `compare`. */
export function problemsCard(problems) {
  if (!problems.length) return null;
  const label = t("compare.problems");
  const column = (key) => ({ label: t(`compare.column.${key}`), value: (problem) => say(problem[key]) });
  const columns = ["path", "reason", "remedy"].map(column);
  return card(label, table({ id: "problems", label, rows: problems, columns, pageSize: 3 }));
}
