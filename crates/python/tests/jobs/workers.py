"""Checks of `DataLoader` workers, in a process that never reads by itself and so can fork them."""

import multiprocessing
import sys
from itertools import islice

import pyarrow.parquet as pq
import pytest
import torch
import torch.distributed as dist
from pagelift.torch import ParquetDataset
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

KEPT = pq.read_table(sys.argv[1], filters=[("kind", "<", 4)])["id"].to_pylist()


def dataset(rank=None, ranks=None):
    options = {"filters": "kind < 4", "shuffle": True, "shuffle_window": "4KiB", "device": "cpu"}
    return ParquetDataset(sys.argv[1], 16, rank=rank, world_size=ranks, **options)


def loader(own, kind=DataLoader, workers=3, start="fork", **options):
    start = start if workers else None
    return kind(own, batch_size=None, num_workers=workers, multiprocessing_context=start, **options)


def ids(batches, steps=None):
    return [batch["id"].tolist() for batch in islice(batches, steps)]


def rows(shares):
    return sorted(row for share in shares for batch in share for row in batch)


def ranks_take_the_steps_of_their_length():
    loaders = [loader(dataset(rank, 2)) for rank in range(2)]
    lengths = [len(own) for own in loaders]
    shares = [ids(own) for own in loaders]
    assert [len(share) for share in shares] == lengths == [lengths[0]] * 2
    assert rows(shares) == KEPT
    assert {len(batch) for share in shares for batch in share[:-2]} == {16}


def a_batch_does_not_bring_its_window_along():
    batch = next(iter(loader(dataset())))
    assert batch["id"].untyped_storage().nbytes() == 2 * 16 * 8


def ranks_that_were_given_one_dataset_have_their_own_epochs():
    own = dataset()
    for start in ["fork", "spawn"]:
        rank = multiprocessing.get_context(start).Process(target=own.set_epoch, args=[7])
        rank.start()
        rank.join()
        assert (rank.exitcode, own.epoch) == (0, 0)


def look_and_then_train(own):
    persistent = loader(own, workers=1, persistent_workers=True)
    first = ids(persistent)
    own.set_epoch(1)
    assert ids(persistent) != first


def a_rank_reaches_the_workers_that_it_forked_before_its_first_epoch():
    context = multiprocessing.get_context("fork")
    rank = context.Process(target=look_and_then_train, args=[dataset()])
    rank.start()
    rank.join()
    assert rank.exitcode == 0


def workers_never_share_out_different_epochs():
    own, has_changed = dataset(), multiprocessing.Event()
    late = loader(own, workers=2, worker_init_fn=lambda number: number and has_changed.wait())
    batches = iter(late)
    next(batches)
    own.set_epoch(1)
    has_changed.set()
    with pytest.raises(RuntimeError, match="before iter"):
        next(batches)


def loaders_with_one_seed_are_told_apart():
    own = dataset()
    for epoch in range(3):
        torch.manual_seed(0)
        own.set_epoch(epoch)
        assert rows([ids(loader(own))]) == KEPT


def an_error_of_the_survey_is_raised():
    with pytest.raises(FileNotFoundError, match="no such"):
        len(ParquetDataset("no such.parquet", 1, device="cpu"))


def spawned_workers_learn_their_rank_and_each_epoch():
    own = dataset()
    dist.init_process_group("fake", store=FakeStore(), rank=1, world_size=2)
    persistent = loader(own, workers=2, start="spawn", persistent_workers=True)
    for epoch in range(3):
        reference = dataset(1, 2)
        for each in (own, reference):
            each.set_epoch(epoch)
        assert ids(persistent) == ids(loader(reference, workers=2))
    dist.destroy_process_group()


def a_plain_loader_resumes_from_the_loops_steps(is_persistent):
    first = dataset(0, 2)
    first.set_epoch(1)
    whole = ids(loader(first))
    with pytest.raises(RuntimeError, match="steps="):
        first.state_dict()
    second = dataset(0, 2)
    resumed = loader(second, persistent_workers=is_persistent)
    assert ids(resumed) != whole
    second.load_state_dict(first.state_dict(steps=4))
    assert ids(resumed) == whole[4:]
    state = second.state_dict(steps=3)
    assert ids(resumed) == whole

    others = [dataset(rank, 3) for rank in range(3)]
    for own in others:
        own.load_state_dict(state)
    shares = [ids(loader(own, workers=2)) for own in others]
    peer = dataset(1, 2)
    peer.set_epoch(1)
    assert len({len(share) for share in shares}) == 1
    assert rows([whole[:7], ids(loader(peer), 7), *shares]) == KEPT


def a_stateful_loader_resumes(workers):
    def stateful(rank, ranks, state=None, epoch=1):
        own = loader(dataset(rank, ranks), StatefulDataLoader, workers)
        own.load_state_dict(state or {})
        own.dataset.set_epoch(epoch)
        return own

    finished = stateful(0, 2)
    whole = ids(finished)
    assert ids(stateful(0, 2, finished.state_dict(), 2)) == ids(stateful(0, 2, None, 2)) != whole

    at_last_step = stateful(0, 2)
    ids(at_last_step, len(whole))
    assert ids(stateful(0, 2, at_last_step.state_dict())) == []
    if workers:
        with pytest.raises(RuntimeError, match=r"resume with set_epoch\(1\)"):
            ids(stateful(0, 2, at_last_step.state_dict(), 2))

    seen, state = [], None
    for ranks, steps in [(2, 4), (2, 1), (3, 4), (2, None)]:
        loaders = [stateful(rank, ranks, state) for rank in range(ranks)]
        shares = [ids(own, steps) for own in loaders]
        assert len({len(share) for share in shares}) == 1
        seen, state = seen + shares, loaders[-1].state_dict()
        if steps == 4 and ranks == 2:
            assert ids(stateful(0, 2, state)) == whole[4:]
    assert rows(seen) == KEPT


if __name__ == "__main__":
    ranks_take_the_steps_of_their_length()
    a_batch_does_not_bring_its_window_along()
    ranks_that_were_given_one_dataset_have_their_own_epochs()
    a_rank_reaches_the_workers_that_it_forked_before_its_first_epoch()
    workers_never_share_out_different_epochs()
    loaders_with_one_seed_are_told_apart()
    an_error_of_the_survey_is_raised()
    a_plain_loader_resumes_from_the_loops_steps(is_persistent=False)
    a_plain_loader_resumes_from_the_loops_steps(is_persistent=True)
    spawned_workers_learn_their_rank_and_each_epoch()
    a_stateful_loader_resumes(workers=3)
    # This reads in the process itself, so it comes last.
    a_stateful_loader_resumes(workers=0)
