"""The devices and hosts that share a training."""

import contextlib
import itertools
import signal
import threading
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree


def make_mesh() -> Mesh:
    """Returns all devices of all hosts, along one axis."""
    return Mesh(np.array(jax.devices()), ("devices",))


def sharded(mesh: Mesh) -> NamedSharding:
    """Splits an array's first axis over the devices."""
    return NamedSharding(mesh, PartitionSpec("devices"))


def replicated(mesh: Mesh) -> NamedSharding:
    """Gives every device the whole array."""
    return NamedSharding(mesh, PartitionSpec())


def is_leader() -> bool:
    """Tells whether this host is the one that writes records and logs."""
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


_ASKED = itertools.count()


@contextlib.contextmanager
def termination() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether SIGTERM has come. All hosts say so at the same call."""
    if jax.process_count() > 1:  # `jax.distributed` has its own handler.
        yield lambda: multihost_utils.reached_preemption_sync_point(next(_ASKED))
        return
    received = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: received.set())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield received.is_set
