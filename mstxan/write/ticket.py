"""ticket.md: the verdict, its evidence and the run's configuration, ready to paste."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mstxan.analysis.device_health import peak_memory_message
from mstxan.analysis.phase_times import runs_by_phase
from mstxan.analysis.step_times import step_time
from mstxan.model.diagnosis import Bottleneck, Diagnosis, Finding
from mstxan.model.run import NO_STEP, Run, layer_name
from mstxan.model.settings import Setting
from mstxan.text import Message, duration_text, names_text, numbers_text
from mstxan.write.digest import digest_tables, replay_lines
from mstxan.write.markdown import bullets, code_block, escape, table, write_markdown

_MOST_MARKERS = 15
_MOST_OPERATORS = 10
_MOST_PROBLEMS = 10
_MOST_SETTINGS = 40
_MOST_VALUES = 4
_LONGEST_VALUE = 120
_ALWAYS_SHOWN = ("versions", "parallel", "profiler")


def write_ticket(path: Path, run: Run, diagnosis: Diagnosis, command: str, lang: str) -> None:
    write_markdown(path, _Ticket(run, diagnosis, lang).blocks(command))


class _Ticket:
    def __init__(self, run: Run, diagnosis: Diagnosis, lang: str) -> None:
        self.run = run
        self.diagnosis = diagnosis
        self.lang = lang

    def say(self, name: str, /, **values: object) -> str:
        return Message(f"ticket.{name}", **values).render(self.lang)

    def blocks(self, command: str) -> Iterator[str]:
        yield f"# {self.say('title')}"
        if self.run.simulated:
            yield f"> {self.say('simulated')}"
        yield f"**{escape(self.diagnosis.verdict.render(self.lang))}**"
        yield bullets(self.overview())
        for number, finding in enumerate(self.diagnosis.findings, 1):
            yield f"## {self.say('finding', number=number, title=escape(finding.title.render(self.lang)))}"
            yield bullets(self.details(finding))
        for bottleneck in self.diagnosis.bottlenecks:
            yield f"## {self.say('bottleneck', title=escape(bottleneck.title.render(self.lang)))}"
            yield bullets(self.explanation(bottleneck))
        digest = digest_tables(self.run, self.diagnosis, markers=_MOST_MARKERS, operators=_MOST_OPERATORS)
        yield from (times.markdown(self.lang) for times in digest)
        sections = {
            "replay": bullets(line.render(self.lang) for line in replay_lines(self.run, self.diagnosis)),
            "unjudged": bullets(message.render(self.lang) for message in self.diagnosis.unjudged),
            "settings": self.settings(),
            "problems": bullets(self.problems()),
            "notes": bullets(note.render(self.lang) for note in self.run.notes),
            "reproduce": code_block(command) if command else "",
        }
        for name, body in sections.items():
            if body:
                yield f"## {self.say(name)}\n\n{body}"

    def overview(self) -> Iterator[str]:
        members, steps = self.run.members, self.run.steps
        ranks = members["rank"].unique().tolist()
        yield self.say("ranks", count=len(ranks), ranks=numbers_text(ranks))
        if hosts := [host for host in members["host"].unique() if host]:
            yield self.say("hosts", hosts=names_text(hosts, 8))
        if numbers := set(steps["step"].unique().tolist()) - {NO_STEP}:
            yield self.say("steps", count=len(numbers), steps=numbers_text(numbers))
        if self.run.layout:
            yield self.say("layout", layout=", ".join(f"{k}={v}" for k, v in self.run.layout.items()))
        if (median := step_time(self.run)) is not None and not runs_by_phase(self.run):
            wording = "role_step_time" if members["role"].nunique() > 1 else "step_time"
            yield self.say(wording, time=duration_text(median))
        if self.diagnosis.slowdown is not None:
            yield self.say("slowdown", slowdown=self.diagnosis.slowdown)
        if self.diagnosis.uncovered_percent is not None:
            yield self.say("uncovered", percent=self.diagnosis.uncovered_percent)
        if self.diagnosis.waiting:
            yield self.say("waiting", names=names_text(self.diagnosis.waiting, 12))
        if memory := peak_memory_message(self.run):
            yield memory.render(self.lang)

    def details(self, finding: Finding) -> Iterator[str]:
        yield self.say("kind", kind=finding.kind)
        yield self.say("ranks", count=len(finding.ranks), ranks=numbers_text(finding.ranks, 64))
        if finding.role:
            yield self.say("role", role=finding.role)
        if finding.hosts:
            yield self.say("hosts", hosts=names_text(finding.hosts))
        if finding.devices:
            yield self.say("devices", devices=numbers_text(finding.devices))
        if finding.marker is not None:
            yield self.say(
                "marker", marker=finding.marker, layer=layer_name(finding.layer, self.run.platform)
            )
        yield self.say("persistence", affected=finding.steps_affected, judged=finding.steps_judged)
        if finding.steps:
            yield self.say("worst_steps", steps=names_text(map(str, finding.steps), 8))
        if finding.cost_percent is not None:
            yield self.say("cost", cost=finding.cost_percent)
        yield self.say("evidence", text=finding.evidence)
        yield self.say("advice", text=finding.advice)

    def explanation(self, bottleneck: Bottleneck) -> Iterator[str]:
        yield self.say("kind", kind=bottleneck.kind)
        yield self.say("evidence", text=bottleneck.evidence)
        yield self.say("advice", text=bottleneck.advice)

    def settings(self) -> str:
        """What differs between ranks comes first, as it may be the cause."""
        in_use = [setting for setting in self.run.settings if not setting.is_unset]
        wanted = [s for s in in_use if s.differs or s.section in _ALWAYS_SHOWN]
        wanted += [s for s in in_use if not s.differs and s.section not in _ALWAYS_SHOWN]
        shown = sorted(wanted, key=lambda setting: not setting.differs)[:_MOST_SETTINGS]
        rows = [(setting.section, setting.key, self.values(setting)) for setting in shown]
        if not rows:
            return ""
        text = table([self.say(f"column.{column}") for column in ("section", "key", "value")], rows)
        left_out = len(wanted) - len(shown)
        return f"{text}\n\n{self.say('more', count=left_out)}" if left_out else text

    def values(self, setting: Setting) -> str:
        values, texts = setting.values, []
        for value, ranks in list(values.items())[:_MOST_VALUES]:
            value = value or Message("settings.unset").render(self.lang)
            short = value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}…"
            texts.append(short if setting.is_job_wide else f"{short} (rank {numbers_text(ranks, 4)})")
        return "; ".join(texts + ["…"] * (len(values) > _MOST_VALUES))

    def problems(self) -> Iterator[str]:
        for problem in self.run.problems[:_MOST_PROBLEMS]:
            text = f"{problem.message.render(self.lang)} {problem.message.remedy.render(self.lang)}"
            yield f"{problem.path}: {text}" if problem.path else text
        if len(self.run.problems) > _MOST_PROBLEMS:
            yield self.say("more", count=len(self.run.problems) - _MOST_PROBLEMS)
