"""Prints the tables of docs/model.md: the shipped model beside four other ways to a reflectance.

    python benchmarks/photo_accuracy.py LIBRARY --munsell munsell_1269.csv --cave CAVE

Beside its training data, the library holds `reflectances/test`, `sensitivities/test.csv` and
`lights/test.csv`. All colours are simulated, and free of noise.
"""

import argparse
import warnings
from pathlib import Path

import colour
import jax
import numpy as np
from numpy.typing import ArrayLike
from sissr_jax.evaluation.surfaces import predict_sets, set_scores

import sissr_jax as sj
from sissr_jax.config_files import parse_config
from sissr_jax.data.cubes import CubeDataset
from sissr_jax.data.surfaces import split_of
from sissr_jax.files.tables.spectra import read_spectra
from sissr_jax.files.tables.spectra_sets import Sets, read_sets
from sissr_jax.physics.bands import VISIBLE, resample
from sissr_jax.physics.colour import XYZ_TO_SRGB

OLD_MODEL = Path(__file__).parents[1] / "tests/stored/0.2.0/photo.npz"
SRGB = np.asarray(sj.load_camera("srgb").response)
SAMPLED = 200
"""Otsu and Smits go colour by colour, so they get this many random pixels of a scene."""

Row = dict[str, float]


def otsu(rgb: np.ndarray) -> np.ndarray:
    """Solves for the published clusters on our own bands, so that it too projects back."""
    clusters = colour.recovery.otsu2018.DATASET_REFERENCE_OTSU2018
    basis, centre = clusters.cluster(colour.XYZ_to_xy(rgb @ np.linalg.inv(XYZ_TO_SRGB)))
    ours = np.isin(colour.recovery.SPECTRAL_SHAPE_OTSU2018.wavelengths, VISIBLE)
    basis, centre = basis[:, ours], centre[ours]
    return np.clip(centre + np.linalg.solve((basis @ SRGB).T, rgb - centre @ SRGB) @ basis, 0, 1)


def smits(rgb: np.ndarray) -> np.ndarray:
    """Puts the ten bins at their centres, which scores better than colour-science's own placing."""
    values = colour.recovery.RGB_to_sd_Smits1999(rgb).values
    return np.interp(VISIBLE, np.linspace(397, 703, 10), values)


def one_by_one(truth: np.ndarray, rgb: np.ndarray) -> Row:
    with warnings.catch_warnings(action="ignore"):
        ways = {"Otsu": otsu, "Smits": smits}
        return {name: mrae(truth, [*map(way, rgb.astype(float))]) for name, way in ways.items()}


def mrae(truth: np.ndarray, spectra: ArrayLike) -> float:
    """A rival's negative values count as zero, which is to its advantage."""
    return set_scores(truth, sj.Prediction(jax.device_put(np.maximum(spectra, 0))))["mrae"]


class Contest:
    """Scores the two models and a Wiener filter, whose prior is the mean over the training sets."""

    def __init__(self, library: str, model: str | None) -> None:
        self.new, self.old = sj.load_model(model), sj.load_model(OLD_MODEL)
        train = read_sets(split_of(library, "train")).values()
        self.prior = np.mean([x.T.astype(float) @ x / len(x) for x in train], axis=0)

    def wiener(self, response: np.ndarray) -> np.ndarray:
        return np.linalg.solve(response.T @ self.prior @ response, response.T @ self.prior)

    def on_sets(self, sets: Sets, response: np.ndarray) -> dict[str, Row]:
        """0.2.0 sees each colour as a flat image, through the best matrix to sRGB."""
        camera, wiener = sj.Camera(VISIBLE, response), self.wiener(response)

        def old(rgb: np.ndarray) -> sj.Prediction:
            images = (rgb @ wiener @ SRGB)[:, None, None]
            return sj.Prediction(self.old.reconstruct(images)[:, 0, 0])

        new_found = predict_sets(lambda rgb: self.new.predict(rgb, camera), sets, camera)
        old_found = predict_sets(old, sets, camera)
        return {
            name: set_scores(truth, new_found[name])
            | {"0.2.0": mrae(truth, old_found[name].spectra)}
            | {"Wiener": mrae(truth, truth @ response @ wiener)}
            for name, truth in sets.items()
        }

    def in_srgb(self, sets: Sets) -> dict[str, Row]:
        rows = self.on_sets(sets, SRGB)
        return {name: rows[name] | one_by_one(x, x @ SRGB) for name, x in sets.items()}

    def on_scene(self, cube: np.ndarray, lamp: bool) -> Row:
        """A lamp is a 32x32 corner at 8 times white. The scene is scored away from it."""
        rgb, counts = cube @ SRGB, np.ones(cube.shape[:2], bool)
        if lamp:
            rgb[:32, :32], counts[:48, :48] = 8, False
        found = jax.tree.map(lambda part: np.asarray(part)[counts], self.new.predict(rgb))
        old = np.asarray(self.old.reconstruct(rgb))[counts]
        truth, rgb = cube[counts], rgb[counts]
        row = set_scores(truth, found) | {"0.2.0": mrae(truth, old)}
        row["Wiener"] = mrae(truth, rgb @ self.wiener(SRGB))
        some = np.random.default_rng(0).choice(len(truth), SAMPLED, replace=False)
        return row | one_by_one(truth[some], rgb[some])


def unseen_responses(library: str) -> list[np.ndarray]:
    """Puts each test camera under one test light, spread evenly over their table."""
    (curves,) = read_sets(Path(library, "sensitivities/test.csv")).values()
    _, known, powers = read_spectra(Path(library, "lights/test.csv"))
    lights = np.maximum(resample(powers, known, VISIBLE), 0)
    cameras = curves.reshape(-1, 3, len(VISIBLE))
    lit = [(own * lights[i * len(lights) // len(cameras)]).T for i, own in enumerate(cameras)]
    return [response / response.sum(axis=0) for response in lit]


def mean(rows: list[Row]) -> Row:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def show(title: str, rows: dict[str, Row]) -> None:
    header = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(header)} |\n|---|{'--:|' * len(header)}")
    for name, row in rows.items():
        cells = (f"{value:.3f}" for value in row.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("--munsell", help="a table of the Munsell chips")
    parser.add_argument("--cave", help="the folder or zip of CAVE")
    parser.add_argument("--model", help="default: the shipped one")
    args = parser.parse_args()
    contest, sets = Contest(args.library, args.model), read_sets(split_of(args.library, "test"))

    rows = contest.in_srgb(sets)
    rows["mean"] = mean([*rows.values()])
    show("From sRGB", rows | (contest.in_srgb(read_sets(args.munsell)) if args.munsell else {}))

    each = [contest.on_sets(sets, response) for response in unseen_responses(args.library)]
    rows = {name: mean([own[name] for own in each]) for name in sets}
    show(f"From {len(each)} unseen cameras and lights", rows | {"mean": mean([*rows.values()])})

    if args.cave:
        config = sj.load_config("cave", {"camera.name": "srgb", "data.source": args.cave})
        scenes = [cube for cube, _ in CubeDataset.from_config(parse_config(config)).split("test")]
        cases = {"even light": False, "with a lamp": True}
        rows = {k: mean([contest.on_scene(x, lamp) for x in scenes]) for k, lamp in cases.items()}
        show("CAVE's test scenes", rows)


if __name__ == "__main__":
    main()
