"""A table that is read through its pages gives what SQLite gives."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan.errors import MstxanError
from mstxan.read.database import pages, sqlite_file
from mstxan.read.database.scan import RowFilter
from mstxan.read.database.sqlite_file import Database, among, between, open_database
from tests.captures import analyzed, simple

ROWS = 600
COLUMNS = ["id", "a", "time", "b"]
EVERY_WIDTH = [
    None,
    0,
    1,
    *(sign * 2**bits + step for bits in range(7, 63, 8) for sign in (1, -1) for step in (-1, 0)),
]
TIME = 1_736_410_576_413_778_170


@pytest.fixture(scope="module", autouse=True)
def small_tables_are_scanned():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite_file, "SMALLEST_SCANNED_BYTES", 0)
        patch.setattr(sqlite_file, "FEWEST_SCANNED_ROWS", 0)
        patch.setattr(pages, "_BATCH_BYTES", 4096)
        yield


@pytest.fixture
def asked_of_sqlite(monkeypatch):
    tables = []
    select = Database._selected
    monkeypatch.setattr(
        Database, "_selected", lambda self, *query: tables.append(query[0]) or select(self, *query)
    )
    return tables


def write(path, before="", after="", key="INTEGER PRIMARY KEY", ending=""):
    rows = [
        (3 ** (n % 30) + 1000 * n, EVERY_WIDTH[n % len(EVERY_WIDTH)], str(TIME + n), n % 3)
        for n in range(ROWS)
    ]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA synchronous = OFF; PRAGMA page_size = 512; {before}")
        database.execute(f"CREATE TABLE T (id {key}, a, note TEXT, time TEXT, b INTEGER) {ending}")
        database.executemany("INSERT OR IGNORE INTO T (id, a, time, b) VALUES (?, ?, ?, ?)", rows)
        database.executescript(after)
    return path


def read(path, columns=COLUMNS, where=None):
    with open_database(path) as database:
        return [column.tolist() for column in database.integers("T", columns, where)]


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
@pytest.mark.parametrize("key", ["INTEGER PRIMARY KEY", "INT PRIMARY KEY", ""])
def test_usual_rows_need_no_sqlite(tmp_path, asked_of_sqlite, page_size, key):
    path = write(tmp_path / "t.db", f"PRAGMA page_size = {page_size}", "DELETE FROM T WHERE id % 7 = 0", key)
    whole = read(path, [*COLUMNS, "absent"])
    filtered = read(path, where=RowFilter(("b",), lambda b: b != 1))
    assert not asked_of_sqlite
    assert whole == read(path, [*COLUMNS, "absent"], "1")
    assert filtered == read(path, where="b != 1")


@pytest.mark.parametrize("where", [among("b", [0, 2]), among("b", []), between("a", 0, 2**31)])
@pytest.mark.parametrize("after", ["", "UPDATE T SET a = 0.5", f"UPDATE T SET a = 0.5 WHERE id > {3**28}"])
def test_a_filter_keeps_the_rows_that_its_sql_does(tmp_path, where, after):
    path = write(tmp_path / "t.db", after=after)
    assert read(path, where=where) == read(path, where=where.sql)


@pytest.mark.parametrize(
    "change",
    [
        "a = 2.75",
        "a = x'3132'",
        "a = '12 ms'",
        "time = NULL",
        "time = '17'",
        "time = '173641057641377.817'",
        "time = '9999999999999999999'",
        "note = printf('%70d', 1)",
        "note = printf('%9000d', 1)",
        "id = 1 << 62",
    ],
)
def test_sqlite_goes_on_from_an_unusual_row(tmp_path, change):
    path = write(tmp_path / "t.db", after=f"UPDATE T SET {change} WHERE time = '{TIME + 400}'")
    assert read(path) == read(path, where="1")
    assert read(path, where=RowFilter(("b",), lambda b: b != 0)) == read(path, where="b != 0")


@pytest.mark.parametrize(
    "form",
    [
        {"before": "PRAGMA encoding = 'UTF-16'"},
        {"ending": "WITHOUT ROWID"},
        {"key": "INTEGER PRIMARY KEY DESC"},
        {"key": "INTEGER, twice AS (2 * id)"},
        {"after": "ALTER TABLE T DROP COLUMN b; ALTER TABLE T ADD COLUMN b DEFAULT 7"},
        {"after": "DELETE FROM T"},
    ],
    ids=str,
)
def test_other_forms_of_table(tmp_path, form):
    path = write(tmp_path / "t.db", **form)
    assert read(path) == read(path, where="1")


@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
@pytest.mark.parametrize("name", ["ascend_pytorch_profiler_0.db", "renamed.db"])
def test_a_database_in_utf_16_reads_as_in_utf_8(tmp_path, encoding, name):
    original = simple(host="节点0").write(tmp_path / "utf-8", name)
    (tmp_path / "utf-16").mkdir()
    with (
        closing(sqlite3.connect(original)) as source,
        closing(sqlite3.connect(tmp_path / "utf-16" / name)) as copy,
    ):
        copy.executescript(f"PRAGMA encoding = '{encoding}';" + "".join(source.iterdump()))
    expected, found = (
        analyzed(tmp_path / f"{folder}-out", tmp_path / folder) for folder in ("utf-8", "utf-16")
    )
    assert found.marks.equals(expected.marks)
    assert set(found.marks["Host"]) == {"节点0"}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return write(tmp_path_factory.mktemp("pages") / "sound.db")


@given(data=st.data())
def test_damage_is_left_to_sqlite_or_read_as_it_would(sound, asked_of_sqlite, data):
    content = bytearray(sound.read_bytes())
    page = data.draw(st.integers(1, len(content) // 512 - 1))
    at = 512 * page + data.draw(st.integers(0, 16) | st.integers(0, 504))
    content[at : at + 4] = data.draw(st.binary(min_size=4, max_size=4))
    path = sound.with_name("damaged.db")
    path.write_bytes(content)

    def outcome(where):
        try:
            return read(path, where=where)
        except MstxanError as error:
            return error.message.key

    asked_of_sqlite.clear()
    scanned = outcome(None)
    # SQLite does not always read the same damage alike, so it is not compared with itself.
    if not asked_of_sqlite and scanned != "read.database_damaged":
        assert scanned == outcome("1")


def test_a_real_capture_gives_the_same_files(shared, tmp_path, monkeypatch, asked_of_sqlite):
    capture = shared / "samples/ddp-db"
    scanned = analyzed(tmp_path / "scanned", capture)
    assert not {"PYTORCH_API", "TASK", "CANN_API", "MEMORY_RECORD"} & set(asked_of_sqlite)
    monkeypatch.setattr(sqlite_file, "SMALLEST_SCANNED_BYTES", 1 << 40)
    selected = analyzed(tmp_path / "selected", capture)
    assert scanned.summary == selected.summary
    for table in selected.folder.glob("*.csv"):
        assert (scanned.folder / table.name).read_bytes() == table.read_bytes()
