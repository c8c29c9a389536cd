"""The shell of every HTML output: one offline file with its styles, scripts, sentences and data."""

from __future__ import annotations

import base64
import dataclasses
import importlib.util
import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2
import numpy as np

from mstxan import __version__
from mstxan.text import TEMPLATES, Message, catalog
from mstxan.write.page_scripts import bundle

# Stands for plotly.js in the template, which spares decoding and encoding 5 MB.
_PLOTLY = "\0plotly"


def write_page(
    path: Path,
    page: str,
    data: object,
    lang: str,
    *,
    simulated: bool = False,
    topics: Sequence[str] = (),
    blocks: Mapping[str, bytes] | None = None,
) -> None:
    """Write the page made of `templates/<page>/main.js`, the CSS beside it and the text topic `page`.

    `data` may hold messages, dataclasses, arrays and NaN. `blocks` are bulk bytes, which come last in the
    file so that the first view need not wait for them.
    """
    styles = [file for folder in ("page", page) for file in sorted((TEMPLATES / folder).iterdir(), key=str)]
    parts = _template().generate(
        lang=lang,
        title=Message(f"{page}.title").render(lang),
        loading=Message("page.loading").render(lang),
        no_script=Message("page.no_script").render(lang),
        styles=[file.read_text("utf-8") for file in styles if file.name.endswith(".css")],
        shell=page_json(
            {
                "page": page,
                "version": __version__,
                "simulated": simulated,
                "text": {topic: catalog(topic) for topic in ("page", page, *topics)},
            }
        ),
        data=page_json(data),
        plotly=_PLOTLY,
        script=bundle(f"{page}/main.js"),
        blocks=((name, base64.b64encode(block).decode()) for name, block in (blocks or {}).items()),
    )
    with path.open("wb") as out:
        for part in parts:
            # A file name that is not valid UTF-8 reaches us with surrogates.
            out.write(plotly_script().read_bytes() if part == _PLOTLY else part.encode(errors="replace"))


def page_json(data: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(_plain(data), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def plotly_script() -> Path:
    """Found without importing plotly, which is slow."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'", name="plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


@cache
def _template() -> jinja2.Template:
    # Nearly all that goes in is script, style or JSON, so the template escapes its few texts itself.
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string((TEMPLATES / "page" / "page.html.j2").read_text("utf-8"))


def _plain(value: object) -> object:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Message):
        return value.translations()
    if isinstance(value, (np.ndarray, np.generic)):
        return _plain(value.tolist())
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    raise TypeError(f"A page cannot hold a {type(value).__name__}")
