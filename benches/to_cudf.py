#!/usr/bin/env python3
"""Times folders of Parquet on their way to pylibcudf, and compares the values with pyarrow's.

The expected values reach the card by cuDF's own import from the host. Times are milliseconds.
"""

import argparse
from functools import partial
from pathlib import Path

import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pylibcudf as plc
from turns import medians


def with_byte_lists(array: pa.Array) -> pa.Array:
    """Binary values, also those in structs, as the lists of bytes that stand for them in cuDF."""
    if pa.types.is_struct(array.type):
        fields = [with_byte_lists(own) for own in array.flatten()]
        return pa.StructArray.from_arrays(fields, array.type.names, mask=array.is_null())
    if not pa.types.is_binary(array.type):
        return array
    validity, offsets, data = array.buffers()
    items = pa.Array.from_buffers(pa.uint8(), data.size, [None, data])
    own = pa.list_(pa.uint8())
    return pa.Array.from_buffers(own, len(array), [validity, offsets], -1, array.offset, [items])


def converted(folder: Path) -> plc.Table:
    return pagelift.read_table(folder, device="cuda").to_pylibcudf()


def is_equal(folder: Path) -> bool:
    ours, first_row = converted(folder), 0
    for batch in pq.read_table(folder).combine_chunks().to_batches():
        theirs = plc.Table([plc.Column.from_arrow(with_byte_lists(own)) for own in batch.columns])
        (rows,) = plc.copying.slice(ours, [first_row, first_row + len(batch)])
        if not plc.table_equality.tables_equal(rows, theirs):
            return False
        first_row += len(batch)
    return bool(first_row == ours.num_rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--check", action="store_true", help="compare, and time nothing")
    arguments = parser.parse_args()
    if arguments.check:
        different = [folder.name for folder in arguments.folders if not is_equal(folder)]
        equal = [folder.name for folder in arguments.folders if folder.name not in different]
        print("Equal values:", *equal)
        raise SystemExit(f"Different values: {' '.join(different)}" if different else 0)
    print("| Data | `read_table` | With `to_pylibcudf()` |\n|---|---|---|")
    for folder in arguments.folders:
        reads = [partial(pagelift.read_table, folder, device="cuda"), partial(converted, folder)]
        plain, whole = medians(reads, arguments.runs)
        print(f"| {folder.name} | {plain:.1f} | {whole:.1f} |")


if __name__ == "__main__":
    main()
