"""What the batches of a dataset hold."""

import datetime
from itertools import pairwise

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pagelift.torch import ParquetDataset, Ragged, _blocks
from torch.overrides import TorchFunctionMode


def ids(batches):
    return [row for batch in batches for row in batch["id"].tolist()]


def written(folder, table, group_rows=None):
    pq.write_table(pa.table(table), folder / "rows.parquet", group_rows)
    return folder / "rows.parquet"


def lists(ragged):
    values = ragged.values.tolist()
    assert ragged.offsets[0] == 0 and ragged.offsets[-1] == len(values)
    return [values[start:stop] for start, stop in pairwise(ragged.offsets.tolist())]


def test_from_dlpack_shares_memory(folder, device):
    column = pagelift.read_table(folder, device=device)["vector"]
    tensor = torch.from_dlpack(column)
    assert (tensor.shape, tensor.data_ptr()) == ((3000, 4), column.to_tensor().address)


def test_batches_keep_their_rows_together(folder, rows, device):
    columns = ["id", "small", "pair", "maybe"]
    dataset = ParquetDataset(
        folder, 128, columns=columns, fill_value={"maybe": -1}, shuffle=True, device=device
    )
    batches = list(dataset)
    assert [len(batch["id"]) for batch in batches] == [128] * 23 + [56]
    for batch in batches:
        expected = rows.take(batch["id"].tolist())
        assert batch["pair"].tolist() == expected["pair"].to_pylist()
        assert batch["small"].tolist() == expected["small"].to_pylist()
        assert batch["maybe"].tolist() == expected["maybe"].fill_null(-1).to_pylist()


def test_the_seed_and_the_epoch_decide_the_order(folder):
    def order(seed, epoch):
        dataset = ParquetDataset(folder, 100, columns=["id"], shuffle=True, seed=seed)
        dataset.set_epoch(epoch)
        return ids(dataset)

    assert order(1, 0) == order(1, 0) != sorted(order(1, 0))
    assert order(1, 0) != order(1, 1) != order(2, 1)
    assert ids(ParquetDataset(folder, 700, columns=["id"], drop_last=True)) == list(range(2800))


def test_a_loaders_workers_share_the_rows(folder):
    dataset = ParquetDataset(folder, 100, columns=["id"], device="cpu")
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context="spawn"
    )
    assert sorted(ids(loader)) == list(range(3000))


def test_a_transform_makes_the_tensors(folder):
    def sizes(table):
        return {"id": torch.from_dlpack(table["ragged"].offsets).diff()}

    assert ids(ParquetDataset(folder, 50, transform=sizes)) == [n % 4 for n in range(3000)]


def test_a_partition_has_one_code_in_all_row_groups(tmp_path, device):
    rows = pa.table({"id": range(9), "label": ["cat", "dog", "ant"] * 3})
    pq.write_to_dataset(rows, tmp_path, partition_cols=["label"])

    def codes(table):
        columns = {"id": table["id"], "label": table["label"].indices}
        return {name: torch.from_dlpack(column) for name, column in columns.items()}

    for filters, kept in [(None, range(9)), ("label > 'c'", [0, 1, 3, 4, 6, 7])]:
        (batch,) = ParquetDataset(tmp_path, 9, filters=filters, transform=codes, device=device)
        found = dict(zip(batch["id"].tolist(), batch["label"].tolist(), strict=True))
        assert found == {row: [1, 2, 0][row % 3] for row in kept}


def categories(values, entries, is_ordered=False):
    keys = pa.array([None if own is None else entries.index(own) for own in values], pa.int8())
    return pa.DictionaryArray.from_arrays(keys, entries, ordered=is_ordered)


@pytest.fixture
def labelled(tmp_path):
    """Each file has other categories, and all have more together than their keys of 8 bits hold."""
    labels = []
    for number in range(3):
        own = [f"{(7 * n + 60 * number) % 200:03}" for n in range(100)]
        column = categories(own, own[::-1])
        table = {
            "id": range(100 * number, 100 * number + 100),
            "label": column,
            "tags": pa.ListArray.from_arrays([0, 0, *range(2, 101)], column),
            "user": pa.StructArray.from_arrays([column], ["city"]),
        }
        pq.write_table(pa.table(table), tmp_path / f"{number}.parquet", 40)
        labels += own
    return tmp_path, labels


