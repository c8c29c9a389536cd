"""Reading an export in full, and its tables as plain values."""

import numpy as np

from mstxan.model.intervals import covered
from mstxan.model.table import MISSING
from mstxan.read import formats

TEXT_COLUMNS = ("name", "operator", "framework_operator", "operation", "group")
TIME_COLUMNS = ("start", "end", "called", "launched")


def read(path, operators=True, kernels=True):
    match = formats.by_name(path.name) or formats.by_contents(path)
    return match.format.reader.read([path], operators, kernels)


def listed(recording, table, *columns, epoch=0):
    """The columns' values by start: texts for codes, times after the epoch, and None for MISSING."""

    def plain(column, value):
        if value == MISSING:
            return None
        if column in TEXT_COLUMNS:
            return recording.strings.texts[value]
        return value - epoch if column in TIME_COLUMNS else value

    table = table.take(np.argsort(table.start, kind="stable"))
    values = [[plain(column, value) for value in getattr(table, column).tolist()] for column in columns]
    return values[0] if len(columns) == 1 else list(zip(*values, strict=True))


def events(recording, kind):
    return recording.events.take(recording.events.kind == kind)


def compute(recording):
    return recording.kernels.take(recording.kernels.is_copy == 0)


def union_us(*tables):
    starts, ends = (np.concatenate([getattr(table, end) for table in tables]) for end in ("start", "end"))
    return covered(starts, ends, np.array([0]), np.array([2**62]))[0] / 1000
