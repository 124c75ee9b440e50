"""Scores and times the measurement of a simulated series of photos.

    python benchmarks/photo_series.py accuracy TABLE_OR_FOLDER
    python benchmarks/photo_series.py speed [--photos 20] [--megapixels 12] [--rounds 3]

Each JPEG shows eight surfaces, through a camera with flare, crosstalk, a colour cast, an S-shaped
tone curve, noise and a lens that loses 40% of the light in the corners. `accuracy` takes the
surfaces from tables of reflectances, and compares one calibration with a chart in every photo.

`speed` times `sissr extract` with an empty compilation cache, against `read_photo` on the same
files in a process that has already started. It reports the best round of each, and checks the
table against the cubes of a few photos.
"""

import argparse
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import sissr_jax as sj
from sissr_jax.colour_tables import colour_checker, reflectances
from sissr_jax.files.tables.spectra import read_spectra
from sissr_jax.files.tables.spectra_sets import read_sets
from sissr_jax.physics.bands import VISIBLE

# Places are in units of 1/40 of the photo's width. Its height is 30.
SAMPLES = np.array([(3, 3), (14, 3), (26, 3), (37, 3), (3, 27), (20, 27), (37, 27), (30, 15)])
PATCHES = np.array([(6 + 3 * column, 10 + 3 * row) for row in range(4) for column in range(6)])
CORNERS = PATCHES[[0, 5, 23, 18]]


@dataclasses.dataclass
class Rig:
    """A simulated camera. `unit` is the number of pixels in 1/40 of its width."""

    unit: int
    vignetting: float = 0.4
    response: np.ndarray = dataclasses.field(
        default_factory=lambda: np.asarray(sj.load_camera("srgb").response)
    )
    random: np.random.Generator = dataclasses.field(
        default_factory=lambda: np.random.default_rng(0)
    )

    def scene(self, spectra: np.ndarray, has_chart: bool) -> np.ndarray:
        """Returns the linear sRGB of surfaces on a grey table."""
        image = self.board(0.25)
        squares = [(place, 2.0, spectrum) for place, spectrum in zip(SAMPLES, spectra, strict=True)]
        if has_chart:
            squares += [(place, 1.75, np.full(31, 0.01)) for place in PATCHES]
            squares += zip(PATCHES, [1.25] * 24, colour_checker(VISIBLE)[1], strict=True)
        for place, half, spectrum in squares:
            left, top, right, bottom = (np.r_[place - half, place + half] * self.unit).astype(int)
            image[top:bottom, left:right] = spectrum @ self.response
        return image

    def board(self, reflectance: float) -> np.ndarray:
        return np.full((30 * self.unit, 40 * self.unit, 3), reflectance, np.float32)

    def photograph(self, scene: np.ndarray, path: Path) -> Path:
        y, x = np.linspace(-0.6, 0.6, scene.shape[0]), np.linspace(-0.8, 0.8, scene.shape[1])
        spread = (1 - self.vignetting) ** -0.5 - 1
        lens = (1 + spread * np.add.outer(y**2, x**2, dtype=np.float32)) ** -2  # The cos^4 law.
        colours = np.float32((0.7 * np.eye(3) + 0.1) * [0.9, 0.75, 0.55])
        light = (scene + 0.01) @ colours * lens[..., None]
        light += 0.003 * self.random.standard_normal(light.shape, np.float32)
        light = light.clip(0) ** 1.3
        toned = 1.3 * light / (light + 0.45)
        encoded = np.where(toned > 0.0031308, 1.055 * toned ** (1 / 2.4) - 0.055, 12.92 * toned)
        Image.fromarray(np.uint8(np.round(255 * encoded.clip(0, 1)))).save(path, quality=92)
        return path


