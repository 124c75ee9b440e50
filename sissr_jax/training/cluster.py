"""Joins the processes of a job on several hosts."""

import logging
import os
import re
import socket
from collections.abc import Mapping

import jax

from sissr_jax.errors import InputError

logger = logging.getLogger(__name__)


def join_cluster(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Connects to the given coordinator, or to the one that Slurm, Open MPI or a TPU slice sets."""
    if coordinator and not (count and index in range(count)):
        raise InputError(
            "--coordinator needs --count, and an --index from 0 to that count minus 1."
        )
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"Cannot read --coordinator {coordinator}. Write it as HOST:PORT.")
    # By default JAX listens on every interface, and its service asks for no credentials.
    address = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator)
    if address and coordinator and index == 0:
        _require_free(address)
    # `devices.termination` answers SIGTERM. JAX's service would share its counter with orbax.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator, count, index, task_gpus(os.environ), coordinator_bind_address=address
        )
    except (ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"No cluster was joined ({cause}). Pass --coordinator, --count and --index; "
            "Open MPI 5 also works once mpi4py is installed."
        ) from error
    if jax.process_count() > 1:
        # Only the first host writes the cache. Once it loads a program from there, the hosts hang.
        jax.config.update("jax_enable_compilation_cache", False)


def _require_free(address: str) -> None:
    """Checks that an address can be listened on, since JAX would crash otherwise."""
    host, _, port = address.rpartition(":")
    try:
        family, *_, place = min(socket.getaddrinfo(host.strip("[]"), port))  # IPv4, if it has one.
        socket.create_server(place, family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address} ({error.strerror}). Set --coordinator to an address of "
            "the host with --index 0, and a free port."
        ) from error


def task_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns this Slurm or Open MPI task's share of its node's GPUs. By default JAX takes one.

    An empty list leaves all of them visible, and None leaves the choice to JAX.
    """
    if "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    visible = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    gpus = len(visible.split(",")) if visible else 0
    if "OMPI_COMM_WORLD_LOCAL_RANK" in environment:  # Within a Slurm job, its variables stay set.
        rank = int(environment["OMPI_COMM_WORLD_LOCAL_RANK"])
        tasks, is_bound = int(environment["OMPI_COMM_WORLD_LOCAL_SIZE"]), False
    elif "SLURM_LOCALID" in environment:
        rank, tasks = int(environment["SLURM_LOCALID"]), _tasks_on_this_node(environment)
        on_node = int(environment.get("SLURM_GPUS_ON_NODE", 0))
        is_bound = "SLURM_GPUS_PER_TASK" in environment or gpus < on_node
    else:
        return None
    if not visible:
        return [] if tasks == 1 else None
    if is_bound or gpus < tasks:
        return list(range(gpus))
    share, idle = divmod(gpus, tasks)
    if idle:
        logger.warning("%d tasks cannot share %d GPUs evenly, so %d stay idle.", tasks, gpus, idle)
    return list(range(share * rank, share * (rank + 1)))


def _tasks_on_this_node(environment: Mapping[str, str]) -> int:
    """Parses Slurm's list of task counts, which looks like `2(x3),1`."""
    listed = environment.get("SLURM_STEP_TASKS_PER_NODE") or environment.get("SLURM_TASKS_PER_NODE")
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", listed or "1")
    counts = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
    return counts[min(int(environment.get("SLURM_NODEID", 0)), len(counts) - 1)]
