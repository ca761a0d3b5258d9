#!/usr/bin/env python3
"""Times folders of Parquet on their way to the GPU: from Python, from Rust, and by pyarrow.

Needs PyTorch, the pagelift wheel, and the `pagelift` program on the path.
"""

import argparse
import json
import statistics
import subprocess
import warnings
from collections.abc import Callable
from pathlib import Path

import pagelift
import pyarrow.parquet as pq
import torch
from peers import seconds
from torch.utils.dlpack import from_dlpack

TURNS, RUNS = 7, 9


def with_pyarrow(folder: Path) -> object:
    """Every buffer as it is, which is less work than making tensors of them."""
    chunks = [chunk for column in pq.read_table(folder).columns for chunk in column.chunks]
    # Chunks may be slices of one buffer.
    buffers = {own.address: own for chunk in chunks for own in chunk.buffers() if own}.values()
    copies = [torch.frombuffer(buffer, dtype=torch.uint8).cuda() for buffer in buffers]
    torch.cuda.synchronize()
    return copies


def as_tensors(folder: Path) -> object:
    """Each column joined into one tensor: its values, or the bytes of its strings."""
    columns = pagelift.read_table(folder, device="cuda", strings="offsets").columns
    return [from_dlpack(own if own.type.num_fields else own.data) for own in columns]


def median(read: Callable[[Path], object], folder: Path) -> float:
    times = [seconds(read, folder) for _ in range(RUNS + 1)]
    pagelift.trim()
    torch.cuda.empty_cache()
    return statistics.median(times[1:])


def from_rust(folder: Path) -> float:
    command = ["pagelift", "bench", str(folder), "--device=cuda", f"--runs={RUNS}", "--only-read"]
    return float(json.loads(subprocess.check_output([*command, "--json"]))["read_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    torch.zeros(1).cuda()
    print("| Data | Rust | Python | As tensors | pyarrow and a copy |\n|---|---|---|---|---|")
    for folder in parser.parse_args().folders:
        # They take turns, so that a slow spell of the host meets all.
        turns = [
            [
                from_rust(folder),
                *(median(read, folder) for read in (pagelift.read_table, as_tensors)),
            ]
            for _ in range(TURNS)
        ]
        times = [statistics.median(own) for own in zip(*turns, strict=True)]
        # It takes seconds, on files that are cached by now.
        times.append(seconds(with_pyarrow, folder))
        print(f"| {folder.name} |", " | ".join(f"{1e3 * time:.1f}" for time in times), "|")


if __name__ == "__main__":
    main()
