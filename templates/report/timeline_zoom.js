// The stretch of time on show, and the mouse, keys and buttons that move it. The address keeps it.

import { el } from "../page/dom.js";
import { record, selected } from "../page/state.js";
import { t } from "../page/text.js";

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.15;
const WHEEL_PIXELS_PER_DOUBLING = 250;
const PIXELS_PER_LINE = 30;
// Browsers limit how often the address may change.
const RECORD_DELAY_MS = 200;

export class Zoom {
  /** Times are in ns. `onChange` is called after each move. */
  constructor(extent, narrowest, onChange) {
    this.extent = extent;
    this.narrowest = Math.min(narrowest, extent);
    this.onChange = onChange;
    this.from = 0;
    this.to = extent;
    const [from, to] = (selected("zoom") ?? "").split("-").map(Number);
    if (from >= 0 && from < extent && to > from) this.place(from, to - from);
  }

  get isWhole() {
    return this.to - this.from >= this.extent;
  }

  place(from, length) {
    const allowed = Math.min(this.extent, Math.max(this.narrowest, length));
    this.from = Math.max(0, Math.min(from, this.extent - allowed));
    this.to = this.from + allowed;
  }

  show(from, length) {
    this.place(from, length);
    this.onChange();
  }

  /** The moment at `anchor`, a share of the width, stays where it is. */
  magnify(factor, anchor = 0.5) {
    const length = this.to - this.from;
    const wanted = Math.max(this.narrowest, length / factor);
    this.show(this.from + anchor * (length - wanted), wanted);
  }

  /** By a share of the width. */
  pan(share) {
    const length = this.to - this.from;
    this.show(this.from + share * length, length);
  }

  reset() {
    this.show(0, this.extent);
  }
}

let recording = 0;

/** Notes the zoom in the address once it has come to rest, unless `node` has left the page by then. */
export function recordSoon(zoom, node) {
  clearTimeout(recording);
  const value = zoom.isWhole ? null : `${Math.floor(zoom.from)}-${Math.ceil(zoom.to)}`;
  recording = setTimeout(() => node.isConnected && record({ zoom: value }), RECORD_DELAY_MS);
}

export function steerByPointer(node, zoom) {
  const onWheel = (event) => {
    const unit = event.deltaMode ? PIXELS_PER_LINE : 1;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    const pans = event.shiftKey || Math.abs(across) > Math.abs(down);
    // With nothing left to zoom out of, the wheel scrolls the page.
    if (!pans && down > 0 && zoom.isWhole && !event.ctrlKey) return;
    event.preventDefault();
    if (pans) zoom.pan((across || down) / node.clientWidth);
    else zoom.magnify(2 ** (-down / WHEEL_PIXELS_PER_DOUBLING), event.offsetX / node.clientWidth);
  };
  node.addEventListener("wheel", onWheel, { passive: false });

  let heldAt = 0;
  node.addEventListener("pointerdown", (event) => {
    heldAt = event.clientX;
    if (event.button === 0) node.setPointerCapture(event.pointerId);
  });
  node.addEventListener("pointermove", (event) => {
    if (!node.hasPointerCapture(event.pointerId)) return;
    zoom.pan((heldAt - event.clientX) / node.clientWidth);
    heldAt = event.clientX;
  });
  node.addEventListener("dblclick", (event) => zoom.magnify(ZOOM_STEP ** 2, event.offsetX / node.clientWidth));
}

/** What each key does. W, A, S and D are as in Perfetto and MindStudio. */
export function zoomKeys(zoom, anchor) {
  const closer = () => zoom.magnify(ZOOM_STEP, anchor());
  const farther = () => zoom.magnify(1 / ZOOM_STEP, anchor());
  const earlier = () => zoom.pan(-PAN_STEP);
  const later = () => zoom.pan(PAN_STEP);
  return {
    ...{ w: closer, "+": closer, "=": closer, s: farther, "-": farther },
    ...{ a: earlier, arrowleft: earlier, d: later, arrowright: later, 0: () => zoom.reset() },
  };
}

export function zoomButtons(zoom) {
  const button = (name, text, onclick) =>
    el("button", { type: "button", id: `timeline-${name}`, "aria-label": t(`timeline.${name}`), onclick }, text);
  return el(
    "div",
    { class: "timeline-buttons" },
    button("zoom_in", "+", () => zoom.magnify(ZOOM_STEP)),
    button("zoom_out", "−", () => zoom.magnify(1 / ZOOM_STEP)),
    button("whole_step", t("timeline.whole_step"), () => zoom.reset()),
  );
}
