// The timeline's picture: a canvas of bars between two columns of labels, with a second canvas for what is pointed at.

import { colors, themeColor } from "../page/chart.js";
import { el, fill } from "../page/dom.js";
import { t } from "../page/text.js";
import { largest } from "../page/units.js";
import { IDLE_FILL, fillsOf, legendEntries, palette } from "./timeline_fills.js";
import { labelLine } from "./timeline_labels.js";
import { drawAxis, drawOutside, drawPath, drawPointed, drawSaving, drawSuspects, xOf } from "./timeline_marks.js";
import { barAt, barBelow, barBeside, visibleMiddle } from "./timeline_pointing.js";
import { Raster } from "./timeline_raster.js";
import { groupLabel, groupLabels, layOut, rankLabels, workBars } from "./timeline_rows.js";
import { awaitedRank, tipContent } from "./timeline_tip.js";
import { Zoom, recordSoon, steerByPointer, zoomButtons, zoomKeys } from "./timeline_zoom.js";

// In pixels. The rows fill what is left of the first screen.
const LEAST_HEIGHT = 280;
const BOTTOM_MARGIN = 12;
const THINNEST_WITH_STRIP = 9;
const TIP_OFFSET = 14;
const FEWEST_TICKS_SHOWN = 20;

/** The picture on show, which follows the window's size. */
let current = null;
addEventListener("resize", () => current?.node.isConnected && current.fit());

export class Plot {
  /**
   * @param {object} subject
   * @param {any} subject.role One of the index's roles.
   * @param {any} subject.sheet
   * @param {any[]} subject.rows Those of the sheet to show, in order.
   * @param {string} subject.grouping The rows' field that groups them.
   * @param {(rank: number) => boolean} subject.isSuspect
   * @param {boolean} subject.fixed Show the replay.
   */
  constructor({ role, sheet, rows, grouping, isSuspect, fixed }) {
    this.role = role;
    this.fixed = fixed;
    this.path = fixed ? [] : sheet.path;
    this.hasPath = sheet.path.some(({ rank }) => rows.some((row) => row.rank === rank));
    // A line is a row with its place on screen. Its own bars take `ownHeight`, and a strip of hidden calls the rest.
    this.lines = rows.map((row) => {
      const { own, hidden, hasKernels } = row.bars(fixed);
      const [fills, hiddenFills] = [own, hidden].map((bars) => fillsOf(bars, hasKernels));
      const labels = { group: groupLabel(row, grouping), suspect: isSuspect(row.rank) };
      return { row, own, hidden, fills, hiddenFills, ...labels, top: 0, height: 0, ownHeight: 0 };
    });
    this.measuredEnd = largest(rows.map(({ end }) => end));
    this.fixedEnd = largest(rows.map(({ fixedEnd }) => fixedEnd));
    // The measured step and its replay share one scale.
    const extent = Math.max(1, this.measuredEnd, this.fixedEnd);
    this.zoom = new Zoom(extent, FEWEST_TICKS_SHOWN * sheet.tick, () => this.moved());
    this.pointed = null;
    this.awaitsFrame = false;
    this.build();
    current = this;
    // By then the view is in the page, and has a size.
    queueMicrotask(() => this.node.isConnected && this.fit());
  }

  build() {
    this.canvas = el("canvas");
    const attributes = { id: "timeline-plot", tabindex: 0, role: "application", "aria-label": t("timeline.keys") };
    this.overlay = el("canvas", attributes);
    this.tip = el("div", { class: "timeline-tip", role: "status", hidden: true });
    this.stage = el("div", { class: "timeline-stage" }, this.canvas, this.overlay, this.tip);
    this.sides = { groups: el("div"), ranks: el("div"), work: el("div") };
    const grouped = this.lines.some(({ group }) => group);
    const { groups, ranks, work } = this.sides;
    this.node = el("div", { class: grouped ? "timeline" : "timeline ungrouped" }, groups, ranks, this.stage, work);
    this.buttons = zoomButtons(this.zoom);

    steerByPointer(this.overlay, this.zoom);
    this.overlay.addEventListener("pointermove", (event) => {
      this.point(barAt(this.lines, this.frame, event.offsetX, event.offsetY), event.offsetX);
    });
    this.overlay.addEventListener("pointerleave", () => this.point(null));
    this.overlay.addEventListener("blur", () => this.point(null));
    this.overlay.addEventListener("keydown", (event) => this.onKey(event));
  }

  legend() {
    const used = new Set();
    for (const { own, fills, hiddenFills } of this.lines) {
      for (const table of [fills, hiddenFills]) for (const fill of table) used.add(fill);
      if (own.busy.some((share) => share < 1)) used.add(IDLE_FILL);
    }
    const sign = (name, isShown) =>
      el("span", { class: isShown ? null : "withheld" }, el("i", { class: `timeline-sign-${name}` }), t(`timeline.${name}`));
    return el(
      "p",
      { class: "timeline-legend" },
      legendEntries(used, this.role),
      this.lines.some(({ suspect }) => suspect) && sign("suspect", true),
      // It keeps its place in the replay, so that the rows do not move under the switch.
      this.hasPath && sign("path", !this.fixed),
    );
  }

  get hasStrips() {
    return this.lines.some(({ hidden }) => hidden.start.length > 0);
  }