def test_a_category_has_one_code_in_all_row_groups_ranks_and_epochs(labelled, device):
    folder, labels = labelled
    vocabulary, tags = sorted(set(labels)), pq.read_table(folder)["tags"].to_pylist()
    assert len(vocabulary) > 128
    for rank in range(2):
        options = {"rank": rank, "world_size": 2, "shuffle_window": 2, "device": device}
        dataset = ParquetDataset(folder, 32, filters="id >= 150", shuffle=True, **options)
        assert dataset.vocabularies == dict.fromkeys(["label", "tags", "user.city"], vocabulary)
        dataset.set_epoch(rank)
        for batch in dataset:
            expected = [vocabulary.index(labels[row]) for row in batch["id"]]
            assert batch["label"].tolist() == batch["user.city"].tolist() == expected
            assert batch["label"].dtype == torch.int64
            found = [[vocabulary[code] for code in own] for own in lists(batch["tags"])]
            assert found == [tags[row] for row in batch["id"]]


def test_a_transform_sees_the_same_codes(labelled, device):
    folder, labels = labelled
    vocabulary = sorted(set(labels))

    def codes(table):
        assert table["label"].dictionary.to_pyarrow().to_pylist() == vocabulary
        columns = {"id": table["label"], "city": table["user"]["city"]}
        return {name: torch.from_dlpack(own.indices) for name, own in columns.items()}

    (batch,) = ParquetDataset(folder, 300, transform=codes, device=device)
    assert batch["id"].tolist() == batch["city"].tolist() == list(map(vocabulary.index, labels))


def test_ordered_categories_keep_their_order(tmp_path, device):
    def write(name, values, entries):
        pq.write_table(pa.table({"id": categories(values, entries, True)}), tmp_path / name)

    write("0.parquet", ["high", "low"], ["low", "high"])
    write("1.parquet", ["high", None], ["low", "mid", "high"])
    dataset = ParquetDataset(tmp_path, 9, fill_value=-1, device=device)
    assert (dataset.vocabularies, ids(dataset)) == ({"id": ["low", "mid", "high"]}, [2, 0, 2, -1])
    write("2.parquet", ["low"], ["high", "low"])
    with pytest.raises(ValueError, match="different orders; choose one with vocabularies="):
        len(ParquetDataset(tmp_path, 9, device=device))
    given = {"vocabularies": {"id": ["none", "high", "low"]}, "fill_value": "none"}
    assert ids(ParquetDataset(tmp_path, 9, device=device, **given)) == [1, 2, 1, 0, 2]


def test_a_vocabulary_can_be_given_for_plain_strings(tmp_path, device):
    path = written(tmp_path, {"id": ["b", "c", "a", "b"]}, 2)

    def dataset(values, **options):
        return ParquetDataset(path, 4, vocabularies={"id": values}, device=device, **options)

    assert ids(dataset(["c", "x", "b", "a"])) == [2, 0, 3, 2]
    assert ids(dataset(["b", "a"], filters="id <> 'c'")) == [0, 1, 0]
    assert ids(ParquetDataset(path, 4, dictionaries=["id"], device=device)) == [1, 2, 0, 1]
    with pytest.raises(ValueError, match='the value "c", which its vocabulary lacks'):
        list(dataset(["b", "a"]))
    with pytest.raises(ValueError, match="twice"):
        dataset(["a", "a"])
    with pytest.raises(TypeError, match="in the order of their codes"):
        dataset({"a", "b", "c"})


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("gather_items", [300, 1 << 24])
def test_lists_and_strings_are_ragged(folder, rows, device, shuffle, gather_items, monkeypatch):
    monkeypatch.setattr(_blocks, "_GATHER_ITEMS", gather_items)
    options = {"shuffle": shuffle, "shuffle_window": 2, "device": device}
    fills = {"word": "?", "point": -1}
    columns = ["id", "ragged", "word", "point"]
    batches = list(ParquetDataset(folder, 70, columns=columns, fill_value=fills, **options))
    assert sorted(ids(batches)) == list(range(3000))
    for batch in batches:
        expected = rows.take(batch["id"].tolist()).to_pydict()
        assert list(batch) == ["id", "ragged", "word", "point.x", "point.y"]
        assert lists(batch["ragged"]) == expected["ragged"]
        words = [bytes(own).decode() for own in lists(batch["word"])]
        assert words == [word or "?" for word in expected["word"]]
        assert batch["point.x"].tolist() == [own["x"] if own else -1 for own in expected["point"]]
    jagged = batch["ragged"].to_jagged()
    assert jagged.layout == torch.jagged
    assert [row.tolist() for row in jagged.unbind()] == expected["ragged"]
    assert batch["ragged"].lengths().tolist() == list(map(len, expected["ragged"]))


