// The colour and pattern of each kind of time, and the legend that names them.

import { themeColor } from "../page/chart.js";
import { el } from "../page/dom.js";
import { t } from "../page/text.js";
import { KIND, NONE, timelineIndex } from "./timeline_data.js";

const TILE = 6;
const SWATCH = 14;

// Whether a point of the tile is marked, in CSS pixels. The parts have the patterns of page/parts.js.
const plain = () => false;
const rising = (x, y) => (x + y) % TILE < 1;
const falling = (x, y) => (x - y + TILE) % TILE < 1;
const level = (_, y) => y < 1;
const upright = (x) => x < 1;
const dotted = (x, y) => x < 2 && y < 2;

/**
 * From top to bottom, as they are stacked in a pixel that holds several. Waiting is pale, with its colour in
 * the pattern, so that a pipeline's bubbles look as empty as they are.
 */
const FILLS = [
  { name: "unrecorded", color: "timeline-unrecorded", marks: plain },
  { name: "idle", color: "part-idle", marks: plain },
  { name: "waiting", color: "part-waiting", marks: rising, isPale: true },
  { name: "presumed", color: "part-presumed", marks: falling, isPale: true },
  { name: "communication", color: "part-transfer", marks: (x, y) => level(x, y) || rising(x, y) },
  { name: "transfer", color: "part-transfer", marks: level },
  { name: "input", color: "part-input", marks: dotted },
  { name: "garbage_collection", color: "timeline-collection", marks: (x, y) => rising(x, y) || falling(x, y) },
  { name: "unmarked", color: "timeline-unmarked", marks: plain },
  { name: "other_markers", color: "timeline-others", marks: falling },
  { name: "phase_3", color: "timeline-phase-3", marks: (x, y) => level(x, y) || upright(x) },
  { name: "phase_2", color: "timeline-phase-2", marks: upright },
  { name: "phase_1", color: "timeline-phase-1", marks: plain },
  { name: "phase_0", color: "timeline-phase-0", marks: plain },
];
export const FILL_COUNT = FILLS.length;
const FILL = Object.fromEntries(FILLS.map(({ name }, place) => [name, place]));
export const IDLE_FILL = FILL.idle;

const FILL_OF_KIND = [];
FILL_OF_KIND[KIND.input] = FILL.input;
FILL_OF_KIND[KIND.garbageCollection] = FILL.garbage_collection;
FILL_OF_KIND[KIND.presumed] = FILL.presumed;
FILL_OF_KIND[KIND.communication] = FILL.communication;
FILL_OF_KIND[KIND.waiting] = FILL.waiting;
FILL_OF_KIND[KIND.transfer] = FILL.transfer;

/** Each bar's place in FILLS. Where kernels are recorded, time with no record is known to be idle. */
export function fillsOf({ kind, marker }, hasKernels) {
  const { markers } = timelineIndex();
  return kind.map((own, bar) => {
    if (own === KIND.unrecorded) return hasKernels ? FILL.idle : FILL.unrecorded;
    if (own !== KIND.work) return FILL_OF_KIND[own];
    if (marker[bar] === NONE) return FILL.unmarked;
    const colour = markers[marker[bar]]?.colour ?? null;
    return colour === null ? FILL.other_markers : FILL.phase_0 - colour;
  });
}

/** The current theme's { size, tiles, grounds, inks }: by fill, its pixels, its plain colour and that of text. */
export function palette(scale) {
  const size = Math.round(TILE * scale);
  const surface = channels("surface");
  const paled = (color, share) => color.map((own, channel) => Math.round(own + share * (surface[channel] - own)));
  const grounds = FILLS.map(({ color, isPale }) => paled(channels(color), isPale ? 0.72 : 0));
  const tiles = FILLS.map(({ color, marks, isPale }, fill) => {
    const marked = paled(channels(color), isPale ? 0 : 0.45);
    const bytes = new Uint8ClampedArray(4 * size * size);
    for (let pixel = 0; pixel < size * size; pixel++) {
      const [x, y] = [pixel % size, Math.floor(pixel / size)].map((place) => (place * TILE) / size);
      bytes.set([...(marks(x, y) ? marked : grounds[fill]), 255], 4 * pixel);
    }
    return new Uint32Array(bytes.buffer);
  });
  const isLight = ([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue > 135;
  const inks = grounds.map((color) => (isLight(color) ? "#10161f" : "#ffffff"));
  return { size, tiles, inks, grounds: grounds.map((color) => `rgb(${color})`) };
}

const channels = (name) => [1, 3, 5].map((at) => parseInt(themeColor(name).slice(at, at + 2), 16));

export function fillName(fill, role) {
  const { name } = FILLS[fill];
  return name.startsWith("phase") ? role.phases[FILL.phase_0 - fill] : t(`timeline.fill_${name}`);
}

/** A legend's entries for these fills, the markers first. */
export function legendEntries(fills, role) {
  const { size, tiles } = palette(devicePixelRatio);
  const side = Math.round(SWATCH * devicePixelRatio);
  const entry = (fill) => {
    const swatch = el("canvas", { class: "timeline-swatch", width: side, height: side });
    const image = new ImageData(side, side);
    const pixels = new Uint32Array(image.data.buffer);
    for (let pixel = 0; pixel < pixels.length; pixel++) {
      pixels[pixel] = tiles[fill][(Math.floor(pixel / side) % size) * size + ((pixel % side) % size)];
    }
    swatch.getContext("2d").putImageData(image, 0, 0);
    return el("span", { "data-fill": FILLS[fill].name }, swatch, el("span", fillName(fill, role)));
  };
  return [...fills].sort((a, b) => b - a).map(entry);
}
