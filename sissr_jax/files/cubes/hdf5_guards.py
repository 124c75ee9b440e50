"""Keeps from the HDF5 library what it cannot survive: failed writes, damaged heaps and types."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

_HEAP = b"GCOL\x01"  # Starts a global heap, which holds the texts and lists of varying length.
_HEAP_ENTRY = struct.Struct("<H6xI4x")  # An index and a size. The heap's own header is as long.
_VARIABLE_LENGTH = 9  # The class of a type, whose kind is 0 for a list or 1 for a text.


class DeferredErrorFile(io.FileIO):
    """A file that keeps its errors from the HDF5 library, which crashes after a failed write."""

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
        """Raises the first error that was kept back."""
        if self.error:
            raise self.error


@contextlib.contextmanager
def new_file(path: Path, user_block: int = 0) -> Iterator[tuple[h5py.File, DeferredErrorFile]]:
    """Creates a file whose failure to be written is an OSError."""
    with DeferredErrorFile(path, "w+") as disk:
        try:
            with h5py.File(disk, "w", userblock_size=user_block) as file:
                yield file, disk
        finally:
            disk.check()


@contextlib.contextmanager
def checked_file(path: Path) -> Iterator[h5py.File]:
    """Opens a file to be read, with each heap checked as the library asks for it."""
    with _HeapChecker(path) as source, h5py.File(source) as file:
        yield file


def check_type(stored: h5py.h5t.TypeID) -> None:
    """Refuses a type of varying length that is of no known kind, on which the library crashes."""
    type_class, kind = (byte & 0xF for byte in stored.encode()[2:4])
    if type_class == _VARIABLE_LENGTH and kind > 1:
        raise OSError("it has a type of no known kind")


def attribute(node: h5py.HLObject, key: str) -> np.ndarray:
    """Returns an attribute's values, or none if it is missing."""
    if key not in node.attrs:
        return np.empty(0)
    check_type(node.attrs.get_id(key).get_type())
    return np.asarray(node.attrs[key])


def attribute_text(node: h5py.HLObject, key: str) -> list[str]:
    """Returns an attribute's values as texts."""
    values = attribute(node, key).ravel().tolist()
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in values]


class _HeapChecker(io.FileIO):
    """Refuses a heap with an entry of no length, on which the library would loop for ever."""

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
                raise OSError("a heap has an entry of no length")
            place += _HEAP_ENTRY.size + size + -size % 8 if index else size  # 0 is the free rest.

    def _entry(self, place: int) -> tuple[int, int]:
        self.seek(place)
        return _HEAP_ENTRY.unpack(self.read(_HEAP_ENTRY.size))
