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


def anchors(page):
    """Those of its headings, as GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_somewhere():
    dead = []
    for page in [*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name} links to {link}")
    assert not dead
