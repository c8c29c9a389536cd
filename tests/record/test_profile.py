import pytest

from mstxan import MstxanError, profile, span
from tests.record.conftest import exports, read_trace
from tests.support import mstxan, read_csv


def train(folder, steps, **options):
    with profile(folder, **options) as capture:
        for step in range(options.get("first_step", 0), options.get("first_step", 0) + steps):
            with span(f"work {step}"):
                pass
            capture.step()


WINDOWS = pytest.mark.parametrize(("first_step", "skip_first"), [(0, 0), (0, 1), (0, 3), (1, 0), (501, 2)])


@WINDOWS
def test_npu_steps_carry_the_jobs_numbers(npu, tmp_path, first_step, skip_first):
    train(tmp_path, 6, skip_first=skip_first, active=2, first_step=first_step)
    start = first_step + skip_first
    assert [found[:2] for found in npu.ranges] == [(step, f"work {step}") for step in (start, start + 1)]


@WINDOWS
@pytest.mark.filterwarnings("ignore:Profiler won't be using warmup")
def test_pytorch_steps_carry_the_jobs_numbers(torch, tmp_path, first_step, skip_first):
    train(tmp_path, 6, skip_first=skip_first, active=2, first_step=first_step)
    start = first_step + skip_first
    assert read_trace(tmp_path)[1] == [
        f"{n}{step}" for step in (start, start + 1) for n in ("ProfilerStep#", "work ")
    ]


def test_the_pytorch_trace_has_the_rank_and_any_text_intact(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    metadata = {"note": 'a "b"\\c\n中', "traceEvents": 1, "argv": ["--api-key", "k", "--lr", "1"]}
    with profile(tmp_path, skip_first=1, active=1, ranks=["3"], metadata=metadata) as capture:
        capture.step()
        with span('前向 "a"\\b'):
            pass
    trace, _ = read_trace(tmp_path)
    assert trace["distributedInfo"] == {"rank": 3}
    assert trace["metadata"] == metadata | {"argv": ["--api-key", "--lr", "1"]}
    assert len(list(tmp_path.iterdir())) == 1
    mstxan("analyze", tmp_path, "-o", tmp_path.with_name(f"{tmp_path.name}-out"), "--strict")
    marks = read_csv(tmp_path.with_name(f"{tmp_path.name}-out") / "mark_stats.csv")
    assert marks[["Name", "Rank", "StepId"]].to_numpy().tolist() == [['前向 "a"\\b', 3, 1]]


@pytest.mark.filterwarnings("error")
def test_other_ranks_record_nothing(npu, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    train(tmp_path / "out", 5, skip_first=1, ranks=[0, 2])
    assert (npu.config, list(tmp_path.iterdir())) == (None, [])


def test_a_job_that_ends_inside_the_window_keeps_its_steps(npu, tmp_path):
    train(tmp_path, 3, skip_first=1, active=5)
    assert (npu.names(), len(exports(tmp_path))) == (["work 1", "work 2"], 1)


@pytest.mark.parametrize("steps", [2, 9])
def test_a_job_that_ends_before_the_window_is_told(torch, tmp_path, steps):
    with pytest.warns(RuntimeWarning, match="Lower skip_first"):
        train(tmp_path, steps, skip_first=10)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_a_warning(torch, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(RuntimeWarning, match="The profiler failed"):
        train(tmp_path / "file" / "out", 3, skip_first=1, active=1)


def test_the_users_own_profiler_is_left_running(torch, tmp_path):
    with torch.profiler.profile() as own, pytest.warns(RuntimeWarning, match="another PyTorch profiler"):
        train(tmp_path, 3, skip_first=1, active=1)
    assert "work 2" in [event.name for event in own.events()]


def test_the_jobs_exception_passes_through_and_the_capture_is_saved(npu, tmp_path):
    with pytest.raises(KeyError), profile(tmp_path, skip_first=0), span("forward"):
        raise KeyError
    assert (npu.names(), len(exports(tmp_path))) == (["forward"], 1)


@pytest.mark.parametrize(
    "options", [{"active": -1}, {"skip_first": 1.5}, {"ranks": "0,1"}, {"ranks": 0}, {"level": 1}]
)
def test_wrong_arguments_fail_before_training_starts(tmp_path, options):
    with pytest.raises(MstxanError, match=f"{next(iter(options))} cannot be"):
        profile(tmp_path, **options)
