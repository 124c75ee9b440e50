"""Joins the processes of a job on several hosts."""

import logging
import os
import re
from collections.abc import Mapping

import jax

from sissr_jax.errors import InputError

logger = logging.getLogger(__name__)


def join_cluster(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins at a named first host, or else as Slurm, Open MPI or a TPU slice describes."""
    if coordinator and not (count and index in range(count)):
        raise InputError("--coordinator needs --count, and an --index from 0 to that less 1.")
    # `devices.termination` answers SIGTERM. JAX's service would share its counter with orbax.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(coordinator, count, index, own_gpus(os.environ))
    except (ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"No cluster was joined ({cause}). Give --coordinator, --count and --index; "
            "Open MPI 5 also works once mpi4py is installed."
        ) from error


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns this Slurm task's share of the GPUs that it sees. JAX alone would take just one."""
    visible = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    if not visible or "SLURM_LOCALID" not in environment or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    gpus, tasks = len(visible.split(",")), _tasks_on_this_node(environment)
    is_bound = "SLURM_GPUS_PER_TASK" in environment or gpus < int(
        environment.get("SLURM_GPUS_ON_NODE", 0)
    )
    if is_bound or gpus < tasks:
        return list(range(gpus))
    share, idle = divmod(gpus, tasks)
    if idle:
        logger.warning("%d tasks cannot share %d GPUs evenly, so %d stay idle.", tasks, gpus, idle)
    first = share * int(environment["SLURM_LOCALID"])
    return list(range(first, first + share))


def _tasks_on_this_node(environment: Mapping[str, str]) -> int:
    """Slurm lists the counts of all nodes like `2(x3),1`."""
    listed = environment.get("SLURM_STEP_TASKS_PER_NODE") or environment.get("SLURM_TASKS_PER_NODE")
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", listed or "1")
    counts = [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
    return counts[min(int(environment.get("SLURM_NODEID", 0)), len(counts) - 1)]
