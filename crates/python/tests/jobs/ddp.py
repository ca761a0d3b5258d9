"""One rank of a training job of three epochs. It resumes from a checkpoint if there is one."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from pagelift.torch import ParquetDataset

source, folder, rank, ranks = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
# The dataset is made before there is a process group.
dataset = ParquetDataset(
    source, 16, filters="kind < 4", shuffle=True, shuffle_window="4KiB", device="cpu"
)
store = (folder / f"store of {ranks}").as_posix()
dist.init_process_group("gloo", store=dist.FileStore(store, ranks), rank=rank, world_size=ranks)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 7))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
checkpoint = folder / "checkpoint.pt"
if checkpoint.exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    dataset.load_state_dict(saved["data"])

for epoch in range(dataset.epoch, 3):
    dataset.set_epoch(epoch)
    for step, batch in enumerate(dataset):
        loss = torch.nn.functional.cross_entropy(model(batch["id"][:, None] / 1e3), batch["kind"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert loss.isfinite()
        with (folder / f"{rank}.log").open("a") as log:
            record = {"epoch": epoch, "ranks": ranks, "ids": batch["id"].tolist()}
            print(json.dumps(record), file=log)
        if "--die" in sys.argv and (epoch, step) == (1, 4):
            if rank == 1:
                torch.save({"model": model.state_dict(), "data": dataset.state_dict()}, checkpoint)
            # Each rank leaves a mark, so that none dies while another still needs its gradients.
            marks = dist.FileStore(f"{store} at its end")
            marks.set(str(rank), "done")
            marks.wait([str(own) for own in range(ranks)])
            os.kill(os.getpid(), signal.SIGKILL)
dist.barrier()
dist.destroy_process_group()
