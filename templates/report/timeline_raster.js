// Turns bars into pixels. A pixel that holds several bars shares its height among them, so none is lost or favoured.
// Writing pixels takes the same time for any number of bars, which a rectangle for each would not.

import { firstAfter } from "./timeline_data.js";
import { FILL_COUNT, IDLE_FILL } from "./timeline_fills.js";

/** @typedef {{ from: number, to: number }} Window The stretch of time on show. */

export class Raster {
  /** Sizes are in the screen's own pixels. `palette` is from timeline_fills.js. */
  constructor(width, height, palette) {
    this.width = width;
    this.palette = palette;
    this.image = new ImageData(width, height);
    this.pixels = new Uint32Array(this.image.data.buffer);
    /** By column and fill, how much of that column's time it has. */
    this.shares = new Float32Array(width * FILL_COUNT);
  }

  clear() {
    this.pixels.fill(0);
  }

  /** @param {Window} window */
  paint(bars, fills, window, top, height) {
    this.measure(bars, fills, window);
    const { width, pixels, shares } = this;
    const { size, tiles } = this.palette;
    for (let x = 0; x < width; x++) {
      // From the bottom up, so that time outside the step leaves the top blank.
      let y = top + height;
      let stacked = 0;
      for (let fill = FILL_COUNT - 1; fill >= 0; fill--) {
        const share = shares[x * FILL_COUNT + fill];
        if (share === 0) continue;
        stacked += share;
        const ceiling = top + height - Math.min(height, Math.round(stacked * height));
        const tile = tiles[fill];
        const across = x % size;
        while (y > ceiling) {
          y--;
          pixels[y * width + x] = tile[(y % size) * size + across];
        }
      }
    }
  }

  measure(bars, fills, { from, to }) {
    const { width, shares } = this;
    const { start, end, busy } = bars;
    const scale = width / (to - from);
    shares.fill(0);
    for (let bar = firstAfter(bars, from); bar < start.length && start[bar] < to; bar++) {
      const left = Math.max(0, (start[bar] - from) * scale);
      const right = Math.min(width, (end[bar] - from) * scale);
      const idle = busy[bar] >= 0 ? 1 - busy[bar] : 0;
      for (let x = Math.floor(left); x < right; x++) {
        const covered = Math.min(right, x + 1) - Math.max(left, x);
        shares[x * FILL_COUNT + fills[bar]] += covered * (1 - idle);
        shares[x * FILL_COUNT + IDLE_FILL] += covered * idle;
      }
    }
  }
}
