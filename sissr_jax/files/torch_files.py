"""Reads PyTorch checkpoints. This is the only use of the optional torch."""

from pathlib import Path

import numpy as np

from sissr_jax.errors import InputError


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """Returns the weights in a checkpoint, bare or nested as the authors save them.

    Only tensors and plain data are loaded, so the file cannot run code.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        import torch
    except ImportError:
        raise InputError('Reading a checkpoint needs torch: pip install ".[torch]".') from None
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # The unpickler's failures have no common type.
        raise InputError(
            f"{path} is damaged, or holds more than weights and plain data. Download it again, "
            "or save its state dict alone."
        ) from error
    if isinstance(content, dict):
        content = content.get("state_dict", content.get("model_state_dict", content))
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        raise InputError(f"{path} holds no state dict. Save one with torch.save(net.state_dict()).")
    return {key: tensor.detach().float().numpy() for key, tensor in content.items()}
