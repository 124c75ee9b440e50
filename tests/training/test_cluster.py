import jax
import pytest

from sissr_jax import InputError
from sissr_jax.training.cluster import join_cluster, own_gpus

FOUR = {"CUDA_VISIBLE_DEVICES": "0,1,2,3", "SLURM_LOCALID": "0"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, None),
        (FOUR | {"SLURM_STEP_TASKS_PER_NODE": "1(x2)"}, [0, 1, 2, 3]),
        (FOUR | {"SLURM_STEP_TASKS_PER_NODE": "4(x2)", "SLURM_LOCALID": "3"}, [3]),
        (FOUR | {"SLURM_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "2"}, [0, 1]),
        ({"CUDA_VISIBLE_DEVICES": "2", "SLURM_LOCALID": "2", "SLURM_GPUS_PER_TASK": "1"}, [0]),
    ],
)
def test_a_slurm_task_takes_its_whole_share_of_gpus(environment, expected):
    assert own_gpus(environment) == expected


def test_a_cluster_that_cannot_be_joined_gets_one_line(monkeypatch):
    def fail(*_):
        raise RuntimeError("No launcher.\nMore detail.")

    monkeypatch.setattr(jax.distributed, "initialize", fail)
    with pytest.raises(InputError, match=r"\(No launcher\.\).*mpi4py"):
        join_cluster(None, None, None)
