// Which bar the reader means, by pointer or by keyboard. The answer is { line, bars, bar, isHidden }, or null.

import { firstAfter } from "./timeline_data.js";

export function barAt(lines, frame, x, y) {
  const line = lines.find(({ top, height }) => top <= y && y <= top + height);
  if (!line) return null;
  const isHidden = y > line.top + line.ownHeight && line.ownHeight < line.height;
  const bars = isHidden ? line.hidden : line.own;
  const pixel = (frame.to - frame.from) / frame.width;
  const [from, to] = [frame.from + x * pixel, frame.from + (x + 1) * pixel];
  // Of the bars in this pixel, the one that fills most of it.
  const covered = (bar) => Math.min(to, bars.end[bar]) - Math.max(from, bars.start[bar]);
  let bar = -1;
  for (let next = firstAfter(bars, from); next < bars.start.length && bars.start[next] < to; next++) {
    if (bar < 0 || covered(next) > covered(bar)) bar = next;
  }
  return bar < 0 ? null : { line, bars, bar, isHidden };
}

/** The bar at the same moment, `rows` further down. With none to start from, the first suspect's. */
export function barBelow(lines, frame, pointed, rows) {
  const first = Math.max(0, lines.findIndex(({ suspect }) => suspect));
  const line = lines[pointed ? lines.indexOf(pointed.line) + rows : first];
  if (!line?.own.start.length) return pointed;
  const moment = pointed ? visibleMiddle(pointed, frame) : (frame.from + frame.to) / 2;
  const bar = Math.min(firstAfter(line.own, moment), line.own.start.length - 1);
  return { line, bars: line.own, bar, isHidden: false };
}

/** The next bar, or with a `direction` of -1 the previous one, that is wide enough to be seen. */
export function barBeside(frame, pointed, direction) {
  const { start, end } = pointed.bars;
  const pixel = (frame.to - frame.from) / frame.width;
  for (let bar = pointed.bar + direction; bar >= 0 && bar < start.length; bar += direction) {
    if (end[bar] - start[bar] >= pixel) return { ...pointed, bar };
  }
  return pointed;
}

export const visibleMiddle = ({ bars, bar }, { from, to }) =>
  (Math.max(from, bars.start[bar]) + Math.min(to, bars.end[bar])) / 2;
