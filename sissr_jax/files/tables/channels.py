"""Chooses a camera's channels among the curves of its table."""

import itertools
import logging
import re
from collections.abc import Sequence

import numpy as np

from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra import SPREAD_WORDS, SpectraTable

logger = logging.getLogger(__name__)

_SAME_SHAPE = 0.1  # The largest difference between two curves, as a fraction of their peaks.
_MOST_PASSBANDS = 16  # More curves than this are a camera only if their labels say so.
_RED = {"r", "red"}
_CHANNELS = ((_RED, {"g", "green", "gr"}, {"b", "blue"}), ({"x"}, {"y"}, {"z"}))
_RGB = ("r", "g", "b")
_INITIALS = {"red": "r", "green": "g", "blue": "b"}
_CHANNEL_LABEL = re.compile(
    r"(b|band|c|ch|channel|filter)[\W_]*\d.*|\d+ ?nm|[lmpwy]"
    r"|.*\b(mono\w*|pan\w*|gr[ae]y|lum\w*|clear|n?ir|qe|quantum|sensitivity|respons\w+)\b.*",
    re.IGNORECASE,
)
_SETTING = "camera.channels or --channels"


def default_names(count: int) -> list[str]:
    """Returns labels for channels that have none, under which they are all read by default."""
    return list("RGB") if count == 3 else [f"channel {i + 1}" for i in range(count)]


def select_channels(source: str, curves: SpectraTable, channels: str) -> SpectraTable:
    """Returns the curves that `channels` asks for, each under a different name."""
    if not np.isfinite(curves.values).all():
        raise InputError(f"{source} has NaN or infinite values. Replace them.")
    names = channel_names(curves)
    if not channels.strip():
        order = _default_order(source, curves)
    elif channels.strip().lower() == "all":
        order = _measured(curves.names)
    else:
        order = [_find(source, curves, name.strip()) for name in channels.split(",")]
    chosen = [names[i] for i in order]
    for i, name in enumerate(chosen):
        if order[i] in order[:i]:
            raise InputError(f"{channels!r} names the channel {name} twice. Name each one once.")
        if name.lower() in map(str.lower, chosen[:i]):
            raise _labelled_twice(source, name)
    return SpectraTable(chosen, curves.wavelengths, curves.values[order])


def channel_names(curves: SpectraTable) -> list[str]:
    """Returns R, G and B however those are spelt, and its number for a curve without a label."""
    names = [name or str(number) for number, name in enumerate(curves.names, 1)]
    words = [_words(name) for name in curves.names]
    for place, initial in zip(_rgb_places(curves) or [], "RGB", strict=False):
        if words.count(words[place]) == 1 or not words[place]:  # G1 and G2 keep their names.
            names[place] = initial
    return names


def may_be_rgb(curves: SpectraTable) -> bool:
    """Returns whether there are three curves, or curves labelled R, G and B."""
    return len(curves.names) == 3 or rgb_order(curves.names) is not None


def looks_like_camera(curves: SpectraTable) -> bool:
    """Returns whether curves are labelled as channels, or are a few passbands."""
    measured = _measured(curves.names)
    if may_be_rgb(curves) or all(_CHANNEL_LABEL.fullmatch(curves.names[i]) for i in measured):
        return True
    values = curves.values[measured]
    has_stopband = values.min(axis=1) < 0.05 * values.max(axis=1)
    return 1 < len(measured) <= _MOST_PASSBANDS and bool(has_stopband.mean() >= 0.75)


def rgb_order(names: Sequence[str]) -> list[int] | None:
    """Finds the first name of each channel, in names like `R`, `G1`, `RGB_B` or `blue (rel.)`.

    Three names that are otherwise alike are preferred, as `B mean` is to `B max`.
    """
    words = [set() if each & SPREAD_WORDS else each for each in map(_words, names)]
    for i in range(2, len(words)):
        if "l" in words[i - 2] and "a" in words[i - 1]:  # CIELAB's b is no blue.
            words[i] = set()
    for channels in _CHANNELS:
        places = [[i for i, each in enumerate(words) if each & channel] for channel in channels]
        rest = [each.difference(*channels) for each in words]
        alike = ([[i for i in ids if rest[i] == rest[red]] for ids in places] for red in places[0])
        for found in itertools.chain(alike, [places]):
            order = [ids[0] for ids in found if ids]
            if len(set(order)) == 3:
                return order
    return None


def _rgb_places(curves: SpectraTable) -> list[int] | None:
    """Finds R, G and B by their labels, or as three curves that peak in that order."""
    if order := rgb_order(curves.names):
        return order
    return [0, 1, 2] if not any(curves.names) and _peak_like_rgb(curves) else None


