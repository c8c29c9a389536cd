import re

import mstxan
from tests.support import ROOT


def test_the_wheel_lists_every_package():
    listed = set(re.findall(r'^    "(mstxan[\w.]*)",$', (ROOT / "pyproject.toml").read_text(), re.MULTILINE))
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "mstxan").rglob("__init__.py")}
    assert listed == found | {"mstxan.templates"}


def test_every_public_name_loads_and_is_documented():
    documented = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")
    for name in mstxan.__all__:
        assert getattr(mstxan, name).__doc__
        assert f"`mstxan.{name}`" in documented


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
