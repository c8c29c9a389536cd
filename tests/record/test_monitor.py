import json
from collections import Counter

import pytest

from mstxan.read.training.logs import read_training
from tests.record import tiny
from tests.record.conftest import exports, read_trace

pytestmark = pytest.mark.usefixtures("torch")
BUSY = {
    "gradient_accumulation_steps": 2,
    "eval_strategy": "steps",
    "eval_steps": 3,
    "save_strategy": "steps",
    "save_steps": 3,
}


def at_step_end(action):
    class Callback(tiny.library().TrainerCallback):
        def on_step_end(self, args, state, control, **details):
            action(state.global_step)

    return Callback()


def test_spans_are_right_under_accumulation_evaluation_and_saving(any_npu, tmp_path):
    tiny.trainer(tmp_path, [tiny.monitor(tmp_path, skip_first=2, active=3)], arguments=BUSY).train()
    step = ["dataloader", "dataloader", "forward", "backward", "forward", "backward", "optimizer"]
    assert any_npu.names(3) == [*step, "evaluate", "save_checkpoint"]
    # The first of an epoch, in which some releases also try the loader that has run out.
    assert any_npu.names(5) in (step, ["dataloader", *step])
    assert {found[0] for found in any_npu.ranges} == {3, 4, 5}
    assert not any_npu.open
    assert [row["step"] for row in tiny.records(tmp_path, "step") if row["profiled"]] == [3, 4, 5]


def test_the_log_agrees_with_the_trainer_and_changes_nothing(torch, tmp_path):
    runs = []
    for callbacks in ([], [tiny.monitor(tmp_path, skip_first=1, active=2, log_interval=4)]):
        runs.append(
            tiny.trainer(tmp_path, callbacks, model=tiny.llama(attention_dropout=0.3), arguments=BUSY)
        )
        runs[-1].train()
    plain, monitored = runs
    assert all(map(torch.equal, plain.model.parameters(), monitored.model.parameters()))
    logged = [entry for entry in plain.state.log_history if "loss" in entry]
    steps = tiny.records(tmp_path, "step")
    assert [row["loss"] for row in steps] == pytest.approx([entry["loss"] for entry in logged], abs=1e-4)
    assert [row["learning_rate"] for row in steps] == pytest.approx([0.01 * (6 - i) / 6 for i in range(6)])
    assert {(row["real_tokens"], row["padded_tokens"]) for row in steps} == {(24, 32)}
    assert not {"training_step", "compute_loss", "evaluate"} & set(vars(monitored))

    summary = json.loads((tmp_path / "monitor" / "monitor_summary_rank0.json").read_text())
    assert (summary["loss"]["trend"], summary["padding_share"]) == ("falling", 0.25)
    rates = [row["match_rate"] for row in tiny.records(tmp_path, "evaluation")]
    trend = summary["evaluations"]["eval"]["match_rate"]
    assert [trend["first"], trend["last"]] == rates


def test_values_leave_the_device_only_on_logging_steps(torch, tmp_path, monkeypatch):
    reads = Counter()

    def counted(original):
        return lambda *args, **kwargs: reads.update(["now"]) or original(*args, **kwargs)

    for name in ("item", "tolist", "cpu", "numpy", "__float__", "__int__", "__bool__"):
        monkeypatch.setattr(torch.Tensor, name, counted(getattr(torch.Tensor, name)))

    def reads_per_step(callbacks):
        counts = []
        tiny.trainer(
            tmp_path, [*callbacks, at_step_end(lambda _: counts.append(reads.pop("now", 0)))]
        ).train()
        return counts[1:]

    plain, monitored = reads_per_step([]), reads_per_step([tiny.monitor(tmp_path, log_interval=3)])
    assert [step for step, (a, b) in enumerate(zip(plain, monitored, strict=True), 2) if a != b] == [3, 6]


def test_lines_are_on_disk_as_training_goes(tmp_path):
    written = []
    watcher = at_step_end(lambda _: written.append(len(tiny.records(tmp_path, "step"))))
    tiny.trainer(tmp_path, [tiny.monitor(tmp_path, log_interval=2), watcher]).train()
    assert written == [0, 2, 2, 4, 4, 6]


