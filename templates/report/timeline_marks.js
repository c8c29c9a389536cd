// What is drawn around and over the bars: the time axis, the critical path, suspects, and the bar under the pointer.
// Each function takes a canvas's context, and the `frame` that timeline_plot.js describes.

import { t } from "../page/text.js";
import { duration, percent, unitOf } from "../page/units.js";
import { AXIS_HEIGHT, boxOf, runsOf } from "./timeline_rows.js";

const TICK_SPACING = 110;
const OTHER_STEP_FADE = 0.45;

export const xOf = ({ from, to, width }, moment) => ((moment - from) * width) / (to - from);
// Canvases lose their accuracy far outside the picture.
const nearX = (frame, moment) => Math.max(-10, Math.min(frame.width + 10, xOf(frame, moment)));

export function drawAxis(pen, frame) {
  const { from, to, width, colors } = frame;
  const least = ((to - from) * TICK_SPACING) / width;
  const power = 10 ** Math.floor(Math.log10(least));
  const stride = [1, 2, 5, 10].map((factor) => factor * power).find((length) => length >= least);
  const unit = unitOf(to);
  const decimals = Math.max(0, -Math.floor(Math.log10(stride / unit.size) + 1e-9));
  pen.fillStyle = colors.muted;
  pen.textAlign = "left";
  for (let tick = Math.ceil(from / stride); tick * stride <= to; tick++) {
    const x = Math.round(xOf(frame, tick * stride));
    const label = `${((tick * stride) / unit.size).toFixed(decimals)} ${unit.name}`;
    pen.fillRect(x, 4, 1, AXIS_HEIGHT - 7);
    if (x + 4 + pen.measureText(label).width <= width) pen.fillText(label, x + 4, 10);
  }
}

/** Fades what a rank did before it opened the step and after it closed it, or says that it was not captured. */
export function drawOutside(pen, frame, { row, top, height }) {
  if (row.isAbsent) {
    pen.fillStyle = frame.colors.text;
    pen.fillText(t("timeline.not_captured", { rank: row.rank }), frame.width / 2, top + height / 2);
    return;
  }
  const [opens, closes] = [row.start, row.end].map((moment) => Math.round(nearX(frame, moment)));
  pen.fillStyle = frame.colors.surface;
  pen.globalAlpha = OTHER_STEP_FADE;
  pen.fillRect(-10, top, opens + 10, height);
  pen.fillRect(closes, top, frame.width + 10 - closes, height);
  pen.globalAlpha = 1;
}

export function drawPath(pen, frame, path, lines) {
  const lineOf = new Map(lines.map((line) => [line.row.rank, line]));
  const level = ({ top, ownHeight }) => top + Math.round(ownHeight > 14 ? ownHeight * 0.84 : ownHeight - 1);
  const stays = new Path2D();
  const hops = new Path2D();
  // Visits that start within one pixel of one row would only paint over each other.
  const lastDrawn = new Map();
  path.forEach((visit, place) => {
    const line = lineOf.get(visit.rank);
    const before = visit.joined && path[place - 1];
    if (!line || visit.end < frame.from || (before ? before.end : visit.start) > frame.to) return;
    const [left, right] = [nearX(frame, visit.start), nearX(frame, visit.end)];
    if (right - (lastDrawn.get(line) ?? -Infinity) < 1) return;
    lastDrawn.set(line, right);
    stays.rect(left, level(line) - 1, Math.max(1, right - left), 2.5);
    if (!before || !lineOf.has(before.rank)) return;
    hops.moveTo(nearX(frame, before.end), level(lineOf.get(before.rank)));
    hops.lineTo(left, level(line));
  });
  pen.strokeStyle = frame.colors.surface;
  pen.lineWidth = 1.5;
  pen.stroke(stays);
  pen.fillStyle = pen.strokeStyle = frame.colors.text;
  pen.fill(stays);
  // A path that changes rank at every collective would bury the bars under its hops.
  pen.globalAlpha = Math.min(1, Math.max(0.15, (40 * frame.extent) / (frame.to - frame.from) / path.length));
  pen.lineWidth = 1;
  pen.stroke(hops);
  pen.globalAlpha = 1;
}

export function drawSuspects(pen, { width, colors }, lines) {
  pen.strokeStyle = colors.suspect;
  pen.lineWidth = 2;
  for (const run of runsOf(lines, ({ suspect }) => suspect).filter(([first]) => first.suspect)) {
    const { top, height } = boxOf(run);
    pen.strokeRect(1, top - 1, width - 2, height + 2);
  }
}

/** Marks where the step ended as measured, and how far from that it ends in the replay. */
export function drawSaving(pen, frame, measuredEnd, fixedEnd) {
  const { height, colors } = frame;
  const [left, right] = [fixedEnd, measuredEnd].map((moment) => nearX(frame, moment));
  if (right > left) {
    pen.fillStyle = colors.goodWash;
    pen.fillRect(left, AXIS_HEIGHT, right - left, height - AXIS_HEIGHT);
  }
  pen.strokeStyle = pen.fillStyle = colors.good;
  pen.lineWidth = 2;
  pen.setLineDash([5, 4]);
  pen.stroke(new Path2D(`M${right - 1} ${AXIS_HEIGHT}V${height}`));
  pen.setLineDash([]);
  const saved = measuredEnd - fixedEnd;
  const texts = [t("timeline.saved"), duration(saved), percent(saved / measuredEnd)];
  if (texts.some((text) => pen.measureText(text).width + 8 > right - left)) return;
  pen.textAlign = "center";
  texts.forEach((text, place) => pen.fillText(text, (left + right) / 2, height / 2 + 16 * (place - 1)));
}

/** Frames a bar. If it is a wait, an arrow comes to its end from the rank that it waited for. */
export function drawPointed(pen, frame, { line, bars, bar, isHidden }, awaited) {
  const [left, right] = [bars.start[bar], bars.end[bar]].map((moment) => nearX(frame, moment));
  const top = isHidden ? line.top + line.ownHeight : line.top;
  const height = isHidden ? line.height - line.ownHeight : line.ownHeight;
  pen.strokeStyle = pen.fillStyle = frame.colors.text;
  pen.lineWidth = 2;
  pen.strokeRect(left, top, Math.max(1, right - left), height);
  if (!awaited) return;
  pen.setLineDash([4, 3]);
  pen.strokeRect(left, awaited.top, Math.max(1, right - left), awaited.height);
  pen.setLineDash([]);
  const [tail, tip] = [awaited.top + awaited.height / 2, top + height / 2];
  const barb = tip + 8 * Math.sign(tail - tip);
  pen.stroke(new Path2D(`M${right} ${tail}V${barb}`));
  pen.fill(new Path2D(`M${right} ${tip}L${right - 5} ${barb}H${right + 5}Z`));
}
