#!/usr/bin/env python3
"""Shows how time and memory grow with ten times the columns, files, row groups and so on.

usage: scaling.py DEVICE...      needs: the pagelift wheel, and numpy
Each figure is the larger case's over the smaller's. Memory is what a fresh process adds.
"""

import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.parquet as pq


def numbers(columns: int, rows: int) -> pa.Table:
    return pa.table({f"c{number}": np.arange(rows) for number in range(columns)})


def write(case: str, scale: int, folder: Path) -> None:
    file = folder / "0.parquet"
    if case == "named columns":
        pq.write_table(numbers(1600 * scale, 100), file)
    elif case == "struct fields":
        pq.write_table(pa.table({"s": numbers(1600 * scale, 100).to_struct_array()}), file)
    elif case == "row groups":
        pq.write_table(numbers(4, 50_000 * scale), file, row_group_size=100)
    elif case == "small batches":
        pq.write_table(numbers(4, 100_000 * scale), file)
    elif case == "alternate pages":
        table = numbers(4, 100_000 * scale)
        table = table.append_column("odd", [np.arange(len(table)) // 100 % 2])
        pq.write_table(table, file, max_rows_per_page=100, write_page_index=True)
    else:
        for number in range(200 * scale):
            own = folder / f"key=k{number}" if case == "partitions" else folder
            own.mkdir(exist_ok=True)
            pq.write_table(numbers(4, 100), own / f"{number}.parquet")


def named_columns(folder: Path, device: str) -> object:
    names = pagelift.read_schema(folder).names[::-1]
    table = pagelift.read_table(folder, columns=names, device=device)
    return [table[name] for name in names]


def partitions(folder: Path, device: str) -> object:
    return [pagelift.read_table(own, device=device) for own in pagelift.splits(folder, sys.maxsize)]


def whole(folder: Path, device: str) -> object:
    return pagelift.read_table(folder, device=device)


READS: dict[str, Callable[[Path, str], object]] = {
    "named columns": named_columns,
    "struct fields": whole,
    "files": whole,
    "row groups": whole,
    "partitions": partitions,
    "small batches": lambda folder, device: list(
        pagelift.iter_batches(folder, batch_rows=100, device=device)
    ),
    "alternate pages": lambda folder, device: pagelift.read_table(
        folder, filters="odd = 1", device=device
    ),
}


def kibibytes(name: str) -> int:
    return int(re.findall(name + r":\s+(\d+)", Path("/proc/self/status").read_text())[0])


def measure(case: str, folder: Path, device: str) -> tuple[float, int]:
    pagelift.read_table(Path(__file__).parents[1] / "datasets/lineitem.parquet", device=device)
    Path("/proc/self/clear_refs").write_text("5")
    before, times = kibibytes("VmRSS"), []
    for _ in range(5):
        start = time.perf_counter()
        READS[case](folder, device)
        times.append(time.perf_counter() - start)
    return min(times), max(kibibytes("VmHWM") - before, 1)


def ratios(case: str, folders: list[Path], device: str) -> str:
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as fresh:
        small, large = (fresh.submit(measure, case, own, device).result() for own in folders)
    times = f"time {large[0] / small[0]:.1f} ({1000 * large[0]:.0f} ms)"
    return f"{times}, memory {large[1] / small[1]:.1f} ({large[1] >> 10} MiB)"


if __name__ == "__main__":
    for case in READS:
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            write(case, 1, Path(small))
            write(case, 10, Path(large))
            for device in sys.argv[1:]:
                print(
                    f"{case}, {device}: {ratios(case, [Path(small), Path(large)], device)}",
                    flush=True,
                )
