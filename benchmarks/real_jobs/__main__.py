"""Record real gloo jobs with planted faults, and score mstxan's verdicts on them. Exits with 1 on a miss.

python -m benchmarks.real_jobs                          both, in a temporary folder
python -m benchmarks.real_jobs record DIR [--seed N]    needs PyTorch, Linux and an otherwise idle machine
python -m benchmarks.real_jobs score DIR [-k PATTERN] [--input NAME]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.real_jobs.scoring import INPUTS, WHOLE, score


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", nargs="?", choices=["record", "score"])
    parser.add_argument("folder", nargs="?", type=Path, metavar="DIR")
    parser.add_argument("--seed", type=int, default=0, help="draws the layouts, culprits, sizes and noise")
    parser.add_argument("-k", dest="pattern", default="", help="only cases whose names match this regex")
    parser.add_argument("--input", choices=INPUTS, default=WHOLE, help=f"only {WHOLE} has targets")
    options = parser.parse_args()
    if options.action and options.folder is None:
        parser.error(f"{options.action} needs a folder")
    if options.action == "score":
        return score(options.folder, options.pattern, options.input)

    # Scoring alone needs no PyTorch.
    from benchmarks.real_jobs.recording import record

    if options.action == "record":
        record(options.folder, options.seed, options.pattern)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder), options.seed, options.pattern)
        return score(Path(folder), options.pattern, options.input)


if __name__ == "__main__":
    sys.exit(main())
