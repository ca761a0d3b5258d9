import os
import signal

import numpy as np
import pagelift
import pytest
from distributed import Client, LocalCluster
from pagelift.dask import _claim_card, map_batches

SCAN = {"columns": ["id"], "filters": [("maybe", "<", 5)]}


@pytest.fixture
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_two_workers_give_one_processs_answer(client, folder, device):
    def summary(batch):
        return os.getpid(), batch.device, np.asarray(batch["id"]).tolist()

    results = map_batches(client, summary, folder, batch_size=100, device=device, **SCAN)
    alone = pagelift.read_table(folder, device=device, **SCAN)
    assert [row for _, _, rows in results for row in rows] == np.asarray(alone["id"]).tolist()
    assert {where for _, where, _ in results} == {alone.device}
    assert len({process for process, _, _ in results} - {os.getpid()}) == 2


def test_a_killed_worker_loses_no_row(client, folder, device, tmp_path):
    killed = tmp_path / "killed"

    def die_once(batch):
        rows = np.asarray(batch["id"]).tolist()
        if rows[0] > 1500 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    results = map_batches(client, die_once, folder, batch_size=50, device=device, **SCAN)
    alone = pagelift.read_table(folder, device=device, **SCAN)
    assert killed.exists()
    assert [row for rows in results for row in rows] == np.asarray(alone["id"]).tolist()


def test_errors_reach_the_client(client, folder):
    with pytest.raises(KeyError, match="nope"):
        map_batches(client, lambda batch: batch["nope"], folder)


def test_workers_that_join_late_take_the_free_cards(client):
    def claims():
        return {
            worker: client.submit(_claim_card, 4, workers=[worker], pure=False).result()
            for worker in client.nthreads()
        }

    early = claims()
    client.cluster.scale(4)
    client.wait_for_workers(4)
    late = claims()
    assert sorted(late.values()) == [0, 1, 2, 3] and early.items() <= late.items()
