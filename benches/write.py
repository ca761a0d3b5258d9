#!/usr/bin/env python3
"""Times pagelift's writer from device memory to files, and compares the files with pyarrow's.

usage: write.py [--device NAME] [--parts PART,...] [--codecs NAME,...] [--runs N] FOLDER...
Each folder holds the Parquet files of one table, as workloads.py makes them. Each part prints a
line of JSON for each folder. Times are milliseconds, and the median after a warm-up.

  time    `write_table` to one file, and to a folder of as many files as were read
  cudf    cuDF's best, by versus_cudf.py; it is left out where pylibcudf is missing
  floor   only writing as many bytes from host memory, to one file and to many
  mapped  the same through a mapping of one file, which 16 threads fill
  size    the bytes of our files over those of pyarrow's, with the same codec and level 1
  read    reading our files to the device, and reading pyarrow's, in turns
  stream  the table once and ten times over, in 256 MiB of scratch, to a sink that keeps nothing;
          the first is done ten times, and shows the least and the most of their peaks of memory
"""

import argparse
import ctypes
import importlib.util
import json
import mmap
import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pagelift
import pyarrow.parquet as pq
from turns import medians

TIGHT_BYTES = 256 << 20
BLOCK_BYTES = 4 << 20
THREADS = 16
# Both reads may be bound by the link, so it takes many to tell them apart.
READ_TURNS = 21
Row = dict[str, Any]
pool = ThreadPoolExecutor(THREADS)


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def card_bytes_in_use() -> int:
    """On the first card, by all processes. It gives the calling thread that card's context."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    if (
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or driver.cuCtxSetCurrent(context)
        or driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    ):
        raise RuntimeError("the driver does not say how much memory is free")
    return total.value - free.value


@contextmanager
def memory_peaks(row: Row, has_card: bool) -> Iterator[None]:
    """Samples the card's memory, and our resident memory, which includes pinned memory."""
    samples: list[tuple[int, int]] = []
    done = threading.Event()

    def sample() -> None:
        while not (samples and done.wait(0.005)):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            samples.append((pages * mmap.PAGESIZE, card_bytes_in_use() if has_card else 0))

    sampler = pool.submit(sample)
    try:
        yield
    finally:
        done.set()
    sampler.result()
    row["resident_mb"], row["card_mb"] = (max(own) // 10**6 for own in zip(*samples, strict=True))


class Drain:
    """A sink that keeps nothing."""

    def write(self, data: bytes) -> int:
        return len(data)


class Case:
    """One table, and a folder for what is written of it."""

    def __init__(self, folder: Path, out: Path, options: argparse.Namespace) -> None:
        self.folder, self.out, self.options = folder, out, options
        self.paths = sorted(folder.glob("*.parquet"))
        self._compared: dict[str, tuple[Path, Path]] = {}

    def load(self, source: Any, scratch: int | None = None) -> pagelift.Table:
        device = self.options.device
        return pagelift.read_table(source, device=device, narrow_decimals=True, scratch=scratch)

    @cached_property
    def table(self) -> pagelift.Table:
        return self.load(self.paths)

    def empty(self, name: str = "timed") -> Path:
        shutil.rmtree(self.out / name, ignore_errors=True)
        (self.out / name).mkdir()
        return self.out / name

    def timed(self, work: Callable[[Path], object]) -> float:
        """Each run gets an empty folder."""
        times = []
        for _ in range(self.options.runs + 1):
            folder, start = self.empty(), time.perf_counter()
            result = work(folder)
            times.append(time.perf_counter() - start)
            del result
        return round(1000 * statistics.median(times[1:]), 1)

    def write(self, where: Path, codec: str) -> None:
        """A folder gets as many files as were read."""
        rows = -(-len(self.table) // len(self.paths)) if where.is_dir() else None
        written = pagelift.write_table(self.table, where, compression=codec, max_rows_per_file=rows)
        if written.host_pages and self.table.device != "cpu":
            raise RuntimeError(f"the CPU has made {written.host_pages} of {written.pages} pages")

    def compared(self, codec: str) -> tuple[Path, Path]:
        """Our folder and pyarrow's. Both store decimals as integers."""
        if codec not in self._compared:
            ours, theirs = self.empty(f"ours_{codec}"), self.empty(f"pyarrow_{codec}")
            level = 1 if codec in ("zstd", "gzip") else None

            def copy(path: Path) -> None:
                pq.write_table(
                    pq.read_table(path, use_threads=False),
                    theirs / path.name,
                    compression=codec,
                    compression_level=level,
                    store_decimal_as_integer=True,
                )

            self.write(ours, codec)
            list(pool.map(copy, self.paths))
            self._compared[codec] = ours, theirs
        return self._compared[codec]


def time_part(case: Case, codec: str) -> Row:
    return {
        "one_file": case.timed(lambda folder: case.write(folder / "all.parquet", codec)),
        "folder": case.timed(lambda folder: case.write(folder, codec)),
        "mb": bytes_in(case.out / "timed") // 10**6,
    }


def floor_part(case: Case, codec: str, is_mapped: bool = False) -> Row:
    """A file system may let only one thread at a time write to a file."""
    case.write(case.empty(), codec)
    blocks = range(0, bytes_in(case.out / "timed"), BLOCK_BYTES)
    block = os.urandom(BLOCK_BYTES)

    def put(folder: Path, threads: int, files: int) -> None:
        def share(number: int) -> None:
            file = os.open(folder / str(number % files), os.O_WRONLY | os.O_CREAT)
            for at in blocks[number::threads]:
                os.pwrite(file, block, at // BLOCK_BYTES // files * BLOCK_BYTES)
            os.close(file)

        list(pool.map(share, range(threads)))

    def put_mapped(folder: Path) -> None:
        def copy(at: int) -> None:
            with mmap.mmap(file.fileno(), BLOCK_BYTES, offset=at) as view:
                # Unlike an assignment to the view, this lets go of the GIL.
                ctypes.memmove(ctypes.byref(ctypes.c_char.from_buffer(view)), block, BLOCK_BYTES)

        with open(folder / "mapped", "w+b") as file:
            file.truncate(len(blocks) * BLOCK_BYTES)
            list(pool.map(copy, blocks))

    if is_mapped:
        return {"one_file": case.timed(put_mapped)}
    return {
        "one_file_one_thread": case.timed(lambda folder: put(folder, 1, 1)),
        "one_file": case.timed(lambda folder: put(folder, THREADS, 1)),
        "folder": case.timed(lambda folder: put(folder, THREADS, THREADS)),
    }


def size_part(case: Case, codec: str) -> Row:
    ours, theirs = map(bytes_in, case.compared(codec))
    return {"bytes": ours, "pyarrow_bytes": theirs, "ratio": round(ours / theirs, 3)}


def read_part(case: Case, codec: str) -> Row:
    ours, theirs = case.compared(codec)
    if len(case.load(ours)) != len(case.table):
        raise RuntimeError("rows were lost")
    times = medians([partial(case.load, ours), partial(case.load, theirs)], READ_TURNS)
    return {"ours": round(times[0], 1), "pyarrows": round(times[1], 1)}


def stream_part(case: Case, codec: str) -> Row:
    table = case.load(case.paths, TIGHT_BYTES)

    def stream(copies: int) -> Row:
        row: Row = {}
        options: Row = {"compression": codec, "device": table.device, "scratch": TIGHT_BYTES}
        with memory_peaks(row, table.device.startswith("cuda")):
            start = time.perf_counter()
            with pagelift.ParquetWriter(Drain(), table.schema, **options) as writer:
                for _ in range(copies):
                    writer.write(table)
            row["ms"] = round(1000 * (time.perf_counter() - start), 1)
        return row | {"mb": writer.close().files[0].size // 10**6}

    # The allocator moves a peak by tens of megabytes, so one short write says little.
    _, *singles, tenfold = map(stream, [1] * 11 + [10])
    once = singles[0] | {"ms": round(statistics.median(row["ms"] for row in singles), 1)}
    for memory in ("resident_mb", "card_mb"):
        once[memory] = [bound(row[memory] for row in singles) for bound in (min, max)]
    return {"once": once, "ten_times": tenfold, "ratio": round(tenfold["ms"] / once["ms"], 2)}


def cudf_row(folder: Path) -> Row:
    if importlib.util.find_spec("pylibcudf") is None:
        return {"left_out": "pylibcudf is not installed"}
    # Importing it takes a pool of the card's memory.
    import versus_cudf

    return versus_cudf.measure("write", folder)


PARTS: dict[str, Callable[[Case, str], Row]] = {
    "time": time_part,
    "floor": floor_part,
    "mapped": partial(floor_part, is_mapped=True),
    "size": size_part,
    "read": read_part,
    "stream": stream_part,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--parts", default=",".join([*PARTS, "cudf"]))
    parser.add_argument("--codecs", default="snappy,zstd")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--out", default="/dev/shm")
    options = parser.parse_args()
    parts, codecs = options.parts.split(","), options.codecs.split(",")
    for part in set(parts) - {*PARTS, "cudf"}:
        parser.error(f"there is no part {part!r}")

    def report(part: str, folder: Path, row: Row) -> None:
        print(json.dumps({"part": part, "name": folder.name} | row), flush=True)

    for folder in options.folders:
        with tempfile.TemporaryDirectory(dir=options.out) as out:
            case = Case(folder, Path(out), options)
            for part in filter(PARTS.__contains__, parts):
                report(part, folder, {codec: PARTS[part](case, codec) for codec in codecs})
        del case
        pagelift.trim()
    for folder in options.folders if "cudf" in parts else []:
        report("cudf", folder, cudf_row(folder))


if __name__ == "__main__":
    main()
