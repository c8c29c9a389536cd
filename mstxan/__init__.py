"""Find who is slow, why, and what it costs, in MSTX profiles from Ascend NPU clusters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mstxan.api.analysis import analyze
    from mstxan.api.comparison import Comparison, compare
    from mstxan.api.results import Analysis
    from mstxan.api.trend import Trend, trend
    from mstxan.errors import MstxanError
    from mstxan.record.marker import span
    from mstxan.record.profiler import profile

__version__ = "0.2.0"
__all__ = ["Analysis", "Comparison", "MstxanError", "Trend", "analyze", "compare", "profile", "span", "trend"]

# Loaded on first use, so that a training job which only marks spans never imports pandas.
_HOMES = {
    "Analysis": "api.results",
    "analyze": "api.analysis",
    "Comparison": "api.comparison",
    "compare": "api.comparison",
    "Trend": "api.trend",
    "trend": "api.trend",
    "MstxanError": "errors",
    "profile": "record.profiler",
    "span": "record.marker",
}


def __getattr__(name: str) -> Any:
    if name in ("packing", "trainer"):
        return import_module(f"mstxan.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mstxan' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"mstxan.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
