"""HDF5 files, including HDF-EOS5 and NetCDF-4, and classic NetCDF files.

The HDF5 library crashes or hangs on failed writes and on some damage, so both are checked here.
"""

import contextlib
import functools
import io
import posixpath
import re
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.files.cubes.lazy_arrays import Dimension, Hints, LazyArray, planes
from sissr_jax.files.cubes.metadata import metadata_fields
from sissr_jax.files.cubes.named_arrays import find_cube

# NetCDF's default fill values, for elements that are masked or were never written.
_UNWRITTEN = {"i2": -32767, "u2": 65535, "i4": 1 - 2**31, "u4": 2**32 - 1}
_UNWRITTEN |= dict.fromkeys(("f4", "f8"), 15 * 2**119)
_EOS_LAYOUT = "HDFEOS INFORMATION/StructMetadata.0"
_PLACEHOLDER_NAME = "This is a netCDF dimension but not"

_HEAP = b"GCOL\x01"  # Starts a global heap, which holds variable-length strings and lists.
_HEAP_ENTRY = struct.Struct("<H6xI4x")  # An index and a size. The heap's own header is as long.
_VARIABLE_LENGTH = 9  # The class of a type, whose kind is 0 for a list or 1 for a string.


def read(path: Path, hints: Hints) -> Cube:
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"CDF\x05":
        raise InputError(f"{path} is CDF-5, which is unsupported. Convert it with `nccopy -k nc4`.")
    arrays = _classic_arrays(path) if signature.startswith(b"CDF") else _hdf5_arrays(path)
    is_netcdf = path.suffix.lower().startswith(".nc")
    for name, array in list(arrays.items()):
        fill = _UNWRITTEN.get(array.dtype.str[1:])
        if is_netcdf and fill and len(array.shape) >= 3 and f"{name}/_Unsigned" not in arrays:
            arrays.setdefault(f"{name}/_FillValue", LazyArray.of(float(fill)))
    return find_cube(path, arrays, hints)


def _hdf5_arrays(path: Path) -> dict[str, LazyArray]:
    arrays: dict[str, LazyArray] = {}

    def values(name: str, index: tuple[slice, ...]) -> np.ndarray:
        # Numbers are read by path, since a data set may keep them in other files.
        with checked_file(path) if arrays[name].dtype.hasobject else h5py.File(path) as file:
            _check_type(file[name].id.get_type())
            return np.asarray(file[name][index])

    def attribute_of(name: str, key: str) -> np.ndarray:
        with checked_file(path) as file:
            return attribute(file[name or "/"], key)

    def visit(name: str, node: h5py.HLObject) -> None:
        for key in node.attrs:
            about = node.attrs.get_id(key)
            if about.shape is not None:
                load = functools.partial(attribute_of, name, key)
                arrays[posixpath.join(name, key)] = LazyArray.whole(about.shape, about.dtype, load)
        if isinstance(node, h5py.Dataset) and node.shape is not None and not _is_placeholder(node):
            axes = _axes(node) if node.ndim >= 3 else ()
            arrays[name] = LazyArray(node.shape, node.dtype, functools.partial(values, name), axes)

    with checked_file(path) as file:
        visit("", file)
        file.visititems(visit)
    return arrays


def write(path: Path, cube: Cube) -> None:
    """Stores the bands first, as GDAL expects them, with labelled axes."""
    height, width, bands = cube.data.shape
    with new_file(path) as (file, disk):
        data = file.create_dataset("cube", (bands, height, width), cube.data.dtype)
        data.attrs["DIMENSION_LABELS"] = np.array([b"band", b"y", b"x"]).astype(
            h5py.string_dtype("ascii")
        )
        for name, value in metadata_fields(cube).items():
            if isinstance(value, np.ndarray):
                file[name] = value
            elif isinstance(value, str) and len(value) > 2**15:  # Too long for an attribute.
                file[name] = np.bytes_(value)
            else:
                data.attrs[name] = np.bytes_(value) if isinstance(value, str) else value
        if cube.wavelengths is not None:
            file["wavelengths"].attrs["units"] = np.bytes_("nm")
        for start, block in cube.blocks():
            data[:, start : start + len(block)] = planes(block, block.dtype)
            disk.check()


def _is_placeholder(node: h5py.Dataset) -> bool:
    """Returns whether a data set is NetCDF's placeholder for a dimension without coordinates."""
    return any(name.startswith(_PLACEHOLDER_NAME) for name in attribute_text(node, "NAME"))


def _axes(node: h5py.Dataset) -> tuple[Dimension, ...]:
    # The attributes are read directly, since h5py's dimension API crashes on damaged ones.
    labels = attribute_text(node, "DIMENSION_LABELS")
    if len(labels) != node.ndim:
        labels = _eos_labels(node)
    scales = [""] * node.ndim
    for axis, references in enumerate(attribute(node, "DIMENSION_LIST")):
        if len(references):
            scales[axis] = (node.file[references[0]].name or "").lstrip("/")
    return tuple(
        Dimension(label or scale.rpartition("/")[2], scale)
        for label, scale in zip(labels, scales, strict=True)
    )


def _eos_labels(node: h5py.Dataset) -> list[str]:
    layout = node.file[_EOS_LAYOUT].asstr(errors="replace")[()] if _EOS_LAYOUT in node.file else ""
    field = re.escape(node.name.rpartition("/")[2])
    listed = re.search(rf'FieldName="{field}".*?\bDimList=\((.*?)\)', layout, re.DOTALL)
    labels = re.findall(r'"(.*?)"', listed[1]) if listed else []
    return labels if len(labels) == node.ndim else [""] * node.ndim


def _classic_arrays(path: Path) -> dict[str, LazyArray]:
    from scipy.io import netcdf_file

    def values(name: str, index: tuple[slice, ...]) -> np.ndarray:
        with netcdf_file(path, mmap=True) as file:
            return np.array(file.variables[name].data[index])

    # The library warns of a memory map that an error still refers to, whenever that is collected.
    warnings.filterwarnings("ignore", "Cannot close a netcdf_file", RuntimeWarning)
    with netcdf_file(path, mmap=True) as file:
        arrays = {key: LazyArray.of(value) for key, value in file._attributes.items()}
        for name, variable in file.variables.items():
            axes = tuple(Dimension(dimension, dimension) for dimension in variable.dimensions)
            load = functools.partial(values, name)
            arrays[name] = LazyArray(variable.shape, variable.data.dtype, load, axes)
            for key, value in variable._attributes.items():
                arrays[f"{name}/{key}"] = LazyArray.of(value)
    return arrays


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


def _check_type(stored: h5py.h5t.TypeID) -> None:
    """Raises an error for a variable-length type of unknown kind, which would crash HDF5."""
    type_class, kind = (byte & 0xF for byte in stored.encode()[2:4])
    if type_class == _VARIABLE_LENGTH and kind > 1:
        raise OSError("it has a type of unknown kind")


def attribute(node: h5py.HLObject, key: str) -> np.ndarray:
    """Returns an attribute's values, or an empty array if it is missing."""
    if key not in node.attrs:
        return np.empty(0)
    _check_type(node.attrs.get_id(key).get_type())
    return np.asarray(node.attrs[key])


def attribute_text(node: h5py.HLObject, key: str) -> list[str]:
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
