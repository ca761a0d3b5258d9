#!/usr/bin/env python3
"""Times a shuffled epoch of `ParquetDataset` beside `read_table` of the same columns.

The folder has `embeddings`, `clicks` and `tokens` of workloads.py. An epoch takes every batch,
does nothing with it, and waits for the card at its end. Times are milliseconds.
"""

import argparse
import cProfile
import pstats
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pagelift
import torch
from pagelift.torch import ParquetDataset
from turns import medians, milliseconds

INTEGERS = [f"c{number}" for number in range(90)]


class Case(NamedTuple):
    workload: str
    columns: list[str] | None
    batch_size: int
    options: dict[str, Any]


CASES = {
    "embeddings": Case("embeddings", None, 4096, {}),
    "clicks": Case("clicks", INTEGERS, 4096, {}),
    "clicks-stacked": Case("clicks", INTEGERS, 4096, {"stack": {"x": INTEGERS}}),
    "tokens": Case("tokens", None, 64, {"pad": 0}),
}


def epoch(dataset: ParquetDataset, device: str) -> None:
    dataset.set_epoch(dataset.epoch + 1)
    for _ in dataset:
        pass
    if device.startswith("cuda"):
        torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--profile", action="store_true", help="also show where an epoch waits")
    arguments = parser.parse_args()
    device = arguments.device
    print("| Data | Steps | Survey, once | `read_table` | Epoch | Ratio |\n" + "|---" * 6 + "|")
    for name in arguments.cases:
        workload, columns, batch_size, options = CASES[name]
        folder = arguments.folder / workload
        read = partial(pagelift.read_table, folder, columns=columns, device=device)
        read()
        dataset = ParquetDataset(
            folder, batch_size, columns=columns, shuffle=True, device=device, **options
        )
        survey = milliseconds(partial(len, dataset))
        base, ours = medians([read, partial(epoch, dataset, device)], arguments.runs)
        times = f"{survey:.1f} | {base:.1f} | {ours:.1f} | {ours / base:.2f}"
        print(f"| {name} | {len(dataset)} | {times} |")
        if arguments.profile:
            with cProfile.Profile() as profile:
                epoch(dataset, device)
            pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(12)


if __name__ == "__main__":
    main()