def test_a_resumed_run_appends_and_profiles_under_the_trainers_numbers(tmp_path):
    tiny.trainer(tmp_path, [tiny.monitor(tmp_path)], arguments=BUSY).train()
    log = tmp_path / "monitor" / "monitor_log_rank0.jsonl"
    before = log.read_bytes()[:-20]
    log.write_bytes(before)
    resumed = tiny.trainer(tmp_path, [tiny.monitor(tmp_path, skip_first=1, active=9)], arguments=BUSY)
    resumed.train(resume_from_checkpoint=str(tmp_path / "out" / "checkpoint-3"))

    assert log.read_bytes().startswith(before)
    training, problems = read_training([tmp_path])
    assert (training.steps["step"].tolist(), training.profiled_steps) == ([1, 2, 3, 4, 5, 6], [5, 6])
    assert [problem.message.key for problem in problems] == ["sheet.bad_json_lines"]
    names = read_trace(tmp_path / "monitor")[1]
    assert [name for name in names if name.startswith("ProfilerStep")] == ["ProfilerStep#5", "ProfilerStep#6"]
    assert (names.count("forward"), names.count("save_checkpoint")) == (4, 1)


def test_a_crash_leaves_no_span_open_and_keeps_the_log(npu, torch, tmp_path):
    model = tiny.llama()

    class Failing(torch.optim.SGD):
        def step(self, closure=None):
            if trainer.state.global_step == 3:
                raise MemoryError

    callback = tiny.monitor(tmp_path, skip_first=1, active=9)
    trainer = tiny.trainer(tmp_path, [callback], model=model, optimizers=(Failing(model.parameters()), None))
    with pytest.raises(MemoryError):
        trainer.train()
    assert (npu.names(4)[-1], npu.open) == ("optimizer", {})
    assert exports(tmp_path / "monitor")
    assert len(tiny.records(tmp_path, "step")) == 3


def test_it_can_be_added_later_and_with_loader_workers(tmp_path):
    trainer = tiny.trainer(tmp_path, [], arguments={"dataloader_num_workers": 1, "max_steps": 3})
    trainer.add_callback(tiny.monitor(tmp_path, skip_first=1, active=2))
    trainer.train()
    assert [row["real_tokens"] for row in tiny.records(tmp_path, "step")] == [12] * 3
    assert read_trace(tmp_path / "monitor")[1].count("dataloader") == 2


def test_an_unwritable_folder_only_warns(tmp_path):
    (tmp_path / "monitor").touch()
    trainer = tiny.trainer(tmp_path, [tiny.monitor(tmp_path, skip_first=1, active=1)], arguments=BUSY)
    with pytest.warns(RuntimeWarning, match="mstxan"):
        assert trainer.train().global_step == 6


def test_arguments_are_saved_without_secrets(tmp_path):
    arguments = {"max_steps": 1, "hub_token": "hunter2", "run_name": "https://me:hunter2@example.com"}
    trainer = tiny.trainer(tmp_path, [tiny.monitor(tmp_path)], arguments=arguments)
    trainer.args.gradient_checkpointing_kwargs = {"stores": [{"api_key": "hunter2", "depth": 2}]}
    trainer.train()
    saved = read_training([tmp_path / "monitor"])[0].arguments
    assert (saved["max_steps"], saved["gradient_checkpointing_kwargs"]) == (1, {"stores": [{"depth": 2}]})
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "monitor").iterdir())


@pytest.mark.parametrize(
    ("batch", "pad_id", "real"),
    [
        ({"attention_mask": [[1, 1, 2, 2, 0]]}, 0, 4),
        ({"position_ids": [[0, 1, 0, 1, 2]]}, 9, 5),
        ({"position_ids": [[0, 1, 2, 0, 0]], "labels": [[-100, 0, 6, -100, -100]]}, None, 3),
        ({}, 0, 3),
        ({"labels": [[5, 0, 6, 0, -100]]}, 0, 4),
        (
            {
                "attention_mask": [
                    [[[-1e9 * (key > min(query, 1)) for key in range(5)] for query in range(5)]]
                ]
            },
            0,
            2,
        ),
    ],
    ids=["numbered mask", "packed", "packed and padded", "no mask", "padded with eos", "square mask"],
)
def test_real_tokens_in_each_kind_of_batch(torch, batch, pad_id, real):
    from mstxan.record.tokens import count_tokens

    tensors = {key: torch.tensor(value) for key, value in (batch | {"input_ids": [[5, 0, 6, 0, 0]]}).items()}
    assert count_tokens(tensors, pad_id) == [(real, 5)]
