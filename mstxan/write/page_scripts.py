"""Joins the JavaScript modules under `templates/` into one script, as a page on disk cannot import files.

Only two forms are understood: `import { a, b } from "./file.js";` and `export` before a declaration.
"""

from __future__ import annotations

import posixpath
import re

from mstxan.text import TEMPLATES

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)


def bundle(entry: str) -> str:
    """The module `entry` after all that it imports, each in a scope of its own."""
    scripts: dict[str, str] = {}

    def add(name: str) -> None:
        def link(statement: re.Match[str]) -> str:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), statement[2]))
            if target not in scripts:
                add(target)
            return f'const {statement[1]} = modules["{target}"];'

        source = _IMPORT.sub(link, (TEMPLATES / name).read_text("utf-8"))
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", source)
        scripts[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'

    add(entry)
    return '"use strict";\nconst modules = {};\n' + "".join(scripts.values())
