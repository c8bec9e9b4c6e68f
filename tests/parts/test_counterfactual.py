import pytest
import torch

from vrdgraph.parts.counterfactual import DECAY, RunningMean


def test_the_running_mean_is_unbiased_from_the_start_and_weighs_each_row():
    mean = RunningMean(1)
    mean.update(torch.tensor([[4.0], [6.0]]))
    assert mean().item() == pytest.approx(5)
    mean.update(torch.empty(0, 1))
    assert mean().item() == pytest.approx(5)
    mean.update(torch.tensor([[20.0]]))
    assert mean().item() == pytest.approx((10 * DECAY**2 + 20) / (2 * DECAY**2 + 1))


def update_mean_on_rank(rank, store):
    torch.distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    mean = RunningMean(1)
    mean.update(torch.tensor([[[1.0]], [[2.0], [6.0]]][rank]))
    assert mean().item() == pytest.approx(3)
    torch.distributed.destroy_process_group()


def test_processes_share_one_mean(tmp_path):
    torch.multiprocessing.start_processes(
        update_mean_on_rank, (tmp_path / "store",), nprocs=2, start_method="fork"
    )
