"""The output of `sissr demo`: the cube of a sample photo, and three methods compared over gain."""

from pathlib import Path

import matplotlib as mpl

from sissr_jax.evaluation.cases import GAINS
from sissr_jax.files.cubes import open_cube, write_cube
from sissr_jax.files.images import read_photo
from sissr_jax.models import load_model
from sissr_jax.reports import figures, plotting, text
from sissr_jax.reports.series import group
from sissr_jax.reports.viewer import write_viewer
from sissr_jax.studies.grid import complete, plan_jobs
from sissr_jax.studies.results import Scorer

PHOTO_FILES = ("grace_hopper.hdr", "grace_hopper.img", "grace_hopper.html")
PLOT = "demo.png"


def reconstruct_a_photo(folder: Path) -> None:
    """Writes the cube of a sample photo and its viewer."""
    photo = Path(mpl.get_data_path(), "sample_data", "grace_hopper.jpg")
    cube, _, page = (folder / name for name in PHOTO_FILES)
    write_cube(cube, load_model().cube(read_photo(photo).rgb), force=True)
    write_viewer(page, open_cube(cube), f"{photo.name}, a sample photo of matplotlib")


def compare_methods(config: str, settings: dict[str, str], folder: Path, plot: Path) -> str:
    """Trains and plots the methods of a config, and returns the table of their MRAE by gain."""
    jobs, scorer = plan_jobs(config, settings), Scorer()
    series = group([result for job in jobs for result in complete(job, folder, scorer)])
    plotting.save(figures.demo(series), plot)
    rows = [[entry.label, *(f"{x:.1f}" for x in entry.curve("mrae")[0])] for entry in series]
    return text.table(["method", *(f"gain {gain:g}" for gain in GAINS)], rows, labels=1)
