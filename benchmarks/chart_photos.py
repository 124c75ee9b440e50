"""Scores the pretrained model on real photos of a ColorChecker, with and without calibration.

    python benchmarks/chart_photos.py FOLDER

For each photo, the folder's corners.json gives the chart's `corners`, `half` the side of a square
that fits in a patch, and the shaded patches to `skip`. Those are fitted but not scored.

The uncalibrated error uses the gain that best fits the true spectra, which no user knows.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from sissr_jax import InputError, Model, load_model
from sissr_jax.colour_tables import colour_checker
from sissr_jax.photos.chart import (
    CELLS,
    CORNERS,
    in_perspective,
    patch_errors,
    read_chart,
    score_chart,
)
from sissr_jax.photos.chart_search import find_chart
from sissr_jax.photos.inputs import Shot, read_shot
from sissr_jax.photos.white import White, white_gains

GREY = 20  # Neutral 6.5, which is neither dark nor near clipping.


def scores(
    model: Model, shot: Shot, corners: np.ndarray, half: int, skip: list[int]
) -> list[float]:
    """Returns the MRAE with --chart (leave-one-out), with --white, and at the best gain."""
    rgb, camera = shot.photo.rgb, model.camera
    chart = read_chart(rgb, shot.clipped, corners, camera)
    scored = chart.used & ~np.isin(np.arange(len(CELLS)), skip)
    spectra = colour_checker(camera.wavelengths)[1]

    def error(gains: float | np.ndarray, patches: np.ndarray) -> float:
        pixels = chart.pixels[patches] * gains
        return float(patch_errors(pixels, spectra[patches], model, camera).mean())

    level = spectra[GREY].mean() / chart.pixels[GREY].mean()
    as_is = min(error(gain, scored) for gain in level * np.geomspace(1 / 3, 3, 45))
    x, y = in_perspective(CELLS[GREY], CELLS[CORNERS], corners)
    gains = white_gains(rgb, shot.clipped, White(x, y, 2 * half, spectra[GREY].mean()), camera)
    by_grey = error(gains, scored & (np.arange(len(CELLS)) != GREY))
    left_out = np.array(list(score_chart(chart, model, camera).errors.values()))
    return [left_out[scored[chart.used]].mean(), by_grey, as_is]


def is_found(model: Model, shot: Shot, corners: np.ndarray, half: int) -> bool:
    try:
        found = find_chart(shot.photo.rgb, shot.clipped, model.camera)
    except InputError as error:
        if "No ColorChecker" not in str(error):
            raise
        return False
    return bool(np.abs(found.corners - corners).max() <= half)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds corners.json")
    parser.add_argument("--model", help="the model to score (default: the pretrained one)")
    args = parser.parse_args()
    model, rows, found = load_model(args.model), [], []

    print("| MRAE (%) | `--chart` | `--white` | Uncalibrated, best gain | Found by `auto` |")
    print("|---|--:|--:|--:|---|")
    for name, facts in json.loads((args.folder / "corners.json").read_text("utf-8")).items():
        shot = read_shot(model, args.folder / name, calibration="chart")
        corners = np.array(facts["corners"], float)
        rows.append(scores(model, shot, corners, facts["half"], facts["skip"]))
        found.append(is_found(model, shot, corners, facts["half"]))
        show(Path(name).name, np.array(rows[-1]), "yes" if found[-1] else "no")
    show("Mean", np.mean(rows, axis=0), f"{sum(found)} of {len(found)}")


def show(name: str, errors: np.ndarray, found: str) -> None:
    cells = [name, *(f"{100 * error:.1f}" for error in errors), found]
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
