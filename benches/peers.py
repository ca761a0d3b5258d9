#!/usr/bin/env python3
"""Times pyarrow, and Polars if it is installed, reading folders of Parquet into host memory."""

import argparse
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable
from pathlib import Path

READERS = {"pyarrow": ("pyarrow.parquet", "read_table"), "polars": ("polars", "read_parquet")}
RUNS = 3


def seconds(read: Callable[[Path], object], folder: Path) -> float:
    """Freeing the table is not timed."""
    start = time.perf_counter()
    table = read(folder)
    elapsed = time.perf_counter() - start
    del table
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    for folder in parser.parse_args().folders:
        for name, (module, function) in READERS.items():
            if importlib.util.find_spec(name):
                read = getattr(importlib.import_module(module), function)
                after_warm_up = [seconds(read, folder) for _ in range(RUNS + 1)][1:]
                print(f"| {folder.name} | {name} | {statistics.median(after_warm_up) * 1e3:.0f} |")


if __name__ == "__main__":
    main()
