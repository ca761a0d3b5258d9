"""Turns the tables of a window into blocks: by the columns' types, or by a user's transform."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .. import _native
from .._table import Column, Table, fill_array
from ._blocks import Block, Columns, Dense, Lists, Ragged, join, signed
from ._leaves import Leaf, Level
from ._survey import Survey

Transform = Callable[[Table], Mapping[str, Tensor | Ragged]]
_Share = Callable[[_native.Tensor], Tensor]

# PyTorch promotes no unsigned type but the narrowest.
_WIDER = {torch.uint16: torch.int32, torch.uint32: torch.int64}


@dataclass(frozen=True)
class Layout:
    """The arguments of `ParquetDataset` that say what a batch looks like."""

    fill_value: object
    pad: float | Mapping[str, float] | None
    ragged: Sequence[str]
    stack: Mapping[str, Sequence[str]]
    transform: Transform | None


def convert(
    layout: Layout, survey: Survey, tables: list[Table], is_gathered: bool
) -> tuple[list[str], list[Block]]:
    """The keys of a batch and its blocks. Without a transform, the window is one table.

    `is_gathered` says that batches will be copies of the blocks' rows, and never views of them.
    """
    if layout.transform:
        blocks = join([_transformed(layout, layout.transform, table) for table in tables])
        _check_names("pad", _named_pads(layout), [block.names[0] for block in blocks])
        names = [name for block in blocks for name in block.names]
    else:
        names, blocks = _by_type(
            layout, survey, tables[0], _private if is_gathered else from_dlpack
        )
    _check_names("stack", (name for own in layout.stack.values() for name in own), names)
    stacked = {name for own in layout.stack.values() for name in own}
    names = [*(name for name in names if name not in stacked), *layout.stack]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise ValueError(f"a batch would have two entries {name!r}; leave one out of columns=")
    if not names:
        raise ValueError("a batch needs tensors, and columns= or the transform gives none")
    stacks = [_stack(name, own, blocks) for name, own in layout.stack.items()]
    return names, [*(block for block in blocks if stacked.isdisjoint(block.names)), *stacks]


def _private(tensor: _native.Tensor) -> Tensor:
    """A tensor that only the dataset's own kernels read.

    Freeing any other takes a wait for the whole card, which would stall the reads of later windows.
    """
    device = tensor.device
    if device.startswith("cuda") and not torch.cuda.current_stream(device).cuda_stream:
        tensor._confine_to_default_stream()
    return from_dlpack(tensor)


def _check_names(keyword: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = dict.fromkeys(known)
    for name in (name for name in names if name not in known):
        raise ValueError(f"{keyword} names {name!r}, which is not among {list(known)}")


def _named_pads(layout: Layout) -> Mapping[str, float]:
    return layout.pad if isinstance(layout.pad, Mapping) else {}


def _setting(setting: object, *names: str) -> Any:
    """A setting is one value for all columns, or has values by name."""
    if isinstance(setting, Mapping):
        return next((setting[name] for name in names if name in setting), None)
    return setting


def _scalar(keyword: str, name: str, value: Any, dtype: torch.dtype) -> Tensor:
    """Only floats are rounded."""
    try:
        scalar = torch.tensor(value, dtype=dtype)
        if scalar.dim() == 0 and (dtype.is_floating_point or scalar.item() == value):
            return scalar
    except (RuntimeError, TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{keyword}={value!r} is no value of {name!r}, which has the type {dtype}")


def _with_pad(lists: Lists, pad: float | None) -> Lists:
    if pad is None:
        return lists
    return replace(lists, pad=_scalar("pad", lists.name, pad, lists.items.dtype))


def _transformed(layout: Layout, transform: Transform, table: Table) -> list[Block]:
    blocks: list[Block] = []
    for name, own in transform(table).items():
        if (len(own.offsets) - 1 if isinstance(own, Ragged) else len(own)) != table.num_rows:
            raise ValueError(f"the transform's {name!r} needs one row for each of the table's")
        if isinstance(own, Ragged):
            offsets = own.offsets.long()
            lists = Lists(name, own.values, offsets[:-1], offsets.diff())
            blocks.append(_with_pad(lists, _setting(layout.pad, name)))
        else:
            blocks.append(Dense(name, own))
    return blocks


def _stack(name: str, columns: Sequence[str], blocks: list[Block]) -> Dense:
    """A column with more dimensions gives the matrix a column for each of its elements."""
    wanted, parts, widths = set(columns), [], dict[str, int]()
    for block in (block for block in blocks if not wanted.isdisjoint(block.names)):
        if isinstance(block, Lists):
            raise ValueError(f"stack names {block.name!r}, whose rows differ in length")
        is_flat = isinstance(block, Columns)
        matrix = block.tensor.T if is_flat else block.tensor.reshape(len(block.tensor), -1)
        widths |= dict.fromkeys(block.names, 1 if is_flat else matrix.shape[1])
        parts.append((block.names, matrix))
    dtypes = {matrix.dtype for _, matrix in parts}
    if len(dtypes) > 1:
        try:
            dtypes = {reduce(torch.promote_types, (_WIDER.get(own, own) for own in dtypes))}
        except RuntimeError:
            raise ValueError(
                f"the stack {name!r} mixes uint64 with other integers, which no dtype holds; "
                "give those columns stacks of their own"
            ) from None
    (dtype,) = dtypes
    first, width, places = parts[0][1], 0, {}
    # The parts are copied side by side, and then put in order. Writing each column to its place at
    # once scatters the writes, and took 30 ms on an H100 for 432 million values.
    result = first.new_empty((len(first), sum(widths.values())), dtype=dtype)
    for names, matrix in parts:
        result.narrow(1, width, matrix.shape[1]).copy_(matrix)
        for column in names:
            places[column] = range(width, width + widths[column])
            width += widths[column]
    order = [place for column in columns for place in places[column]]
    if order == list(range(width)):
        return Dense(name, result)
    on_device = torch.tensor(order).to(result.device, non_blocking=True)
    return Dense(name, signed(result).index_select(1, on_device).view(dtype))


def _by_type(
    layout: Layout, survey: Survey, table: Table, share: _Share
) -> tuple[list[str], list[Block]]:
    known = [name for leaf in survey.leaves for name in (leaf.column, leaf.name)]
    _check_names("pad", _named_pads(layout), known)
    _check_names("ragged", layout.ragged, known)
    stacks = {name: set(own) for name, own in layout.stack.items()}
    names: list[str] = []
    blocks: list[Block] = []
    # Flat columns of one type are copied at once, if they also go into the same stacks.
    flat: dict[tuple[pa.DataType, tuple[str, ...]], list[_Converter]] = {}
    for leaf in survey.leaves:
        own = _Converter(leaf, layout, survey, table[leaf.place], share)
        if not leaf.path and own.is_number:
            key = (leaf.type, tuple(name for name in stacks if leaf.name in stacks[name]))
            flat.setdefault(key, []).append(own)
            names.append(leaf.name)
        else:
            blocks.append(own.block())
            names.extend(blocks[-1].names)
    for group in flat.values():
        matrix = table._native.matrix([own.matrix_row() for own in group])
        blocks.append(Columns([own.leaf.name for own in group], share(matrix)))
    return names, blocks


class _Converter:
    """Makes the tensors of one leaf of a table."""

    def __init__(
        self, leaf: Leaf, layout: Layout, survey: Survey, column: Column, share: _Share
    ) -> None:
        self.leaf, self._layout, self._survey, self._column = leaf, layout, survey, column
        self._share = share

    @property
    def is_number(self) -> bool:
        own = self.leaf.type
        return bool(pa.types.is_primitive(own)) and own != pa.null() and own.bit_width <= 64

    def matrix_row(self) -> tuple[int, pa.Array | None]:
        has_nulls = self._column.null_count
        return self.leaf.place, fill_array(self._fill(), self.leaf.type) if has_nulls else None

    def _fill(self) -> Any:
        """It is asked for only where there is a null."""
        fill = _setting(self._layout.fill_value, self.leaf.name, self.leaf.column)
        if fill is None:
            name, is_by_name = self.leaf.name, isinstance(self._layout.fill_value, Mapping)
            remedy = "add it to fill_value=" if is_by_name else "give fill_value="
            raise ValueError(f"column {name!r} has nulls, which a tensor cannot hold; {remedy}")
        return fill

    def _fill_scalar(self, dtype: torch.dtype) -> Tensor:
        fill, leaf = self._fill(), self.leaf
        if leaf.is_category and isinstance(fill, str | bytes):
            vocabulary = self._survey.vocabularies[leaf.name].to_pylist()
            if fill not in vocabulary:
                raise ValueError(
                    f"fill_value={fill!r} is no category of {leaf.name!r}; "
                    "add it in vocabularies=, or give a code"
                )
            fill = vocabulary.index(fill)
        elif pa.types.is_temporal(leaf.type):
            integers = pa.int64() if leaf.type.bit_width == 64 else pa.int32()
            fill = fill_array(fill, leaf.type).view(integers)[0].as_py()
        return _scalar("fill_value", leaf.name, fill, dtype)

    def block(self) -> Block:
        leaf, layout = self.leaf, self._layout
        lists, values = self._descend()
        levels = list(zip(lists, leaf.levels, self._survey.lengths[leaf.name], strict=True))
        pad = _setting(layout.pad, leaf.name, leaf.column)
        if not _named_pads(layout) and any(leaf.name in own for own in layout.stack.values()):
            pad = None
        if leaf.is_bytes and not levels:
            return _with_pad(self._bytes(values), pad if _named_pads(layout) else None)
        if leaf.is_bytes or any(length is None for _, _, length in levels[1:]):
            advice = "dictionaries= gives their strings codes, and " if leaf.is_bytes else ""
            raise TypeError(
                f"column {leaf.name!r} has lists of items that differ in length; "
                f"{advice}transform= can make any tensors of them"
            )
        is_asked = pad is not None or leaf.name in layout.ragged or leaf.column in layout.ragged
        is_ragged = bool(levels) and levels[0][1].size is None and (is_asked or not levels[0][2])
        tensor = self._values(values)
        for column, level, length in reversed(levels[is_ragged:]):
            tensor = self._dense(column, level, length or 0, tensor)
        if is_ragged:
            return _with_pad(self._lists(lists[0], tensor), pad)
        return Dense(leaf.name, tensor)

    def _descend(self) -> tuple[list[Column], Column]:
        """The columns of the lists around the leaf, outermost first, and the leaf's own."""
        lists, column = [], self._column
        for step in self.leaf.path:
            if isinstance(column.type, pa.ListViewType | pa.LargeListViewType):
                raise TypeError(
                    f"column {self.leaf.name!r} has list views; read it as lists with schema="
                )
            if isinstance(step, Level):
                lists.append(column)
                column = column.values
            else:
                column = column[getattr(column.type, "storage_type", column.type).field(step).name]
        return lists, column

    def _values(self, column: Column) -> Tensor:
        if self.leaf.is_category:
            codes = self._share(column.indices.to_tensor(0)).long()
            return self._without_nulls(column, codes)
        if not self.is_number and not pa.types.is_fixed_size_binary(self.leaf.type):
            raise TypeError(
                f"column {self.leaf.name!r} has the type {self.leaf.type}, which is no tensor's; "
                "leave it out of columns=, or make its tensors in transform="
            )
        return self._share(column.to_tensor(self._fill() if column.null_count else None))

    def _without_nulls(self, column: Column, tensor: Tensor) -> Tensor:
        if not column.null_count:
            return tensor
        is_null = ~self._share(column.is_valid()).view(-1, *[1] * (tensor.dim() - 1))
        fill = signed(self._fill_scalar(tensor.dtype)).item()
        return signed(tensor).masked_fill(is_null, fill).view(tensor.dtype)

    def _lists(self, column: Column, items: Tensor) -> Lists:
        """A null list becomes an empty one, if there is a fill value."""
        offsets = self._share(column.offsets).long()
        lengths = offsets.diff()
        if column.null_count:
            self._fill()
            lengths *= self._share(column.is_valid())
        return Lists(self.leaf.name, items, offsets[:-1], lengths)

    def _bytes(self, column: Column) -> Lists:
        """A null becomes the fill value if that is text or bytes, and else has no bytes."""
        lists = self._lists(column, self._share(column.data))
        fill = self._fill() if column.null_count else None
        if not isinstance(fill, str | bytes) or not fill:
            return lists
        text = lists.items.new_tensor(list(fill.encode() if isinstance(fill, str) else fill))
        is_null = ~self._share(column.is_valid())
        starts = lists.starts.masked_fill(is_null, len(lists.items))
        lengths = lists.lengths.masked_fill(is_null, len(text))
        return Lists(lists.name, torch.cat([lists.items, text]), starts, lengths)

    def _dense(self, column: Column, level: Level, length: int, items: Tensor) -> Tensor:
        """Gives the items one more dimension, for lists that all have this length."""
        rows = len(column)
        if level.size is not None:
            tensor = torch.unflatten(items[: rows * length], 0, (rows, length))
            return _shaped(self._without_nulls(column, tensor), level.extension)
        lists = self._lists(column, items)
        is_other = lists.lengths != length
        if column.null_count:
            is_other &= self._share(column.is_valid())
        others, first = torch.stack([is_other.sum(), lists.starts[:1].sum()]).tolist()
        if others:
            name = self.leaf.name
            raise ValueError(
                f"column {name!r} has lists of different lengths, though all that were sampled "
                f"have {length} items; give ragged=[{name!r}], or pad="
            )
        if column.null_count:
            return lists.padded(length, self._fill_scalar(items.dtype))
        return torch.unflatten(items[first : first + rows * length], 0, (rows, length))


def _shaped(tensor: Tensor, extension: pa.FixedShapeTensorType | None) -> Tensor:
    """Arrow's fixed-shape tensors store their dimensions in one order, and may mean another."""
    if extension is None:
        return tensor
    shape = extension.shape
    order = [1 + own for own in extension.permutation or range(len(shape))]
    return tensor.view(len(tensor), *shape).permute(0, *order).contiguous()
