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
"""With the quotes and `=` by which people keep Excel from rounding, as in `="123"`."""
_INVISIBLE = "\ufeff\u200b"
_MINUS_SIGN = "\u2212"
_NUMBER_CHARACTERS = "0123456789-.,e+"
_PLAIN = r"^-?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[-+]?\d{1,2})?$"
_SPACERS = "[ '_\u00a0\u2009\u2019\u202f]"
"""What stands between thousands, other than a comma or a full stop."""
_OTHER_MARK = {".": ",", ",": "."}
_INT64_DIGITS = 19
_INT64_MAX = Decimal(np.iinfo(np.int64).max)
_DECIMAL128_DIGITS = 38


def tidied(cells: pa.Array, column: str) -> pa.Array:
    """The cells without padding, the column's own unit and spaces between thousands; null where blank."""
    if not _all(pc.string_is_ascii(cells)):
        cells = pc.utf8_trim(cells, _PADDING + _INVISIBLE)
        cells = pc.utf8_normalize(cells, "NFKC")
        cells = pc.replace_substring(cells, _MINUS_SIGN, "-")
    cells = pc.ascii_lower(pc.ascii_trim(cells, _PADDING))
    is_blank = pc.is_in(cells, pa.array(_BLANKS))
    cells = pc.if_else(is_blank, None, pc.ascii_ltrim(cells, "+"))

    # Regular expressions are slow, and most columns have nothing left for them to remove.
    leftovers = pc.ascii_ltrim(cells, _NUMBER_CHARACTERS)
    if not pc.max(pc.binary_length(leftovers)).as_py():
        return cells

    if unit := re.search(r"\(([a-z]+)\)$", column.lower()):
        unit_pattern = unit[1].replace("u", "[uμ]")
        cells = pc.replace_substring_regex(cells, f" ?{unit_pattern}$", "")
    has_spacers = pc.match_substring_regex(cells, rf"^-?\d{{1,3}}({_SPACERS}\d{{3}})+([.,]\d*)?$")
    without_spacers = pc.replace_substring_regex(cells, _SPACERS, "")
    return pc.if_else(has_spacers, without_spacers, cells)


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The decimal mark that most cells prove, if any does. `1,234` proves nothing; `1,23` and `0,234` do."""
    votes = {".": 0, ",": 0}
    for cells in columns:
        for mark in votes:
            proves_mark = pc.match_substring_regex(cells, _proof_of_decimal_mark(mark))
            votes[mark] += pc.sum(proves_mark).as_py() or 0
    if votes["."] == votes[","]:
        return None
    return "." if votes["."] > votes[","] else ","


def _proof_of_decimal_mark(mark: str) -> str:
    """A pattern for the numbers that make sense only with this decimal mark. The examples are for `,`."""
    other = _OTHER_MARK[mark]
    proofs = (
        rf"(\d{{4,}}|0|)[{mark}]\d+",  # 1234,567 and 0,567 and ,567
        rf"\d+[{mark}](\d{{1,2}}|\d{{4,}}|\d+e[-+]?\d+)",  # 1,23 and 1,2345 and 1,234e5
        rf"\d{{1,3}}([{other}]\d{{3}})+[{mark}]\d+",  # 1.234,567
        rf"\d{{1,3}}([{other}]\d{{3}}){{2,}}",  # 1.234.567
    )
    return f"^-?({'|'.join(proofs)})$"


def first_in_doubt(cells: pa.Array, marks: str) -> int | None:
    """The first cell in which one of `marks` could be either a decimal mark or a thousands separator."""
    in_doubt = pc.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
    rows = np.flatnonzero(as_mask(in_doubt))
    return int(rows[0]) if len(rows) else None


def plain(cells: pa.Array, mark: str) -> tuple[pa.Array, Mask]:
    """The cells as a program writes numbers, and which of them are no numbers. Those become null."""
    if mark == "." and _all(pc.match_substring_regex(cells, _PLAIN)):
        return cells, np.zeros(len(cells), bool)
    separator = _OTHER_MARK[mark]
    has_thousands = pc.match_substring_regex(
        cells, rf"^-?[1-9]\d{{0,2}}([{separator}]\d{{3}})+([{mark}]\d*)?$"
    )
    cells = pc.if_else(has_thousands, pc.replace_substring(cells, separator, ""), cells)
    cells = pc.replace_substring(cells, ",", ".")
    is_number = pc.match_substring_regex(cells, _PLAIN)
    return pc.if_else(is_number, cells, None), as_mask(pc.invert(is_number))


def scaled(cells: pa.Array, places: int, missing: int) -> Ints:
    """Plain numbers times 10**places, exactly. Nulls, and numbers too large for int64, give `missing`."""
    # Arrow converts the numbers that have no exponent and need no rounding, which are nearly all.
    whole_digits = _INT64_DIGITS - places
    is_simple = pc.match_substring_regex(cells, rf"^-?\d{{1,{whole_digits}}}(\.\d{{0,{places}}}0{{0,9}})?$")
    decimals = pc.if_else(is_simple, cells, None).cast(pa.decimal128(_DECIMAL128_DIGITS, places))
    # A decimal is stored as an integer, so viewing it with no places multiplies it.
    integers = decimals.view(pa.decimal128(_DECIMAL128_DIGITS, 0))
    fits = pc.less_equal(pc.abs(integers), pa.scalar(_INT64_MAX, integers.type))
    integers = pc.if_else(fits, integers, None).cast(pa.int64())
    values: Ints = integers.fill_null(missing).to_numpy(zero_copy_only=False, writable=True)

    other_rows = np.flatnonzero(as_mask(pc.invert(is_simple)))
    rounded = (round(Decimal(text).scaleb(places)) for text in cells.take(other_rows).to_pylist())
    values[other_rows] = [value if abs(value) <= _INT64_MAX else missing for value in rounded]
    return values


def _all(flags: pa.Array) -> bool:
    """Nulls do not count."""
    return bool(pc.all(flags, min_count=0).as_py())


def as_mask(flags: pa.Array) -> Mask:
    """Null counts as false."""
    mask: Mask = flags.fill_null(False).to_numpy(zero_copy_only=False)
    return mask
