"""Protects the HDF5 library from failed writes and damaged files, which crash or hang it."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

_HEAP = b"GCOL\x01"  # Starts a global heap, which holds variable-length strings and lists.
_HEAP_ENTRY = struct.Struct("<H6xI4x")  # An index and a size. The heap's own header is as long.
_VARIABLE_LENGTH = 9  # The class of a type, whose kind is 0 for a list or 1 for a string.


class DeferredErrorFile(io.FileIO):
    """A file that hides write errors from HDF5, which crashes on them, until `check`."""

    error: OSError | None = None

    def write(self, data: bytes) -> int:  # type: ignore[override]
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        """Raises the first error that was deferred."""
        if self.error:
            raise self.error


@contextlib.contextmanager
def new_file(path: Path, user_block: int = 0) -> Iterator[tuple[h5py.File, DeferredErrorFile]]:
    """Creates an HDF5 file, and raises an `OSError` afterwards if a write failed."""
    with DeferredErrorFile(path, "w+") as disk:
        try:
            with h5py.File(disk, "w", userblock_size=user_block) as file:
                yield file, disk
        finally:
            disk.check()


@contextlib.contextmanager
def checked_file(path: Path) -> Iterator[h5py.File]:
    """Opens a file for reading, and checks each heap as the library reads it."""
    with _HeapChecker(path) as source, h5py.File(source) as file:
        yield file


def check_type(stored: h5py.h5t.TypeID) -> None:
    """Raises an error for a variable-length type of unknown kind, which would crash HDF5."""
    type_class, kind = (byte & 0xF for byte in stored.encode()[2:4])
    if type_class == _VARIABLE_LENGTH and kind > 1:
        raise OSError("it has a type of unknown kind")


def attribute(node: h5py.HLObject, key: str) -> np.ndarray:
    """Returns an attribute's values, or an empty array if it is missing."""
    if key not in node.attrs:
        return np.empty(0)
    check_type(node.attrs.get_id(key).get_type())
    return np.asarray(node.attrs[key])


def attribute_text(node: h5py.HLObject, key: str) -> list[str]:
    """Returns an attribute's values as strings."""
    values = attribute(node, key).ravel().tolist()
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in values]


class _HeapChecker(io.FileIO):
    """Rejects a heap with a zero-length entry, on which the library would loop forever."""

    def readinto(self, buffer: bytearray) -> int:  # type: ignore[override]
        start, count = self.tell(), super().readinto(buffer) or 0
        if bytes(memoryview(buffer)[: len(_HEAP)]) == _HEAP:
            self._check(start)
            self.seek(start + count)
        return count

    def _check(self, start: int) -> None:
        end, place = start + self._entry(start)[1], start + _HEAP_ENTRY.size
        while place + _HEAP_ENTRY.size <= end:
            index, size = self._entry(place)
            if not (index or size):
                raise OSError("a heap has a zero-length entry")
            place += _HEAP_ENTRY.size + size + -size % 8 if index else size  # 0 is free space.

    def _entry(self, place: int) -> tuple[int, int]:
        self.seek(place)
        return _HEAP_ENTRY.unpack(self.read(_HEAP_ENTRY.size))
