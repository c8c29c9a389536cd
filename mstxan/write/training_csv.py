"""`training.csv`: the logged steps, so that an output folder alone gives tokens per second."""

from __future__ import annotations

from pathlib import Path

from mstxan.model.training import CSV_COLUMNS, Training
from mstxan.write.csv_file import write_csv


def write_training_csv(path: Path, training: Training) -> None:
    steps = training.steps
    table = steps.assign(
        duration=steps["duration"] / 1e3,  # The file has microseconds.
        # As text, since three decimals would turn a learning rate into 0.000.
        learning_rate=steps["learning_rate"].map("{:.6g}".format, na_action="ignore"),
        profiled=steps["step"].isin(training.profiled_steps).astype("int64"),
    )
    write_csv(table[list(CSV_COLUMNS)].rename(columns=CSV_COLUMNS), path)
