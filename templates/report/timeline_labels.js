// The words on the bars, and the hairlines between them.

import { t } from "../page/text.js";
import { KIND, NONE, firstAfter, timelineIndex } from "./timeline_data.js";
import { IDLE_FILL, fillName } from "./timeline_fills.js";
import { LABEL_HEIGHT } from "./timeline_rows.js";

// In pixels.
const PADDING = 3;
const NARROWEST_LABELLED = 12;
const NARROWEST_DETAIL = 40;
const NARROWEST_PARTED = 4;
const FEWEST_LETTERS = 6;

const widths = new Map();

/**
 * Labels one line. A phase's bars share its name until there is room for the markers within it.
 * @param {CanvasRenderingContext2D} pen
 */
export function labelLine(pen, line, { from, to, width, role, fixed, palette, colors }) {
  const { own: bars, fills } = line;
  const { markers } = timelineIndex();
  const scale = width / (to - from);
  const left = (bar) => Math.max(0, (bars.start[bar] - from) * scale);
  const right = (bar) => Math.min(width, (bars.end[bar] - from) * scale);
  const phaseOf = (bar) => markers[bars.marker[bar]]?.phase;
  const isPhaseItself = (bar) => markers[bars.marker[bar]]?.name === phaseOf(bar);
  const hasRoom = line.ownHeight >= LABEL_HEIGHT;

  function write(first, last, texts) {
    const room = right(last) - left(first) - 2 * PADDING;
    const text = hasRoom && fitting(pen, texts, room);
    if (!text) return;
    const [x, y] = [(left(first) + right(last)) / 2, line.top + line.ownHeight * (line.ownHeight > 24 ? 0.42 : 0.5)];
    const under = longestOf(bars, first, last);
    const fill = bars.busy[under] < 0.6 ? IDLE_FILL : fills[under];
    // A plain ground keeps a pattern from running through the letters.
    pen.fillStyle = palette.grounds[fill];
    pen.fillRect(x - widthOf(pen, text) / 2 - 2, y - 6, widthOf(pen, text) + 4, 12);
    pen.fillStyle = palette.inks[fill];
    pen.fillText(text, x, y + 0.5);
  }

  function wordsFor(bar) {
    const name = markers[bars.marker[bar]]?.name;
    const kind = bars.kind[bar];
    if (kind === KIND.waiting && !fixed && bars.peer[bar] !== NONE) {
      const rank = bars.peer[bar];
      return [t("timeline.waits_for", { rank }), t("timeline.waits_for_short", { rank })];
    }
    if (kind === KIND.work) return name ? spellings(name) : [];
    if (kind === KIND.input && name) return [name, fillName(fills[bar], role)];
    const isNamed = name && ![KIND.waiting, KIND.garbageCollection].includes(kind);
    return [isNamed ? name : fillName(fills[bar], role)];
  }

  const isWide = (bar, least) => right(bar) - left(bar) >= least;
  const ownLabelFits = (bar) => isWide(bar, NARROWEST_DETAIL) && (bars.kind[bar] !== KIND.work || !isPhaseItself(bar));
  const continues = (bar) =>
    bar < bars.start.length &&
    bars.start[bar] < to &&
    bars.marker[bar] !== NONE &&
    phaseOf(bar) === phaseOf(bar - 1) &&
    !(isPhaseItself(bar) && isPhaseItself(bar - 1));

  for (let first = firstAfter(bars, from); first < bars.start.length && bars.start[first] < to; ) {
    let last = first;
    let detailed = ownLabelFits(first);
    while (continues(last + 1)) detailed = ownLabelFits(++last) || detailed;
    detailed ||= bars.kind[longestOf(bars, first, last)] !== KIND.work;
    if (!detailed && right(last) - left(first) >= NARROWEST_LABELLED && phaseOf(first)) {
      write(first, last, spellings(phaseOf(first)));
    }
    for (let bar = first; detailed && bar <= last; bar++) {
      if (!isWide(bar, NARROWEST_LABELLED)) continue;
      if (hasRoom) write(bar, bar, wordsFor(bar));
      if (bar < last) part(pen, line, right(bar), colors.surface);
    }
    if (right(last) - left(first) >= NARROWEST_PARTED && right(last) < width) part(pen, line, right(last), colors.surface);
    first = last + 1;
  }
}

function part(pen, { top, ownHeight }, x, color) {
  pen.fillStyle = color;
  pen.fillRect(Math.round(x) - 1, top, 1, ownHeight);
}

function longestOf({ start, end }, first, last) {
  let longest = first;
  for (let bar = first + 1; bar <= last; bar++) if (end[bar] - start[bar] > end[longest] - start[longest]) longest = bar;
  return longest;
}

/** From the longest to the shortest. A pass comes down to F or B, as pipeline schedules are usually drawn. */
function spellings(name) {
  if (/(pre|post).?(forward|backward)/i.test(name)) return [name];
  const words = name.match(/forward|fwd|backward|bwd/gi);
  return words?.length === 1 ? [name, words[0], words[0][0].toUpperCase()] : [name];
}

/** The first of the texts that fits. A single one is cut short instead. */
function fitting(pen, texts, room) {
  const whole = texts.find((text) => widthOf(pen, text) <= room);
  if (whole || texts.length !== 1) return whole;
  const letters = [...texts[0]];
  const estimate = Math.floor((letters.length * room) / widthOf(pen, texts[0]));
  for (let count = estimate - 1; count >= FEWEST_LETTERS; count--) {
    const cut = `${letters.slice(0, count).join("")}…`;
    if (widthOf(pen, cut) <= room) return cut;
  }
  return undefined;
}

function widthOf(pen, text) {
  if (!widths.has(text)) widths.set(text, pen.measureText(text).width);
  return widths.get(text);
}
