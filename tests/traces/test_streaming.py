import gzip
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.model.events import Kind
from mstxan.read.timeline import ascend_trace, json_stream
from tests.traces.timeline import HOST, QUEUE, device_times, job, operator, piece, problems, read, rows, save

AWKWARD = [
    'a},{"ph":"X"}',
    "x},{",
    "\\",
    'q\\"',
    "]",
    '"Task Type":',
    "MsTx",
    "mstx_mark_op",
    "GC",
    "前向 😀",
]
TEXT = json.dumps(job(("前向", "loss")), ensure_ascii=False)
EVENTS = json.loads(TEXT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("streaming")


@pytest.fixture(scope="module")
def clean(folder):
    return rows(read(folder, TEXT))


SAVED = {
    "pretty with CRLF": json.dumps(EVENTS, indent="\t").replace("\n", "\r\n"),
    "compact, sorted": json.dumps(EVENTS, separators=(",", ":"), sort_keys=True),
    "spaced": "\n " + json.dumps(EVENTS, separators=(" , ", " : ")) + "\n\n",
    "wrapped": json.dumps({"a": [{"b": 1}], "traceEvents": EVENTS, "z": [{"id": 1}, {"id": 2}]}),
    "times as numbers": TEXT.replace('"ts": "', '"ts": ').replace('", "dur"', ', "dur"').replace('3"}', "3}"),
    "ids as text": TEXT.replace('"tid": 4300', '"tid": "4300"'),
    "NaN in args": TEXT.replace('"args": {"', '"args": {"rate": NaN, "more": [{"name": 1}, {"pid": 2}], "'),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 without BOM": TEXT.encode("utf-16-be"),
    "gzip": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("skim", [False, True])
def test_every_way_of_saving_reads_alike(folder, clean, form, skim):
    recording = read(folder, SAVED[form], block=300, skim=skim)
    assert (rows(recording), problems(recording)) == (clean, [])


@given(
    names=st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1), min_size=1, max_size=5),
    block=st.integers(16, 3000),
    indent=st.sampled_from([None, 1]),
    seed=st.integers(),
    plain=st.booleans(),
)
def test_neither_block_size_nor_order_nor_names_change_the_result(folder, names, block, indent, seed, plain):
    events = job(names, plain)
    expected = read(folder, events)
    assert [name for name, _ in device_times(expected)] == names
    shuffle = random.Random(seed).sample
    mixed = [dict(shuffle(list(event.items()), len(event))) for event in shuffle(events, len(events))]
    text = json.dumps(mixed, indent=indent, ensure_ascii=bool(seed % 2))
    for skim in (False, True):
        recording = read(folder, text, block=block, skim=skim)
        assert (rows(recording), problems(recording)) == (rows(expected), [])


@pytest.mark.parametrize("wrap", ["{}", '{{"traceEvents": {}, "n": 12}}'])
def test_any_cut_keeps_the_whole_events_before_it(folder, wrap):
    events = job(["前向"])[-5:]
    data = wrap.format(json.dumps(events, ensure_ascii=False)).encode()
    texts = [json.dumps(event, ensure_ascii=False).encode() for event in events]
    expected = [rows(read(folder, events[:count])) for count in range(len(events) + 1)]
    for size in range(data.index(b"[") + 1, len(data)):
        recording = read(folder, data[:size], block=200)
        assert rows(recording) == expected[sum(text in data[:size] for text in texts)]
        assert [name for name in problems(recording) if name != "no_marker_flows"] == ["cut"]


@given(data=st.data(), zipped=st.booleans(), operators=st.booleans())
def test_no_damage_causes_a_traceback_or_depends_on_the_block_size(folder, data, zipped, operators):
    whole = gzip.compress(TEXT.encode(), mtime=0) if zipped else TEXT.encode()
    start = data.draw(st.integers(0, len(whole)))
    damaged = (
        whole[:start] + data.draw(st.binary(max_size=4)) + whole[start + data.draw(st.integers(0, 9000)) :]
    )

    def outcome(block):
        try:
            recording = read(folder, damaged, operators, block)
        except MstxanError as error:
            return str(error)
        return rows(recording), sorted(map(str, recording.problems))

    assert outcome(20_000) == outcome(20_000 if zipped else 150)


@pytest.mark.parametrize(
    ("ending", "problem"), [("", "cut"), (",", "cut"), (",]", "ends_in_comma"), ("]x", "damaged_events")]
)
def test_a_bad_ending_costs_no_event(folder, clean, ending, problem):
    recording = read(folder, TEXT[:-1] + ending)
    assert (rows(recording), problems(recording)) == (clean, [problem])


