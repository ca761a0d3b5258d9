"""The rows of a window as tensors, and how they are gathered and cut into batches.

A block is the tensors that are gathered together. Its work is done for many batches at once, so a
batch costs a call or two for each block, and never a wait for the device.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._schedule import Run

# Lists are gathered for as many batches at once as have this many items. Each needs an index.
_GATHER_ITEMS = 1 << 25
# Rows of at least this many items cost less to copy one by one than to index.
_LONG_ROW_ITEMS = 1 << 14

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

Order = Tensor | range
"""The rows of a block that are wanted, in the order in which they are."""


class Ragged(NamedTuple):
    """Rows of different lengths. Row `i` is `values[offsets[i] : offsets[i + 1]]`."""

    values: Tensor
    offsets: Tensor

    def lengths(self) -> Tensor:
        return self.offsets.diff()

    def to_jagged(self) -> Tensor:
        """PyTorch's nested tensor in the jagged layout, which shares this memory."""
        return torch.nested.nested_tensor_from_jagged(self.values, self.offsets)


# The values are tensors, or `Ragged`. Callers know which, and are spared a cast of each.
Batch = dict[str, Any]


def signed(tensor: Tensor) -> Tensor:
    """The same bits in a type that PyTorch can index, which its wider unsigned ones are not."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def joined(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), dim)


def _gather(tensor: Tensor, order: Order, dim: int = 0) -> Tensor:
    if isinstance(order, range):
        return tensor.narrow(dim, order.start, len(order))
    return signed(tensor).index_select(dim, order.to(tensor.device)).view(tensor.dtype)


@dataclass(frozen=True)
class Dense:
    """One tensor, whose first dimension is the rows."""

    name: str
    tensor: Tensor

    @property
    def names(self) -> list[str]:
        return [self.name]

    @property
    def device(self) -> torch.device:
        return self.tensor.device

    def take(self, order: Order) -> "Dense":
        return Dense(self.name, _gather(self.tensor, order))

    def followed_by(self, others: Sequence["Dense"]) -> "Dense":
        return Dense(self.name, joined([own.tensor for own in (self, *others)]))

    def batches(self, order: Order, run: Run, copies: bool) -> Iterator[Sequence[Tensor]]:
        parts = torch.unflatten(_gather(self.tensor, order), 0, (run.batches, run.size)).unbind()
        return zip(map(Tensor.clone, parts) if copies else parts)


@dataclass(frozen=True)
class Columns:
    """Columns of one dtype, as a matrix with a row for each. So each stays contiguous."""

    names: list[str]
    tensor: Tensor

    @property
    def device(self) -> torch.device:
        return self.tensor.device

    def take(self, order: Order) -> "Columns":
        return Columns(self.names, _gather(self.tensor, order, 1))

    def followed_by(self, others: Sequence["Columns"]) -> "Columns":
        return Columns(self.names, joined([own.tensor for own in (self, *others)], 1))

    def batches(self, order: Order, run: Run, copies: bool) -> Iterator[Sequence[Tensor]]:
        """Making a batch's tensors takes the host longer than all else.

        An `unsafe` split takes two thirds of the time of `unbind`, since autograd does not tie its
        parts to their base. That is safe here: the parts do not overlap, and no one has the base.
        """
        columns = torch.unflatten(_gather(self.tensor, order, 1), 1, (run.batches, run.size))
        parts, sizes = columns.transpose(0, 1).flatten(1).unbind(), [run.size] * len(self.names)
        flats = map(Tensor.clone, parts) if copies else parts
        return (flat.unsafe_split_with_sizes(sizes) for flat in flats)


@dataclass(frozen=True)
class Lists:
    """Rows of different lengths, which lie anywhere among `items`. Shuffling them moves no item."""

    name: str
    items: Tensor
    starts: Tensor
    lengths: Tensor
    pad: Tensor | None = None
    """What batches are padded with, as a scalar on the host. Without it they are `Ragged`."""

    @property
    def names(self) -> list[str]:
        return [self.name] if self.pad is None else [self.name, f"{self.name}_lengths"]

    @property
    def device(self) -> torch.device:
        return self.items.device

    def _rows(self, order: Order) -> "Lists":
        return replace(
            self, starts=_gather(self.starts, order), lengths=_gather(self.lengths, order)
        )

    def take(self, order: Order) -> "Lists":
        """The result has only its own items, so it does not keep the window's alive."""
        rows = self._rows(order)
        items = rows._packed(int(rows.lengths.sum()))
        return replace(rows, items=items, starts=rows.lengths.cumsum(0) - rows.lengths)

    def followed_by(self, others: Sequence["Lists"]) -> "Lists":
        parts, starts, before = (self, *others), [], 0
        for own in parts:
            starts.append(own.starts + before)
            before += len(own.items)
        items, lengths = joined([own.items for own in parts]), [own.lengths for own in parts]
        return Lists(self.name, items, joined(starts), joined(lengths), self.pad)

    def batches(self, order: Order, run: Run, copies: bool) -> Iterator[Sequence[Tensor | Ragged]]:
        rows = self._rows(order)
        lengths = rows.lengths.view(run.batches, run.size)
        if self.pad is None:
            offsets = torch.nn.functional.pad(lengths.cumsum(1), (1, 0))
            parts = zip(rows._values(run.size, offsets[:, -1].tolist()), offsets, strict=True)
        else:
            parts = zip(rows._padded_batches(lengths, self.pad), lengths, strict=True)
        pairs = ((left.clone(), right.clone()) for left, right in parts) if copies else parts
        return zip(map(Ragged._make, pairs)) if self.pad is None else pairs

    def _values(self, size: int, counts: list[int]) -> Iterator[Tensor]:
        """The items of each batch of `size` rows, if batches have so many."""
        step = max(_GATHER_ITEMS // max(max(counts) * self.items.shape[1:].numel(), 1), 1)
        for first in range(0, len(counts), step):
            own = counts[first : first + step]
            rows = self._rows(range(size * first, size * (first + len(own))))
            yield from rows._packed(sum(own)).split_with_sizes(own)

    def _packed(self, count: int) -> Tensor:
        """The items of all rows, end to end. There are `count` of them."""
        if count >= _LONG_ROW_ITEMS * max(len(self.starts), 1):
            rows = zip(*torch.stack([self.starts, self.lengths]).tolist(), strict=True)
            return torch.cat([self.items.narrow(0, start, length) for start, length in rows])
        # An item's place is one more than the last one's, but for a jump where a row begins.
        firsts = self.lengths.cumsum(0) - self.lengths
        jumps = (self.starts - firsts).diff(prepend=firsts.new_ones(1))
        dtype = torch.int32 if len(self.items) + count < 1 << 31 else torch.int64
        steps = jumps.new_ones(count + 1, dtype=dtype).index_add_(0, firsts, jumps.to(dtype))
        return _gather(self.items, steps[:count].cumsum_(0, dtype=dtype))

    def _padded_batches(self, lengths: Tensor, pad: Tensor) -> Iterator[Tensor]:
        """`lengths` has a row for each batch."""
        batches, size = lengths.shape
        longest = lengths.amax(1) if size else lengths.new_zeros(batches)
        widths, shape = longest.tolist(), self.items.shape[1:]
        halves = self._with_padding((longest[:, None] - lengths).flatten(), max(widths), pad)
        flats = halves._values(2 * size, [size * width for width in widths])
        return (flat.view(size, own, *shape) for flat, own in zip(flats, widths, strict=True))

    def _with_padding(self, lacking: Tensor, width: int, pad: Tensor) -> "Lists":
        """Each row is followed by one of as many pads as it lacks, which is at most `width`."""
        pads = signed(self.items).new_full((width, *self.items.shape[1:]), signed(pad).item())
        starts = torch.stack([self.starts, torch.full_like(self.starts, len(self.items))], 1)
        lengths = torch.stack([self.lengths, lacking], 1)
        items = torch.cat([self.items, pads.view(self.items.dtype)])
        return Lists(self.name, items, starts.flatten(), lengths.flatten())

    def padded(self, width: int, pad: Tensor) -> Tensor:
        """All rows as one tensor. None is longer than `width`."""
        rows, halves = len(self.starts), self._with_padding(width - self.lengths, width, pad)
        return torch.unflatten(halves._packed(rows * width), 0, (rows, width))


Block = Dense | Columns | Lists


def join(parts: Sequence[Sequence[Block]]) -> list[Block]:
    """The parts have blocks of the same kinds and names, and the result has the rows of all."""
    kinds = [[(type(block), block.names) for block in part] for part in parts]
    if any(own != kinds[0] for own in kinds):
        raise ValueError("the transform has to return the same names and kinds for each table")
    alike: Iterator[Sequence[Any]] = zip(*parts, strict=True)
    return [blocks[0].followed_by(blocks[1:]) for blocks in alike]


class Rows(NamedTuple):
    """A window as it is to be yielded."""

    names: list[str]
    """The keys of a batch, in their order."""
    blocks: list[Block]
    order: Order

    def take(self, rows: slice) -> list[Block]:
        return [block.take(self.order[rows]) for block in self.blocks]

    def batches(self, first_row: int, run: Run, copies: bool) -> Iterator[Batch]:
        order = self.order[first_row : first_row + run.size * run.batches]
        names = [name for block in self.blocks for name in block.names]
        parts = zip(*(block.batches(order, run, copies) for block in self.blocks), strict=True)
        empty: Batch = dict.fromkeys(self.names)
        for own in parts:
            batch = empty.copy()
            batch.update(zip(names, chain.from_iterable(own), strict=True))
            yield batch


def batches(windows: Iterable[Rows], runs: Iterable[Run], copies: bool) -> Iterator[Batch]:
    """With `copies`, each batch has memory of its own, which another process can be sent."""
    left = deque(runs)
    # A batch that spans windows is put together from these rows of the earlier ones.
    held: list[list[Block]] = []
    held_rows = 0
    for rows in windows:
        done = 0
        while left and held_rows + len(rows.order) - done >= left[0].size:
            size, count = left.popleft()
            if held:
                blocks = join([*held, rows.take(slice(size - held_rows))])
                made, done, held, held_rows = 1, size - held_rows, [], 0
                yield from Rows(rows.names, blocks, range(size)).batches(0, Run(size, 1), copies)
            else:
                made = min(count, (len(rows.order) - done) // size) if size else count
                yield from rows.batches(done, Run(size, made), copies)
                done += made * size
            if made < count:
                left.appendleft(Run(size, count - made))
        if not left:
            return
        if done < len(rows.order):
            held.append(rows.take(slice(done, None)))
            held_rows += len(rows.order) - done
        del rows
