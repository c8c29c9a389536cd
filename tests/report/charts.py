"""Reading a chart's numbers back in nanoseconds."""

import html

_NANOSECONDS = {" s": 1e9, " ms": 1e6, " µs": 1e3, " ns": 1}


def nanoseconds(values, axis):
    return [None if value is None else round(value * _NANOSECONDS[axis["ticksuffix"]]) for value in values]


def lines(chart):
    """For each line's name, its value at each rank or step; None is a gap."""
    points = {}
    for trace in chart["traces"]:
        values = nanoseconds(trace["y"], chart["layout"]["yaxis"])
        points.setdefault(trace["name"], {}).update(zip(trace["x"], values, strict=True))
    return points


def axis_names(axis):
    return [html.unescape(text) for text in axis["ticktext"]]


def heat(chart):
    """A row of values per step."""
    [trace] = chart["traces"]
    return [nanoseconds(row, trace["colorbar"]) for row in trace["z"]]
