"""Measures regions in a series of photos, without writing their cubes."""

import dataclasses
import logging
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sissr_jax.cube import Cube
from sissr_jax.errors import InputError
from sissr_jax.measuring.extraction import Extraction, RegionSpectra, region_finder
from sissr_jax.measuring.masks import Mask
from sissr_jax.measuring.points import Points
from sissr_jax.measuring.statistics import Pixels, Regions
from sissr_jax.models.loading import load_model
from sissr_jax.models.lookups import Lookups
from sissr_jax.models.model import Model
from sissr_jax.optics.illuminants import load_conditions
from sissr_jax.photos.calibrating import PhotoOptions, calibrated
from sissr_jax.photos.calibration import CalibratedPhoto, Calibration
from sissr_jax.photos.calibration_files import as_calibration
from sissr_jax.photos.folders import for_each_photo, list_photos
from sissr_jax.photos.inputs import Shot
from sissr_jax.photos.setups import Name

logger = logging.getLogger(__name__)

_CHECKED_PIXELS = 2**17
_NAMED_REGIONS = 5


def extract_photos(
    photos: Name | Iterable[Name],
    mask: Mask | None = None,
    *,
    points: Points | None = None,
    calibration: Calibration | Name | None = None,
    model: Model | None = None,
    split: bool = False,
    size: int | None = None,
    radius: float | None = None,
    spread: bool = False,
    lab: bool = False,
    delta_e: bool = False,
    light: Name | float = "D65",
    observer: str = "cie1931",
) -> RegionSpectra:
    """Gives the table of `reconstruct_photo` and `extract`, but computes only the regions.

    A photo that fails is logged, and listed in the table's `failed`. If all fail, that is an error.
    The other arguments are those of `extract`.

    Args:
        photos: A photo or a folder of them, or several of either.
        calibration: A calibration or its file. Without one, reflectance is relative.
        model: From `load_model`. By default, the pretrained one.
    """
    model = model or load_model()
    given = as_calibration(calibration, model)
    names = [photos] if isinstance(photos, str | os.PathLike) else photos
    paths = list_photos(names, model.camera.channels, skip=[mask])
    regions_for, lookups = region_finder(mask, points, split, size, radius), Lookups(model)
    extraction = Extraction(regions_for, split, spread, lab, delta_e, light, observer, "Photo")
    # These mistakes would otherwise be reported for every photo.
    if given is None:
        logger.info("Without a calibration, values are relative, and follow each photo's exposure.")
    else:
        paths = given.of_series(paths)
        regions_for(*given.frame.size)
    if lab or delta_e:
        load_conditions(model.camera.wavelengths, light=light, viewer=observer)

    orientations: list[int] = []

    def measure(path: Path) -> None:
        photo = calibrated(model, path, PhotoOptions(), given)
        stored = photo.shot.stored
        extraction.add(str(path), _cube(photo, lookups), stored.capture.time)
        _warn_of_clipping(photo.shot, regions_for(*stored.size))
        orientations.append(stored.capture.orientation)
        if orientations[-1] != orientations[0]:  # A calibration would have turned it.
            logger.warning("%s is turned unlike the first photo, so check its regions.", path)

    failed = for_each_photo(paths, measure)
    if not set(map(str, paths)) - failed.keys():
        raise InputError("No photo was measured, so there is no table. Pass at least one good one.")
    table = extraction.table()
    if delta_e:
        level = logging.WARNING if str(paths[0]) in failed else logging.INFO
        logger.log(level, "Colour differences are from %s.", table.cubes[0])
    return dataclasses.replace(table, failed=failed)


def _cube(photo: CalibratedPhoto, lookups: Lookups) -> Cube:
    """Returns a photo's lazy cube: pixel by pixel if the model has a table, or else by rows."""
    calibration, model, size = photo.calibration, lookups.model, photo.shot.stored.size
    camera = calibration.camera
    if table := lookups.for_image(size, camera):
        shape = (*size, np.size(camera.wavelengths))
        data = Pixels.of(shape, lambda y, x: table(photo.at(y, x).rgb[0]))
    else:
        data = model.cube(photo.whole().rgb, camera).data
    wavelengths = np.asarray(camera.wavelengths)
    return Cube(data, wavelengths, calibration.quantity(model), notes=calibration.notes)


def _warn_of_clipping(shot: Shot, regions: Regions) -> None:
    sample = slice(None, None, len(regions.pixel) // _CHECKED_PIXELS + 1)
    y, x = np.divmod(regions.pixel[sample], shot.stored.size[1])
    if not (share := shot.develop_at(y, x).clipped):
        return
    names = [repr(regions.names[i]) for i in np.unique(regions.region[sample][shot.clipped[y, x]])]
    listed = ", ".join(names[:_NAMED_REGIONS]) + ", ..." * (len(names) > _NAMED_REGIONS)
    message = "Photo %s: %.3g%% of the measured pixels are clipped, in %s."
    logger.warning(message, shot.path, 100 * share, listed)
