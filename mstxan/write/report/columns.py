"""Columns of whole numbers, compressed so that the page can read any one value without unpacking the rest.

Each chunk stores its values in as few bits as their distance from the chunk's smallest needs; 0 is a blank.
A column is float64s (its length, then each chunk's smallest value, width and byte offset) and then the bits.
`templates/report/columns.js` reads it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from mstxan.model.table import Floats, Ints

CHUNK = 512
_LARGEST = 2.0**61


def pack(values: ArrayLike) -> bytes:
    chunks, smallest, widths, length = _chunked(values)
    header = np.zeros(1 + 3 * len(chunks), "<f8")
    header[0], header[1::3], header[2::3] = length, smallest, widths
    offsets = header[3::3]
    parts: list[bytes] = []
    for width in sorted(set(widths.tolist()) - {0}):
        alike = np.flatnonzero(widths == width)
        codes = np.fmax(chunks[alike] - smallest[alike, None] + 1, 0).astype("<u8")
        bits = np.unpackbits(codes.view(np.uint8).reshape(-1, 8), axis=1, count=width, bitorder="little")
        offsets[alike] = sum(map(len, parts)) + np.arange(len(alike)) * (width * CHUNK // 8)
        parts.append(np.packbits(bits, bitorder="little").tobytes())
    return header.tobytes() + b"".join(parts)


def packed_size(values: ArrayLike) -> int:
    """The length of `pack(values)`, for a fraction of the work."""
    widths = _chunked(values)[2]
    return 8 + 24 * len(widths) + int(widths.sum()) * CHUNK // 8


def _chunked(values: ArrayLike) -> tuple[Floats, Floats, Ints, int]:
    column = np.asarray(values)
    chunks = np.full((-(-len(column) // CHUNK), CHUNK), np.nan)
    chunks.reshape(-1)[: len(column)] = column
    np.rint(chunks, out=chunks)
    chunks[(chunks > _LARGEST) | (chunks < -_LARGEST)] = np.nan
    smallest = np.fmin.reduce(chunks, axis=1)
    widths = np.frexp(np.fmax(np.fmax.reduce(chunks, axis=1) - smallest + 1, 0))[1]
    return chunks, smallest, widths.astype(np.int64), len(column)
