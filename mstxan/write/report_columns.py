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
    offsets = np.zeros(len(chunks))
    parts: list[bytes] = []
    for width in np.unique(widths[widths > 0]).tolist():
        alike = np.flatnonzero(widths == width)
        codes = np.fmax(chunks[alike] - smallest[alike, None] + 1, 0).astype("<u8")
        bits = np.unpackbits(codes.view(np.uint8).reshape(-1, 8), axis=1, count=width, bitorder="little")
        offsets[alike] = sum(map(len, parts)) + np.arange(len(alike)) * (width * CHUNK // 8)
        parts.append(np.packbits(bits, bitorder="little").tobytes())
    header = np.append(length, np.column_stack([smallest, widths, offsets]))
    return header.astype("<f8").tobytes() + b"".join(parts)


def packed_size(values: ArrayLike) -> int:
    """The length of `pack(values)`, for a fraction of the work."""
    widths = _chunked(values)[2]
    return 8 + 24 * len(widths) + int(widths.sum()) * CHUNK // 8


def _chunked(values: ArrayLike) -> tuple[Floats, Floats, Ints, int]:
    column = np.asarray(values)
    chunks = np.full((-(-len(column) // CHUNK), CHUNK), np.nan)
    chunks.reshape(-1)[: len(column)] = column
    # By way of microseconds, so that half a nanosecond rounds as it does in the CSVs.
    chunks /= 1000
    chunks *= 1000
    np.rint(chunks, out=chunks)
    chunks[(chunks > _LARGEST) | (chunks < -_LARGEST)] = np.nan
    smallest = np.fmin.reduce(chunks, axis=1)
    widths = np.frexp(np.nan_to_num(np.fmax.reduce(chunks, axis=1) - smallest + 1))[1]
    return chunks, smallest, widths.astype(np.int64), len(column)
