"""What every rank has to know of a source before an epoch, and has to agree on.

Each rank surveys the source by itself, so nothing here may depend on the rank or on its device.
"""

import hashlib
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from .._read import Split
from ._leaves import Leaf, Level, leaves
from ._reads import THREADS, Reads

# Small row groups are joined into splits of this fraction of a window, since a read has a price.
_SPLITS_PER_WINDOW = 64
# Row groups are not joined into fewer splits than this, so that each rank has some from all over.
_MIN_SPLITS = 256
# The sample has the first rows of so many parts of the source.
_SAMPLE_PARTS = 4
_SAMPLE_ROWS = 1024
# An offset, a category's code, and a row's place in the shuffled order each take this much.
_INDEX_BYTES = 8

# With these options, a read leaves out no row.
_ALL_ROWS = dict.fromkeys(
    ["filters", "offset", "limit", "row_groups", "row_selection", "byte_range"]
)


@dataclass(frozen=True)
class Survey:
    leaves: list[Leaf]
    splits: list[Split]
    counts: list[int]
    """The rows of each split that pass the filter."""
    window_rows: int
    lengths: dict[str, list[int | None]]
    """For each level of lists around each leaf: their length, if they seem to have only one."""
    vocabularies: dict[str, pa.Array]

    @cached_property
    def counts_digest(self) -> str:
        """It is kept, because a loader may ask for the state at each step."""
        return hashlib.sha256(str(self.counts).encode()).hexdigest()


