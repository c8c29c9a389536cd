"""Running `mstxan packing`, and reading back what it found."""

import json

from tests.support import mstxan


def run_packing(file, *args):
    """packing.json, with the plan under `plan` and what was printed under `stdout` and `stderr`."""
    out = file.parent / "out"
    result = mstxan("packing", file, "--write-plan", "-o", out, *args)
    summary = json.loads((out / "packing.json").read_text("utf-8"))
    plan = [json.loads(line) for line in (out / "packing_plan.jsonl").read_text("utf-8").splitlines()]
    return {**summary, "plan": plan, "stdout": result.stdout, "stderr": result.stderr}


def lengths_by_record(found):
    return {i: n for pack in found["plan"] for i, n in zip(pack["indices"], pack["lengths"], strict=True)}


def refusal(file, *args):
    """The message with which the command gives up, having written nothing."""
    out = file.parent / "refused"
    result = mstxan("packing", file, "-o", out, *args, status=2)
    assert not out.exists()
    return result.stderr


def saved(folder, name, content):
    file = folder / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def lengths_file(folder, lengths):
    return saved(folder, "lengths.txt", "".join(f"{length}\n" for length in lengths))


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)
