"""Train a tiny language model in two CPU processes, one of them slowed, and record it for mstxan.

    python examples/trainer_slow_rank.py slow-run
    mstxan analyze slow-run

Nothing is downloaded: the model comes from a configuration, and the text is made-up counting.
"""

import argparse
import os
import random
import socket
import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed

from mstxan.trainer import MonitorCallback

PROCESSES = 2
VOCABULARY = 64
PAD = 0
IGNORED = -100


def counting_texts(count, seed):
    """Mostly short runs of counting and a few long ones, as in instruction data."""
    rng = random.Random(seed)
    texts = []
    for _ in range(count):
        first = rng.randrange(VOCABULARY)
        length = rng.randint(80, 96) if rng.random() < 0.15 else rng.randint(6, 16)
        stride = rng.choice([1, 1, 1, 2])
        texts.append({"input_ids": [1 + (first + i * stride) % (VOCABULARY - 1) for i in range(length)]})
    return texts


def training_texts():
    return counting_texts(2000, seed=1)


def padded(texts):
    """A row per text, filled up to the longest."""
    rows = [torch.tensor(text["input_ids"]) for text in texts]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD)
    return {
        "input_ids": ids,
        "attention_mask": ids.ne(PAD).long(),
        "labels": ids.masked_fill(ids == PAD, IGNORED),
    }


def packed(texts):
    """The same texts end to end in one row, told apart by their positions."""
    ids = torch.tensor([[token for text in texts for token in text["input_ids"]]])
    positions = torch.tensor([[i for text in texts for i in range(len(text["input_ids"]))]])
    return {"input_ids": ids, "position_ids": positions, "labels": ids.masked_fill(positions == 0, IGNORED)}


def train(rank, options, port):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(PROCESSES), OMP_NUM_THREADS="1")
    os.environ.update(LOCAL_WORLD_SIZE=str(PROCESSES), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os.environ.setdefault(
        "GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    )
    torch.set_num_threads(1)
    set_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
        pad_token_id=PAD,
        use_cache=False,
    )
    model = LlamaForCausalLM(config)
    if rank == options.slow_rank:
        model.model.register_forward_pre_hook(lambda *_: time.sleep(options.delay))

    with tempfile.TemporaryDirectory() as checkpoints:
        arguments = TrainingArguments(
            output_dir=checkpoints,
            use_cpu=True,
            ddp_backend="gloo",
            ddp_find_unused_parameters=False,
            max_steps=options.steps,
            per_device_train_batch_size=8,
            gradient_accumulation_steps=2,
            learning_rate=1e-3,
            eval_strategy="steps",
            eval_steps=10,
            eval_on_start=True,
            save_steps=20,
            logging_steps=10,
            report_to="none",
            disable_tqdm=True,
        )
        Trainer(
            model=model,
            args=arguments,
            train_dataset=training_texts(),
            eval_dataset=counting_texts(37, seed=2),
            data_collator=packed if options.batches == "packed" else padded,
            callbacks=[MonitorCallback(options.dir, skip_first=10, active=9)],
        ).train()
    torch.distributed.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dir", nargs="?", default="slow-run", help="where the capture and the logs go")
    parser.add_argument("--batches", choices=["padded", "packed"], default="padded")
    parser.add_argument("--slow-rank", type=int, default=1, choices=range(PROCESSES))
    parser.add_argument("--delay", type=float, default=0.1, help="seconds added to its forward; 0 for none")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    method = "fork" if sys.platform == "linux" else "spawn"
    torch.multiprocessing.start_processes(train, (options, port), PROCESSES, start_method=method)
    lengths = Path(options.dir, "lengths.txt")
    lengths.write_text("".join(f"{len(text['input_ids'])}\n" for text in training_texts()))
    print(f"Now run: mstxan analyze {options.dir}")
    print(f"To price packing: mstxan packing {lengths} --pack-length 256 --ranks 2 --hidden-size 64")


if __name__ == "__main__":
    main()
