"""With PyTorch and CuPy on a card."""

import gc
import time

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pagelift.torch import ParquetDataset

if not torch.cuda.is_available():
    pytest.skip("there is no card", allow_module_level=True)
cupy = pytest.importorskip("cupy")

LARGE_ROWS = 8_000_000
# About half a second.
SLEEP_CYCLES = 1 << 30


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Two files of one size, whose columns can take each other's memory."""
    paths = [tmp_path_factory.mktemp("large") / "0.parquet" for _ in range(2)]
    for path, sign in zip(paths, [1, -1], strict=True):
        pq.write_table(pa.table({"x": sign * np.arange(LARGE_ROWS)}), path)
    return paths


def test_values_and_pointers_are_the_same(folder, rows):
    table = pagelift.read_table(folder, device=torch.device("cuda"))
    for name in ["id", "small", "float", "flag", "vector", "pair"]:
        column = table[name]
        views = [torch.from_dlpack(column), torch.as_tensor(column, device="cuda")]
        arrays = [cupy.asarray(column), cupy.from_dlpack(column)]
        assert views[0].device == torch.device("cuda:0")
        pointers = {view.data_ptr() for view in views} | {array.data.ptr for array in arrays}
        assert pointers == {column.__cuda_array_interface__["data"][0]}
        for found in [views[0].cpu().numpy(), arrays[0].get()]:
            np.testing.assert_array_equal(found, np.array(rows[name].to_pylist()))
    assert torch.from_dlpack(table["id"]).data_ptr() == table["id"].data.address


def test_what_is_no_tensor_can_be_probed_and_copied_to_the_host(folder, rows):
    table = pagelift.read_table(folder, device="cuda")
    for name in ["maybe", "word", "ragged"]:
        assert not hasattr(table[name], "__cuda_array_interface__")
        assert pa.array(table[name]).to_pylist() == rows[name].to_pylist()
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(table["id"], copy=False)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataset_has_the_same_batches_as_on_the_cpu(folder, workers):
    def batches(device):
        columns = ["id", "small", "maybe", "word", "vector", "ragged"]
        options = {"dictionaries": ["word"], "stack": {"x": ["small", "maybe"]}, "pad": 0}
        options |= {"fill_value": -1, "shuffle": True, "shuffle_window": 5, "device": device}
        dataset = ParquetDataset(folder, 128, columns=columns, **options)
        start = "spawn" if workers else None
        loader = torch.utils.data.DataLoader(
            dataset, None, num_workers=workers, multiprocessing_context=start
        )
        for batch in loader:
            assert {own.device.type for own in batch.values()} == {device}
            yield {name: own.tolist() for name, own in batch.items()}

    assert list(batches("cuda")) == list(batches("cpu"))


@pytest.mark.parametrize("is_default_stream", [True, False])
def test_a_window_is_not_reused_under_its_queued_gather(tmp_path, is_default_stream):
    rows = 1 << 21
    pq.write_table(pa.table({"x": np.arange(rows)}), tmp_path / "0.parquet", rows // 16)
    dataset = ParquetDataset(tmp_path, rows // 16, shuffle=True, shuffle_window=1)
    with torch.cuda.stream(None if is_default_stream else torch.cuda.Stream()):
        batches = []
        for batch in dataset:
            batches.append(batch["x"])
            torch.cuda._sleep(SLEEP_CYCLES // 16)
        assert torch.equal(torch.cat(batches).sort().values, torch.arange(rows, device="cuda"))


def test_another_stream_sees_finished_values(large):
    expected = LARGE_ROWS * (LARGE_ROWS - 1) // 2
    for path, sign in [*zip(large, [1, -1], strict=True)] * 5:
        with torch.cuda.stream(torch.cuda.Stream()):
            assert torch.from_dlpack(pagelift.read_table(path)["x"]).sum().item() == sign * expected
        with cupy.cuda.Stream(non_blocking=True):
            assert int(cupy.asarray(pagelift.read_table(path)["x"]).sum()) == sign * expected


def test_memory_is_not_reused_under_queued_work(large):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.from_dlpack(pagelift.read_table(large[0])["x"]).sum().item()
        tensor = torch.from_dlpack(pagelift.read_table(large[0])["x"])
        torch.cuda._sleep(4 * SLEEP_CYCLES)
        total = tensor.sum()
    del tensor
    others = [pagelift.read_table(large[1])["x"].to_tensor() for _ in range(4)]
    assert not stream.query(), "the reads should have overtaken the sum"
    stream.synchronize()
    assert total.item() == LARGE_ROWS * (LARGE_ROWS - 1) // 2 and len(others) == 4


def test_tensors_outlive_their_table(large):
    table = pagelift.read_table(large[0])
    tensor, array = torch.from_dlpack(table["x"]), cupy.asarray(pagelift.read_table(large[0])["x"])
    del table
    gc.collect()
    pagelift.trim()
    other = pagelift.read_table(large[1])["x"].to_tensor()
    assert torch.equal(tensor, torch.arange(len(other), device="cuda"))
    assert cupy.array_equal(array, cupy.arange(len(other)))


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_what_is_dropped_during_a_graph_capture_harms_nothing(large, mode):
    tensors = [pagelift.read_table(large[0])["x"].to_tensor() for _ in range(2)]
    tensors = [torch.from_dlpack(tensor) for tensor in tensors]
    table, count = pagelift.read_table(large[1]), torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode=mode):
        count += 1
        del tensors, table
        gc.collect()
        # Dropped tensors are gathered for a second before they are freed.
        time.sleep(1.5)
        count += 2
    graph.replay()
    assert count.item() == 3
    assert torch.from_dlpack(pagelift.read_table(large[1])["x"])[5].item() == -5


def test_memory_is_flat_over_a_thousand_reads(large):
    def free_after(reads):
        for _ in range(reads):
            table = pagelift.read_table(large[0], limit=1 << 20)
            assert torch.from_dlpack(table["x"])[5].item() == int(cupy.asarray(table["x"])[5]) == 5
        return torch.cuda.mem_get_info()[0]

    warm = free_after(20)
    # Each read is 8 MiB, and up to 1 GiB of dropped tensors may be waiting for the card.
    assert warm - free_after(1000) <= 1280 << 20
    pagelift.trim()
    assert warm - free_after(1) <= 64 << 20


def test_device_buffers_decompress():
    texts = [b"pagelift " * 100_000, b"abc" * 77]
    packed = [np.frombuffer(pa.compress(text, "zstd"), np.uint8) for text in texts]
    buffers = [torch.tensor(packed[0], device="cuda"), cupy.asarray(packed[1]), packed[1]]
    results = pagelift.decompress(buffers, "zstd", [900_000, 231, 231])
    assert [cupy.asarray(own).get().tobytes() for own in results] == [*texts, texts[1]]
    with pytest.raises(ValueError, match="contiguous"):
        pagelift.decompress([buffers[0][::2]], "zstd", [10])
