#!/usr/bin/env python3
"""Writes the CSV file and the charts of docs/page-sizes.md from folders of `pagelift sweep`.

Each folder also has codecs.md, the `table` benchmark's output for its layouts.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"snappy": "#0072b2", "lz4": "#e69f00", "zstd": "#009e73", "gzip": "#cc79a7"}
BUDGETS = ["2048", "512", "128"]

Row = dict[str, Any]


def rows_of(folder: Path) -> list[Row]:
    lines = (folder / "codecs.md").read_text().splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    by_layout = {own[0]: own for own in cells if own}
    rows = []
    for layout in json.loads((folder / "results.json").read_text()):
        name = "{codec}{}-{page_size}-{row_group_rows}".format(layout["level"] or "", **layout)
        row = {key: layout[key] for key in ("source", "codec", "page_size", "typical_page_bytes")}
        row["file_mb"] = round(layout["file_bytes"] / 1e6, 1)
        row["decompress_gb_per_s"] = float(by_layout[name][3])
        row["nvcomp_gb_per_s"] = float(by_layout[name][5])
        row["min_scratch_mib"] = round(layout["min_scratch_bytes"] / 2**20, 2)
        for reads in layout["reads"]:
            time = reads["read_seconds"] and round(reads["read_seconds"]["median"] * 1e3, 1)
            row[f"read_ms_with_{reads['scratch_bytes'] >> 20}_mib"] = time
        row["cpu_read_ms"] = round(layout["cpu_read_seconds"]["median"] * 1e3)
        rows.append(row)
    return rows


def plot(panel: Axes, rows: list[Row], field: str, style: str = "o-") -> None:
    for codec, colour in COLOURS.items():
        own = [row for row in rows if row["codec"] == codec]
        points = [row["page_size"] for row in own], [row[field] for row in own]
        if own:
            panel.plot(*points, style, color=colour, markersize=3, label=codec)
    sizes = sorted({row["page_size"] for row in rows})
    names = [f"{size >> 20}M" if size >> 20 else f"{size >> 10}K" for size in sizes]
    panel.set_xscale("log", base=2)
    panel.set_xticks(sizes, names)
    panel.spines[["top", "right"]].set_visible(False)


def draw(rows: list[Row]) -> None:
    figure, (top, bottom) = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
    plot(top[0], rows, "decompress_gb_per_s")
    plot(top[0], rows, "nvcomp_gb_per_s", ":")
    top[0].set(title="Decompression, GB/s; nvCOMP is dotted", yscale="log")
    plot(top[1], rows, "file_mb")
    top[1].set(title="File, MB", ylim=0)
    plot(top[2], rows, "min_scratch_mib")
    top[2].set(title="Smallest budget, MiB", ylim=0)
    top[2].legend(frameon=False)
    for panel, budget in zip(bottom, BUDGETS, strict=True):
        plot(panel, rows, f"read_ms_with_{budget}_mib")
        panel.set(title=f"Whole read with {budget} MiB of scratch, ms", ylim=0)
    figure.supxlabel(f"Page size of {rows[0]['source']}, in bytes")
    figure.savefig(DOCS / f"page-sizes-{rows[0]['source']}.svg", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    sweeps = [rows_of(folder) for folder in parser.parse_args().folders]
    with (DOCS / "page-sizes.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(sweeps[0][0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for rows in sweeps for row in rows)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9})
    for rows in sweeps:
        draw(rows)


if __name__ == "__main__":
    main()