def test_images_maps_and_views(tmp_path, device):
    blobs = [np.random.default_rng(n).bytes(20_000 + n) for n in range(12)]
    counts = [[(n, -n)] * (n % 3) for n in range(12)]
    table = {
        "id": range(12),
        "image": [{"bytes": blob, "path": "a"} for blob in blobs],
        "counts": pa.array(counts, pa.map_(pa.int32(), pa.int64())),
        "view": pa.array(["x" * n * 2 for n in range(12)], pa.string_view()),
    }
    options = {"shuffle": True, "shuffle_window": "70KiB", "device": device}
    batches = list(ParquetDataset(written(tmp_path, table, 1), 5, **options))
    assert sorted(ids(batches)) == list(range(12))
    for batch in batches:
        own = batch["id"].tolist()
        assert list(map(bytes, lists(batch["image.bytes"]))) == [blobs[n] for n in own]
        assert lists(batch["counts.value"]) == [[-n] * (n % 3) for n in own]
        assert batch["view"].lengths().tolist() == [2 * n for n in own]


@pytest.mark.parametrize("dtype", [pa.uint16(), pa.float32()])
@pytest.mark.parametrize("gather_items", [500, 1 << 24])
def test_pad_fills_lists_to_the_longest_of_their_batch(
    tmp_path, device, dtype, gather_items, monkeypatch
):
    monkeypatch.setattr(_blocks, "_GATHER_ITEMS", gather_items)
    tokens = [None if n % 13 == 0 else list(range(60_000, 60_000 + n * n % 23)) for n in range(200)]
    points = [[[n, -n]] * (n % 3) for n in range(200)]
    table = {"id": range(200), "tokens": pa.array(tokens, pa.list_(dtype)), "points": points}
    options = {"fill_value": 0, "shuffle": True, "shuffle_window": 3, "device": device}
    batches = list(ParquetDataset(written(tmp_path, table, 30), 7, pad=65_535, **options))
    assert sorted(ids(batches)) == list(range(200))
    for batch in batches:
        for name, column, pad in [("tokens", tokens, 65_535), ("points", points, [65_535] * 2)]:
            own = [column[row] or [] for row in batch["id"]]
            width = max(map(len, own))
            assert batch[name].tolist() == [row + [pad] * (width - len(row)) for row in own]
            assert batch[f"{name}_lengths"].tolist() == list(map(len, own))
            assert batch[name].is_contiguous()


def test_strings_are_padded_only_by_name(tmp_path):
    path = written(tmp_path, {"text": ["ab", "c"], "tokens": [[1], [2, 3]]})
    (batch,) = ParquetDataset(path, 2, pad=0)
    assert lists(batch["text"]) == [[97, 98], [99]] and batch["tokens"].tolist() == [[1, 0], [2, 3]]
    (batch,) = ParquetDataset(path, 2, pad={"text": 32})
    assert batch["text"].tolist() == [[97, 98], [99, 32]] and lists(batch["tokens"]) == [
        [1],
        [2, 3],
    ]


def test_a_list_is_of_one_kind_in_all_batches(tmp_path, device):
    path = written(tmp_path, {"x": [[1, 2]] * 10 + [[3]] * 10}, 10)
    options = {"shuffle_window": 1, "device": device}
    assert {type(batch["x"]) for batch in ParquetDataset(path, 5, **options)} == {Ragged}
    path = written(tmp_path, {"x": [[1, 2]] * 2000 + [[3]]})
    with pytest.raises(ValueError, match=r"different lengths.*ragged=\['x'\]"):
        list(ParquetDataset(path, 2000, **options))
    assert lists(list(ParquetDataset(path, 2000, ragged=["x"], **options))[1]["x"]) == [[3]]


def test_a_transform_can_return_ragged_rows(folder, rows, device):
    def tokens(table):
        own = [
            torch.from_dlpack(part) for part in (table["ragged"].values, table["ragged"].offsets)
        ]
        return {"id": torch.from_dlpack(table["id"]), "x": Ragged(own[0] + 1, own[1])}

    options = {"columns": ["id", "ragged"], "shuffle": True, "device": device}
    batches = list(ParquetDataset(folder, 999, transform=tokens, pad=0, **options))
    assert sorted(ids(batches)) == list(range(3000))
    for batch in batches:
        assert batch["x"].count_nonzero(1).tolist() == (batch["id"] % 4).tolist()
        assert batch["x_lengths"].tolist() == (batch["id"] % 4).tolist()


