"""Helpers for training on several devices and hosts."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree


def make_mesh() -> Mesh:
    """Returns all devices of all hosts, along one axis."""
    return Mesh(np.array(jax.devices()), ("devices",))


def sharded(mesh: Mesh) -> NamedSharding:
    """Returns the sharding that splits an array's first axis over the devices."""
    return NamedSharding(mesh, PartitionSpec("devices"))


def replicated(mesh: Mesh) -> NamedSharding:
    """Returns the sharding that copies an array to every device."""
    return NamedSharding(mesh, PartitionSpec())


def is_leader() -> bool:
    """Returns whether this host is the one that writes records and logs."""
    return jax.process_index() == 0


def meet(name: str) -> None:
    """Waits for the other hosts."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def add_over_hosts(tree: PyTree) -> PyTree:
    """Returns the sum of every host's arrays."""
    if jax.process_count() == 1:
        return tree
    return jax.tree.map(lambda x: x.sum(axis=0), multihost_utils.process_allgather(tree))


def memory_bytes() -> int | None:
    """Returns the memory that JAX may use on the first local device, or None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def on_the_host() -> contextlib.AbstractContextManager:
    """Returns a context that computes on the CPU, if any, to bypass the accelerator's queue."""
    has_cpu = "cpu" in (jax.config.values["jax_platforms"] or "cpu")
    return jax.default_device(jax.local_devices(backend="cpu")[0] if has_cpu else None)


@contextlib.contextmanager
def termination() -> Iterator[Callable[[], bool]]:
    """Yields a function that returns whether SIGTERM has arrived. All hosts agree at each call."""
    received = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: received.set())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield received.is_set if jax.process_count() == 1 else _on_any_host(received.is_set)


def _on_any_host(is_set: Callable[[], bool]) -> Callable[[], bool]:
    """Reduces a flag over all hosts. Each call returns the previous result, so it never blocks."""
    mesh, votes = make_mesh(), [np.False_]
    count = jax.jit(jnp.any, out_shardings=replicated(mesh))

    def ask() -> bool:
        local = np.full(jax.local_device_count(), is_set())
        votes.append(count(jax.make_array_from_process_local_data(sharded(mesh), local)))
        return bool(votes.pop(0))

    return ask
