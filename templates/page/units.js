// Numbers for people. Unmeasured (null or NaN) is always blank.

const UNITS = [
  { name: "s", size: 1e9 },
  { name: "ms", size: 1e6 },
  { name: "µs", size: 1e3 },
  { name: "ns", size: 1 },
];

export const measured = (value) => value != null && !Number.isNaN(value);

/** The unit, { name, size in ns }, that suits a duration. */
export const unitOf = (ns) => UNITS.find((unit) => Math.abs(ns) >= unit.size) ?? UNITS[3];

export function duration(ns) {
  if (!measured(ns)) return "";
  const { name, size } = unitOf(ns);
  const value = ns / size;
  return `${value.toFixed(size === 1 ? 0 : Math.abs(value) < 10 ? 2 : 1)} ${name}`;
}

/** A duration as the CSV files have it. */
export const exactDuration = (ns) => (measured(ns) ? `${(ns / 1000).toFixed(3)} µs` : "");

/** 0.125 is "12.5%". */
export const percent = (share) => (measured(share) ? `${(share * 100).toFixed(1)}%` : "");

export const integer = (value) => (measured(value) ? Math.round(value).toLocaleString("en-US") : "");

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function byteSize(bytes) {
  if (!measured(bytes)) return "";
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 2 : 1))} ${BYTE_UNITS[power]}`;
}

/** Ascending whole numbers as "0-7, 12", cut after `most` runs. */
export function ranges(numbers, most = 12) {
  const runs = [];
  for (const number of numbers) {
    const last = runs[runs.length - 1];
    if (last && number > 0 && number === last[1] + 1) last[1] = number;
    else runs.push([number, number]);
  }
  const shown = runs.slice(0, most).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return shown.join(", ") + (runs.length > most ? ", …" : "");
}

/** The largest measured value; Math.max(...values) overflows the stack on long arrays. */
export function largest(values) {
  let most = NaN;
  for (const value of values) if (measured(value) && !(value <= most)) most = value;
  return most;
}

export function smallest(values) {
  let least = NaN;
  for (const value of values) if (measured(value) && !(value >= least)) least = value;
  return least;
}

/** The sum of the measured values. */
export function sum(values) {
  let total = 0;
  for (const value of values) if (measured(value)) total += value;
  return total;
}
