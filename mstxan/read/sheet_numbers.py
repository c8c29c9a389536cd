"""Numbers as spreadsheets spell them: decimal commas, thousands separators, exponents and padding."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mstxan.model.table import Ints, Mask

_BLANKS = ["", "-", "--", "n/a", "#n/a", "na", "nan", "null", "none", "<na>", "\\n", "\u2013", "\u2014"]
_PADDING = " \t\r\n\0\x1a'\"="
_PLAIN = r"^-?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[-+]?\d{1,2})?$"
_SPACERS = "[ '_\u00a0\u2009\u2019\u202f]"
_OTHER_MARK = {".": ",", ",": "."}


def tidied(cells: pa.Array, column: str) -> pa.Array:
    """The cells without padding, the column's own unit and spaces between thousands; null where blank."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.utf8_normalize(pc.utf8_trim(cells, _PADDING + "\ufeff\u200b"), "NFKC")
        cells = pc.replace_substring(cells, "\u2212", "-")
    cells = pc.ascii_lower(pc.ascii_trim(cells, _PADDING))
    cells = pc.if_else(pc.is_in(cells, pa.array(_BLANKS)), None, pc.ascii_ltrim(cells, "+"))
    if not pc.max(pc.binary_length(pc.ascii_ltrim(cells, "0123456789-.,e+"))).as_py():
        return cells
    if unit := re.search(r"\(([a-z]+)\)$", column.lower()):
        cells = pc.replace_substring_regex(cells, f" ?{unit[1].replace('u', '[uμ]')}$", "")
    grouped = pc.match_substring_regex(cells, rf"^-?\d{{1,3}}({_SPACERS}\d{{3}})+([.,]\d*)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(cells, _SPACERS, ""), cells)


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The decimal mark that most cells prove, if any does. `1,234` proves nothing; `1,23` and `0,234` do."""
    votes = dict.fromkeys(_OTHER_MARK, 0)
    for cells in columns:
        for mark, other in _OTHER_MARK.items():
            proofs = (
                rf"(\d{{4,}}|0|)[{mark}]\d+",
                rf"\d+[{mark}](\d{{1,2}}|\d{{4,}}|\d+e[-+]?\d+)",
                rf"\d{{1,3}}([{other}]\d{{3}})+[{mark}]\d+",
                rf"\d{{1,3}}([{other}]\d{{3}}){{2,}}",
            )
            votes[mark] += pc.sum(pc.match_substring_regex(cells, f"^-?({'|'.join(proofs)})$")).as_py() or 0
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def first_in_doubt(cells: pa.Array, marks: str) -> int | None:
    """The first cell in which one of `marks` could be either a decimal mark or a thousands separator."""
    rows = np.flatnonzero(as_mask(pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")))
    return int(rows[0]) if len(rows) else None


def plain(cells: pa.Array, mark: str) -> tuple[pa.Array, Mask]:
    """The cells as a program writes numbers, and which of them are no numbers. Those become null."""
    if mark == "." and pc.all(pc.match_substring_regex(cells, _PLAIN), min_count=0).as_py():
        return cells, np.zeros(len(cells), bool)
    other = _OTHER_MARK[mark]
    grouped = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?$")
    cells = pc.replace_substring(pc.if_else(grouped, pc.replace_substring(cells, other, ""), cells), ",", ".")
    readable = pc.match_substring_regex(cells, _PLAIN)
    return pc.if_else(readable, cells, None), as_mask(pc.invert(readable))


def scaled(cells: pa.Array, places: int, missing: int) -> Ints:
    """Plain numbers times 10**places, exactly. Nulls, and numbers too large for int64, give `missing`."""
    short = pc.match_substring_regex(cells, rf"^-?\d{{1,{19 - places}}}(\.\d{{0,{places}}}0{{0,9}})?$")
    whole = pc.if_else(short, cells, None).cast(pa.decimal128(38, places)).view(pa.decimal128(38, 0))
    limit = pa.scalar(Decimal(np.iinfo(np.int64).max), whole.type)
    whole = pc.if_else(pc.less_equal(pc.abs(whole), limit), whole, None)
    values: Ints = whole.cast(pa.int64()).fill_null(missing).to_numpy(zero_copy_only=False, writable=True)
    rare = np.flatnonzero(as_mask(pc.invert(short)))
    exact = (round(Decimal(text).scaleb(places)) for text in cells.take(rare).to_pylist())
    values[rare] = [value if abs(value) <= limit.as_py() else missing for value in exact]
    return values


def as_mask(flags: pa.Array) -> Mask:
    """Null counts as false."""
    mask: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
