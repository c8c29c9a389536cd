"""Small `msprof_tx` CSVs, the shortest way to spell out a capture. Times are ns from its start."""

import csv
import io
import json

EPOCH = 1_778_000_000_000_000_123
_HEADER = (
    "Device_id,pid,tid,category,event_type,payload_type,payload_value,Start_time(us),End_time(us),"
    "message_type,message,domain,Device Start_time(us),Device End_time(us)"
)
COLUMNS = _HEADER.split(",")


def line(message, start, end, device=None, kind="start/end", thread=None, domain="default"):
    def stamp(offset):
        return f"{(EPOCH + offset) // 1000}.{(EPOCH + offset) % 1000:03}\t"

    place = ["3" if device else "host", "4000", str(thread or (4077 if device else 4000))]
    on_device = map(stamp, device) if device else ["N/A", "N/A"]
    return [*place, "N/A", kind, "N/A", "N/A", stamp(start), stamp(end), "N/A", message, domain, *on_device]


def tx_table(lines, columns=COLUMNS, between=","):
    text = io.StringIO()
    text.write(between.join(columns) + "\n")
    rows = ([cells[COLUMNS.index(name)] for name in columns] for cells in lines)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write_capture(parent, *slices, rank=0):
    """Each slice is text or bytes."""
    root = parent / f"PROF_{rank:06}_20260505101500123_AB"
    (root / "host").mkdir(parents=True)
    (root / "host" / "info.json").write_text(json.dumps({"rank_id": rank, "hostname": "node0"}))
    (root / "mindstudio_profiler_output").mkdir()
    for number, text in enumerate(slices):
        name = f"msprof_tx_{f'slice_{number}_' if number else ''}20260505101600.csv"
        (root / "mindstudio_profiler_output" / name).write_bytes(
            text.encode() if isinstance(text, str) else text
        )