def survey(
    reads: Reads, window_bytes: int | None, given: Mapping[str, pa.Array], has_transform: bool
) -> Survey:
    """Without `window_bytes`, windows are counted in row groups, so each split is one of those."""
    reads = _with_types(reads, given, has_transform)
    found = leaves(reads.schema())
    with ThreadPoolExecutor(THREADS, "pagelift-survey") as pool:
        sample = _sample(reads, found, pool)
        count = window_rows = sys.maxsize
        if window_bytes is not None:
            window_rows = max(window_bytes // _row_bytes(found, sample), 1)
            total_rows = sum(split.num_rows for split in reads.splits(1))
            count = max(total_rows * _SPLITS_PER_WINDOW // window_rows, _MIN_SPLITS)
        count = min(count, sys.maxsize)
        splits = reads.splits(count)
        counts = _counts(reads, splits, count, pool)
        lengths = {leaf.name: _common_lengths(leaf, sample) for leaf in found}
        if not has_transform:
            lengths |= _lengths_beyond_nulls(reads, found, sample)
        vocabularies = _vocabularies(reads, found, given, pool)
    return Survey(found, splits, counts, window_rows, lengths, vocabularies)


def _with_types(reads: Reads, given: Iterable[str], has_transform: bool) -> Reads:
    """Without a transform no user sees the types, and large offsets let a window pass 2 GiB."""
    asked = reads.options.get("dictionaries") or []
    names = [*([asked] if isinstance(asked, str) else asked), *given]
    reads = reads.changed(dictionaries=reads.nameable(names) or None)
    if has_transform:
        return reads
    names = reads.nameable(leaf.name for leaf in leaves(reads.schema()) if leaf.is_category)
    large = reads.changed(dictionaries=names or None, strings="large", large_lists=True)
    try:
        large.schema()
    except NotImplementedError:
        # Arrow IPC is read only in the types that it stores.
        return reads
    return large


def _counts(reads: Reads, splits: list[Split], count: int, pool: Executor) -> list[int]:
    """Only a filter's own columns are read. Without one, no page is."""
    counting = reads.changed(columns=[])
    stored = [split.num_rows for split in splits]
    # A table's format may delete rows in ways that act like a filter.
    if reads.filters is None and sum(stored) == sum(map(len, map(reads.read, counting.splits(1)))):
        return stored
    bare = counting.splits(count)
    if [split.num_rows for split in bare] != stored:
        raise RuntimeError("the files changed while their rows were being counted")
    return list(pool.map(lambda split: len(reads.read(split)), bare))


def _sample(reads: Reads, found: list[Leaf], pool: Executor) -> list[pa.Table]:
    """Nothing is read if the types alone give the size of a row."""
    if not any(leaf.varies_in_size for leaf in found):
        return []
    parts = reads.splits(_SAMPLE_PARTS)
    rows = _SAMPLE_ROWS // max(len(parts), 1)
    return list(pool.map(lambda part: reads.read(part, limit=rows).to_pyarrow(), parts))


def _lengths(leaf: Leaf, sample: Iterable[pa.Table]) -> list[pa.ChunkedArray]:
    """For each level of lists, and then for the bytes of strings: the lengths that are not null."""
    found: list[list[pa.Array]] = [[] for _ in range(len(leaf.levels) + leaf.is_bytes)]
    for array in (chunk for table in sample for chunk in table.column(leaf.place).chunks):
        levels = iter(found)
        for step in leaf.path:
            array = getattr(array, "storage", array)
            if isinstance(step, Level):
                next(levels).append(_list_lengths(array))
            array = array.values if isinstance(step, Level) else array.flatten()[step]
        if leaf.is_bytes:
            plain = getattr(array, "storage", array).cast(pa.large_binary())
            next(levels).append(pc.binary_length(plain).drop_null())
    return [pa.chunked_array(own, pa.int64()) for own in found]


def _list_lengths(lists: pa.Array) -> pa.Array:
    if isinstance(lists, pa.MapArray):
        lengths = pc.subtract(lists.offsets[1:], lists.offsets[:-1])
    else:
        lengths = pc.list_value_length(lists)
    return lengths.filter(lists.is_valid()).cast(pa.int64())


def _row_bytes(found: list[Leaf], sample: list[pa.Table]) -> int:
    """The mean size of a row as tensors."""
    total = float(_INDEX_BYTES)
    for leaf in found:
        items = 1.0
        sizes = [level.size for level in leaf.levels] + [None] * leaf.is_bytes
        for size, lengths in zip(sizes, _lengths(leaf, sample), strict=True):
            total += items * _INDEX_BYTES * (size is None)
            items *= size or (pc.sum(lengths).as_py() or 0) / max(len(lengths), 1)
        total += items * _item_bytes(leaf)
    return int(total)


def _item_bytes(leaf: Leaf) -> int:
    if leaf.is_category:
        return _INDEX_BYTES
    is_fixed = pa.types.is_primitive(leaf.type) or isinstance(leaf.type, pa.FixedSizeBinaryType)
    return max(int(leaf.type.bit_width) // 8, 1) if is_fixed and leaf.type != pa.null() else 1


def _common_lengths(leaf: Leaf, sample: list[pa.Table]) -> list[int | None]:
    def common(lengths: pa.ChunkedArray) -> int | None:
        distinct = lengths.unique().to_pylist()
        return distinct[0] or None if len(distinct) == 1 else None

    levels = zip(leaf.levels, _lengths(leaf, sample), strict=False)
    return [common(lengths) if level.size is None else level.size for level, lengths in levels]


def _lengths_beyond_nulls(
    reads: Reads, found: list[Leaf], sample: list[pa.Table]
) -> dict[str, list[int | None]]:
    """Where the sample has only null lists, the first row group that has others stands in."""
    lengths = {}
    for leaf in found:
        if not leaf.levels or not leaf.varies_in_size or len(_lengths(leaf, sample)[0]):
            continue
        alone = reads.changed(columns=[leaf.name])
        for own in (own for own in leaves(alone.schema()) if own.name == leaf.name):
            tables = ([reads.read(split).to_pyarrow()] for split in alone.splits(sys.maxsize))
            other = next((table for table in tables if len(_lengths(own, table)[0])), [])
            lengths[leaf.name] = _common_lengths(own, other)
    return lengths


def _vocabularies(
    reads: Reads, found: list[Leaf], given: Mapping[str, pa.Array], pool: Executor
) -> dict[str, pa.Array]:
    """They ignore the choice of rows, so that a training set and a validation set agree."""
    categories = {leaf.name: leaf for leaf in found if leaf.is_category}
    for name in given.keys() - categories.keys():
        raise ValueError(
            f"vocabularies names {name!r}, which is not read as a category; "
            f"those that are: {list(categories)}"
        )
    known = dict(given)
    if categories.keys() - known.keys():
        keys = reads.partition_values()
        for name in categories.keys() & keys.keys() - known.keys():
            entries = _Entries(categories[name])
            entries.add(keys[name])
            known[name] = entries.vocabulary()
    if missing := [name for name in categories if name not in known]:
        unknown = reads.changed(columns=reads.nameable(missing), **_ALL_ROWS)
        known = _stored_vocabularies(unknown, pool) | known
    return {name: known[name].cast(leaf.type.value_type) for name, leaf in categories.items()}


def _stored_vocabularies(reads: Reads, pool: Executor) -> dict[str, pa.Array]:
    """Row groups are read one by one, since only then is each stored entry sure to be kept."""
    categories = [
        (leaf.name, _Entries(leaf)) for leaf in leaves(reads.schema()) if leaf.is_category
    ]
    groups = reads.splits(sys.maxsize)
    for table in pool.map(lambda group: reads.read(group)._native.dictionaries(), groups):
        for (_, entries), batches in zip(categories, table, strict=True):
            for batch in batches:
                entries.add(pa.array(batch))
    return {name: entries.vocabulary() for name, entries in categories}


class _Entries:
    """The entries of the dictionaries that one leaf has in the row groups."""

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        # pyarrow cannot sort views.
        plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
        self._type = plain.get(leaf.type.value_type, leaf.type.value_type)
        self._arrays = [pa.array([], self._type)]
        self._unmerged = 0

    def add(self, entries: pa.Array) -> None:
        """Merging only once as many entries have come as are known bounds both time and memory."""
        entries = entries.cast(self._type)
        if entries.equals(self._arrays[-1]):
            return
        self._arrays.append(entries)
        self._unmerged += len(entries)
        if not self._leaf.type.ordered and self._unmerged > len(self._arrays[0]):
            self._arrays, self._unmerged = [self._distinct()], 0

    def _distinct(self) -> pa.Array:
        return pa.chunked_array(self._arrays).unique()

    def vocabulary(self) -> pa.Array:
        distinct = self._distinct()
        if not self._leaf.type.ordered:
            return distinct.sort()
        graph = TopologicalSorter[int](dict.fromkeys(range(len(distinct)), ()))
        for entries in self._arrays:
            for earlier, later in pairwise(pc.index_in(entries.unique(), distinct).to_pylist()):
                graph.add(later, earlier)
        try:
            return distinct.take(pa.array(graph.static_order(), pa.int64()))
        except CycleError:
            raise ValueError(
                f"the row groups give the categories of {self._leaf.name!r} different orders; "
                "choose one with vocabularies="
            ) from None
