"""What a marker's two clocks say about where a rank loses its time. Times are in ms."""

import json

import numpy as np
import pytest

from tests.findings.lockstep import analyzed, found
from tests.findings.test_hidden_time import ALL_REDUCE
from tests.tx_files import line, tx_table, write_capture

RANKS, STEPS = 4, 4


def on(usual, value, ranks=(2,)):
    return np.array([value if rank in ranks else usual for rank in range(RANKS)])


def clock_from(opened):
    """Turns times since a step opened into ns."""
    return lambda *times: [round(1e6 * (opened + time)) for time in times]


def write_spans(folder, host, device, lag, logging=5, two_hosts=False):
    """Each step has a span with these times by rank, an all-reduce, and `logging` on the host alone."""
    host, device, lag, logging = (np.broadcast_to(time, RANKS) for time in (host, device, lag, logging))
    met = 2 + max(host.max(), (lag + device).max())
    length = met + 2 + logging.max()
    for rank in range(RANKS):
        lines = []
        for step in range(STEPS):
            ns = clock_from(1 + step * length)
            issued, done = 0.1 + host[rank], 0.1 + lag[rank] + device[rank]
            lines.append(line(f"step {step}", *ns(0, length), thread=4077))
            lines.append(line("forward", *ns(0.1, issued), ns(0.1 + lag[rank], done)))
            call = ns(max(issued, done) + 0.01, met)
            lines.append(line(ALL_REDUCE, *ns(issued, issued), call, domain="communication"))
            if logging[rank]:
                lines.append(line("logging", *ns(met + 1, met + 1 + logging[rank])))
        write_capture(folder, tx_table(lines), rank=rank)
    groups = {"group_name_1": {"group_name": "dp", "global_ranks": list(range(RANKS))}}
    for rank, capture in enumerate(sorted(folder.iterdir())):
        (capture / "profiler_metadata.json").write_text(json.dumps({"parallel_group_info": groups}))
        about = {"rank_id": rank, "hostname": f"node{rank // 2 if two_hosts else 0}"}
        (capture / "host/info.json").write_text(json.dumps(about))


