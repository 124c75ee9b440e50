"""Prints the tables of docs/model.md: the errors of the pretrained model and of three baselines.

    python benchmarks/photo_accuracy.py LIBRARY --munsell munsell_1269.csv --cave CAVE

In addition to its training data, the library must hold `reflectances/test`,
`sensitivities/test.csv` and `lights/test.csv`. All colours are simulated without noise.
"""

import argparse
import warnings
from pathlib import Path

import colour
import jax
import numpy as np
from numpy.typing import ArrayLike

import sissr_jax as sj
from sissr_jax.config_files import parse_config
from sissr_jax.data.loading import open_dataset
from sissr_jax.data.surfaces import REFLECTANCE_FLOOR, split_of
from sissr_jax.evaluation.scores import interval_scores
from sissr_jax.files.tables.spectra import read_spectra
from sissr_jax.files.tables.spectra_sets import Sets, read_sets
from sissr_jax.physics.bands import VISIBLE, resample
from sissr_jax.physics.colour import XYZ_TO_SRGB

SRGB = np.asarray(sj.load_camera("srgb").response)
SAMPLED = 200
"""How many random pixels of a scene Otsu and Smits are scored on, since they are not vectorised."""

LABELS = {"mrae": "This model", "cover": "Coverage", "width": "Width"}

Row = dict[str, float]


def otsu(rgb: np.ndarray) -> np.ndarray:
    """Runs Otsu (2018) with its published clusters on our bands, so that it matches the RGB."""
    clusters = colour.recovery.otsu2018.DATASET_REFERENCE_OTSU2018
    basis, centre = clusters.cluster(colour.XYZ_to_xy(rgb @ np.linalg.inv(XYZ_TO_SRGB)))
    ours = np.isin(colour.recovery.SPECTRAL_SHAPE_OTSU2018.wavelengths, VISIBLE)
    basis, centre = basis[:, ours], centre[ours]
    return np.clip(centre + np.linalg.solve((basis @ SRGB).T, rgb - centre @ SRGB) @ basis, 0, 1)


def smits(rgb: np.ndarray) -> np.ndarray:
    """Runs Smits (1999) with each bin at its centre, which beats colour-science's placement."""
    values = colour.recovery.RGB_to_sd_Smits1999(rgb).values
    return np.interp(VISIBLE, np.linspace(397, 703, 10), values)


def one_by_one(truth: np.ndarray, rgb: np.ndarray) -> Row:
    with warnings.catch_warnings(action="ignore"):
        ways = {"Otsu": otsu, "Smits": smits}
        return {name: mrae(truth, [*map(way, rgb.astype(float))]) for name, way in ways.items()}


def mrae(truth: np.ndarray, spectra: ArrayLike) -> float:
    """Returns a baseline's MRAE with its negative values set to zero, which favours it."""
    conditions = sj.measures.Conditions(floor=REFLECTANCE_FLOOR)
    return float(jax.jit(sj.measures.mrae)(truth, np.maximum(spectra, 0), conditions))


def scores(truth: np.ndarray, prediction: sj.Prediction) -> Row:
    intervals = interval_scores(jax.device_put(truth), prediction, REFLECTANCE_FLOOR)
    return {"mrae": mrae(truth, prediction.spectra)} | {k: float(v) for k, v in intervals.items()}


class Contest:
    """Scores the model and the baselines. The Wiener prior is averaged over the training sets."""

    def __init__(self, library: str, model: str | None) -> None:
        self.model = sj.load_model(model)
        train = read_sets(split_of(library, "train")).values()
        self.prior = np.mean([x.T.astype(float) @ x / len(x) for x in train], axis=0)

    def wiener(self, response: np.ndarray) -> np.ndarray:
        return np.linalg.solve(response.T @ self.prior @ response, response.T @ self.prior)

    def on_sets(self, sets: Sets, response: np.ndarray) -> dict[str, Row]:
        camera, wiener = sj.Camera(VISIBLE, response), self.wiener(response)
        return {
            name: scores(truth, self.model.predict(truth @ response, camera))
            | {"Wiener": mrae(truth, truth @ response @ wiener)}
            for name, truth in sets.items()
        }

    def in_srgb(self, sets: Sets) -> dict[str, Row]:
        rows = self.on_sets(sets, SRGB)
        return {name: rows[name] | one_by_one(x, x @ SRGB) for name, x in sets.items()}

    def on_scene(self, cube: np.ndarray) -> Row:
        truth = cube.reshape(-1, cube.shape[-1])
        rgb = truth @ SRGB
        row = scores(truth, self.model.predict(rgb))
        row["Wiener"] = mrae(truth, rgb @ self.wiener(SRGB))
        some = np.random.default_rng(0).choice(len(truth), SAMPLED, replace=False)
        return row | one_by_one(truth[some], rgb[some])


def unseen_responses(library: str) -> list[np.ndarray]:
    """Pairs each test camera with a test illuminant, taken at even steps through their table."""
    (curves,) = read_sets(Path(library, "sensitivities/test.csv")).values()
    _, known, powers = read_spectra(Path(library, "lights/test.csv"))
    lights = np.maximum(resample(powers, known, VISIBLE), 0)
    cameras = curves.reshape(-1, 3, len(VISIBLE))
    lit = [(own * lights[i * len(lights) // len(cameras)]).T for i, own in enumerate(cameras)]
    return [response / response.sum(axis=0) for response in lit]


def mean(rows: list[Row]) -> Row:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def show(title: str, rows: dict[str, Row]) -> None:
    header = [LABELS.get(name, name) for name in next(iter(rows.values()))]
    print(f"\n| {title} | {' | '.join(header)} |\n|---|{'--:|' * len(header)}")
    for name, row in rows.items():
        cells = (f"{value:.3f}" for value in row.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--munsell", help="a table of the Munsell chips")
    parser.add_argument("--cave", help="the CAVE data set, as a folder or a zip file")
    parser.add_argument("--model", help="the model to score (default: the pretrained one)")
    args = parser.parse_args()
    contest, sets = Contest(args.library, args.model), read_sets(split_of(args.library, "test"))

    rows = contest.in_srgb(sets)
    rows["mean"] = mean([*rows.values()])
    show("From sRGB", rows | (contest.in_srgb(read_sets(args.munsell)) if args.munsell else {}))

    each = [contest.on_sets(sets, response) for response in unseen_responses(args.library)]
    rows = {name: mean([own[name] for own in each]) for name in sets}
    show(f"From {len(each)} unseen cameras", rows | {"mean": mean([*rows.values()])})

    if args.cave:
        config = sj.load_config("cave", {"camera.name": "srgb", "data.source": args.cave})
        scenes = [cube for cube, _ in open_dataset(parse_config(config)).split("test")]
        show("From sRGB", {"CAVE's test scenes": mean([*map(contest.on_scene, scenes)])})


if __name__ == "__main__":
    main()
