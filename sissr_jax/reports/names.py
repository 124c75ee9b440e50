"""The names by which a user selects a series, and those under which a paper shows it."""

import contextlib
import dataclasses
from collections.abc import Container, Mapping, Sequence

from sissr_jax.errors import InputError
from sissr_jax.reports.series import NO_NETWORK, PREDICTIONS, Series

Labels = Mapping[str, str] | Sequence[str] | str
"""The row of each label, or texts of the form `LABEL=ROW`."""


def matches(entry: Series, name: str) -> bool:
    """Returns whether a name selects a series. Several, separated by commas, must all do so."""
    known = list(map(_canonical, _names(entry)))
    return _canonical(name) in known or all([part] in known for part in _canonical(name))


def with_labels(series: Sequence[Series], labels: Labels) -> list[Series]:
    """Returns the series with the user's labels. Labelled ones come last, in the labels' order.

    A series that several labels select gets the one that selects the fewest.
    """
    if isinstance(labels, Mapping):
        pairs = list(labels.items())
    else:
        pairs = [_split(text, series) for text in ([labels] if isinstance(labels, str) else labels)]
    selected = [[entry for entry in series if matches(entry, row)] for _, row in pairs]
    for (label, row), entries in zip(pairs, selected, strict=True):
        if not (entries and label.strip() and label.isprintable()):
            rows = "; ".join(dict.fromkeys(",".join(_parts(entry)) for entry in series))
            raise InputError(
                f"--label takes LABEL=ROW, with a label of one line, and {row!r} selects "
                f"{len(entries)} rows. Use the names and settings of one of these: {rows}."
            )

    def label_number(entry: Series) -> int:
        numbers = [number for number, entries in enumerate(selected) if entry in entries]
        return min(numbers, key=lambda number: len(selected[number]), default=-1)

    return [
        dataclasses.replace(entry, title=pairs[number][0].strip()) if number >= 0 else entry
        for entry in sorted(series, key=label_number)
        for number in [label_number(entry)]
    ]


def short_names(series: Sequence[Series], shown: Container[str] = ()) -> dict[Series, str]:
    """Returns each series' label, or its backbone and method, with whatever tells it from others.

    `shown` has the backbones, methods, settings and scenarios that stand beside the name anyway.
    """
    bases = {entry: entry.title or _plain_name(entry) for entry in series}
    names = {}
    for entry, base in bases.items():
        namesakes = [_parts(other) for other in series if bases[other] == base]
        own = [x for x in _parts(entry) if x not in shown and not all(x in y for y in namesakes)]
        names[entry] = f"{base} ({', '.join(own)})" if own else base
    return names


def _plain_name(entry: Series) -> str:
    backbone, method = (without_file(name) for name in (entry.backbone, entry.method))
    return (
        method if entry.backbone in (NO_NETWORK, PREDICTIONS, "none") else f"{backbone}, {method}"
    )


def without_file(name: str) -> str:
    """Returns `Net` for `my_file.py:Net`."""
    return name.rpartition(".py:")[2]


def _parts(entry: Series) -> list[str]:
    return [entry.backbone, entry.method, *entry.differences, entry.scenario]


def _split(text: str, series: Sequence[Series]) -> tuple[str, str]:
    """Splits at the first = that is followed by a row, since both parts may contain more."""
    pairs = [(text[:i], text[i + 1 :]) for i, letter in enumerate(text) if letter == "="]
    found = [pair for pair in pairs if any(matches(entry, pair[1]) for entry in series)]
    return [*found, *pairs, ("", text)][0]


def _names(entry: Series) -> set[str]:
    """Returns every name of a series. A run's folder names only the method it was trained as."""
    labels = entry.method, without_file(entry.method), entry.legend, entry.label
    backbones = entry.backbone, without_file(entry.backbone)
    names = {*backbones, *labels, entry.variant, entry.scenario, *entry.differences, *entry.recipe}
    names |= {f"{backbone}/{label}" for backbone in backbones for label in labels}
    for result in () if entry.is_stored else entry.results:
        config, folder = result.run.config, result.run.folder
        names |= {config.backbone, result.method}
        if result.method == config.method:
            names |= {str(folder), folder.resolve().name}
    return names - {""}


def _canonical(name: str) -> list[str]:
    """Spells settings alike, so that `train.learning_rate=1e-4` is `learning_rate=0.0001`."""
    settings = []
    for setting in name.split(","):
        key, equals, value = setting.strip().partition("=")
        with contextlib.suppress(ValueError):
            value = str(float(value))
        if value.lower() in ("true", "false"):
            value = value.lower()
        if key in ("backbone", "method", "scenario") and equals:
            key, equals, value = value, "", ""
        settings.append(key.removeprefix("train.").removeprefix("options.") + equals + value)
    return settings
