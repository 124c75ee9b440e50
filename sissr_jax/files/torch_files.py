"""Reads the weights in PyTorch checkpoints of either format, without torch or running any code."""

import collections
import dataclasses
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.damage import reading

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_NESTING = ("state_dict", "model_state_dict", "model", "net", "params")
_BFLOAT16 = "u2"  # numpy lacks it. It is the upper half of a float32.
_STORAGES = {
    "DoubleStorage": "f8",
    "FloatStorage": "f4",
    "HalfStorage": "f2",
    "BFloat16Storage": _BFLOAT16,
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ShortStorage": "i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class _Storage(NamedTuple):
    """A block of values in the file. In the legacy format it may start at an offset."""

    key: str
    dtype: str
    start: int


@dataclasses.dataclass
class _Tensor:
    """The location of a tensor in its storage, in units of elements."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def __setstate__(self, state: tuple["_Tensor", ...]) -> None:
        """Copies the tensor into a Parameter, which torch 0.3 and earlier create empty."""
        vars(self).update(vars(state[0]))


class _Ignored:
    """A placeholder for plain data that cannot be a weight, such as a NumPy scalar."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


_REPLACEMENTS: dict[str, Callable[..., object]] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": lambda *factory: {},
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor": _Tensor,
    "torch._utils._rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *rest: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *rest: tensor,
    "torch.nn.parameter.Parameter": _Tensor,
    "torch.autograd.variable.Variable": _Tensor,
}
_PLAIN_DATA = {
    *("_codecs.encode", "collections.Counter", "torch.device", "numpy.dtype", "numpy.ndarray"),
    *(f"{module}.{name}" for module in ("builtins", "__builtin__") for name in ("dict", "set")),
    *(f"numpy.{core}.multiarray.scalar" for core in ("core", "_core")),
    *(f"numpy.{core}.multiarray._reconstruct" for core in ("core", "_core")),
}


class _Unpickler(pickle.Unpickler):
    """Resolves each name in a pickle to a harmless replacement, and imports nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")  # For the strings of Python 2.
        self.dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> object:
        if module in ("torch", "torch.cuda") and name in _STORAGES:
            return _STORAGES[name]
        if f"{module}.{name}" in _PLAIN_DATA:
            return _Ignored
        if f"{module}.{name}" not in _REPLACEMENTS:
            raise InputError(
                f"It contains more than weights and plain data ({f'{module}.{name}'!r}), which "
                "could run code. Save only its state dict."
            )
        return _REPLACEMENTS[f"{module}.{name}"]

    def persistent_load(self, identity: tuple) -> _Storage:
        _, dtype, key, _device, _size, *view = identity
        self.dtypes[key] = dtype
        return _Storage(key, dtype, start=view[0][1] if any(view) else 0)


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """Returns the weights in a checkpoint as float32. The state dict may be nested in a dict."""
    with reading(path), path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        file.seek(0)
        return _read_zip(file) if zipped else _read_legacy(file)


def _read_zip(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Reads the format of torch 1.6 and later: `data.pkl`, and `data/KEY` for each storage."""
    with zipfile.ZipFile(file) as archive:
        entries = {name.partition("/")[2]: name for name in archive.namelist()}
        if "data.pkl" not in entries:
            raise InputError("It is not a PyTorch checkpoint. Save one with torch.save.")
        big_endian = "byteorder" in entries and archive.read(entries["byteorder"]) == b"big"
        with archive.open(entries["data.pkl"]) as pickled:
            tensors = _state_dict(_Unpickler(pickled).load())
            pickled.read()  # The checksum is checked at the end.
        keys = {tensor.storage.key for tensor in tensors.values()}
        blocks = {key: archive.read(entries[f"data/{key}"]) for key in keys}
    return _arrays(tensors, blocks, ">" if big_endian else "<")


def _read_legacy(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Reads the legacy format: five pickles, then the length and the values of each storage."""
    if _Unpickler(file).load() != _LEGACY_MAGIC:
        raise InputError("It is not a PyTorch checkpoint. Save one with torch.save.")
    _version, _system = _Unpickler(file).load(), _Unpickler(file).load()
    content = _Unpickler(file)
    tensors, blocks = _state_dict(content.load()), {}
    for key in _Unpickler(file).load():
        size = int.from_bytes(file.read(8), "little") * np.dtype(content.dtypes[key]).itemsize
        blocks[key] = file.read(size)
        if len(blocks[key]) < size:
            raise EOFError("it ends inside a tensor")
    return _arrays(tensors, blocks, "<")


def _state_dict(content: object) -> dict[str, _Tensor]:
    if isinstance(content, dict):
        nested = next((key for key in _NESTING if isinstance(content.get(key), dict)), None)
        if nested:
            return _state_dict(content[nested])
        if content and all(isinstance(value, _Tensor) for value in content.values()):
            return {str(name): tensor for name, tensor in content.items()}
    raise InputError("It contains no state dict. Save one with torch.save(net.state_dict()).")


def _arrays(
    tensors: dict[str, _Tensor], blocks: dict[str, bytes], byte_order: str
) -> dict[str, np.ndarray]:
    arrays = {}
    for name, tensor in tensors.items():
        key, code, start = tensor.storage
        if code not in _STORAGES.values():  # An array of objects would treat bytes as pointers.
            raise pickle.UnpicklingError("a tensor has an unknown type")
        dtype = np.dtype(byte_order + code)
        offset = (start + tensor.offset) * dtype.itemsize
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        last = offset + sum((n - 1) * step for n, step in zip(tensor.shape, strides, strict=True))
        if min([offset, *strides]) < 0 or (all(tensor.shape) and last >= len(blocks[key])):
            raise pickle.UnpicklingError(f"{name!r} extends outside its storage")
        values: np.ndarray = np.ndarray(tensor.shape, dtype, blocks[key], offset, strides)
        if code == _BFLOAT16:
            values = (values.astype(np.uint32) << 16).view(np.float32)
        arrays[name] = np.array(values, np.float32)
    return arrays
