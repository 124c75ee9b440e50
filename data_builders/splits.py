"""Assigns each scene of a folder to a split."""

import hashlib
import re
from collections.abc import Mapping

from sissr_jax.data.dataset import SPLITS
from sissr_jax.errors import InputError

_EXACT_NAMES = {split: split for split in SPLITS} | {"val": "validation", "valid": "validation"}
_WORDS = {
    "train": r"train(ing)?",
    "validation": r"val(id(ation|ate|ating)?)?|dev",
    "test": r"test(s|ing)?|eval(uation)?|holdout",
}


def split_scenes(
    names: list[str], earlier: Mapping[str, str] | None = None, *, exact_names: bool = False
) -> dict[str, str]:
    """Returns each scene's split.

    Folders with names like train, Validation or test_set decide, if there are any. Otherwise a hash
    of the name gives a tenth each to validation and test. An empty split borrows one scene. A scene
    that had a split `earlier` keeps it, unless a validation or test folder holds it.
    """
    hashes = {name: int(hashlib.sha256(name.encode()).hexdigest(), 16) for name in names}
    if splits := _by_folder(names, exact_names):
        lenders = ["train"]
    else:
        splits = {
            name: {0: "test", 1: "validation"}.get(hashes[name] % 10, "train") for name in names
        }
        lenders = list(SPLITS)
    splits |= {
        name: split for name, split in (earlier or {}).items() if splits.get(name) in lenders
    }
    for empty in [split for split in SPLITS if split not in splits.values()]:
        spare = max(([n for n in names if splits[n] == lender] for lender in lenders), key=len)
        if len(spare) > 1:
            splits[min(spare, key=hashes.__getitem__)] = empty
    return splits


def _by_folder(names: list[str], exact_names: bool) -> dict[str, str]:
    """Returns the splits that the folders name, or nothing. A lone `test_tubes` names none."""
    found = {name: _named_split(name, whole=True, exact=exact_names) for name in names}
    if not exact_names:
        loose = {
            name: found[name] or _named_split(name, whole=False, exact=False) for name in names
        }
        if any(found.values()) or len(set(loose.values()) - {""}) > 1:
            found = loose
    if not any(found.values()):
        return {}
    if stray := [name for name in names if not found[name]]:
        raise InputError(f"{stray[0]} is outside train, validation and test. Move it into one.")
    return found


def _named_split(name: str, *, whole: bool, exact: bool) -> str:
    for folder in name.split("/")[:-1]:
        if exact:
            splits = {_EXACT_NAMES.get(folder.lower(), "")}
        else:
            words = [folder] if whole else re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)
            splits = {_split_of(word) for word in words}
        if len(splits := splits - {""}) == 1:
            return splits.pop()
    return ""


def _split_of(word: str) -> str:
    endings = r"([-_ ]?(set|data|split))?"
    matches = (s for s, stem in _WORDS.items() if re.fullmatch(f"({stem}){endings}", word.lower()))
    return next(matches, "")
