"""Chooses the figures of a report, with their file names, titles and captions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from sissr_jax.reports import figures, spectral_figures, tables
from sissr_jax.reports.names import short_names
from sissr_jax.reports.series import Series, distinct
from sissr_jax.studies.closeups import Closeup

OPTIONAL = ["exposure", "threshold", "seeds", "scene"]
"""The figures that only some reports have."""

BY_SCENARIO = ["bands", "patch", "wavelength", "wavelength_scene", "maps", "spectra"]
"""The figures whose name is followed by a scenario, and a number if that has several groups."""


class Picture(NamedTuple):
    """A figure, with the stem of its files."""

    name: str
    title: str
    caption: str
    figure: Figure


def pictures(
    series: Sequence[Series], split: str, closeups: Mapping[Series, Closeup], scene: str
) -> Iterator[Picture]:
    """Yields all figures. `scene` is not empty if the user has chosen one."""
    for scenario in distinct(series, "scenario"):
        groups: dict[object, list[Series]] = {}
        for entry in series:
            if entry.scenario == scenario and entry.has_images:
                groups.setdefault(entry.comparison_key, []).append(entry)
        for number, group in enumerate(groups.values(), start=1):
            suffix = f"{scenario}_{number}" if number > 1 else scenario
            yield from _spectral(group, suffix, split, closeups, bool(scene))
    yield from _of_the_paper(series, split)


def _spectral(
    series: Sequence[Series],
    suffix: str,
    split: str,
    closeups: Mapping[Series, Closeup],
    has_chosen_scene: bool,
) -> Iterator[Picture]:
    """Yields the usual three figures of series that were scored on the same scenes."""
    names, scenario = short_names(series), series[0].scenario

    def absent(present: Sequence[Series]) -> str:
        missing = "; ".join(names[entry] for entry in series if entry not in present)
        return missing and f" Not shown: {missing}."

    scene = ""
    if shown := {entry: closeups[entry] for entry in series if entry in closeups}:
        first = next(iter(shown.values()))
        scene, (left, top, side) = str(first.scene), first.patch
        yield Picture(
            f"bands_{suffix}",
            f"Error maps by band, {scenario}",
            f"The scene {scene}, for the first seed. All errors share one colour scale. Blue "
            f"pixels have no true value.{absent(list(shown))}",
            spectral_figures.band_maps(shown, names),
        )
        yield Picture(
            f"patch_{suffix}",
            f"The spectrum of a patch, {scenario}",
            f"The mean over the marked patch of {scene}, {left + side // 2},{top + side // 2},"
            f"{side} as X,Y,SIZE, for the first seed.{absent(list(shown))}",
            spectral_figures.patch_spectra(shown, names),
        )
    if by_band := [entry for entry in series if entry.over_wavelength is not None]:
        parts = {"wavelength": ("", f"The mean over all {split} scenes")}
        if has_chosen_scene and scene:
            parts["wavelength_scene"] = scene, f"The scene {scene}"
        for kind, (only, caption) in parts.items():
            yield Picture(
                f"{kind}_{suffix}",
                f"Error over wavelength{only and ' in one scene'}, {scenario}",
                f"{caption}. The shaded band shows the range over seeds.{absent(by_band)}",
                spectral_figures.over_wavelength(by_band, names, only),
            )


def _of_the_paper(series: Sequence[Series], split: str) -> Iterator[Picture]:
    yield Picture(
        "gain",
        "Error over gain (Figure 7)",
        f"{tables.SCALING['gain']} An invariant method gives a flat line. The shaded band shows "
        "the range over seeds.",
        figures.over_brightness(series, "gain"),
    )
    if simulated := [entry for entry in series if entry.has_sensor]:
        figure = figures.over_brightness(simulated, "exposure")
        yield Picture("exposure", "Error over exposure", tables.SCALING["exposure"], figure)
    if on_images := [entry for entry in series if entry.has_images]:
        yield Picture(
            "threshold",
            "Error over signal threshold and SNR (Figure 6)",
            "Only pixels whose RGB norm exceeds the threshold are scored. The upper axis gives the "
            "signal-to-noise ratio (SNR) of 8-bit quantisation at that threshold.",
            figures.over_threshold(on_images),
        )
    if any(len(entry.results) > 1 for entry in series):
        caption = "Each dot is one seed, at gain 1."
        yield Picture("seeds", "Spread over seeds", caption, figures.over_seeds(series))
    if on_images:
        yield Picture(
            "scene",
            f"The first {split} scene and its brightness (Figure 2)",
            "The scene is rendered under daylight (D65). The circled pixels are plotted below.",
            figures.scene(on_images[0].example),
        )
    for scenario in distinct(series, "scenario"):
        part = [entry for entry in series if entry.scenario == scenario]
        if mapped := [entry for entry in part if entry.has_images]:
            yield Picture(
                f"maps_{scenario}",
                f"Error maps, {scenario} (Figure 5)",
                "The same scene, for the first seed. Grey pixels have no valid reference value.",
                figures.error_maps(mapped),
            )
        yield Picture(
            f"spectra_{scenario}",
            f"Spectra at several gains, {scenario} (Figure 8)",
            "The true and the estimated spectra of the three circled pixels, or of three rows of a "
            "table. Each estimate is divided by its gain, so the curves of an invariant method "
            "coincide.",
            figures.spectra(part),
        )