def _peak_like_rgb(curves: SpectraTable) -> bool:
    peaks = curves.wavelengths[curves.values.argmax(axis=1)]
    return len(peaks) == 3 and peaks[0] >= peaks[1] >= peaks[2]


def _has_colour(names: Sequence[str]) -> bool:
    return any(_plain(name) in _RGB for name in names)


def _default_order(source: str, curves: SpectraTable) -> list[int]:
    """Returns R, G and B, or all the channels of a camera that has none of those."""
    names = curves.names
    reds = [words for words in map(_words, names) if words & _RED and not words & SPREAD_WORDS]
    if len(reds) > 1 and len(names) >= 6 and sum(words <= _RED for words in reds) != 1:
        raise InputError(
            f"{source} has {len(reds)} red sensitivities, so it may list several cameras. Give "
            f"each camera a name of its own, or set {_SETTING} to 'all' if they are one camera."
        )
    if order := rgb_order(names):
        _check_unused(source, curves, order)
        return order
    order = _measured(names)
    if len(order) == 3:
        red, green, blue = curves.wavelengths[curves.values[order].argmax(axis=1)]
        if not red >= green >= blue:
            raise InputError(
                f"The sensitivities in {source} peak at {red:g}, {green:g} and {blue:g} nm, so "
                "they are not in the order R, G, B. Label each R, G or B directly above its "
                f"values, or set {_SETTING} to 'all' to keep this order."
            )
    elif doubt := _doubt(curves):
        raise InputError(
            f"{source} has {len(order)} curve{'s' * (len(order) > 1)}, {doubt}. Keep three, "
            f"labelled R, G and B, or set {_SETTING} to 'all' to use them all."
        )
    return order


def _doubt(curves: SpectraTable) -> str:
    """Returns the reason, if there is one, not to assume that these curves are a whole camera."""
    names = [curves.names[i] for i in _measured(curves.names)]
    if names == ["", ""] or _has_colour(names):
        return "so one of R, G and B may be missing"
    if any(re.search("reflect|radian|power|illumin", name, re.IGNORECASE) for name in names):
        return "labelled as another quantity than sensitivity"
    if names != [""] and not looks_like_camera(curves):
        return "with neither the labels nor the shapes of a camera's channels"
    return ""


def _check_unused(source: str, curves: SpectraTable, order: list[int]) -> None:
    """Raises an error for a fourth channel. Uncertainties and a second green are ignored."""
    shapes = curves.values / np.abs(curves.values).max(axis=1, keepdims=True).clip(1e-300)
    for i, name in enumerate(curves.names):
        if i in order or _words(name) & SPREAD_WORDS:
            continue
        label = repr(name) if name else f"number {i + 1}"
        if np.abs(shapes[order] - shapes[i]).max(axis=1).min() > _SAME_SHAPE:
            raise InputError(
                f"{source} has the curve {label} besides R, G and B. Set {_SETTING} to 'all' to "
                "use every curve, or to 'R,G,B' to use those three."
            )
        logger.warning("Ignoring the curve %s of %s, which resembles R, G or B.", label, source)


def _find(source: str, curves: SpectraTable, wanted: str) -> int:
    """Returns the place of the curve with this label, which may lack the label's unit."""
    names = channel_names(curves)
    for labels, spelling in itertools.product((curves.names, names), (str.lower, _plain)):
        found = [
            i for i, label in enumerate(labels) if label and spelling(label) == spelling(wanted)
        ]
        if len(found) > 1:
            raise _labelled_twice(source, wanted)
        if found:
            return found[0]
    order = rgb_order(curves.names)
    if order is None and not _has_colour(names) and _peak_like_rgb(curves):
        order = [0, 1, 2]  # The labels may be in another language.
    if order and _plain(wanted) in _RGB:
        return order[_RGB.index(_plain(wanted))]
    listed = ", ".join(names[i] for i in _measured(curves.names))
    raise InputError(f"{source} has no channel {wanted!r}. Set {_SETTING} to some of: {listed}.")


def _labelled_twice(source: str, name: str) -> InputError:
    return InputError(f"{source} has two channels named {name!r}. Rename or remove one.")


def _measured(names: Sequence[str]) -> list[int]:
    """Returns the places of the curves that are not uncertainties."""
    places = [i for i, name in enumerate(names) if not _words(name) & SPREAD_WORDS]
    return places or list(range(len(names)))  # The word is part of a name, as in "Sigma SD1".


def _plain(name: str) -> str:
    """Returns a label without case, spaces or a unit, and with R, G or B for a colour's name."""
    text = re.sub(r"(?<=.)[(\[].*[)\]]|(?<=\d) ?nm$|[\s_]", "", name.lower())
    return _INITIALS.get(text, text)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+\*?", name.lower()))
