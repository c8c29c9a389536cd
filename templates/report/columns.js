// Reads the columns that mstxan/write/report/packed_columns.py packs, each only once a view asks for it.

const CHUNK = 512;
// The header is float64s: the column's length, then three for each chunk.
const FLOAT_BYTES = 8;
const FLOATS_PER_CHUNK = 3;
const opened = new Map();

/**
 * A blank is NaN.
 * @returns {{ length: number, at: (row: number) => number }}
 */
export function column(name) {
  if (!opened.has(name)) {
    const base64 = document.getElementById(`block-${name}`).textContent;
    opened.set(name, unpacked(atob(base64)));
  }
  return opened.get(name);
}

/**
 * An object for each row of a table, with the given columns.
 * @returns {Record<string, any>[]}
 */
export function rowsOf(table, names) {
  const columns = names.map((name) => column(`${table}.${name}`));
  return Array.from({ length: columns[0].length }, (_, index) => {
    const row = {};
    for (let place = 0; place < names.length; place++) row[names[place]] = columns[place].at(index);
    return row;
  });
}

/** @param {string} bytes A character for each byte. */
function unpacked(bytes) {
  const [length] = leadingFloats(bytes, 1);
  const header = leadingFloats(bytes, 1 + FLOATS_PER_CHUNK * Math.ceil(length / CHUNK));

  function at(row) {
    const entry = 1 + FLOATS_PER_CHUNK * Math.floor(row / CHUNK);
    const smallest = header[entry];
    const width = header[entry + 1];
    const chunkStart = header.byteLength + header[entry + 2];
    const code = readBits(bytes, 8 * chunkStart + (row % CHUNK) * width, width);
    return code ? smallest + code - 1 : NaN;
  }
  return { length, at };
}

function leadingFloats(bytes, count) {
  const copy = Uint8Array.from({ length: FLOAT_BYTES * count }, (_, place) => bytes.charCodeAt(place));
  return new Float64Array(copy.buffer);
}

/** A little-endian number. It is built by arithmetic, as shifts stop at 32 bits. */
function readBits(bytes, firstBit, width) {
  const end = firstBit + width;
  let number = 0;
  let weight = 1;
  for (let bit = firstBit; bit < end; ) {
    const inByte = bit & 7;
    const taken = Math.min(8 - inByte, end - bit);
    const piece = (bytes.charCodeAt(bit >>> 3) >> inByte) & ((1 << taken) - 1);
    number += piece * weight;
    weight *= 1 << taken;
    bit += taken;
  }
  return number;
}
