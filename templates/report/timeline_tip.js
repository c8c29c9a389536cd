// What the timeline says of the bar under the pointer.

import { el } from "../page/dom.js";
import { t } from "../page/text.js";
import { duration, percent } from "../page/units.js";
import { KIND, NONE, timelineIndex } from "./timeline_data.js";
import { fillName } from "./timeline_fills.js";
import { memberName } from "./wording.js";

/** The rank that a bar waited for, or null. A replay has its own order of arrival, which is not kept. */
export function awaitedRank({ line, bars, bar }, fixed) {
  const peer = bars.peer[bar];
  return bars.kind[bar] === KIND.waiting && !fixed && peer !== NONE && peer !== line.row.rank ? peer : null;
}

export function tipContent(pointed, { role, fixed, path, lines }) {
  const { line, bars, bar, isHidden } = pointed;
  const [start, end, kind] = [bars.start[bar], bars.end[bar], bars.kind[bar]];
  const time = duration(end - start);
  const marker = markerName(bars.marker[bar]);
  const awaited = awaitedRank(pointed, fixed);
  const what = kind === KIND.work && marker ? marker : fillName((isHidden ? line.hiddenFills : line.fills)[bar], role);
  const middle = (start + end) / 2;
  const isCritical = path.some((visit) => visit.rank === line.row.rank && visit.start <= middle && middle < visit.end);
  const { start: opens, end: closes, previous, next } = line.row;
  const otherStep = !fixed && !isHidden && (middle < opens ? previous : middle > closes && next);
  const details = [
    otherStep && t("timeline.in_step", { step: otherStep.step }),
    kind !== KIND.work && marker,
    awaited !== null && !lines.some(({ row }) => row.rank === awaited) && t("timeline.not_shown", { rank: awaited }),
    kind === KIND.waiting && awaited === null && !fixed && t("timeline.awaited_unknown"),
    kind === KIND.transfer && bars.peer[bar] !== NONE && t("timeline.with_rank", { rank: bars.peer[bar] }),
    kind === KIND.communication && t("timeline.unsplit"),
    bars.busy[bar] >= 0 && t("timeline.busy", { share: percent(bars.busy[bar]).replace(".0", "") }),
    isHidden && t("timeline.beside_work"),
    isCritical && !isHidden && t("timeline.on_path"),
  ];
  return [
    el("strong", awaited === null ? `${what} · ${time}` : t("timeline.waited_for", { time, rank: awaited })),
    details.filter(Boolean).map((text) => el("div", text)),
    el("div", { class: "hint" }, `${memberName(line.row)} · ${t("timeline.starts_at", { time: duration(start) })}`),
  ];
}

function markerName(place) {
  if (place === NONE) return null;
  const marker = timelineIndex().markers[place];
  if (!marker) return t("timeline.fill_other_markers");
  return marker.phase === marker.name ? marker.name : `${marker.phase} › ${marker.name}`;
}
