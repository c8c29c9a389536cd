// Draws the heat map's cells.

import { chart, colors, nameAxis, plain, timeScale } from "../page/chart.js";
import { t } from "../page/text.js";
import { largest, measured, smallest } from "../page/units.js";
import { focusOn, inFocus, onsetOf } from "./evidence.js";
import { groupName, relativeToMedian } from "./heat_cells.js";
import { culpritName, pointers } from "./rank_axis.js";
import { isWholeStep } from "./run.js";
import { stepLabel } from "./wording.js";

// The colours span at least this share of the values, so that noise does not look like a straggler.
const LEAST_CONTRAST = 0.2;
// Cells are set apart by a line only while they are several pixels large.
const MOST_SPACED_COLUMNS = 128;
const MOST_SPACED_ROWS = 60;
const MOST_STEP_TICKS = 20;
const MOST_POINTERS = 40;
const LONGEST_TICK = 20;
// In pixels: a letter of a tick's label, the space between two labels, and what the page leaves beside the cells.
const LETTER_WIDTH = 7;
const TICK_SPACE = 18;
const SIDE_MARGINS = 280;
const WIDEST_PAGE = 1360;

export function heatPicture({ name, role, cells, steps, group, relative }) {
  const { heat } = colors();
  const time = timeScale(ofWholeSteps(cells.values, role, steps));
  const z = cells.values.map(relative ? relativeToMedian : time.scale);
  const scaleValues = ofWholeSteps(z, role, steps);
  const zmin = smallest(scaleValues);
  const leastSpan = LEAST_CONTRAST * (relative ? 100 : zmin);
  const groupTitle = t(`report.group_${group}`);
  const columnNames = cells.columns.map((column) => plain(groupName(column)));
  const stepNames = steps.map((step) => stepLabel(role, step));
  const gap = columnNames.length <= MOST_SPACED_COLUMNS && steps.length <= MOST_SPACED_ROWS ? 1 : 0;
  const trace = {
    type: "heatmap",
    z,
    zmin,
    zmax: Math.max(largest(scaleValues), zmin + leastSpan),
    text: stepNames.map((step) => {
      const where = `, ${t("report.step")} ${step}`;
      return columnNames.map((column) => column + where);
    }),
    hovertemplate: `${groupTitle} %{text}<br>${relative ? "%{z:+.1f}%" : time.hover("z")}<extra></extra>`,
    hoverongaps: false,
    colorscale: heat.map((color, place) => [place / (heat.length - 1), color]),
    colorbar: { thickness: 12, outlinewidth: 0, ...(relative ? { ticksuffix: "%" } : time.axis) },
    xgap: gap,
    ygap: gap,
  };
  const layout = {
    xaxis: { ...columnTicks(cells), title: { text: groupTitle } },
    yaxis: { ...stepTicks(stepNames, role, steps), title: { text: t("report.step") }, autorange: "reversed" },
    margin: { t: 40 },
    ...evidenceMarks(cells.columns, role, steps, group),
  };
  return chart({ name, traces: [trace], layout, height: Math.min(460, 190 + 26 * steps.length) });
}

/** The values that set the colour scale. A cut step, or the time outside steps, would flatten all the others. */
function ofWholeSteps(rows, role, steps) {
  const values = rows.filter((_, line) => isWholeStep(role, steps[line])).flat();
  return values.some(measured) ? values : rows.flat();
}

/** As many labels as fit side by side. A shared column goes by the first of its names. */
function columnTicks({ columns, merged }) {
  const names = columns.map((column) => (merged > 1 ? column.first : groupName(column)));
  const letters = Math.min(LONGEST_TICK, largest(names.map((name) => name.length)));
  const room = Math.min(innerWidth, WIDEST_PAGE) - SIDE_MARGINS;
  const stride = strideFor(names.length, Math.max(2, room / (letters * LETTER_WIDTH + TICK_SPACE)));
  return { ...someTicks(names, (place) => place % stride === 0), tickangle: 0 };
}

/** A cut step always has its label, for which its neighbours make room. */
function stepTicks(names, role, steps) {
  const stride = strideFor(names.length, MOST_STEP_TICKS);
  const odd = [...steps.keys()].filter((line) => !isWholeStep(role, steps[line])).slice(0, MOST_STEP_TICKS);
  const clear = (line) => odd.every((other) => Math.abs(other - line) >= stride);
  return someTicks(names, (line) => odd.includes(line) || (line % stride === 0 && clear(line)));
}

/** A power of two, which is where hosts and groups begin. */
const strideFor = (count, most) => 2 ** Math.max(0, Math.ceil(Math.log2(count / most)));

function someTicks(names, keep) {
  const axis = nameAxis(names, LONGEST_TICK);
  const kept = (_, place) => keep(place);
  return { ...axis, tickvals: axis.tickvals.filter(kept), ticktext: axis.ticktext.filter(kept) };
}

/** Points at the columns of the finding that was followed, and frames the steps that it hit if those are not all. */
function evidenceMarks(columns, role, steps, group) {
  const focus = focusOn(role);
  if (!focus) return {};
  const runs = focusedRuns(columns, focus);
  const places = runs.map(({ first, last, members }) => {
    const own = (member) => String(member[group]);
    const names = groupName({ first: own(members[0]), last: own(members[members.length - 1]) });
    return { x: (first + last) / 2, text: culpritName(t(`report.${group}_number`, { [group]: names }), role) };
  });
  const fromThenOn = onsetOf(role) !== null;
  const first = focus.passing || fromThenOn ? steps.indexOf(focus.step) : -1;
  const last = fromThenOn ? steps.length - 1 : first;
  const frame = { type: "rect", xref: "paper", x0: 0, x1: 1, y0: first - 0.5, y1: last + 0.5 };
  const shapes = first < 0 ? [] : [{ ...frame, line: { color: colors().suspect, width: 2 } }];
  return { annotations: pointers(places, columns.length), shapes };
}

/** The runs of neighbouring columns that hold the focus, unless they are too many or all to single anyone out. */
function focusedRuns(columns, focus) {
  const runs = [];
  columns.forEach((column, place) => {
    const members = column.members.filter(({ rank }) => inFocus(focus, rank));
    if (!members.length) return;
    const previous = runs[runs.length - 1];
    if (previous?.last === place - 1) {
      previous.last = place;
      previous.members.push(...members);
    } else {
      runs.push({ first: place, last: place, members });
    }
  });
  const everyone = runs.length === 1 && runs[0].last - runs[0].first + 1 === columns.length;
  return everyone || runs.length > MOST_POINTERS ? [] : runs;
}
