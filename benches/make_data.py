#!/usr/bin/env python3
"""Writes the benchmark data with pyarrow: one folder for each codec and layout.

Needs numpy, pyarrow, and the `pagelift` program on the path, which generates the rows.
docs/performance.md describes the layouts.
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from itertools import accumulate, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

LEVELS = {"snappy": None, "lz4": None, "zstd": 3, "gzip": 6}
FILES = 16
HUGE_BYTES = 100 << 20
SMALL_ROWS = 30_000
# About 500 KB each.
MANY_FILES, MANY_ROWS = 2000, 13_500
WIDE_COLUMNS, WIDE_ROWS = 5000, 100_000


def pages_of(size: int) -> dict[str, Any]:
    """pyarrow also ends a page at 20,000 rows unless it is told otherwise."""
    return {"data_page_size": size, "max_rows_per_page": 1 << 30}


LINEITEM_LAYOUTS = {
    "default": {},
    "8k": pages_of(8 << 10) | {"dictionary_pagesize_limit": 8 << 10, "write_batch_size": 128},
    "64k": pages_of(64 << 10) | {"dictionary_pagesize_limit": 64 << 10},
    "1m": pages_of(1 << 20),
    "8m": pages_of(8 << 20),
    "crc": {"write_page_checksum": True},
}

# With their scales.
DATASETS = {"events": 1.2, "embeddings": 2, "timeseries": 1}

Layout = tuple[str, pa.Table, str, dict[str, Any]]  # name, rows, file name, writer options


def generate(name: str, scale: float, pool: ThreadPoolExecutor) -> list[pa.Table]:
    """One of pagelift's datasets, in parts."""
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--scale={scale}", f"--files={FILES}", f"--out={folder}", "--codec=lz4"]
        options.append("--device=cpu")
        subprocess.run(
            ["pagelift", "generate", name, *options], check=True, stdout=subprocess.DEVNULL
        )
        return list(pool.map(pq.read_table, sorted(Path(folder).iterdir())))


def numbered(name: str, tables: list[pa.Table], options: dict[str, Any]) -> list[Layout]:
    return [(name, table, f"{number:04}.parquet", options) for number, table in enumerate(tables)]


def scans(tables: list[pa.Table]) -> list[Layout]:
    """For benches/scans.rs."""
    rows = pa.concat_tables(tables)[: MANY_FILES * MANY_ROWS]

    def cut(files: int) -> list[pa.Table]:
        return [rows[len(rows) * n // files : len(rows) * (n + 1) // files] for n in range(files)]

    values = np.random.default_rng(0).integers(0, 1000, WIDE_COLUMNS + WIDE_ROWS)
    wide = pa.table({f"c{n}": values[n : n + WIDE_ROWS] for n in range(WIDE_COLUMNS)})
    return [
        ("wide", wide, "0.parquet", {}),
        *numbered("sorted", tables, {"write_page_index": True}),
        *numbered("few", cut(FILES), {}),
        *numbered("many", cut(MANY_FILES), {}),
    ]


def lineitem(tables: list[pa.Table]) -> list[Layout]:
    layouts = [
        layout
        for name, options in LINEITEM_LAYOUTS.items()
        for layout in numbered(name, tables, options)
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
    pq.write_table(table, folder / file_name, compression=codec, **(fixed | options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=float, default=10, help="of TPC-H lineitem")
    parser.add_argument("--text", type=Path, help="a folder whose Python files make the text cells")
    parser.add_argument("--cells", nargs="+", default=["*"], help="such as zstd-8m or '*-default'")
    parser.add_argument(
        "--scans", action="store_true", help="write only the data of that benchmark"
    )
    arguments = parser.parse_args()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        tables = generate("lineitem", arguments.scale, pool)
        if arguments.scans:
            list(pool.map(lambda layout: write(arguments.out, "zstd", layout), scans(tables)))
            return
        layouts = (text(arguments.text) if arguments.text else []) + lineitem(tables)
        for name, scale in DATASETS.items():
            if any(
                fnmatch(f"{codec}-{name}", cell) for codec, cell in product(LEVELS, arguments.cells)
            ):
                layouts += numbered(name, generate(name, scale, pool), {"store_schema": True})
        tasks = [
            (codec, layout)
            for codec, layout in product(reversed(LEVELS), layouts)
            if any(fnmatch(f"{codec}-{layout[0]}", cell) for cell in arguments.cells)
        ]
        list(pool.map(lambda task: write(arguments.out, *task), tasks))


if __name__ == "__main__":
    main()
