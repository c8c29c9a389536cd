// From a finding to the views that show its evidence.
// A followed link names its finding, whose culprit those views then point out.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { freshLink, link, selected } from "../page/state.js";
import { say, t } from "../page/text.js";
import { notice } from "../page/widgets.js";

/** The views in which each kind of cause can be seen, the most telling first. */
const VIEWS_OF_KIND = {
  slow_collective: ["communication", "heat", "balance", "timeline"],
  late_peer: ["communication", "timeline"],
  step_change: ["balance", "heat"],
};
const VIEWS_OF_OWN_WORK = ["marker", "heat", "balance", "timeline"];

/** The selection that opens each view on a finding's evidence, or null if the view has none. */
const SELECTIONS = {
  marker: ({ marker, layer }) => (isListed(marker) ? { marker, layer: layer || null } : null),
  heat: (finding) => ({ ...heatSubject(finding), group: byStage(finding) ? "stage" : null }),
  balance: ({ role, focus }) => ({ role: role || null, during: focus.passing ? focus.step : null }),
  communication: ({ role }) => ({ role: role || null }),
  timeline: ({ role, focus }) => ({ role: role || null, step: focus.step }),
};

const isListed = (marker) => data.names.some(({ name }) => name === marker);
const byStage = ({ kind }) => kind === "stage_imbalance" && data.figures.stages > 1;

function heatSubject({ kind, marker, layer, role, focus }) {
  const wholeStep = (measure) => ({ measure, role: role || null });
  if (kind === "step_change") return wholeStep("duration");
  if (kind === "slow_collective") return wholeStep(data.measures.includes("transfer") ? "transfer" : "wait");
  // A pause may fall in another marker each time, or in none.
  if (focus.passing || !isListed(marker)) return wholeStep("own");
  return { measure: "marker", marker, layer: layer || null };
}

/**
 * Links to a finding's evidence.
 * @param {any} finding One of `data.findings.rows`.
 * @param {string[]} offered The ids of this report's views.
 */
export function evidenceLinks(finding, offered) {
  const number = data.findings.rows.indexOf(finding) + 1;
  const views = (VIEWS_OF_KIND[finding.kind] ?? VIEWS_OF_OWN_WORK).filter((view) => offered.includes(view));
  return views.map((view) => {
    const selection = SELECTIONS[view](finding);
    const href = freshLink({ view, ...selection, finding: number });
    return selection && el("a", { href }, `${t(`report.see_${view}`)} →`);
  });
}

/** The finding whose link the reader followed, if any. */
export const followedFinding = () => data.findings.rows[Number(selected("finding")) - 1];

/**
 * What to point out among a role's ranks: { ranks: [[first, last]], step, passing }, or null.
 * A `passing` cause is one that shows in some steps alone, of which `step` is the worst.
 */
export function focusOn(role) {
  const finding = followedFinding();
  return finding?.role === role ? finding.focus : null;
}

export const inFocus = (focus, rank) => focus.ranks.some(([first, last]) => first <= rank && rank <= last);

/** The step from which the whole job is slower, if that is what the followed finding says. */
export const onsetOf = (role) => (followedFinding()?.kind === "step_change" ? (focusOn(role)?.step ?? null) : null);

/** Reminds the reader which finding the view is evidence for. */
export function followedNotice() {
  const finding = followedFinding();
  if (!finding) return null;
  const dismiss = el("a", { href: link({ finding: null }) }, t("report.stop_following"));
  return notice([t("report.following"), " ", el("strong", say(finding.title)), dismiss], "warning following");
}
