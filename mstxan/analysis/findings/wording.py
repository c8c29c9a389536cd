"""A cause in words.

`templates/text/findings.json` has a `title`, `evidence`, `advice` and perhaps a `remark` for each kind. Each
is looked for as `<kind>.<part>.<form>` with the cause's forms and then the platform, and then without a form.
"""

from __future__ import annotations

from collections.abc import Iterator

from mstxan.analysis.findings.cause import Cause, members_of, steps_in, whole_hosts
from mstxan.analysis.findings.workload import Workload
from mstxan.model.table import Mask
from mstxan.text import Message, catalog, duration_text, names_text, numbers_text, paragraph

_MOST_LISTED = 8


def in_words(workload: Workload, cause: Cause) -> tuple[Message, Message, Message]:
    """Its title, evidence and advice."""
    members = members_of(cause.hit)
    steps = workload.judged.labels[cause.hit.any(axis=0)].tolist()
    name = workload.markers.names[cause.marker]
    where = "marker" if name else "unmarked"
    values = {
        "who": _who(workload, members),
        "ranks": which_ranks(workload, members),
        "absent": ranks_text(list(cause.absent)),
        "steps": Message(
            "findings.steps.one" if len(steps) == 1 else "findings.steps.several",
            steps=numbers_text(steps, _MOST_LISTED),
        ),
        "first_step": steps[0],
        "count": cause.hit.sum(),
        "affected": steps_in(cause.hit),
        "judged": workload.steps,
        "own": duration_text(cause.own),
        "usual": duration_text(cause.usual),
        "percent": 100 * (cause.own / max(cause.usual, 1) - 1),
        "name": name,
        "where": Message(f"findings.where.{where}", percent=100 * cause.marker_share, name=name),
        **cause.values,
    }

    def sentences(part: str) -> Iterator[Message]:
        keys = [f"{cause.kind}.{part}.{form}" for form in (*cause.forms, workload.run.platform)]
        for key in (*keys, f"{cause.kind}.{part}", part):
            if key in catalog("findings"):
                yield Message(f"findings.{key}", **values)

    evidence = paragraph(next(sentences("evidence")), next(sentences("remark"), None))
    return in_role(workload, next(sentences("title"))), evidence, next(sentences("advice"))


def _who(workload: Workload, members: Mask) -> Message:
    """Ranks with their hosts and devices, rolled up to hosts where they fill them."""
    chosen = workload.judged.members[members]
    hosts = list(dict.fromkeys(chosen["host"]))
    device = int(chosen["device"].iloc[0])
    if (whole_hosts(workload, members) == members).all():
        form = "host" if len(hosts) == 1 else "hosts"
    elif len(chosen) > 1:
        form = "ranks_on" if len(hosts) == 1 and hosts[0] else "ranks"
    elif hosts[0]:
        form = "rank_on" if device < 0 else "card"
    else:
        form = "rank"
    ranks = numbers_text(chosen["rank"].tolist(), _MOST_LISTED)
    return Message(f"findings.who.{form}", ranks=ranks, hosts=names_text(hosts, 4), device=device)


def ranks_text(ranks: list[int]) -> Message:
    form = "rank" if len(ranks) == 1 else "ranks"
    return Message(f"findings.who.{form}", ranks=numbers_text(ranks, _MOST_LISTED))


def which_ranks(workload: Workload, members: Mask) -> Message:
    return ranks_text(workload.ranks[members].tolist())


def in_role(workload: Workload, text: Message) -> Message:
    role = workload.judged.role
    return Message("findings.in_role", text=text, role=role) if role else text