SLOW, BOTH = on(100, 130), on(100, 130, (2, 3))
WAITS = {"host": SLOW + 0.2, "device": SLOW, "lag": 0.1}
"""Every host waits for its device in each span."""
JOBS = {
    "one clock": ({"host": SLOW, "device": SLOW, "lag": 0}, "slow_rank"),
    "host-only work is no slower": (WAITS, "slow_device"),
    "host-only work is slower too": (WAITS | {"logging": on(5, 6.5)}, "slow_host"),
    "no host-only work": (WAITS | {"logging": 0}, "slow_rank"),
    "all hosts are behind a full queue": (WAITS | {"lag": 20, "logging": on(5, 6.5)}, "slow_device"),
    "only its device has no queue": (
        WAITS | {"lag": on(20, 0.1), "device": on(100, 160), "host": on(100.2, 160.2)},
        "slow_host",
    ),
    "its queue is far shorter than the others'": (
        {"lag": on(60, 22), "device": on(100, 200), "host": on(100.2, 200.2)},
        "slow_host",
    ),
    "only its host is behind a full queue": ({"host": on(30, 115), "device": SLOW, "lag": 20}, "slow_device"),
    "its host is slow but keeps ahead": (
        {"host": on(30, 120), "device": on(100, 160), "lag": on(20, 1)},
        "slow_device",
    ),
    "its host falls behind for part of the span": (
        {"host": on(30, 110), "device": SLOW, "lag": 1},
        "slow_host",
    ),
    "its host just fails to keep ahead": (
        {"host": on(30, 106), "device": on(100, 106.1), "lag": on(1, 0.1)},
        "slow_host",
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_where_a_slow_rank_loses_its_time(tmp_path, job):
    times, kind = JOBS[job]
    write_spans(tmp_path, **times)
    assert found(analyzed(tmp_path)) == [(kind, [2])]


def test_all_cards_of_one_machine_are_slowed_by_their_host(tmp_path):
    write_spans(tmp_path, BOTH + 0.2, BOTH, 0.1, two_hosts=True)
    assert found(analyzed(tmp_path)) == [("slow_host", [2, 3])]


def test_a_host_that_waits_for_its_healthy_device_is_not_slow(tmp_path):
    write_spans(tmp_path, on(30, 122), on(100, 102), 20)
    assert found(analyzed(tmp_path)) == []


def test_a_neighbour_that_keeps_ahead_without_a_queue_does_not_speak_for_the_machine(tmp_path):
    write_spans(tmp_path, on(30, 122), on(100, 102), on(20, 0.1, (3,)))
    assert found(analyzed(tmp_path)) == []


def test_device_work_that_opens_the_step_is_no_input(tmp_path):
    for rank in range(RANKS):
        lines = []
        for step in range(STEPS):
            opened, lookup = 1 + 200 * step, 12 if rank == 2 else 5
            spans = {"lookup": (0.1, 1, lookup), "forward": (1, 30, 100 + lookup), "sync": (30, 31, 120)}
            lines.append(line(f"step {step}", opened * 10**6, (opened + 121) * 10**6, thread=4077))
            started = 0.2
            for name, (begun, issued, done) in spans.items():
                host, device = (
                    [round(1e6 * (opened + ms)) for ms in span] for span in ((begun, issued), (started, done))
                )
                lines.append(line(name, *host, device))
                started = done
        write_capture(tmp_path, tx_table(lines), rank=rank)
    ((kind, ranks),) = found(analyzed(tmp_path))
    assert (kind != "dataloader_stall", ranks) == (True, [2])


def test_a_host_that_only_just_keeps_ahead_is_not_slow(tmp_path):
    write_spans(tmp_path, on(30, 90), on(100, 103.5), on(0.4, 0.1))
    assert found(analyzed(tmp_path)) == []


def test_a_marker_in_which_every_host_waits_for_its_device_hides_no_slow_host(tmp_path):
    for rank, (host, device) in enumerate(zip(on(30, 130), on(100, 130.1), strict=True)):
        lines = []
        for step in range(STEPS):
            ns = clock_from(1 + 300 * step)
            lines.append(line(f"step {step}", *ns(0, 299), thread=4077))
            lines.append(line("forward", *ns(0.1, host), ns(0.2, device)))
            lines.append(line(ALL_REDUCE, *ns(host, host), ns(device + 0.1, 232), domain="communication"))
            issued = host + 1 if rank == step == 0 else 298  # Once is no habit.
            lines.append(line("optimizer", *ns(host + 0.1, issued), ns(232.1, 297.9)))
        write_capture(tmp_path, tx_table(lines), rank=rank)
    assert found(analyzed(tmp_path)) == [("slow_host", [2])]


def test_with_one_clock_the_finding_says_why_it_cannot_tell(tmp_path):
    write_spans(tmp_path, host=SLOW, device=SLOW, lag=0)
    (finding,) = analyzed(tmp_path)["findings"]
    assert "Host and device times move as one" in finding["evidence"]


def test_a_slow_host_whose_peers_fetch_under_their_devices_work_has_no_late_loader(tmp_path):
    """Rank 2's host does everything 4 times slower, so its device idles while it fetches."""
    for rank in range(RANKS):
        pace, lines = 4 if rank == 2 else 1, []
        for step in range(STEPS):
            ns = clock_from(1 + 250 * step)
            lines.append(line(f"step {step}", *ns(0, 250), thread=4077))
            host = device = 0.1
            for _ in range(4):
                lines.append(line("dataloader", *ns(host, host + 5 * pace)))
                begun, host = host + 5 * pace + 0.01, host + 15 * pace
                started = max(device, begun + 0.1)
                device = max(started + 30, host + 0.1)
                lines.append(line("forward", *ns(begun, host), ns(started, device)))
                host += 0.01
            lines.append(line(ALL_REDUCE, *ns(host, host), ns(device + 0.01, 249), domain="communication"))
        write_capture(tmp_path, tx_table(lines), rank=rank)
    assert found(analyzed(tmp_path)) == [("slow_host", [2])]


def test_a_slow_host_does_not_make_one_behind_a_full_queue_slow(tmp_path):
    host, device, lag = [30, 125, 30, 160], [100, 100, 100, 160.1], [30, 30, 30, 0.1]
    write_spans(tmp_path, host, device, lag, two_hosts=True)
    summary = analyzed(tmp_path)
    assert found(summary) == [("slow_host", [3])]
    step, work, mean_work = 169.2, 160.2, 30 + (3 * 100 + 160) / 4
    assert summary["slowdown"] == pytest.approx(step / (step - work + mean_work), abs=0.025)
