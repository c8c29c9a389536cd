"""Tiny models, data and Trainers."""

import json

from tests.support import require_module

VOCABULARY = 32
PAD = 0


def library():
    require_module("transformers")
    import transformers

    return transformers


def monitor(folder, **options):
    library()
    from mstxan.trainer import MonitorCallback

    return MonitorCallback(folder / "monitor", **{"active": 0} | options)


def llama(task="CausalLM", **options):
    transformers = library()
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, pad_token_id=PAD, use_cache=False, **sizes | options
    )
    return getattr(transformers, f"LlamaFor{task}")(config)


def texts(count=16, real=6, width=8):
    """Counting, with the first two tokens as a prompt that has no labels."""
    rows = [[3 + (first + i) % (VOCABULARY - 3) for i in range(real)] for first in range(count)]
    padding = width - real
    return [
        {
            "input_ids": row + [PAD] * padding,
            "attention_mask": [1] * real + [0] * padding,
            "labels": [-100, -100, *row[2:]] + [-100] * padding,
        }
        for row in rows
    ]


def trainer(folder, callbacks, *, model=None, kind="", arguments=None, **parts):
    transformers = library()
    defaults = {
        "max_steps": 6,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 4,
        "learning_rate": 1e-2,
        "save_strategy": "no",
        "logging_steps": 1,
        "use_cpu": True,
        "report_to": "none",
        "disable_tqdm": True,
    }
    args = getattr(transformers, f"{kind}TrainingArguments")(
        str(folder / "out"), **defaults | (arguments or {})
    )
    parts = {"train_dataset": texts(), "eval_dataset": texts(10)} | parts
    return getattr(transformers, f"{kind}Trainer")(
        model=model or llama(), args=args, callbacks=callbacks, **parts
    )


def records(folder, kind):
    name = "predictions" if kind == "predictions" else "log"
    lines = (folder / "monitor" / f"monitor_{name}_rank0.jsonl").read_text(encoding="utf-8").splitlines()
    return [record for record in map(json.loads, lines) if record["kind"] == kind]
