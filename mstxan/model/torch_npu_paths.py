"""Which paths torch_npu will record into or parse."""

from __future__ import annotations

import re
from pathlib import Path

# Up to release 26.0.0, any other character is refused with no more than a log line.
_ACCEPTED = re.compile(r"[\s./_~0-9a-zA-Z\u4e00-\u9fa5-]+")


def torch_npu_accepts(path: Path) -> bool:
    """It follows symbolic links first, so a link with a plain name does not help."""
    return _ACCEPTED.fullmatch(str(path.resolve())) is not None