@pytest.mark.parametrize(
    "item",
    [
        "7",
        "null",
        '"text"',
        "[1]",
        "{}",
        '{"ph": "X", "name": 5}',
        '{"ph": "X", "args": []}',
        '{"ph": "X", "na',
        "\0" * 999,
    ],
)
@pytest.mark.parametrize("place", [0, 7, len(EVENTS)])
def test_a_bad_item_costs_only_itself(folder, clean, item, place):
    items = [json.dumps(event) for event in EVENTS]
    items.insert(place, item)
    recording = read(folder, f"[{','.join(items)}]")
    assert (rows(recording), problems(recording)) == (clean, ["damaged_events"])


@pytest.mark.parametrize(
    "fields",
    [
        {"ts": "N/A"},
        {"ts": None},
        {"ts": "1e99"},
        {"ts": "9" * 16 + ".000"},
        {"dur": float("nan")},
        {"dur": -1},
        {"dur": [1]},
        {"name": None},
    ],
)
def test_a_marker_with_a_senseless_field_is_skipped_and_reported(folder, clean, fields):
    recording = read(folder, [piece("bad", HOST, QUEUE, 1, 2, event_type="start/end") | fields, *EVENTS])
    assert (rows(recording), problems(recording)) == (clean, ["invalid_events"])


def test_a_hole_of_zeros_is_reported_even_when_skimming(folder, clean):
    filler = json.dumps([event for n in range(100, 130) for event in operator(n, n * 1000)])
    recording = read(
        folder, f"{filler[:9000]}{chr(0) * 5000}{filler[14000:-1]},{TEXT[1:]}", block=999, skim=True
    )
    assert (rows(recording), problems(recording)) == (clean, ["damaged_events"])


@pytest.mark.parametrize(
    ("raw", "shown"),
    [("前向".encode("gbk"), "前向"), ("前向".encode()[:-1], "前\ufffd"), (rb"a\ud800", "a?")],
)
def test_a_name_that_is_not_utf8_keeps_its_times(folder, raw, shown):
    recording = read(folder, TEXT.encode().replace("前向".encode(), raw))
    assert device_times(recording)[0] == (shown, [(11_000, 18_007)])
    assert problems(recording) == ["not_utf8"]


def test_a_cut_gzip_keeps_its_start(folder):
    data = gzip.compress(json.dumps(job([f"m{n}" for n in range(80)])).encode())
    recording = read(folder, data[: len(data) // 2])
    assert 20 < len(rows(recording, Kind.RANGE)) < 60
    assert problems(recording)[:2] == ["cut_gzip", "cut"]


def test_slices_read_as_one_file_and_a_bad_one_costs_only_itself(folder, clean):
    parts = [EVENTS[:15], "", gzip.compress(json.dumps(EVENTS[15:]).encode())]
    recording = ascend_trace.read([save(folder, part, f"{n}.json") for n, part in enumerate(parts)], False)
    assert (rows(recording), problems(recording)) == (clean, ["empty"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("<html>", "not a timeline"),
        ('{"a": 1}', "not a timeline"),
        ('[{"instruction": "x"}]', "not a timeline"),
        ('[{"ph": "X", "args": {"a": ' + "[" * 200_000, "more than 500 levels"),
        ('[{"ph": "X", "name": "' + "x" * (3 << 20), "more than 1 MiB"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_refused_with_its_cause(folder, monkeypatch, content, words):
    monkeypatch.setattr(json_stream, "LARGEST_EVENT_BYTES", 1 << 20)
    with pytest.raises(MstxanError, match=words):
        read(folder, content)


def test_events_within_the_limits_are_read(folder, clean):
    deep = "[" * 497 + "]" * 497
    text = TEXT.replace('"args": {}', f'"args": {{"deep": {deep}, "long": "{"x" * (3 << 20)}"}}', 1)
    recording = read(folder, text, skim=True)
    assert (rows(recording), problems(recording)) == (clean, [])


def test_memory_does_not_grow_with_ordinary_operators(folder, monkeypatch):
    monkeypatch.setattr(json_stream, "FULLY_CHECKED_BYTES", 0)
    filler = json.dumps([event for n in range(100, 1100) for event in operator(n, n * 1000, plain=True)])[
        1:-1
    ]
    path = save(folder, "[" + f"{filler}," * 40 + json.dumps(job(plain=True))[1:])
    tracemalloc.start()
    recording = ascend_trace.read([path], False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows(recording) == rows(read(folder, job(plain=True)))
    assert peak < 24 << 20 < len(filler) * 40
