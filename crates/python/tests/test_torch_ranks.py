"""How ranks and workers share an epoch, and how it is resumed."""

import json
import os
import pickle
import random
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pagelift.torch import ParquetDataset
from pagelift.torch._schedule import Epoch, Stage
from pagelift.torch._windows import permutation

ROWS = 1025
JOBS = Path(__file__).with_name("jobs")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("ranks") / "rows.parquet"
    pq.write_table(pa.table({"id": range(ROWS), "kind": np.arange(ROWS) ** 2 // 904 % 7}), path, 60)
    return path


def kept(path):
    return pq.read_table(path, filters=[("kind", "<", 4)])["id"].to_pylist()


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def flat(lists):
    return [item for own in lists for item in own]


def ranks(path, count, batch_size=16, **options):
    options = {"shuffle": True, "shuffle_window": "4KiB", "device": "cpu", **options}
    return [
        ParquetDataset(path, batch_size, rank=rank, world_size=count, **options)
        for rank in range(count)
    ]


@pytest.mark.parametrize("count", [1, 2, 7, 20])
@pytest.mark.parametrize("filters", [None, "kind < 4"])
def test_ranks_take_equal_steps_and_yield_each_row_once(path, count, filters):
    datasets = ranks(path, count, 64, filters=filters)
    shares = [ids(dataset) for dataset in datasets]
    assert sorted(flat(flat(shares))) == (kept(path) if filters else list(range(ROWS)))
    assert {len(share) for share in shares} == {len(dataset) for dataset in datasets}
    assert len({len(share) for share in shares}) == 1
    assert all(flat(shares)) and {len(own) for share in shares for own in share[:-2]} <= {64}


def test_a_rank_that_lacks_a_row_halves_its_last_batch(path, device):
    sizes = [list(map(len, ids(own))) for own in ranks(path, 2, 256, device=device)]
    assert sizes == [[256, 128, 128], [256, 256, 1]]
    for dataset in ranks(path, 2, 256, drop_last=True, device=device):
        assert list(map(len, ids(dataset))) == [256] * len(dataset) == [256, 256]


def test_a_batch_is_empty_only_if_there_is_no_row_to_give_it(folder):
    options = {"columns": ["id", "ragged", "word", "vector"], "fill_value": 0, "pad": 0}
    batches = [batch for own in ranks(folder, 3, filters="id < 2", **options) for batch in own]
    assert sorted(map(len, ids(batches))) == [0, 1, 1]
    assert (batches[0]["vector"].shape, batches[0]["ragged"].shape) == ((0, 4), (0, 0))
    assert batches[0]["word"].offsets.tolist() == [0]
    (nothing,) = ranks(folder, 1, filters="id < 0", **options)
    assert (len(nothing), list(nothing)) == (0, [])


def yielded(epoch, stages, rank, worker):
    """The batches that a worker has left, as pairs of a window and a place in it."""
    rows = iter([(w.rows, n) for w in epoch.windows(stages, rank, worker) for n in w.places])
    share = epoch.share(stages, rank)
    sizes = flat([run.size] * run.batches for run in share.runs(worker, stages[-1].steps))
    turns = share.turns(worker, stages[-1].steps)
    return {step: [next(rows) for _ in range(n)] for step, n in zip(turns, sizes, strict=True)}


def test_any_history_of_ranks_workers_and_batch_sizes_yields_each_row_once():
    draw = random.Random(0)
    for case in range(400):
        counts = [draw.choice([0, 1, 5, 40]) for _ in range(draw.randrange(12))]
        epoch = Epoch(counts, str(case), draw.choice([1, 30, 999]), draw.choice([2, 999]))
        stages, seen, drop_last = [], [], case % 4 == 0
        for is_last in [False] * draw.randrange(4) + [True]:
            stage = Stage(draw.randint(1, 5), draw.randint(1, 4), draw.randint(1, 9), drop_last)
            total = epoch.share([*stages, stage], 0).steps
            steps = total if is_last else draw.randint(0, total)
            for rank in range(stage.ranks):
                batches, later = {}, {}
                for worker in range(stage.workers):
                    batches |= yielded(epoch, [*stages, stage], rank, worker)
                    later |= yielded(epoch, [*stages, stage._replace(steps=steps)], rank, worker)
                assert sorted(batches) == list(range(total))
                assert later == {step: batches[step] for step in range(steps, total)}
                seen += [rows[place] for step in range(steps) for rows, place in batches[step]]
            stages.append(stage._replace(steps=steps))
        assert len(set(seen)) == len(seen)
        dropped = sum(counts) - len(seen)
        assert 0 <= dropped < (stage.ranks * stage.batch_size if drop_last else 1), case


def test_the_order_in_a_window_is_uniform():
    orders = [permutation(4, str(seed), torch.device("cpu")).tolist() for seed in range(2400)]
    counts = Counter(map(tuple, orders))
    assert len(counts) == 24 and 60 < min(counts.values()) and max(counts.values()) < 140


def take(dataset, steps):
    batches = iter(dataset)
    return ids(next(batches) for _ in range(steps))


@pytest.mark.parametrize("options", [{"filters": "kind < 4"}, {"shuffle": False}])
def test_the_same_ranks_go_on_exactly_from_any_ranks_state(path, device, options):
    def datasets():
        return ranks(path, 2, 100, device=device, **options)

    first, whole = datasets(), []
    for dataset in first:
        dataset.set_epoch(3)
        whole.append(ids(dataset))
    for steps in [0, 2, len(first[0]) - 1, len(first[0])]:
        assert [take(dataset, steps) for dataset in first] == [own[:steps] for own in whole]
        text = json.dumps(first[1].state_dict())
        assert json.loads(text) == first[0].state_dict() and len(text) < 200
        for dataset, expected in zip(datasets(), whole, strict=True):
            dataset.load_state_dict(json.loads(text))
            dataset.set_epoch(dataset.epoch)
            assert dataset.state_dict() == json.loads(text)
            assert (ids(dataset), ids(dataset)) == (expected[steps:], expected)


@pytest.mark.parametrize("options", [{"filters": "kind < 4"}, {"shuffle": False}])
def test_other_ranks_get_each_remaining_row_once(path, options):
    seen, state = [], None
    for count, batch_size, steps in [(2, 16, 5), (3, 16, 3), (1, 50, 2), (5, 7, None)]:
        datasets = ranks(path, count, batch_size, **options)
        for dataset in datasets if state else []:
            dataset.load_state_dict(state)
        shares = [ids(own) if steps is None else take(own, steps) for own in datasets]
        assert len({len(share) for share in shares}) == 1
        seen += flat(flat(shares))
        state = datasets[-1].state_dict()
    assert sorted(seen) == (kept(path) if "filters" in options else list(range(ROWS)))


def test_a_state_of_version_1_still_resumes(path):
    stage = {"ranks": 2, "workers": 1, "batch_size": 4, "drop_last": False, "worker": None}
    state = {
        "version": 1,
        "epoch": 2,
        "stages": [stage | {"steps": 126}],
        "fingerprint": "9137063951049e1e",
    }
    (dataset,) = ranks(path, 1, 32)
    dataset.load_state_dict(state)
    left = [658, 88, 76, 632, 397, 623, 87, 384, 458, 429, 816, 467, 459, 439, 824, 822, 441]
    assert ids(dataset) == [left]


def test_finished_row_groups_are_not_read_again(path, monkeypatch):
    (first,), (second,) = (ranks(path, 1, 60, shuffle_window=2) for _ in range(2))
    seen = flat(take(first, 12))
    second.load_state_dict(first.state_dict())
    reads = sys.modules["pagelift.torch._reads"]
    tables, read_table = [], reads.read_table

    def spy(*arguments, **options):
        tables.append(read_table(*arguments, **options))
        return tables[-1]

    monkeypatch.setattr(reads, "read_table", spy)
    left = flat(ids(second))
    assert sorted(seen + left) == list(range(ROWS))
    # Only the window that was under way has rows that were yielded before.
    assert len(left) <= sum(map(len, tables)) < len(left) + 120


@pytest.mark.parametrize(
    ("size", "prefetch", "windows"),
    [(2, 0, 1), (2, 1, 2), (2, 2, 3), (2, 7, 5), ("320", 1, 2), ("320", 2, 5)],
)
def test_a_window_is_one_read_and_few_are_ahead(tmp_path, size, prefetch, windows, monkeypatch):
    pq.write_table(pa.table({"id": range(200)}), tmp_path / "0.parquet", 10)
    dataset = ParquetDataset(tmp_path, 5, shuffle=True, shuffle_window=size, prefetch=prefetch)
    started, submit = [], ThreadPoolExecutor.submit

    def spy(pool, work, *arguments):
        started.append(work.__name__)
        return submit(pool, work, *arguments)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", spy)
    next(iter(dataset))
    assert started.count("read") == windows


def test_a_state_fits_only_its_own_order(path):
    state = ranks(path, 1)[0].state_dict()
    for other in [{"seed": 1}, {"shuffle": False}, {"filters": "id > 0"}, {"shuffle_window": 3}]:
        with pytest.raises(ValueError, match="another order"):
            ranks(path, 1, **other)[0].load_state_dict(state)
    with pytest.raises(ValueError, match="no state of a ParquetDataset"):
        ranks(path, 1)[0].load_state_dict({"_snapshot": state})


def test_another_epoch_starts_from_its_beginning(path):
    first, second, third = (ranks(path, 1)[0] for _ in range(3))
    take(first, 5)
    second.load_state_dict(first.state_dict())
    second.set_epoch(1)
    third.set_epoch(1)
    assert ids(second) == ids(third) and len(ids(second)) == len(second)


def test_a_loop_that_is_behind_the_dataset_gives_its_steps(path):
    first, second = (ranks(path, 1)[0] for _ in range(2))
    whole = ids(first)
    second.load_state_dict(first.state_dict(steps=10))
    assert take(second, 9) == whole[10:19]
    first.load_state_dict(second.state_dict(steps=7))
    assert ids(first) == whole[17:]
    with pytest.raises(ValueError, match="steps=99"):
        first.state_dict(steps=99)


def test_numpys_integers_make_a_state_that_loads(path):
    rank, count, size, steps = np.array([0, 2, 16, 3])
    first, second = (
        ParquetDataset(path, size, rank=rank, world_size=count, device="cpu") for _ in range(2)
    )
    whole = ids(first)
    second.load_state_dict(json.loads(json.dumps(first.state_dict(steps=steps))))
    assert ids(second) == whole[3:]


def test_a_pickled_dataset_has_its_own_epoch(path):
    (first,) = ranks(path, 1)
    first.set_epoch(4)
    expected = ids(first)
    second = pickle.loads(pickle.dumps(first))
    first.set_epoch(5)
    assert second.epoch == 4 and ids(second) == expected


def test_a_worker_reads_on_its_ranks_card(path, monkeypatch):
    """PyTorch is made to report cards here, and the iteration stops once it has chosen one."""

    def set_device(device):
        raise InterruptedError(device)

    for name, value in [("is_available", True), ("is_initialized", True), ("current_device", 3)]:
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    sent = pickle.loads(pickle.dumps(ParquetDataset(path, 1)))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "set_device", set_device)
    worker = SimpleNamespace(id=0, num_workers=1)
    monkeypatch.setattr(torch.utils.data._utils.worker, "_worker_info", worker)
    with pytest.raises(InterruptedError, match="cuda:3"):
        iter(sent)


def job(name, *arguments, **variables):
    """Jobs run in fresh processes, since one that has read can no longer fork workers."""
    command = [sys.executable, JOBS / name, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | variables)


def test_workers(path):
    assert job("workers.py", path).wait() == 0


def test_a_killed_ddp_job_resumes_on_three_ranks(path, tmp_path):
    def run(count, *arguments):
        loopback = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        jobs = [
            job("ddp.py", path, tmp_path, n, count, *arguments, **loopback) for n in range(count)
        ]
        try:
            return [own.wait(600) for own in jobs]
        finally:
            for own in jobs:
                own.kill()

    # One rank has a row more than fills its batches.
    assert len(kept(path)) % 32 == 1
    assert run(2, "--die") == [-signal.SIGKILL] * 2
    assert run(3) == [0] * 3
    records = [json.loads(line) for log in tmp_path.glob("*.log") for line in log.open()]
    for epoch, counts in [(0, {2}), (1, {2, 3}), (2, {3})]:
        own = [record for record in records if record["epoch"] == epoch]
        assert {record["ranks"] for record in own} == counts
        assert sorted(flat(record["ids"] for record in own)) == kept(path)