  fit() {
    const room = innerHeight - (this.node.getBoundingClientRect().top + scrollY) - BOTTOM_MARGIN;
    const height = layOut(this.lines, Math.max(LEAST_HEIGHT, 2 * this.lines.length + 80, room));
    const { hasStrips } = this;
    for (const line of this.lines) {
      const strip = hasStrips && line.height >= THINNEST_WITH_STRIP ? Math.max(3, Math.round(line.height / 6)) : 0;
      line.ownHeight = line.height - strip;
    }
    this.node.style.height = `${height}px`;
    fill(this.sides.groups, groupLabels(this.lines));
    fill(this.sides.ranks, rankLabels(this.lines));
    fill(this.sides.work, !this.fixed && workBars(this.lines));

    const width = Math.max(1, this.stage.clientWidth);
    const scale = devicePixelRatio;
    for (const canvas of [this.canvas, this.overlay]) {
      canvas.width = Math.ceil(width * scale);
      canvas.height = Math.ceil(height * scale);
      const pen = canvas.getContext("2d");
      pen.scale(scale, scale);
      pen.font = `11px ${getComputedStyle(this.node).fontFamily}`;
      pen.textBaseline = "middle";
    }
    const theme = { ...colors(), good: themeColor("good"), goodWash: themeColor("good-wash") };
    this.surface = { width, height, scale, colors: theme, palette: palette(scale) };
    this.raster = new Raster(this.canvas.width, this.canvas.height, this.surface.palette);
    this.draw();
  }

  /** All that drawing needs: the size in pixels, the colours, and the stretch of time on show. */
  get frame() {
    const { from, to, extent } = this.zoom;
    return { ...this.surface, from, to, extent, role: this.role, fixed: this.fixed };
  }

  moved() {
    recordSoon(this.zoom, this.node);
    if (this.awaitsFrame) return;
    this.awaitsFrame = true;
    requestAnimationFrame(() => {
      this.awaitsFrame = false;
      this.draw();
    });
  }

  draw() {
    const { frame, raster, lines } = this;
    const pixels = (length) => Math.round(length * frame.scale);
    raster.clear();
    for (const { own, hidden, fills, hiddenFills, top, height, ownHeight } of lines) {
      raster.paint(own, fills, frame, pixels(top), pixels(ownHeight));
      if (ownHeight === height) continue;
      raster.paint(hidden, hiddenFills, frame, pixels(top + ownHeight + 1), pixels(height - ownHeight - 1));
    }
    const pen = this.canvas.getContext("2d");
    pen.putImageData(raster.image, 0, 0);
    pen.textAlign = "center";
    for (const line of lines) labelLine(pen, line, frame);
    for (const line of lines) if (!this.fixed || line.row.isAbsent) drawOutside(pen, frame, line);
    drawAxis(pen, frame);
    if (this.fixed) drawSaving(pen, frame, this.measuredEnd, this.fixedEnd);
    drawSuspects(pen, frame, lines);
    drawPath(pen, frame, this.path, lines);
    this.point(this.pointed);
    this.node.dataset.window = `${frame.from} ${frame.to}`;
  }

  /** Frames a bar and describes it, beside `x` if given. */
  point(pointed, x = undefined) {
    const { frame, tip } = this;
    const pen = this.overlay.getContext("2d");
    if (this.pointed) pen.clearRect(0, 0, frame.width + 1, frame.height + 1);
    const inView = pointed && pointed.bars.end[pointed.bar] > frame.from && pointed.bars.start[pointed.bar] < frame.to;
    this.pointed = inView ? pointed : null;
    tip.hidden = !inView;
    if (!inView) return;
    const rank = awaitedRank(pointed, this.fixed);
    const awaited = this.lines.find(({ row }) => row.rank === rank);
    drawPointed(pen, frame, pointed, awaited);
    fill(tip, tipContent(pointed, this));

    const { top, height } = pointed.line;
    const left = (x ?? xOf(frame, visibleMiddle(pointed, frame))) + TIP_OFFSET;
    const [above, below] = [top - tip.offsetHeight - 6, top + height + 6];
    // The tip keeps clear of the rank that it names, and of the window's lower edge.
    const goesAbove = awaited?.top > top || below + tip.offsetHeight > Math.max(frame.height, LEAST_HEIGHT);
    tip.style.left = `${Math.max(0, Math.min(left, frame.width - tip.offsetWidth))}px`;
    tip.style.top = `${goesAbove ? above : below}px`;
  }

  onKey(event) {
    const { lines, frame, pointed, zoom } = this;
    const vertically = (rows) => () => this.point(barBelow(lines, frame, pointed, rows));
    const sideways = (direction) => () => {
      const next = pointed ? barBeside(frame, pointed, direction) : barBelow(lines, frame, null, 0);
      if (!next) return;
      const [start, end] = [next.bars.start[next.bar], next.bars.end[next.bar]];
      const length = zoom.to - zoom.from;
      if (end <= zoom.from || start >= zoom.to) zoom.show((start + end - length) / 2, length);
      this.point(next);
    };
    const anchor = () => (pointed ? xOf(frame, visibleMiddle(pointed, frame)) / frame.width : 0.5);
    const actions = {
      ...zoomKeys(zoom, anchor),
      ...{ arrowup: vertically(-1), arrowdown: vertically(1), ",": sideways(-1), ".": sideways(1) },
      escape: () => this.point(null),
    };
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