def test_stack_makes_one_matrix_of_many_columns(folder, rows, device):
    stack = {"x": ["maybe", "pair", "small", "id", "flag"], "y": ["small"], "z": ["vector", "id"]}
    columns = ["id", "small", "maybe", "flag", "pair", "vector", "day"]
    options = {"fill_value": -1, "shuffle": True, "shuffle_window": 5, "device": device}
    batches = list(ParquetDataset(folder, 700, columns=columns, stack=stack, **options))
    assert sorted(row for batch in batches for row in batch["x"][:, 4].tolist()) == [*range(3000)]
    for batch in batches:
        dtypes = {name: own.dtype for name, own in batch.items()}
        assert dtypes == dict(day=torch.int32, x=torch.int64, y=torch.uint16, z=torch.float32)
        expected = rows.take(batch["x"][:, 4].tolist()).to_pylist()
        assert batch["x"].is_contiguous() and batch["x"].tolist() == [
            [-1 if r["maybe"] is None else r["maybe"], *r["pair"], r["small"], r["id"], r["flag"]]
            for r in expected
        ]
        assert batch["y"].tolist() == [[row["small"]] for row in expected]
        assert batch["z"].tolist() == [[*row["vector"], row["id"]] for row in expected]


def test_one_pad_for_all_lists_leaves_stacked_ones_alone(tmp_path):
    path = written(tmp_path, {"id": [1, 2], "pair": [[3, 4], [5, 6]], "tokens": [[7], [8, 9]]})
    (batch,) = ParquetDataset(path, 2, pad=0, stack={"x": ["id", "pair"]}, device="cpu")
    assert batch["x"].tolist() == [[1, 3, 4], [2, 5, 6]]
    assert batch["tokens"].tolist() == [[7, 0], [8, 9]]


def test_an_integer_key_and_the_files_name_can_be_categories(tmp_path, device):
    paths = []
    for label in [30, 7]:
        (tmp_path / f"label={label}").mkdir()
        paths.append(str(written(tmp_path / f"label={label}", {"id": [label]})))
    options = {"file_name": "file", "device": device}
    dataset = ParquetDataset(tmp_path, 2, dictionaries=["label"], **options)
    assert dataset.vocabularies == {"label": [7, 30], "file": paths}
    (batch,) = dataset
    assert [batch[name].tolist() for name in ("id", "label", "file")] == [[30, 7], [1, 0], [0, 1]]
    given = {"label": [30, 5, 7], "file": paths[::-1]}
    (batch,) = ParquetDataset(tmp_path, 2, vocabularies=given, filters="label = 7", **options)
    assert [batch[name].tolist() for name in ("id", "label", "file")] == [[7], [2], [0]]


def test_whole_row_groups_of_nulls_fill(tmp_path, device):
    def column(value, dtype):
        return pa.array([None] * 19 + [value], dtype)

    day = datetime.date(1970, 1, 3)
    table = {
        "number": column(5, pa.int16()),
        "flag": column(False, pa.bool_()),
        "list": column([1, None, 3], pa.list_(pa.float32())),
        "fixed": column([1, 2], pa.list_(pa.uint32(), 2)),
        "nested": column([[1], [2]], pa.list_(pa.list_(pa.int8()))),
        "days": column([day], pa.list_(pa.date32())),
        "text": column("a", pa.string()),
        "label": column("a", pa.string()).dictionary_encode(),
    }
    fills = dict.fromkeys(table, 7) | {"flag": True, "days": datetime.date(1970, 1, 8)}
    options = {"fill_value": fills, "shuffle_window": 1, "device": device}
    # The sample has the first 256 rows of each quarter, which are all null.
    padded = pa.table(table).take([0] * 1181 + list(range(1, 20)))
    *_, first, last = batches = list(ParquetDataset(written(tmp_path, padded, 300), 300, **options))
    assert len(batches) == 4
    assert [lists(first.pop("text")), lists(last.pop("text"))[-1]] == [[[]] * 300, [97]]
    filled = [7, True, [7, 7, 7], [7, 7], [[7], [7]], [7], 7]
    assert [own.tolist() for own in first.values()] == [[own] * 300 for own in filled]
    kept = [5, False, [1, 7, 3], [1, 2], [[1], [2]], [2], 0]
    assert [own[-1].tolist() for own in last.values()] == kept


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_fixed_shape_tensors_keep_their_shape(tmp_path, device, axes):
    images = np.arange(5 * 24, dtype=np.float32).reshape(5, 2, 3, 4).transpose(axes)
    path = written(tmp_path, {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(images)}, 2)
    (batch,) = ParquetDataset(path, 5, device=device)
    np.testing.assert_array_equal(batch["x"].cpu(), images, strict=True)
    assert pagelift.read_table(path, device=device)["x"].to_tensor().shape == (5, 2, 3, 4)


