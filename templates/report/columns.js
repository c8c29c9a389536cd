// Reads the columns that mstxan/write/report/columns.py packs, each only once a view asks for it.

const CHUNK = 512;
const opened = new Map();

/** { length, at(row) }, with NaN for a blank. */
export function column(name) {
  if (!opened.has(name)) opened.set(name, open(atob(document.getElementById(`block-${name}`).textContent)));
  return opened.get(name);
}

/** An object for each row of a table, with the given columns. */
export function rowsOf(table, names) {
  const columns = names.map((name) => column(`${table}.${name}`));
  return Array.from({ length: columns[0].length }, (_, index) => {
    const row = {};
    names.forEach((name, place) => (row[name] = columns[place].at(index)));
    return row;
  });
}

function open(bytes) {
  const floats = (count) =>
    new Float64Array(Uint8Array.from({ length: 8 * count }, (_, at) => bytes.charCodeAt(at)).buffer);
  const length = floats(1)[0];
  const header = floats(1 + 3 * Math.ceil(length / CHUNK));

  function at(row) {
    const entry = 1 + 3 * Math.floor(row / CHUNK);
    const width = header[entry + 1];
    let bit = (header.byteLength + header[entry + 2]) * 8 + (row % CHUNK) * width;
    let code = 0;
    // Arithmetic rather than shifts, which stop at 32 bits.
    for (let left = width, weight = 1; left > 0; ) {
      const taken = Math.min(8 - (bit & 7), left);
      code += ((bytes.charCodeAt(bit >>> 3) >> (bit & 7)) & ((1 << taken) - 1)) * weight;
      weight *= 1 << taken;
      bit += taken;
      left -= taken;
    }
    return code ? header[entry] + code - 1 : NaN;
  }
  return { length, at };
}