def accuracy(source: Path, photos: int, folder: Path) -> None:
    model, rig, ideal = sj.load_model(), Rig(16), Rig(16, vignetting=0)
    sets = list(read_sets(source).values())
    sets = [
        spectra[(spectra.min(axis=-1) >= 0.001) & (spectra.max(axis=-1) <= 1)] for spectra in sets
    ]
    series = [rig.random.choice(sets[number % len(sets)], len(SAMPLES)) for number in range(photos)]
    corners, where = CORNERS * rig.unit, {"points": SAMPLES * rig.unit, "size": 2 * rig.unit}

    def mrae(tables: list[sj.RegionSpectra]) -> float:
        found, truth = np.concatenate([table.mean for table in tables]), np.concatenate(series)
        return 100 * float(np.mean(np.abs(found - truth) / truth))

    def measure(path: Path, calibration: sj.Calibration | None) -> sj.RegionSpectra:
        return sj.extract_photos(path, calibration=calibration, model=model, **where)

    tables = []
    for spectra in series:
        path = ideal.photograph(ideal.scene(spectra, True), folder / "ideal.jpg")
        tables.append(measure(path, sj.calibrate_photo(path, model, chart=corners)))
    print("| Simulated series | MRAE (%) |\n|---|--:|")
    print(f"| No vignetting, and `--chart` in every photo | {mrae(tables):.1f} |")

    (folder / "series").mkdir()
    paths = [
        rig.photograph(rig.scene(spectra, number == 0), folder / "series" / f"{number}.jpg")
        for number, spectra in enumerate(series)
    ]
    boards = {"grey": 0.5, "white": 0.9}
    flats = {
        f"`--flat` of a {name} board": rig.photograph(rig.board(level), folder / f"{name}.jpg")
        for name, level in boards.items()
    }
    for label, flat in (flats | {"no `--flat`": None}).items():
        calibration = sj.calibrate_photo(paths[0], model, chart=corners, flat=flat)
        error = mrae([measure(folder / "series", calibration)])
        print(f"| Vignetting, one calibration, {label} | {error:.1f} |")
    print(f"| Vignetting, no calibration | {mrae([measure(folder / 'series', None)]):.1f} |")


def run(*arguments: object) -> tuple[float, float, float]:
    """Runs `sissr` with an empty compilation cache. Returns seconds, CPU seconds and peak GB."""
    # Linux starts a child's peak at its parent's size, so a small process goes between.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [
        sys.executable,
        "-c",
        script,
        sys.executable,
        "-m",
        "sissr_jax",
        *map(str, arguments),
    ]
    with tempfile.TemporaryDirectory() as cache:
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        seconds, cpu_seconds, peak = map(float, subprocess.check_output(command, env=cold).split())
    return seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def speed(photos: int, megapixels: float, rounds: int, folder: Path) -> None:
    rig, series = Rig(round((megapixels * 1e6 / 1200) ** 0.5)), folder / "series"
    series.mkdir()
    paths = [series / f"{number}.jpg" for number in range(photos)]
    for number, path in enumerate(paths):
        rig.photograph(rig.scene(rig.random.choice(reflectances(), 8), number == 0), path)
    board = rig.photograph(rig.board(0.5), folder / "board.jpg")
    calibration, points = folder / "rig.json", folder / "points.csv"
    sj.write_calibration(calibration, sj.calibrate_photo(paths[0], chart="auto", flat=board))
    np.savetxt(points, SAMPLES * rig.unit, "%d", ",", header="x,y", comments="")
    where = "--points", points, "--size", rig.unit, "--force", "-o"

    reading, extracting = [], []
    for _ in range(rounds):
        start = np.array([time.perf_counter(), time.process_time()])
        for path in paths:
            sj.read_photo(path)
        reading.append([time.perf_counter(), time.process_time()] - start)
        extracting.append(
            run("extract", series, "--calibration", calibration, *where, folder / "a.csv")
        )
    floor, cost = np.min(reading, axis=0), np.min(extracting, axis=0)[:2]
    for name, (seconds, cpu_seconds) in {"read_photo": floor, "extract": cost}.items():
        print(f"{name}: {seconds:.1f} s ({cpu_seconds:.1f} s of CPU)")
    print("Ratio: {:.2f} ({:.2f} in CPU time)".format(*cost / floor))
    print(f"Peak memory of extract: {np.max(extracting, axis=0)[2]:.2f} GB")

    model, by_cubes = sj.load_model(), []
    for path in paths[:: max(photos // 4, 1)]:
        sj.reconstruct_photo(path, folder / "cube.hdr", model, calibration=calibration, force=True)
        by_cubes.append(sj.extract(folder / "cube.hdr", points=points, size=rig.unit).mean)
    direct = read_spectra(folder / "a.csv").values.reshape(photos, len(SAMPLES), -1)
    difference = np.abs(direct[:: max(photos // 4, 1)] - by_cubes).max()
    print(f"Largest difference from the cubes of {len(by_cubes)} photos: {difference:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("accuracy", "speed"))
    parser.add_argument("surfaces", type=Path, nargs="?", help="reflectances, for accuracy")
    parser.add_argument("--photos", type=int, default=20)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.job == "accuracy" and args.surfaces is None:
        parser.error("accuracy needs a table of reflectances, or a folder of them")
    with tempfile.TemporaryDirectory() as folder:
        if args.job == "accuracy":
            accuracy(args.surfaces, args.photos, Path(folder))
        else:
            speed(args.photos, args.megapixels, args.rounds, Path(folder))


if __name__ == "__main__":
    main()
