import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pagelift.torch import ParquetDataset


def ids(batches):
    return [row for batch in batches for row in batch["id"].tolist()]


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


@pytest.mark.parametrize("world_size", [1, 2, 7, 20])
@pytest.mark.parametrize("filters", [None, "maybe < 4"])
def test_ranks_yield_each_row_once(folder, world_size, filters):
    options = {"columns": ["id"], "filters": filters}
    shares = [
        ids(ParquetDataset(folder, 64, shuffle=True, rank=rank, world_size=world_size, **options))
        for rank in range(world_size)
    ]
    expected = pagelift.read_table(folder, **options)["id"].to_pyarrow().to_pylist()
    assert sorted(row for share in shares for row in share) == expected
    assert filters or max(map(len, shares)) - min(map(len, shares)) <= 1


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
