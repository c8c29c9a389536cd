"""A pytest plugin (`-p tests.sample`) that thins the suite, for CI's runs on other library versions.

It keeps one case of each test function, a few examples of each property, and nothing that opens a browser.
"""

from collections import defaultdict

from hypothesis import settings


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="keep every Nth test function of each file")


def pytest_configure():
    settings.register_profile("sample", settings.get_profile("quick"), max_examples=5)
    settings.load_profile("sample")


def pytest_collection_modifyitems(config, items):
    first_cases = defaultdict(dict)
    for item in items:
        if "chromium" not in item.fixturenames:
            first_cases[item.path].setdefault(item.originalname, item)

    every = config.getoption("every")
    kept = [item for cases in first_cases.values() for item in list(cases.values())[::every]]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept
