#!/usr/bin/env python3
"""Writes the benchmark data with pyarrow: one folder for each codec and layout.

Needs `pip install pyarrow tpchgen-cli`. docs/performance.md describes the layouts.
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, product
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

LEVELS = {"snappy": None, "lz4": None, "zstd": 3, "gzip": 6}
FILES = 16
HUGE_BYTES = 100 << 20
SMALL_ROWS = 30_000


def pages_of(size: int) -> dict[str, Any]:
    """pyarrow also ends a page at 20,000 rows unless it is told otherwise."""
    return {"data_page_size": size, "max_rows_per_page": 1 << 30}


LINEITEM_LAYOUTS = {
    "default": {},
    "64k": pages_of(64 << 10) | {"dictionary_pagesize_limit": 64 << 10},
    "1m": pages_of(1 << 20),
    "8m": pages_of(8 << 20),
}

Layout = tuple[str, pa.Table, str, dict[str, Any]]  # name, rows, file name, writer options


def lineitem(scale: float, pool: ThreadPoolExecutor) -> list[Layout]:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--scale-factor={scale}", f"--parts={FILES}", f"--output-dir={folder}"]
        subprocess.run(["tpchgen-cli", "parquet", "--tables=lineitem", *options], check=True)
        paths = sorted(Path(folder).rglob("*.parquet"))
        tables = list(pool.map(pq.read_table, paths))
    layouts: list[Layout] = [
        (name, table, path.name, options)
        for name, options in LINEITEM_LAYOUTS.items()
        for path, table in zip(paths, tables, strict=True)
    ]
    return [*layouts, ("small", tables[0][:SMALL_ROWS], "0.parquet", {})]


def text(root: Path) -> list[Layout]:
    paths = sorted(path for path in root.rglob("*.py") if path.is_file())
    table = pa.table({"text": [path.read_text(errors="replace") for path in paths]})
    rows = sum(total <= HUGE_BYTES for total in accumulate(p.stat().st_size for p in paths))
    one_page = pages_of(1 << 30) | {"use_dictionary": False}
    return [("text", table, "0.parquet", {}), ("huge", table[:rows], "0.parquet", one_page)]


def write(out: Path, codec: str, layout: Layout) -> None:
    name, table, file_name, options = layout
    folder = out / f"{codec}-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    fixed = {"compression_level": LEVELS[codec], "store_schema": False, "data_page_version": "1.0"}
    pq.write_table(table, folder / file_name, compression=codec, **fixed, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=float, default=10, help="of TPC-H lineitem")
    parser.add_argument("--text", type=Path, help="a folder whose Python files make the text cells")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        layouts = (text(arguments.text) if arguments.text else []) + lineitem(arguments.scale, pool)
        list(pool.map(lambda task: write(arguments.out, *task), product(reversed(LEVELS), layouts)))


if __name__ == "__main__":
    main()