def test_small_sorted_row_groups_mix(tmp_path):
    path = written(tmp_path, {"id": np.arange(20_000) // 20}, 20)
    batches = iter(ParquetDataset(path, 200, shuffle=True))
    assert len(next(batches)["id"].unique()) > 150
    # A row counts 16 bytes, so this window has a tenth of the row groups at most.
    batches = iter(ParquetDataset(path, 200, shuffle=True, shuffle_window=str(16 * 2000)))
    labels = next(batches)["id"].unique()
    assert 60 < len(labels) <= 100 and labels.max() - labels.min() > 500


def test_arrow_ipc_and_splits_are_sources(folder, rows, tmp_path, device):
    with pa.ipc.new_file(tmp_path / "rows.arrow", rows.schema) as file:
        file.write_table(rows, 700)
    options = {"columns": ["id", "ragged"], "filters": "id >= 9"}
    (batch,) = ParquetDataset(tmp_path, 3000, device=device, **options)
    assert lists(batch["ragged"]) == rows["ragged"].to_pylist()[9:]
    split = pagelift.splits(folder, 3, **options)[0]
    assert ids(ParquetDataset(split, 64, device=device)) == list(range(9, 1000))
    part = ParquetDataset(folder, 64, columns="id", offset=290, limit=20, row_index="row")
    assert [batch["row"].tolist() for batch in part] == [list(range(290, 310))]


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.names.append(function.__name__)
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize(
    ("options", "calls_per_batch"),
    [
        ({"columns": [f"c{n}" for n in range(30)]}, 2),
        (
            {"columns": [f"c{n}" for n in range(30)], "stack": {"x": [f"c{n}" for n in range(30)]}},
            0,
        ),
        ({"columns": ["tokens"], "pad": 0}, 1),
        ({"columns": ["tokens"]}, 0),
    ],
)
def test_a_batch_costs_few_calls_and_no_wait(tmp_path, options, calls_per_batch):
    table = {f"c{n}": np.arange(2000, dtype=np.int32 if n % 3 else np.int16) for n in range(30)}
    path = written(tmp_path, table | {"tokens": [[n] * (n % 9) for n in range(2000)]}, 100)
    counts = []
    for batch_size in (20, 10):
        dataset = ParquetDataset(path, batch_size, shuffle=True, device="cpu", **options)
        with Calls() as calls:
            assert sum(1 for _ in dataset) == 2000 // batch_size
        assert calls.names.count("index_select") <= 3
        assert sum(map(calls.names.count, ["item", "tolist", "__int__", "__bool__"])) <= 3
        counts.append(len(calls.names))
    assert counts[1] - counts[0] == 100 * calls_per_batch


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": ["maybe"]}, ValueError, "'maybe' has nulls.*fill_value="),
        ({"columns": ["word"]}, ValueError, "'word' has nulls.*fill_value="),
        ({"columns": ["price"]}, TypeError, "'price'.*transform="),
        ({"columns": []}, ValueError, "needs tensors"),
        ({"pad": 0.5}, ValueError, "pad=0.5 is no value of 'ragged'"),
        ({"pad": {"raged": 0}}, ValueError, "pad names 'raged'"),
        ({"ragged": ["raged"]}, ValueError, "ragged names 'raged'"),
        ({"stack": {"x": ["nope"]}}, ValueError, "stack names 'nope'"),
        ({"stack": {"x": ["ragged"]}}, ValueError, "differ in length"),
        ({"stack": {"ragged": ["id"]}}, ValueError, "two entries 'ragged'"),
        ({"stack": ["id"]}, TypeError, "a name for each matrix"),
        ({"vocabularies": {"word": ["a"]}}, ValueError, "vocabularies names 'word'"),
        ({"transform": lambda table: {"x": torch.zeros(1)}}, ValueError, "one row for each"),
        ({"shuffle_window": "lots"}, ValueError, "256MiB"),
        ({"colums": ["id"]}, TypeError, "colums"),
    ],
)
def test_errors_name_the_remedy(folder, options, error, message):
    with pytest.raises(error, match=message):
        list(ParquetDataset(folder, 64, **{"columns": ["id", "ragged"], **options}))
