import asyncio
import inspect
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mstxan import span
from tests.support import require_module


@pytest.fixture
def recording(npu):
    """As under an outside tool such as msmonitor."""
    npu.recording = True
    return npu


def run_python(code, folder):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True
    )


def test_ranges_close_on_exceptions(recording):
    with pytest.raises(KeyError), span("outer"), span("inner"):
        raise KeyError
    assert (recording.names(), recording.open) == (["inner", "outer"], {})


def test_a_span_does_not_initialise_the_device(recording, monkeypatch):
    device = sys.modules["torch_npu"].npu
    monkeypatch.setattr(device, "_initialized", False)
    with span("load"), span("decode"):
        pass
    assert recording.ranges == [(None, "decode", False), (None, "load", False)]
    assert not device.is_initialized()


def test_decorated_functions_keep_their_identity_and_may_recurse(recording):
    class Model:
        @span("method")
        def depth(self, n: int = 2):
            """Counts down."""
            return 1 + self.depth(n - 1) if n else 0

        @span("class")
        @classmethod
        def kind(cls):
            return cls

    assert (Model().depth(), Model().kind()) == (2, Model)
    assert recording.names() == ["method"] * 3 + ["class"]
    assert (Model.depth.__name__, Model.depth.__doc__) == ("depth", "Counts down.")
    assert str(inspect.signature(Model.depth)) == "(self, n: int = 2)"


def test_one_object_shared_by_threads_closes_each_ones_own_range(recording):
    shared, entered, leave = span("shared"), threading.Event(), threading.Event()

    def other():
        with shared:
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other)
    with shared, shared:
        thread.start()
        entered.wait()
    still_open = list(recording.open)
    leave.set()
    thread.join()
    assert (still_open, recording.open) == ([3], {})


def test_a_generator_is_timed_while_it_runs_and_not_while_it_waits(recording):
    @span("fetch")
    def batches():
        assert recording.open
        try:
            yield (yield 1)
        except KeyError:
            return "done"

    generator = batches()
    assert (next(generator), generator.send(5), recording.open) == (1, 5, {})
    with pytest.raises(StopIteration, match="done"):
        generator.throw(KeyError())
    assert recording.names() == ["fetch"] * 3


def test_coroutines_and_async_generators_are_covered_across_awaits(recording):
    @span("tokens")
    async def tokens():
        await asyncio.sleep(0)
        yield len(recording.open)

    @span("request")
    async def request():
        return [depth async for depth in tokens()]

    # Once a test has opened a page, Playwright's event loop runs in the main thread.
    with ThreadPoolExecutor() as threads:
        assert threads.submit(asyncio.run, request()).result() == [2]
    assert recording.names() == ["tokens", "tokens", "request"]


@pytest.mark.parametrize("name", ["x" * 128, "前向" * 30, "=sum", "-1", "", "a\nb"])
def test_a_name_that_cann_would_drop_is_fitted_with_one_warning(recording, name):
    with pytest.warns(RuntimeWarning, match="CANN may drop") as caught:  # noqa: PT031
        for _ in range(3):
            with span(name):
                pass
    assert (len(caught), len(recording.ranges)) == (1, 3)


@pytest.mark.filterwarnings("ignore:mstxan")
@given(st.text(max_size=200))
def test_every_name_is_kept_and_long_ones_stay_apart(recording, name):
    recording.ranges.clear()
    for ending in "ab":
        with span(name + ending):
            pass
    assert len(set(recording.names())) == 2


def test_a_failing_marker_ends_no_job_even_when_warnings_are_errors(any_npu, caplog, capsys):
    any_npu.fails_in = "range_start"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert span("forward")(abs)(-1) == 1
    # Newer releases catch the error and print it themselves.
    assert "range_start is broken" in caplog.text + capsys.readouterr().out


def test_a_forgotten_name_is_explained():
    with pytest.raises(TypeError, match="needs a name"):
        span(print)


def test_spans_show_in_the_users_own_pytorch_profiler(torch):
    with torch.profiler.profile() as profiler, span("前向"):
        torch.ones(1)
    assert "前向" in [event.name for event in profiler.events()]


def test_a_span_does_not_break_a_compiled_graph(torch):
    @span("outer")
    def double(x):
        with span("double"):
            return x * 2

    assert torch.compile(double, backend="eager", fullgraph=True)(torch.ones(1)).item() == 2


def test_marking_loads_nothing_heavy(tmp_path):
    (tmp_path / "torch_npu.py").touch()
    code = "import sys, mstxan\nwith mstxan.span('x'): mstxan.profile('x')\nprint(*sys.modules)"
    loaded = set(run_python(code, tmp_path).stdout.split())
    assert not loaded & {"pandas", "plotly", "numpy", "torch", "torch_npu"}


def test_without_cann_pytorch_records_instead(tmp_path):
    require_module("torch")
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so: cannot open shared object file')")
    code = "import mstxan\nwith mstxan.profile('out', skip_first=0, active=1), mstxan.span('forward'): pass"
    assert run_python(code, tmp_path).stderr.count("libhccl.so") == 1
    assert '"forward"' in next((tmp_path / "out").iterdir()).read_text()
