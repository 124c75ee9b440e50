"""Run with Python 2.7: writes python2.pth in the layout of torch 0.3, without that library."""

import array
import collections
import struct
import sys
import types

import cPickle


def declare(module, thing):
    """Makes a class or function importable under torch's name for it."""
    thing.__module__ = module
    setattr(sys.modules.setdefault(module, types.ModuleType(module)), thing.__name__, thing)


def _rebuild_tensor(storage, offset, shape, strides):
    """Only its name is stored."""


FloatStorage = type("FloatStorage", (), {})
Tensor = type("Tensor", (), {"__reduce__": lambda self: (_rebuild_tensor, self.parts)})
Parameter = type("Parameter", (), {"__getstate__": lambda self: self.state})
sys.modules.update((name, types.ModuleType(name)) for name in ("torch", "torch.nn"))
declare("torch.cuda", FloatStorage)
declare("torch._utils", _rebuild_tensor)
declare("torch.nn.parameter", Parameter)


def tensor(offset, shape, strides, view=None):
    storage, made = FloatStorage(), Tensor()
    storage.view, made.parts = view, (storage, offset, shape, strides)
    return made


def persistent_id(thing):
    if isinstance(thing, FloatStorage):
        return "storage", FloatStorage, "94001", "cuda:0", 12, thing.view


bias = Parameter()
bias.state = tensor(1, (2,), (1,), view=("94002", 8, 4)), None, None, True, False
weights = collections.OrderedDict([("conv.weight", tensor(2, (2, 3), (1, 2))), ("conv.bias", bias)])
optimizer = {"state": {140234871209344: {"step": 9, "exp_avg": tensor(0, (12,), (1,))}}}

with open("python2.pth", "wb") as file:  # noqa: PTH123
    for head in (0x1950A86A20F9469CFC6C, 1001, {"protocol_version": 1001, "little_endian": True}):
        cPickle.dump(head, file, 2)
    pickler = cPickle.Pickler(file, 2)
    pickler.persistent_id = persistent_id
    pickler.dump({"epoch": 3, "note": "caf\xe9", "state_dict": weights, "optimizer": optimizer})
    cPickle.dump(["94001"], file, 2)
    file.write(struct.pack("<q", 12) + array.array("f", range(12)).tostring())
