#!/usr/bin/env python3
"""Times lineitem as a table that has lived: with older, narrower files, and with deleted rows.

The first folder is a lineitem cell of make_data.py. Every other file of it is written to the second
folder with narrower types, unless it is there already. Times are milliseconds.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from turns import medians

NARROW_TYPES = {
    **dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey"], pa.int32()),
    "l_linenumber": pa.int16(),
    **dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], pa.decimal128(9, 2)),
}
DELETED_SHARE = 0.01


def narrowed(path: Path, folder: Path) -> Path:
    """A copy with the same values and codec, in which eight columns need a cast."""
    copy = folder / path.name
    if not copy.exists():
        table = pq.read_table(path)
        fields = [own.with_type(NARROW_TYPES.get(own.name, own.type)) for own in table.schema]
        codec = pq.read_metadata(path).row_group(0).column(0).compression
        unfinished = folder / f".{path.name}"
        pq.write_table(
            table.cast(pa.schema(fields)), unfinished, compression=codec, store_schema=False
        )
        unfinished.rename(copy)
    return copy


def deleted_rows(path: Path, random: np.random.Generator) -> pa.Array:
    """Rows that are scattered over the whole file, so that no page is spared."""
    rows = pq.read_metadata(path).num_rows
    return pa.array(np.sort(random.choice(rows, int(rows * DELETED_SHARE), replace=False)))


def check(source: Sequence[Path | pagelift.File], expected: pa.ChunkedArray, device: str) -> None:
    keys = pagelift.read_table(source, device=device)["l_orderkey"].to_pyarrow()
    if not keys.equals(expected):
        raise SystemExit("the read has other values of l_orderkey than pyarrow finds")


def kept_keys(path: Path, deleted: pa.Array) -> pa.Array:
    keys = pq.read_table(path, columns=["l_orderkey"])[0].combine_chunks()
    is_kept = np.ones(len(keys), bool)
    is_kept[deleted] = False
    return pc.filter(keys, is_kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lineitem", type=Path)
    parser.add_argument("narrow", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=7, help="with 0, the files are only written")
    parser.add_argument("--check", action="store_true", help="compare a column with pyarrow's")
    arguments = parser.parse_args()
    plain = sorted(arguments.lineitem.glob("*.parquet"))
    arguments.narrow.mkdir(parents=True, exist_ok=True)
    mixed, random = plain.copy(), np.random.default_rng(0)
    with ThreadPoolExecutor() as pool:
        mixed[::2] = pool.map(partial(narrowed, folder=arguments.narrow), plain[::2])
    deleted = [deleted_rows(path, random) for path in plain]
    thinned = [pagelift.File(own, deleted_rows=deleted[place]) for place, own in enumerate(plain)]
    if arguments.check:
        check(mixed, pq.read_table(plain, columns=["l_orderkey"])[0], arguments.device)
        check(thinned, pa.chunked_array(map(kept_keys, plain, deleted)), arguments.device)
        print("Both reads have pyarrow's values of l_orderkey.")
    if not arguments.runs:
        return
    read = partial(pagelift.read_table, device=arguments.device)
    reads = [partial(read, plain), partial(read, mixed), partial(read, thinned)]
    base, *others = medians(reads, arguments.runs)
    print("| Data | Plain | Half the files widened | 1% deleted |\n|---|---|---|---|")
    cells = [f"{base:.1f}", *(f"{own:.1f} ({own / base:.2f} ×)" for own in others)]
    print(f"| {arguments.lineitem.name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
