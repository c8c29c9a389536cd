"""From paths to a run: find, read and merge, wherever the files are."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mstxan.collect.configuration import merge_settings, training_settings, with_unknown, with_unset
from mstxan.collect.machine import default_jobs
from mstxan.collect.outcome import Outcome, Request
from mstxan.collect.pool import read_locally
from mstxan.errors import MstxanError
from mstxan.model.progress import Progress
from mstxan.model.run import Run
from mstxan.model.settings import Setting, masked
from mstxan.read.discover import Discovery, discover
from mstxan.scratch import scratch_folder
from mstxan.spans.span_table import SpanOptions
from mstxan.text import Message, names_text


@dataclass(frozen=True)
class Source:
    paths: Sequence[Path]
    jobs: int | None = None
    scheduler: str | None = None
    trainer_logs: Sequence[Path] = ()
    predictions: bool = False
    show_secrets: bool = False
    grouping: str = "auto"
    preload: Sequence[str] = ()
    """Modules that the caller needs next. They take as long to import as a small job takes to read."""


@contextmanager
def read_captures(
    source: Source, request: Request, progress: Progress
) -> Iterator[tuple[Discovery, list[Outcome]]]:
    """What was unpacked from archives lasts as long as the context."""
    # With a scheduler, the captures' paths are the workers' to check.
    local_paths = source.trainer_logs if source.scheduler else [*source.paths, *source.trainer_logs]
    for path in local_paths:
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise MstxanError(Message("collect.no_such_path", path=path))

    with ExitStack() as cleanup:
        try:
            scratch = cleanup.enter_context(scratch_folder())
        except OSError as error:
            raise MstxanError(Message("read.no_scratch_space", cause=error.strerror)) from None

        if source.scheduler:
            from mstxan.collect.cluster import read_on_cluster

            found, outcomes = read_on_cluster(source.scheduler, source.paths, request, scratch, progress)
        else:
            found = discover(source.paths, scratch)
            workers = 0 if source.jobs == 1 else source.jobs or default_jobs(found.captures)
            outcomes = read_locally(found.captures, request, workers, scratch, progress, source.preload)

        if not outcomes and not found.saved:
            problems = [*found.problems, *found.unread]
            key = "collect.only_logs" if found.logs or source.trainer_logs else "collect.no_captures"
            raise MstxanError(Message(key, paths=names_text(map(str, source.paths))), problems)
        yield found, [each for outcome in outcomes for each in outcome.within or [outcome]]


def load_run(source: Source, request: Request, progress: Progress) -> Run:
    with ExitStack() as reading:
        found, outcomes = reading.enter_context(read_captures(source, request, progress))
        if _may_ask_for_replicas(outcomes, request):
            every_rank = replace(request, ranks=None)
            found, outcomes = reading.enter_context(read_captures(source, every_rank, progress))
        if outcomes:
            # Imported late, so that pandas loads while the workers read.
            from mstxan.collect.merge import merge

            run = merge(outcomes, request, source.grouping, found.problems)
            run.inputs = [outcome.capture.root.path for outcome in outcomes if outcome.capture.owns_root]
            run.settings = _completed_settings(run, outcomes, request)
        else:
            run = saved_run(found, request)
        _add_training(run, source, found)

    settings = with_unknown(run.settings, set(run.members["rank"].tolist()))
    run.settings = settings if source.show_secrets else masked(settings)
    return run


def _may_ask_for_replicas(outcomes: Sequence[Outcome], request: Request) -> bool:
    """A replica's ranks are given out after reading, so its captures were skipped under their own ranks."""
    if not request.ranks or not any(outcome.skipped for outcome in outcomes):
        return False
    ranks = [outcome.rank for outcome in outcomes if outcome.rank is not None]
    highest_asked = max(last for _, last in request.ranks.runs)
    return highest_asked > max(ranks) and len(set(ranks)) < len(ranks)


def _completed_settings(run: Run, outcomes: Sequence[Outcome], request: Request) -> list[Setting]:
    """With those of ranks that gave no timings, as a setting may be why, and with unset values marked."""
    analysed = set(run.members["rank"].tolist())
    left_out = [
        (outcome.rank, outcome.settings)
        for outcome in outcomes
        if outcome.rank is not None
        and outcome.rank not in analysed
        and (not request.ranks or outcome.rank in request.ranks)
    ]
    side_file_damaged = {problem.rank for problem in run.problems if problem.message.key == "read.side_file"}
    return with_unset(merge_settings(left_out, earlier=run.settings), analysed - side_file_damaged)


def saved_run(found: Discovery, request: Request) -> Run:
    from mstxan.breakdown.from_marker_totals import with_breakdown_of_totals
    from mstxan.read.saved.reader import read_saved

    nearest = min(len(place.parts) for place in found.saved)
    chosen, *rivals = (place for place in found.saved if len(place.parts) == nearest)
    if rivals:
        raise MstxanError(
            Message("collect.several_saved", paths=names_text(place.shown for place in found.saved))
        )
    if request.keep_spans or request.options != SpanOptions():
        raise MstxanError(Message("collect.needs_captures"))
    run = with_breakdown_of_totals(read_saved(chosen.path))
    beside = Path(chosen.shown).with_name
    run.problems = [
        replace(p, path=beside(Path(p.path).name).as_posix()) for p in run.problems
    ] + found.problems
    run.notes.insert(0, Message("collect.from_saved", path=chosen.shown))
    run.highest_rank = int(run.members["rank"].max())
    run.inputs = [chosen.path]
    return run


def _add_training(run: Run, source: Source, found: Discovery) -> None:
    paths = source.trainer_logs or [place.path for place in found.logs]
    run.inputs += [path for path in source.trainer_logs if path.is_file()]
    if not paths:
        return
    from mstxan.read.training.logs import read_training

    training, problems = read_training(paths, predictions=source.predictions)
    shown = {str(place.path): place.shown for place in found.logs}
    run.problems += [replace(problem, path=shown.get(problem.path, problem.path)) for problem in problems]
    if not training and not problems:
        run.notes.append(Message("collect.empty_log"))
    if training:
        run.training = training
    if training and training.arguments:
        others = [setting for setting in run.settings if setting.section != "training"]
        run.settings = others + training_settings(training, run.members["rank"].tolist())
