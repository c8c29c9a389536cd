// Findings and bottlenecks as cards, the costliest first.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { findingCard } from "../page/finding.js";
import { freshLink } from "../page/state.js";
import { say, t } from "../page/text.js";
import { columns } from "../page/widgets.js";
import { evidenceLinks } from "./evidence.js";
import { jumpButton, omission } from "./wording.js";

/** The views in which each kind of bottleneck can be seen. */
const VIEWS_OF_KIND = {
  input: ["balance", "timeline"],
  host: ["timeline", "tree"],
  communication: ["communication", "timeline"],
  waiting: ["communication", "balance", "timeline"],
  bubble: ["timeline", "balance"],
};

/** @param {string[]} offered The ids of this report's views. */
export function causeCards(offered) {
  const ranked = [...data.findings.rows, ...data.bottlenecks].sort((a, b) => a.place - b.place);
  const cards = [];
  // Bottlenecks have no chart, so those that follow each other share a row.
  let row = null;
  for (const cause of ranked) {
    if (data.findings.rows.includes(cause)) {
      cards.push(findingCard(cause, findingLinks(cause, offered)));
      row = null;
    } else {
      if (!row) {
        row = columns();
        cards.push(row);
      }
      row.append(bottleneckCard(cause, offered));
    }
  }
  return [cards, omission(data.findings.omitted, "report.omitted_findings")];
}

const findingLinks = (finding, offered) => [
  ...evidenceLinks(finding, offered),
  finding.thinned && el("span", { class: "hint" }, t("report.thinned_chart")),
];

function bottleneckCard({ kind, title, evidence, advice }, offered) {
  const views = (VIEWS_OF_KIND[kind] ?? []).filter((view) => offered.includes(view));
  const links = views.map((view) => el("a", { href: freshLink({ view }) }, `${t(`report.see_${view}`)} →`));
  const idle = kind === "host" && data.shares.idle && jumpButton("idle", `${t("report.idle")} ↓`);
  return el(
    "article",
    { class: "card bottleneck", "data-kind": kind },
    el("p", { class: "badge" }, t("report.bottleneck")),
    el("h3", say(title)),
    el("p", say(evidence)),
    el("p", el("strong", t("page.advice")), " ", say(advice)),
    el("p", { class: "links" }, idle, links),
  );
}
