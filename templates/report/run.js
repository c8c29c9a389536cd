// The run's tables, as the views ask for them. A cell is one name in one step.

import { data } from "../page/data.js";
import { PARTS } from "../page/parts.js";
import { column, rowsOf } from "./columns.js";

export const LAYERS = ["framework", "cann", "device"];
export const NO_STEP = -1;
const STATISTICS = ["count", "mean", "std", "min", "q1", "median", "q3", "max", "sum", "min_rank", "max_rank"];
/** What is known of each member's step as a whole. */
export const STEP_MEASURES = ["duration", "own", "work", "wait", ...PARTS];
let everyMember = null;

/** A role's members in rank order, with the mean of each of STEP_MEASURES. */
export const membersOf = (role) => members().filter((member) => member.role === role);

/** Whether the capture stopped during this step, on any of the role's ranks. */
export const isCut = (role, step) => Boolean(data.role_facts[data.roles.indexOf(role)]?.cut_steps.includes(step));

export const isWholeStep = (role, step) => step !== NO_STEP && !isCut(role, step);

/**
 * [first, last] of the job's ranks with no data `before` and `after` these members, which are of one role and
 * in rank order. An end at which the role has further members has none.
 */
export function missingEnds(shown) {
  const first = shown[0];
  const last = shown[shown.length - 1];
  const all = membersOf(first.role);
  const [lowest, highest] = data.role_facts[data.roles.indexOf(first.role)].rank_extent;
  return {
    before: first === all[0] && lowest < first.rank ? [lowest, first.rank - 1] : null,
    after: last === all[all.length - 1] && highest > last.rank ? [last.rank + 1, highest] : null,
  };
}

function members() {
  const labels = ["rank", "role", "host", "device", "stage", "suspect", "sampled"];
  everyMember ??= rowsOf("members", [...labels, ...STEP_MEASURES]).map((member) =>
    Object.assign(member, { role: data.roles[member.role], host: data.hosts[member.host] }),
  );
  return everyMember;
}

/** The statistics of each name that a layer measured in a step, costliest first. */
export function statistics(layer, step) {
  const names = column("totals.name");
  const counts = column(`${layer}.count`);
  /** @type {Record<string, any>[]} */
  const rows = cellsWhere("totals.step", step)
    .filter((cell) => counts.at(cell) > 0)
    .map((cell) => ({
      name: data.names[names.at(cell)].name,
      ...Object.fromEntries(STATISTICS.map((key) => [key, column(`${layer}.${key}`).at(cell)])),
    }));
  return rows.sort((a, b) => b.sum - a.sum);
}

/** One of `data.names`: { rows: [{ member, step, row }], steps, value(field), members, whole }. */
export function totalsOf(marker) {
  const position = data.names.indexOf(marker);
  return gather("totals", position, marker.role, position < data.thinned.whole_names);
}

/** The same for a role's steps, whose fields are STEP_MEASURES. */
export const timesOf = (role) => gather("times", 0, role, data.thinned.whole_names >= 0);

/** The steps in which any of a role's ranks was timed. */
export function stepsOf(role) {
  if (data.roles.length > 1) return timesOf(role).steps;
  return rowsOf("times", ["step"]).map(({ step }) => step);
}

function gather(table, name, role, whole) {
  const starts = column(`${table}.start`);
  const stepOf = column(`${table}.step`);
  // How many members before a row's own have no row in its cell.
  const skipped = column(`${table}.skipped`);
  const all = members();
  const rows = [];
  const steps = new Set();
  for (const cell of cellsWhere(`${table}.name`, name)) {
    const first = starts.at(cell);
    const end = starts.at(cell + 1);
    const step = stepOf.at(cell);
    for (let row = first; row < end; row++) {
      const member = all[row - first + skipped.at(row)];
      if (member.role !== role) continue;
      rows.push({ member, step, row });
      steps.add(step);
    }
  }
  const value = (field) => {
    const values = column(`${table}.${field}`);
    return ({ row }) => values.at(row);
  };
  return { rows, steps: [...steps], value, members: membersOf(role), whole };
}

function cellsWhere(name, wanted) {
  const values = column(name);
  const cells = [];
  for (let cell = 0; cell < values.length; cell++) if (values.at(cell) === wanted) cells.push(cell);
  return cells;
}
