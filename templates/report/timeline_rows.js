// Where each rank's row goes, and the labels on either side of it.

import { el } from "../page/dom.js";
import { t } from "../page/text.js";
import { duration, largest, ranges } from "../page/units.js";

export const AXIS_HEIGHT = 22;
export const LABEL_HEIGHT = 13;
const TALLEST_ROW = 52;
const SUSPECT_ROW = 22;
const MOST_ENLARGED = 4;
const GROUP_GAP = 8;
// Hosts' names tend to differ at their ends, so a long one loses its beginning.
const LONGEST_GROUP = 10;

export function groupLabel(row, field) {
  if (row.isAbsent || field === "rank") return "";
  return field === "host" ? row.host : t(`timeline.${field}_name`, { number: row[field] });
}

/** In order of group and then of rank. A group goes where its stage, or else its first rank, puts it. */
export function inGroups(rows, field) {
  const places = new Map();
  for (const row of rows) if (!places.has(row[field])) places.set(row[field], places.size);
  const place = (row) => (field === "stage" ? row.stage : places.get(row[field]));
  return [...rows].sort((a, b) => place(a) - place(b) || a.rank - b.rank);
}

/**
 * Gives each line its `top` and `height`, so that all fit in `room`, and returns the height that they take.
 * Where lines become thin, a few suspects stay tall.
 */
export function layOut(lines, room) {
  const opensGroup = (place) => place > 0 && lines[place].group !== lines[place - 1].group;
  const gaps = lines.filter((_, place) => opensGroup(place)).length;
  const gap = Math.min(GROUP_GAP, Math.floor(room / 8 / Math.max(1, gaps)));
  const free = room - AXIS_HEIGHT - gap * gaps;
  const suspects = lines.filter(({ suspect }) => suspect).length;
  const enlarged = free / lines.length < SUSPECT_ROW && suspects <= MOST_ENLARGED && suspects < lines.length ? suspects : 0;
  const pitch = Math.min(TALLEST_ROW, (free - enlarged * SUSPECT_ROW) / (lines.length - enlarged));
  let y = AXIS_HEIGHT;
  lines.forEach((line, place) => {
    y += opensGroup(place) ? gap : 0;
    const own = enlarged && line.suspect ? SUSPECT_ROW : pitch;
    line.top = Math.round(y);
    y += own;
    line.height = Math.max(1, Math.round(y) - line.top - (own > 24 ? 3 : own > 4 ? 1 : 0));
  });
  return Math.ceil(y) + 2;
}

/** The runs of neighbouring lines that have the same key. */
export function runsOf(lines, keyOf) {
  const runs = [];
  lines.forEach((line, place) => {
    if (place === 0 || keyOf(line) !== keyOf(lines[place - 1])) runs.push([]);
    runs[runs.length - 1].push(line);
  });
  return runs;
}

/** { top, height } of some neighbouring lines. */
export function boxOf(lines) {
  const last = lines[lines.length - 1];
  return { top: lines[0].top, height: last.top + last.height - lines[0].top };
}

const placed = ({ top, height }) => `top: ${top}px; height: ${height}px`;
const heading = (text) => el("div", { class: "timeline-heading" }, text);

export function groupLabels(lines) {
  const labels = runsOf(lines, ({ group }) => group).map((run) => ({
    ...boxOf(run),
    text: run[0].group,
    short: run[0].group.length > LONGEST_GROUP && `…${run[0].group.slice(1 - LONGEST_GROUP)}`,
    suspect: run.every(({ suspect }) => suspect),
  }));
  return thatFit(labels).map((label) => labelNode(label, "timeline-group"));
}

/** A run of suspects that are too thin for a label each shares one. */
export function rankLabels(lines) {
  const single = (line) => ({ ...boxOf([line]), text: String(line.row.rank), suspect: line.suspect });
  const labels = runsOf(lines, ({ suspect }) => suspect).flatMap((run) => {
    if (!run[0].suspect || run[0].height >= LABEL_HEIGHT) return run.map(single);
    const ranks = run.map(({ row }) => row.rank).sort((a, b) => a - b);
    return [{ ...boxOf(run), text: ranges(ranks, 1), suspect: true }];
  });
  return [heading(t("report.rank")), thatFit(labels).map((label) => labelNode(label, "timeline-rank"))];
}

/** Each rank's own work in the step, in which a slow rank is the longest. */
export function workBars(lines) {
  const most = largest(lines.map(({ row }) => row.work));
  const bar = (line) =>
    el(
      "div",
      { class: line.suspect ? "timeline-work suspect" : "timeline-work", style: placed(line) },
      el("i", { style: `width: ${(40 * line.row.work) / most}px` }),
      line.height >= LABEL_HEIGHT && el("span", duration(line.row.work)),
    );
  return [heading(t("timeline.own_work")), lines.filter(({ row }) => !row.isAbsent).map(bar)];
}

/** The labels that do not run into each other. Suspects have the first choice. */
function thatFit(labels) {
  const middle = ({ top, height }) => top + height / 2;
  const kept = [];
  for (const label of [...labels].sort((a, b) => b.suspect - a.suspect)) {
    if (kept.every((other) => Math.abs(middle(other) - middle(label)) >= LABEL_HEIGHT)) kept.push(label);
  }
  return labels.filter((label) => label.text && kept.includes(label));
}

function labelNode(label, kind) {
  const title = label.suspect ? `${label.text} · ${t("timeline.suspect")}` : label.text;
  const attributes = { class: label.suspect ? `${kind} suspect` : kind, style: placed(label), title };
  return el("div", attributes, el("span", label.short || label.text));
}
