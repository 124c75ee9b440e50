import os
import shutil
import socket

import jax
import pytest

from sissr_jax import InputError
from sissr_jax.training.cluster import join_cluster, task_gpus

FOUR = {"CUDA_VISIBLE_DEVICES": "0,1,2,3", "SLURM_LOCALID": "0"}


def open_mpi(rank, size):
    return {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": str(size)}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, None),
        (FOUR | {"SLURM_STEP_TASKS_PER_NODE": "1(x2)"}, [0, 1, 2, 3]),
        (FOUR | {"SLURM_STEP_TASKS_PER_NODE": "4(x2)", "SLURM_LOCALID": "3"}, [3]),
        (FOUR | {"SLURM_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "2"}, [0, 1]),
        ({"CUDA_VISIBLE_DEVICES": "2", "SLURM_LOCALID": "2", "SLURM_GPUS_PER_TASK": "1"}, [0]),
        ({"CUDA_VISIBLE_DEVICES": "0,1,2,3"} | open_mpi(0, 1), [0, 1, 2, 3]),
        (FOUR | open_mpi(1, 2), [2, 3]),
        ({"CUDA_VISIBLE_DEVICES": "3"} | open_mpi(3, 4), [0]),
        (open_mpi(0, 1), []),
        (open_mpi(1, 2), None),
        (FOUR | open_mpi(0, 1) | {"JAX_LOCAL_DEVICE_IDS": "1"}, None),
    ],
)
def test_a_task_takes_its_whole_share_of_gpus(environment, expected):
    assert task_gpus(environment) == expected


def test_a_cluster_that_cannot_be_joined_gets_one_line(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("No launcher.\nMore detail.")

    monkeypatch.setattr(jax.distributed, "initialize", fail)
    with pytest.raises(InputError, match=r"\(No launcher\.\).*mpi4py"):
        join_cluster(None, None, None)


@pytest.fixture
def joins(monkeypatch):
    """Records the keyword arguments with which a cluster is joined, and joins none."""
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **named: calls.append(named))
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    return calls


def test_the_first_host_listens_only_where_it_was_told_to(joins):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Cannot listen on {address}"):
            join_cluster(address, 2, 0)
    join_cluster(address, 2, 0)
    assert joins == [{"coordinator_bind_address": address}]


@pytest.mark.parametrize("address", ["127.0.0.1", ":1234", "127.0.0.1:x", "127.0.0.1:70000"])
def test_a_coordinator_needs_a_host_and_a_port(joins, address):
    with pytest.raises(InputError, match="HOST:PORT"):
        join_cluster(address, 2, 0)


def test_several_hosts_turn_off_even_the_users_own_cache(joins, monkeypatch):
    settings = {}
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    join_cluster(None, None, None)
    assert settings["jax_enable_compilation_cache"] is False


def test_several_hosts_use_no_cache_and_are_not_told_to_score_on_a_cpu(
    joins, sissr, trained, ntire, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "environ", dict(os.environ, XDG_CACHE_HOME=str(tmp_path / "cache")))
    del os.environ["JAX_COMPILATION_CACHE_DIR"]
    config = "--config=ntire2020:budget=tiny,method=ssr", f"--config.data.source={ntire}"
    folder = shutil.copytree(trained, tmp_path / "run")
    status, out, _ = sissr("train", "--distributed", *config, "--workdir", folder)
    assert status == 0 and "Score it with: sissr evaluate" in out
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
