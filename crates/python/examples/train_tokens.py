#!/usr/bin/env python3
"""Trains a small language model on padded tokens, on a GPU if there is one.

It writes its own data: rows of different lengths that count upwards in steps of 1, 2 or 3. So a
model that has seen two tokens of a row can tell the rest.
"""

import random
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pagelift.torch import ParquetDataset
from torch import nn

PAD = 0
TOKENS = 16
EPOCHS = 4


def write_rows(path: Path, rows: int) -> None:
    draw = random.Random(0)

    def row() -> list[int]:
        first, step = draw.randrange(TOKENS), draw.randint(1, 3)
        return [1 + (first + step * place) % TOKENS for place in range(draw.randint(8, 24))]

    tokens = pa.array([row() for _ in range(rows)], pa.list_(pa.int64()))
    pq.write_table(pa.table({"tokens": tokens}), path, row_group_size=256)


class Model(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1 + TOKENS, width, padding_idx=PAD)
        self.memory = nn.GRU(width, width, batch_first=True)
        self.scores = nn.Linear(width, 1 + TOKENS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.scores(self.memory(self.embedding(tokens))[0])
        return scores


def train(path: Path) -> float:
    """The share of tokens that the model told rightly in its last epoch."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = ParquetDataset(path, batch_size=64, pad=PAD, shuffle=True, device=device)
    model = Model().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(EPOCHS):
        dataset.set_epoch(epoch)
        right, total = torch.zeros(2, device=device)
        for batch in dataset:
            given, following = batch["tokens"][:, :-1], batch["tokens"][:, 1:]
            scores = model(given)
            loss = nn.functional.cross_entropy(scores.mT, following, ignore_index=PAD)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            right += ((scores.argmax(2) == following) & (following != PAD)).sum()
            total += (batch["tokens_lengths"] - 1).sum()
        print(f"epoch {epoch}: {len(dataset)} steps on {device}, {right / total:.0%} right")
    return float(right / total)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        write_rows(Path(folder, "tokens.parquet"), 2000)
        if train(Path(folder, "tokens.parquet")) < 0.9:
            raise SystemExit("the model has not learned the rows")
