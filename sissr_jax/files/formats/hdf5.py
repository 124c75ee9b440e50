"""HDF5, which NetCDF-4, HDF-EOS5 and MATLAB's v7.3 also are."""

import functools
import re
from pathlib import Path

import h5py
import numpy as np

from sissr_jax.files.cube import Cube
from sissr_jax.files.formats.arrays import find_cube
from sissr_jax.files.formats.facts import facts
from sissr_jax.files.formats.hdf5_guards import (
    attribute,
    attribute_text,
    check_type,
    checked_file,
    new_file,
)
from sissr_jax.files.formats.raw import planes
from sissr_jax.files.formats.stored import Axis, Hints, LazyArray

_EOS_LAYOUT = "HDFEOS INFORMATION/StructMetadata.0"
_BARE_DIMENSION = "This is a netCDF dimension but not"


def read(path: Path, hints: Hints) -> Cube:
    return find_cube(path, hdf5_arrays(path), hints)


def hdf5_arrays(path: Path) -> dict[str, LazyArray]:
    """Returns the data sets and attributes of a file, each read when it is asked for."""
    arrays: dict[str, LazyArray] = {}

    def values(name: str, index: tuple[slice, ...]) -> np.ndarray:
        # Numbers are read by path, since a data set may keep them in other files.
        with checked_file(path) if arrays[name].dtype.hasobject else h5py.File(path) as file:
            check_type(file[name].id.get_type())
            return np.asarray(file[name][index])

    def attribute_of(name: str, key: str) -> np.ndarray:
        with checked_file(path) as file:
            return attribute(file[name or "/"], key)

    def visit(name: str, node: h5py.HLObject) -> None:
        for key in node.attrs:
            about = node.attrs.get_id(key)
            if about.shape is not None:
                load = functools.partial(attribute_of, name, key)
                arrays[f"{name}/{key}".lstrip("/")] = LazyArray.whole(
                    about.shape, about.dtype, load
                )
        if isinstance(node, h5py.Dataset) and node.shape is not None and not _is_bare(node):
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
        for name, fact in facts(cube).items():
            if isinstance(fact, np.ndarray):
                file[name] = fact
            elif isinstance(fact, str) and len(fact) > 2**15:  # Too long for an attribute.
                file[name] = np.bytes_(fact)
            else:
                data.attrs[name] = np.bytes_(fact) if isinstance(fact, str) else fact
        if cube.wavelengths is not None:
            file["wavelengths"].attrs["units"] = np.bytes_("nm")
        for start, block in cube.blocks():
            data[:, start : start + len(block)] = planes(block, block.dtype)
            disk.check()


def _is_bare(node: h5py.Dataset) -> bool:
    """Tells the stand-in that NetCDF stores for a dimension without coordinates."""
    return any(name.startswith(_BARE_DIMENSION) for name in attribute_text(node, "NAME"))


def _axes(node: h5py.Dataset) -> tuple[Axis, ...]:
    # The attributes are read directly, since the library's own calls crash on damaged ones.
    labels = attribute_text(node, "DIMENSION_LABELS")
    if len(labels) != node.ndim:
        labels = _eos_labels(node)
    scales = [""] * node.ndim
    for axis, references in enumerate(attribute(node, "DIMENSION_LIST")):
        if len(references):
            scales[axis] = (node.file[references[0]].name or "").lstrip("/")
    return tuple(
        Axis(label or scale.rpartition("/")[2], scale)
        for label, scale in zip(labels, scales, strict=True)
    )


def _eos_labels(node: h5py.Dataset) -> list[str]:
    layout = node.file[_EOS_LAYOUT].asstr(errors="replace")[()] if _EOS_LAYOUT in node.file else ""
    field = re.escape(node.name.rpartition("/")[2])
    listed = re.search(rf'FieldName="{field}".*?\bDimList=\((.*?)\)', layout, re.DOTALL)
    labels = re.findall(r'"(.*?)"', listed[1]) if listed else []
    return labels if len(labels) == node.ndim else [""] * node.ndim
