"""A long timeline that several processes parse gives the same bytes as one process does."""

import gzip
import os
import shutil
import sys

import pytest

from mstxan.collect import long_captures
from mstxan.read import text_file
from mstxan.read.timeline.event_columns import EventColumns
from tests.support import mstxan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="helpers are forked")


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Analyses a folder both ways and checks that all files agree. Gives the pieces that helpers parsed."""
    helped = tmp_path / "helped"
    helped.touch()
    extend = EventColumns.extend

    def noting(*arguments, **options):
        with helped.open("a") as file:
            file.write(".")
        extend(*arguments, **options)

    monkeypatch.setattr(EventColumns, "extend", noting)
    monkeypatch.setattr(long_captures, "LONG_EXPORT_BYTES", 0)
    monkeypatch.setattr(text_file, "_BLOCK", 50_000)

    def files(folder, jobs):
        out = tmp_path / "out"
        mstxan("analyze", folder, "-o", out, "--spans", "--jobs", jobs)
        # The ticket quotes the command line.
        return {file.name: file.read_bytes().replace(b"--jobs %d" % jobs, b"") for file in out.iterdir()}

    def compared(folder):
        alone = files(folder, 1)
        assert not helped.read_text()
        together = files(folder, 3)
        assert [name for name in alone | together if alone.get(name) != together.get(name)] == []
        return len(helped.read_text())

    return compared


@pytest.fixture
def gpu_trace(shared, prof):
    """A real trace's first three megabytes, and so one that is cut."""
    with gzip.open(shared / "samples/kineto/nccl_parser_config/nccl_data.json.gz") as sample:
        (prof / "rank0.pt.trace.json").write_bytes(sample.read(3 << 20))
    return prof / "rank0.pt.trace.json"


def test_an_npu_timeline(shared, compare):
    assert compare(shared / "samples/ddp-text/rank0_ascend_pt") > 10


def test_a_gzipped_gpu_trace_with_collectives(shared, compare, prof):
    shutil.copy(shared / "samples/kineto/nccl_parser_config/nccl_data.json.gz", prof)
    assert compare(prof) > 100


def test_damage_is_counted_once(gpu_trace, compare, prof):
    content = bytearray(gpu_trace.read_bytes())
    for at in range(100_000, len(content), 170_000):
        content[at : at + 300] = b"?" * 300
    gpu_trace.write_bytes(content.replace(b'"dur": 3.1', b'"dur": -3.1'))
    assert compare(prof) > 10


def test_the_owner_does_the_work_of_helpers_that_die(gpu_trace, compare, prof, monkeypatch):
    monkeypatch.setattr("mstxan.read.timeline.kineto_events.KinetoSorter.blank", lambda _: os._exit(9))
    assert compare(prof) == 0
