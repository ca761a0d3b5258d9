#!/usr/bin/env python3
"""Times TPC-H's Q1 and Q6 in Polars' GPU engine, through pagelift's scan and through its own.

The folders are lineitem cells of make_data.py. Needs cudf-polars. A query that the engine would
hand back to the CPU fails, and so do answers that differ. Times are milliseconds.
"""

import argparse
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl
import rmm
from pagelift.polars import scan_parquet
from polars.testing import assert_frame_equal
from turns import medians

Query = Callable[[pl.LazyFrame], pl.LazyFrame]
Scan = Callable[[Path], pl.LazyFrame]

SCANS: list[Scan] = [scan_parquet, pl.scan_parquet]
PRICE, DISCOUNT = pl.col("l_extendedprice"), pl.col("l_discount")
QUANTITY, SHIPPED = pl.col("l_quantity"), pl.col("l_shipdate")


def q1(items: pl.LazyFrame) -> pl.LazyFrame:
    keys, net = ["l_returnflag", "l_linestatus"], PRICE * (1.0 - DISCOUNT)
    groups = items.filter(SHIPPED <= date(1998, 9, 2)).group_by(keys)
    return groups.agg(
        sum_qty=QUANTITY.sum(),
        sum_base_price=PRICE.sum(),
        sum_disc_price=net.sum(),
        sum_charge=(net * (1.0 + pl.col("l_tax"))).sum(),
        avg_qty=QUANTITY.mean(),
        avg_price=PRICE.mean(),
        avg_disc=DISCOUNT.mean(),
        count_order=pl.len(),
    ).sort(keys)


def q6(items: pl.LazyFrame) -> pl.LazyFrame:
    return items.filter(
        SHIPPED.is_between(date(1994, 1, 1), date(1995, 1, 1), closed="left"),
        DISCOUNT.is_between(0.05, 0.07),
        QUANTITY < 24,
    ).select(revenue=(PRICE * DISCOUNT).sum())


def engine_of(executor: str) -> pl.GPUEngine:
    """The in-memory executor gets the pool that the streaming one has, and no managed memory."""
    pool = rmm.mr.CudaAsyncMemoryResource() if executor == "in-memory" else None
    return pl.GPUEngine(executor=executor, memory_resource=pool, raise_on_fail=True)


def answer(query: Query, scan: Scan, folder: Path, engine: pl.GPUEngine) -> pl.DataFrame:
    """The scan is made anew, so that both read their footers in each run."""
    return query(scan(folder)).collect(engine=engine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--executor", choices=["streaming", "in-memory"], default="streaming")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    engine = engine_of(arguments.executor)
    print("| Data | Query | Executor | pagelift's scan | Its own | Ratio |\n" + "|---" * 6 + "|")
    for folder in arguments.folders:
        for query in (q1, q6):
            runs = [partial(answer, query, scan, folder, engine) for scan in SCANS]
            assert_frame_equal(runs[0](), runs[1]())
            ours, theirs = medians(runs, arguments.runs)
            times = f"{ours:.0f} | {theirs:.0f} | {theirs / ours:.2f}"
            print(f"| {folder.name} | {query.__name__.upper()} | {arguments.executor} | {times} |")


if __name__ == "__main__":
    main()
