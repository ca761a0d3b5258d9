"""Read schemas, what is known of each file, and pyarrow's expressions."""

import datetime
import pickle
import random

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import torch
from pyroaring import BitMap, BitMap64


def read(source, device, **options):
    return pagelift.read_table(source, device=device, **options).to_pyarrow()


def write(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_a_schema_casts_matches_and_fills(tmp_path, device):
    write(tmp_path / "day=2024-01-05" / "0.parquet", {"ID": [1], "s": [{"a": 1.0}]})
    (tmp_path / "day=2023-01-01").mkdir()
    (tmp_path / "day=2023-01-01" / "0.parquet").write_text("never opened")
    nested = pa.struct({"a": pa.int8(), "b": pa.string()})
    schema = pa.schema({"day": pa.date32(), "id": pa.uint8(), "s": nested, "n": pa.float32()})
    options = {
        "schema": schema,
        "match_columns": "case_insensitive",
        "defaults": {"s.b": "none", "n": 2},
        "filters": "day > '2024-01-01'",
    }
    rows = [{"day": datetime.date(2024, 1, 5), "id": 1, "s": {"a": 1, "b": "none"}, "n": 2}]
    expected = pa.Table.from_pylist(rows, schema)
    assert read(tmp_path, device, **options) == expected
    (split,) = pagelift.splits(tmp_path, 2, **options)
    assert read(pickle.loads(pickle.dumps(split)), device) == expected


def test_errors_name_the_keyword(tmp_path, device):
    paths = [write(tmp_path / name, {"x": [value]}) for name, value in [("a", 300), ("b", "x")]]
    with pytest.raises(ValueError, match=r"/a and .*/b have different.*`schema=`"):
        read(paths, device)
    with pytest.raises(ValueError, match=r"300, which does not fit Int8.*`schema=`"):
        read(paths[0], device, schema=pa.schema({"x": pa.int8()}))
    with pytest.raises(TypeError, match="keys get their types from schema="):
        read(paths[0], device, partitioning=pa.schema({"day": pa.date32()}))


def test_a_maps_keys_and_values_become_dictionaries_apart(tmp_path, device):
    text, keyed = pa.string(), pa.dictionary(pa.int32(), pa.string())
    path = write(tmp_path / "a", {"m": pa.array([{"k": "v"}], pa.map_(text, text))})
    for name, parts in [("m.key", (keyed, text)), ("m.value", (text, keyed))]:
        assert read(path, device, dictionaries=[name])["m"].type == pa.map_(*parts)


def test_partitions_and_file_names(tmp_path, device):
    path = write(tmp_path / "k=1" / "0.parquet", {"x": [5]})
    assert read(tmp_path, device, partitioning=None).to_pylist() == [{"x": 5}]
    named = read(path, device, partitioning="hive", file_name="file")
    assert named.to_pylist() == [{"x": 5, "k": 1, "file": str(path)}]


@pytest.mark.parametrize(
    "deleted",
    [[3, 0], {0, 3}, range(0, 4, 3), np.array([0, 3]), pa.chunked_array([[0], [3]])]
    + [kind([0, 3]) for kind in (BitMap, BitMap64)]
    + [BitMap64([0, 3]).serialize(), torch.tensor([3, 0, 3])],
    ids=lambda deleted: type(deleted).__name__,
)
def test_deleted_rows_as_people_have_them(tmp_path, device, deleted):
    path = write(tmp_path / "a", {"x": range(5)})
    file = pagelift.File(path, path.stat().st_size, {"c": datetime.date.min}, deleted)
    table = read([file, path], device, filters="x < 4", limit=3)
    assert table.to_pydict() == {"x": [1, 2, 0], "c": [datetime.date.min] * 2 + [None]}


def test_each_file_loses_its_own_of_many_positions(tmp_path):
    rows = np.arange(100_000)
    path = write(tmp_path / "a", {"x": rows})
    files = [pagelift.File(path, deleted_rows=rows[rows % step > 0][::-1]) for step in (2, 7, 99)]
    expected = np.concatenate([rows[::step] for step in (2, 7, 99)])
    assert read(files, "cpu")["x"].to_pylist() == expected.tolist()


def test_an_iterator_deletes_its_rows_from_every_read(tmp_path, device):
    file = pagelift.File(write(tmp_path / "a", {"x": range(3)}), deleted_rows=iter([1]))
    assert [read(file, device)["x"].to_pylist() for _ in range(2)] == [[0, 2]] * 2


@pytest.mark.parametrize("deleted", [b"junk", [-1], [True], [1, None]])
def test_what_names_no_rows_is_refused(tmp_path, deleted):
    with pytest.raises((TypeError, ValueError)):
        read(pagelift.File(write(tmp_path / "a", {"x": [1, 2]}), deleted_rows=deleted), "cpu")


def any_expression(chooser, depth):
    if depth > 0:
        left, right = any_expression(chooser, depth - 1), any_expression(chooser, depth - 1)
        return chooser.choice([left & right, left | right, ~left, ~(left | right)])
    maybe, number, word = pc.field("maybe"), pc.field("float"), pc.field("word")
    compare = chooser.choice([pc.equal, pc.not_equal, pc.less, pc.greater_equal])
    return chooser.choice(
        [
            compare(maybe, 4),
            compare(pc.scalar(0.5), number),
            compare(number, float("nan")),
            compare(number, pc.field("point", "y")),
            compare(pc.field("point", "x"), 1500),
            compare(pc.field("day"), datetime.date(2024, 1, 1)),
            compare(pc.scalar(1), pc.scalar(2)),
            maybe.isin([1, 2, None][: chooser.randint(1, 3)]),
            pc.field("point", "x").is_valid(),
            number.is_null(nan_is_null=True),
            number.is_nan(),
            pc.field("flag"),
            pc.scalar(pa.scalar(None, pa.bool_())),
            pc.starts_with(word, "wör"),
            pc.ends_with(word, " 3"),
            pc.match_substring(word, "d 1"),
            pc.match_like(word, "w_r%5"),
        ]
    )


def test_expressions_keep_pyarrows_rows(rows, folder, device):
    chooser = random.Random(0)
    for _ in range(150 if device == "cpu" else 12):
        expression = any_expression(chooser, chooser.randint(0, 2))
        ours = read(folder, device, columns=["id"], filters=expression)
        assert ours["id"].to_pylist() == rows.filter(expression)["id"].to_pylist(), expression


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        (pc.field("id") + 1 > 2, "add"),
        (pc.field("id").cast("int8") > 2, "cast"),
        (pc.match_like(pc.field("word"), "W%", ignore_case=True), "match_like"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(folder, expression, name):
    with pytest.raises(NotImplementedError, match=f"calls '{name}"):
        read(folder, "cpu", filters=expression)
