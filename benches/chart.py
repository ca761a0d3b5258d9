#!/usr/bin/env python3
"""Draws docs/decompression.svg from the table in docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"
CODECS = ["snappy", "lz4", "zstd", "gzip"]
LAYOUTS = [
    ("64k", "16"),
    ("default", "16"),
    ("1m", "16"),
    ("8m", "16"),
    ("text", "1"),
    ("huge", "1"),
]
SERIES = [("pagelift", "#1f6fb2", -0.2), ("nvCOMP 6.0", "#9aa0a6", 0.2)]


def speeds() -> dict[tuple[str, ...], list[str]]:
    """Both libraries' GB/s, by codec, layout and number of files."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {tuple(row[:3]): row[3:5] for row in rows}


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9})
    table = speeds()
    figure, panels = plt.subplots(2, 2, figsize=(9, 5), sharey=True, layout="constrained")
    for codec, panel in zip(CODECS, panels.flat, strict=True):
        for column, (name, colour, shift) in enumerate(SERIES):
            labels = [table[codec, layout, files][column] for layout, files in LAYOUTS]
            places = [place + shift for place in range(len(LAYOUTS))]
            bars = panel.bar(places, [float(x) for x in labels], 0.4, color=colour, label=name)
            panel.bar_label(bars, labels, fontsize=8)
        panel.set_xticks(range(len(LAYOUTS)), [layout for layout, _ in LAYOUTS])
        panel.set_title(codec)
        panel.spines[["top", "right"]].set_visible(False)
    panels.flat[-1].legend(frameon=False)
    figure.supylabel("GB/s of output on an H100")
    figure.supxlabel("page layout, from 64 KiB pages to one of 100 MiB")
    figure.savefig(DOCS / "decompression.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
