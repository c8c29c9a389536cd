"""`mstxan.analyze`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mstxan.api import arguments
from mstxan.api.arguments import PathLike, Selection, Several
from mstxan.collect.load import Source, load_run
from mstxan.collect.machine import end_stage
from mstxan.collect.outcome import Request
from mstxan.collect.rank_grid import parse_order
from mstxan.errors import MstxanError
from mstxan.model.groupings import GROUPINGS
from mstxan.model.secrets import masked_address
from mstxan.spans.span_table import SpanOptions
from mstxan.text import Message

if TYPE_CHECKING:
    from mstxan.api.results import Analysis

_NEEDED_AFTER_READING = (
    "mstxan.collect.merge",
    "mstxan.analysis.findings.diagnosis",
    "mstxan.api.results",
)


def analyze(
    path: PathLike | Iterable[PathLike],
    *more_paths: PathLike,
    ranks: Selection = None,
    steps: Selection = None,
    include: Several = None,
    exclude: Several = None,
    domain: Several = None,
    names: str = "own",
    rename: Several = None,
    step_marker: str | None = None,
    spans_from: str = "auto",
    work: Several = None,
    wait: Several = None,
    what_if: Several | Mapping[str, float] = None,
    kernels: bool = True,
    tp: int | None = None,
    pp: int | None = None,
    dp: int | None = None,
    cp: int | None = None,
    ep: int | None = None,
    rank_order: str | None = None,
    grouping: str = "auto",
    trainer_log: PathLike | Iterable[PathLike] | None = None,
    predictions: bool = False,
    show_secrets: bool = False,
    spans: bool = False,
    timeline: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int | None], None] | None = None,
) -> Analysis:
    """Analyse the captures under one or more folders, files or archives.

    The options are those of `mstxan analyze`. `progress(done, total)` is called as captures are read.
    Raises MstxanError on wrong usage, or if nothing is readable; lesser faults become `problems`.
    """
    paths = [*arguments.as_paths(path), *arguments.as_paths(more_paths)]
    if not paths:
        raise MstxanError(Message("options.no_paths"))
    lists = {
        "include": include,
        "exclude": exclude,
        "domain": domain,
        "rename": rename,
        "work": work,
        "wait": wait,
        "what_if": arguments.what_if_texts(what_if),
    }
    texts = {name: arguments.as_texts(given) for name, given in lists.items()}
    includes, excludes = (
        [arguments.as_pattern(text, f"--{name}") for text in texts[name]] for name in ("include", "exclude")
    )
    working, waiting = (arguments.as_one_pattern(texts[name], f"--{name}") for name in ("work", "wait"))
    what_ifs = [arguments.as_what_if(text) for text in texts["what_if"]]
    chosen_ranks, chosen_steps = (
        arguments.as_numbers(ranks, "--ranks"),
        arguments.as_numbers(steps, "--steps"),
    )
    sizes = {"tp": tp, "pp": pp, "dp": dp, "cp": cp, "ep": ep}
    layout = {key: size for key, given in sizes.items() if (size := arguments.positive(given, f"--{key}"))}
    order = None if rank_order is None else parse_order(rank_order)
    arguments.one_of(grouping, GROUPINGS, "--grouping")
    logs = arguments.as_paths(trainer_log)
    options = SpanOptions(
        names=arguments.one_of(names, ("own", "path"), "--names"),
        spans_from=arguments.one_of(spans_from, ("auto", "markers", "annotations", "both"), "--spans-from"),
        step_marker=arguments.as_pattern(step_marker, "--step-marker") if step_marker else None,
        renames=tuple(map(arguments.as_rename, texts["rename"])),
    )
    jobs = arguments.positive(jobs, "--jobs")
    source = Source(paths, jobs, scheduler, logs, predictions, show_secrets, grouping, _NEEDED_AFTER_READING)
    request = Request(options, chosen_ranks, keep_spans=spans or timeline, kernels=bool(kernels))
    if timeline:
        request = replace(request, keep_kernels=True, steps=chosen_steps)
    run = load_run(source, request, progress or (lambda done, total: None))

    # Imported late, so that they and pandas load while the workers read.
    from mstxan.analysis.earlier_verdict import with_earlier_verdict
    from mstxan.analysis.filters import Filters, narrow_listing, narrow_ranks_and_steps
    from mstxan.analysis.findings.diagnosis import diagnose
    from mstxan.analysis.matching import match_run
    from mstxan.analysis.replay.sampling import with_sampled_calls, with_sampled_segments
    from mstxan.analysis.soundness import with_warnings
    from mstxan.analysis.step_times import with_step_flags
    from mstxan.api.results import Analysis
    from mstxan.collect.members import GivenLayout, with_layout
    from mstxan.write.analysis_folder import Extras

    run = with_layout(run, GivenLayout(layout, order))
    run = with_step_flags(run)
    filters = Filters(chosen_ranks, chosen_steps, includes, excludes, texts["domain"])
    run = narrow_ranks_and_steps(run, filters)
    if not (chosen_steps or timeline):
        run = with_sampled_segments(run)
    run = match_run(run)
    end_stage()
    run = with_sampled_calls(run)
    end_stage()
    run = with_warnings(run, narrow_listing(run, filters))
    if timeline:
        from mstxan.write.timeline_slices import kernels_left_out

        run = replace(run, notes=[*run.notes, *kernels_left_out(run)])
    diagnosis = diagnose(run, work=working, wait=waiting, what_ifs=what_ifs)
    asks_anew = any((chosen_ranks, chosen_steps, working, waiting, layout, order, logs))
    run, diagnosis = with_earlier_verdict(run, diagnosis, asks_anew)
    run = narrow_listing(run, filters)
    end_stage()
    spelled: dict[str, object] = {
        "ranks": chosen_ranks,
        "steps": chosen_steps,
        **texts,
        **layout,
        "no_kernels": not kernels,
        "rank_order": rank_order,
        "grouping": grouping != "auto" and grouping,
        "step_marker": step_marker,
    }
    spelled |= {"names": names != "own" and names, "spans_from": spans_from != "auto" and spans_from}
    spelled |= {"trainer_log": logs, "predictions": predictions, "spans": spans, "timeline": timeline}
    spelled |= {"show_secrets": show_secrets, "scheduler": scheduler and masked_address(scheduler)}
    command = arguments.command_line("analyze", paths, spelled)
    return Analysis(run, diagnosis, Extras(paths, command, spans, timeline))
