"""Scripts and programs written for release 0.1.0 keep working. Add to these lists, and take nothing out."""

import inspect
import shlex
from operator import attrgetter

import click
import pandas as pd
import pytest

import mstxan
from mstxan.cli import cli
from tests.captures import simple
from tests.support import require_module

SELECTION = """
    --ranks 0-3 --include a --include b --exclude c --exclude d --domain e --domain f --names path
    --rename g=h --rename i=j --step-marker k --spans-from both --work l --work m --wait n --wait o
"""

COMMAND_LINES = {
    "analyze": f"""
        a b -o out --output out {SELECTION} --steps 1-2 --tp 2 --pp 2 --dp 1 --trainer-log a --trainer-log b
        --predictions --spans --timeline -j 1 --jobs 1 --scheduler tcp://scheduler:8786 --strict
        --lang zh --open
    """,
    "check": "a b -j 1 --jobs 1 --scheduler tcp://scheduler:8786 --strict --lang zh",
    "compare": f"""
        a b -o out --output out --fail-above 5 --min-effect 2.5 --base-steps 1-2 --new-steps 3-4 {SELECTION}
        -j 1 --jobs 1 --lang zh --open
    """,
    "packing": """
        a --tokenizer b --column c --column d --batch-size 4 --pack-length 512 --overlong drop --ranks 2
        --hidden-size 1024 --write-plan -o out --output out --lang zh --open
    """,
    "demo": "-o out --output out --fault none --ranks 8 --seed 1 --lang zh --open",
    "mstx_sum": """
        cluster -d a --profiling_path a -o out --output_path out --rank_list 0,1 --step_id 1
        --export_type text -m mstx_sum --mode mstx_sum --parallel_mode concurrent --force -j 1 --jobs 1
        --strict --lang zh
    """,
}
"""Every flag of each command, and twice if it can be repeated."""

FAULTS = """
    slow_device slow_host slow_rank dataloader_stall stage_imbalance data_imbalance gc_pause slow_collective
    none
"""

CHOICES = {
    "analyze --lang": "en zh",
    "analyze --names": "own path",
    "analyze --spans-from": "auto markers annotations both",
    "compare --names": "own path",
    "compare --spans-from": "auto markers annotations both",
    "packing --overlong": "truncate drop split",
    "demo --fault": FAULTS,
    "mstx_sum --export_type": "db text notebook",
}

DEFAULTS = {
    "analyze": {"--output": "mstxan-report", "--names": "own", "--spans-from": "auto"},
    "compare": {"--output": "mstxan-compare", "--min-effect": 3, "--names": "own", "--spans-from": "auto"},
    "packing": {
        "--output": "mstxan-packing",
        "--batch-size": 8,
        "--pack-length": 8192,
        "--overlong": "truncate",
        "--hidden-size": 4096,
    },
    "demo": {"--output": "mstxan-demo", "--fault": "slow_device", "--ranks": 32, "--seed": 0},
    "mstx_sum": {"--rank_list": "all", "--step_id": -1, "--export_type": "db"},
}

# fmt: off
SIGNATURES = {
    "analyze": lambda path, *more_paths, ranks=None, steps=None, include=None, exclude=None, domain=None,
        names="own", rename=None, step_marker=None, spans_from="auto", work=None, wait=None, tp=None, pp=None,
        dp=None, trainer_log=None, predictions=False, spans=False, timeline=False, jobs=None, scheduler=None,
        progress=None: ...,
    "Analysis.write": lambda self, out="mstxan-report", *, lang="en": ...,
    "compare": lambda base, new, *, fail_above=None, min_effect=3.0, jobs=None: ...,
    "Comparison.write": lambda self, out="mstxan-compare", *, lang="en": ...,
    "MstxanError": lambda message, problems=(): ...,
    "span": lambda name: ...,
    "profile": lambda dir, *, skip_first=10, active=5, ranks=None, metadata=None, first_step=0: ...,
    "profile.start": lambda self: ...,
    "profile.step": lambda self: ...,
    "profile.stop": lambda self: ...,
    "packing.pack_positions": lambda pack, *, pad_to=None: ...,
    "packing.PackPositions": lambda position_ids, boundaries: ...,
    "trainer.MonitorCallback": lambda dir, *, skip_first=10, active=5, log_interval=10, ranks=None: ...,
}
# fmt: on


def command_named(name):
    return cli.get_command(click.Context(cli), name)


def option_named(command, flag):
    (option,) = (option for option in command_named(command).params if flag in option.opts)
    return option


@pytest.mark.parametrize("command", COMMAND_LINES)
def test_every_flag_is_still_accepted(command):
    words = shlex.split(COMMAND_LINES[command])
    context = command_named(command).make_context(command, list(words))
    for flag in {word for word in words if word.startswith("-")}:
        option = option_named(command, flag)
        assert context.get_parameter_source(option.name).name == "COMMANDLINE", flag
        assert option.multiple == (words.count(flag) > 1), flag


def test_choices_and_defaults_hold():
    for command_and_flag, choices in CHOICES.items():
        assert set(choices.split()) <= set(option_named(*command_and_flag.split()).type.choices)
    for command, defaults in DEFAULTS.items():
        for flag, default in defaults.items():
            assert option_named(command, flag).default == default, (command, flag)


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_call_still_binds_as_it_did(name):
    if name.startswith("trainer."):
        require_module("transformers")
    promised = inspect.signature(SIGNATURES[name]).parameters
    present = inspect.signature(attrgetter(name)(mstxan)).parameters

    for parameter in promised.values():
        kept = present[parameter.name]
        assert (kept.kind, kept.default) == (parameter.kind, parameter.default), parameter.name

    by_position = [key for key, parameter in promised.items() if parameter.kind != parameter.KEYWORD_ONLY]
    assert list(present)[: len(by_position)] == by_position
    for added in present.keys() - promised.keys():
        assert present[added].default is not inspect.Parameter.empty, added


def test_results_keep_their_members(prof):
    simple().write(prof)
    analysis = mstxan.analyze(prof, spans=True, jobs=1)
    comparison = mstxan.compare(analysis, analysis)

    assert isinstance(analysis, mstxan.Analysis)
    for table in ("mark_stats", "steps", "all_fwk_stats", "all_cann_stats", "all_device_stats", "spans"):
        assert isinstance(getattr(analysis, table), pd.DataFrame), table
    assert analysis.findings == analysis.summary["findings"]
    assert analysis.problems == analysis.summary["problems"]

    assert isinstance(comparison, mstxan.Comparison)
    for table in ("markers", "account", "settings"):
        assert isinstance(getattr(comparison, table), pd.DataFrame), table
    assert isinstance(comparison.headline, str)
    assert comparison.gate is None
    assert "step_time_us" in comparison.summary
