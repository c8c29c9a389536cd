import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mstxan.write import markdown
from mstxan.write.tracks import lanes

PARSER = MarkdownIt().enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()|~$<>&#-+=!.:a1 中", "1. ", "<b>", "&amp;", "http://x", "__", "```"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1).map("".join).filter(str.strip)


def shown(source):
    """The blocks that a Markdown parser sees, and the text of each, which must hold no markup."""
    tokens = PARSER.parse(source)
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert all(child.type == "text" for children in inlines for child in children)
    return tokens[0].type, ["".join(child.content for child in children) for children in inlines]


@settings(max_examples=300)
@given(TEXTS)
def test_text_stays_text(text):
    assert shown(markdown.escape(text)) == ("paragraph_open", [text.strip()])
    assert shown(markdown.bullets([text])) == ("bullet_list_open", [text.strip()])
    assert shown(markdown.table(["a", "b"], [[text, 1]])) == ("table_open", ["a", "b", text.strip(), "1"])
    assert [token.content for token in PARSER.parse(markdown.code_block(text))] == [text + "\n"]


def test_line_breaks_and_mentions_do_nothing():
    assert markdown.escape("a\n# b\x1b@all") == "a \\# b @\u2060all"


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 12), st.integers(0, 8)), max_size=12))
def test_slices_share_a_lane_unless_they_cross(slices):
    track, start, length = np.array(slices, np.int64).reshape(-1, 3).T
    end = start + length
    lane = lanes(track, start, end)
    pairs = itertools.permutations(range(len(slices)), 2)
    crossing = [(a, b) for a, b in pairs if track[a] == track[b] and start[a] < start[b] < end[a] < end[b]]
    assert all(lane[a] != lane[b] for a, b in crossing)
    assert lane.any() == bool(crossing)
