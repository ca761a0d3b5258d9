"""Storage options, file systems and file objects."""

import gzip
import io
import threading

import fsspec
import pagelift
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest


def ids(source, device="cpu", **options):
    table = pagelift.read_table(source, columns=["id"], device=device, **options)
    return table.to_pyarrow()["id"].to_pylist()


class Counting(io.RawIOBase):
    """It gives at most 1,000 bytes at once."""

    def __init__(self, contents):
        self.file, self.bytes = io.BytesIO(contents), 0
        self.seek, self.tell = self.file.seek, self.file.tell

    def seekable(self):
        return True

    def read(self, size):
        part = self.file.read(min(size, 1000))
        self.bytes += len(part)
        return part


def test_a_seekable_object_is_read_by_ranges(tmp_path, device):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"id": [7], "large": [bytes(3_000_000)]}), path, compression="none")
    file = Counting(path.read_bytes())
    assert ids(file, device) == [7]
    assert file.bytes < 200_000
    assert ids(gzip.open(io.BytesIO(gzip.compress(path.read_bytes()))), device) == [7]
    with open(path, "rb") as file:
        batches = pagelift.iter_batches(file, columns=["id"], device=device)
    assert [batch.num_rows for batch in batches] == [1]


def test_a_read_is_dropped_while_python_code_hangs(folder):
    class Hanging(Counting):
        def read(self, size):
            if self.tell() < 30_000 and is_open.is_set() and self is not files[0]:
                is_over.wait()
            return super().read(size)

    is_open, is_over = threading.Event(), threading.Event()
    files = [Hanging((folder / "0.parquet").read_bytes()) for _ in range(3)]
    batches = pagelift.iter_batches(files, device="cpu", dictionaries=["word"])
    is_open.set()
    assert next(batches).num_rows == 300
    del batches
    is_over.set()


@pytest.mark.parametrize("kind", ["pyarrow", "fsspec"])
def test_a_file_system_has_folders_patterns_and_splits(kind, tmp_path, device):
    if kind == "pyarrow":
        system, root = pa.fs.SubTreeFileSystem(str(tmp_path), pa.fs.LocalFileSystem()), "a b"
    else:
        system, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/A b"
    table = pa.table({"id": [0, 1], "k": [1, 2]})
    pq.write_to_dataset(table, root.replace("memory:/", ""), ["k"], filesystem=system)
    assert pagelift.read_table(root, filesystem=system, device=device).to_pyarrow() == table
    assert ids(f"{root}/k=[2-9]/*.parquet", filesystem=system) == [1]
    parts = pagelift.splits(root, 2, filesystem=system)
    whole = [pagelift.read_table(part, filesystem=system, device=device) for part in parts]
    assert pa.concat_tables(part.to_pyarrow() for part in whole) == table
    with pytest.raises(FileNotFoundError):
        ids(f"{root}/absent", filesystem=system)


def test_a_file_that_changes_under_a_file_system_is_noticed(folder, tmp_path):
    path = tmp_path / "a.parquet"
    path.write_bytes((folder / "0.parquet").read_bytes())
    batches = pagelift.iter_batches(path, filesystem=pa.fs.LocalFileSystem(), device="cpu")
    path.write_bytes(path.read_bytes())
    with pytest.raises(OSError, match="changed"):
        next(batches)


def test_storage_options_reach_the_store_and_nothing_else(s3, folder):
    pa.fs.copy_files(str(folder), "bucket/plain", destination_filesystem=s3.filesystem)
    url, secret = "s3://bucket/plain", s3.options["aws_secret_access_key"]
    endpoint = {"endpoint_url": s3.options["aws_endpoint_url"], "region_name": "us-east-1"}
    as_fsspec = {
        "key": s3.options["aws_access_key_id"],
        "secret": secret,
        "client_kwargs": endpoint,
    }
    for options in [{"storage_options": own} for own in (s3.options, as_fsspec)] + [
        {"filesystem": s3.filesystem}
    ]:
        assert ids(url, **options) == list(range(3000))
        (split,) = pagelift.splits(url, 1, **options)
        assert secret not in split.json
        assert pagelift.read_table(split, device="cpu", **options).num_rows == 3000

    for wrong, words in [
        ({**as_fsspec, "secret": f"{secret}!"}, "403"),
        ({"anon": True, **endpoint}, "403"),
        ({**as_fsspec, "timeout": f"{secret[:-1]}?"}, "the value of timeout"),
        ({**as_fsspec, "profile": secret}, "filesystem="),
    ]:
        with pytest.raises(OSError, match=words) as raised:
            ids(url, storage_options=wrong)
        assert secret[:-1] not in str(raised.value)
