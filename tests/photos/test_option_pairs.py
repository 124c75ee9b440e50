"""Every pair of `reconstruct`'s options, through the command, against a simulated truth.

The photos are simulated with colour-science's tables and conversions, and not with sissr's cameras.
"""

import itertools
from typing import NamedTuple

import colour
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import sissr_jax as sj

BANDS = np.arange(400, 701, 10)
PATCHES = np.array([sd[BANDS] for sd in colour.SDS_COLOURCHECKERS["BabelColor Average"].values()])
GREY, EXPOSURE, CAST = 20, 0.5, np.array([1.2, 1.0, 0.7])
SIDES = {"small": 24, "large": 132}  # Of a cell. A large photo goes through the lookup table.


class Case(NamedTuple):
    photo: str
    cube: str
    size: str
    camera: str | None
    light: str | None
    calibration: str | None
    interval: bool
    model: str

    def is_allowed(self):
        if self.model == "own":
            return not (self.camera or self.light or self.interval)
        return not (self.camera and self.photo in ("jpg", "png"))


CHOICES = Case(
    photo=("jpg", "png", "tif", "npy", "dng"),
    cube=("hdr", "npy", "h5"),
    size=tuple(SIDES),
    camera=(None, "nikon5100"),
    light=(None, "A", "FL11"),
    calibration=(None, "white", "corners", "auto"),
    interval=(False, True),
    model=("shipped", "own"),
)


def covering_cases():
    """Chooses cases greedily until every allowed pair of choices is in one of them."""
    cases = filter(Case.is_allowed, itertools.starmap(Case, itertools.product(*CHOICES)))
    pairs = {case: set(itertools.combinations(enumerate(case), 2)) for case in cases}
    missing = set().union(*pairs.values())
    while missing:
        best = max(pairs, key=lambda case: len(pairs[case] & missing))
        missing -= pairs[best]
        yield best


def signals(spectra, case):
    """Returns the RGB of spectra, with white at 1, and the sensor's own signal for white."""
    power = colour.SDS_ILLUMINANTS[case.light or "D65"]
    fine = np.arange(400, 701, 5)
    lit = np.array([np.interp(fine, BANDS, spectrum) for spectrum in (*spectra, np.ones(31))])
    lit *= power[fine]
    if case.camera:
        rgb = lit @ colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"][fine]
        return rgb[:-1] / rgb[-1], rgb[-1] / rgb[-1].max()
    xyz = lit @ colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][fine]
    white = colour.XYZ_to_xy(xyz[-1])
    return colour.XYZ_to_RGB(xyz[:-1] / xyz[-1, 1], "sRGB", white, "Bradford"), np.ones(3)


def chart(colours, side):
    """Returns a chart with a dark frame on a grey wall, and the x and y of its patches."""
    image = np.full((6 * side, 8 * side, 3), 0.3)
    image[7 * side // 8 : -7 * side // 8, 7 * side // 8 : -7 * side // 8] = 0.008
    centres = [(side * (3 + 2 * (i % 6)) // 2, side * (3 + 2 * (i // 6)) // 2) for i in range(24)]
    half = 5 * side // 12
    for (x, y), rgb in zip(centres, colours, strict=True):
        image[y - half : y + half, x - half : x + half] = rgb
    return image, np.array(centres)


def write_dng(path, rgb, neutral):
    def rationals(values):
        return [part for x in np.ravel(values) for part in (round(x * 10000), 10000)]

    from_xyz = colour.RGB_COLOURSPACES["sRGB"].matrix_XYZ_to_RGB
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Test"), (50717, "H", 1, 65535)]
    tags += [(50721, "2i", 9, rationals(from_xyz)), (50728, "2I", 3, rationals(neutral))]
    counts = np.uint16(np.round(65535 * np.clip(rgb * neutral, 0, 1)))
    tifffile.imwrite(path, counts, photometric="rgb", extratags=tags, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(34892)


def write_photo(path, rgb, neutral):
    encoded = colour.cctf_encoding(rgb.clip(0, 1))
    match path.suffix:
        case ".jpg":
            Image.fromarray(np.uint8(np.round(255 * encoded))).save(path, quality=98, subsampling=0)
        case ".png":
            path.write_bytes(imagecodecs.png_encode(np.uint16(np.round(65535 * encoded))))
        case ".tif":
            tifffile.imwrite(path, np.float32(rgb), photometric="rgb")
        case ".npy":
            np.save(path, rgb)
        case ".dng":
            write_dng(path, rgb, neutral)


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """A polynomial regression for sRGB, fitted to the simulated scenes of the demo."""
    config = sj.load_config("demo:method=root_polynomial,budget=tiny,camera.name=srgb")
    return sj.train(config, tmp_path_factory.mktemp("own")).run


@pytest.mark.parametrize("case", list(covering_cases()), ids=lambda case: "-".join(map(str, case)))
def test_the_spectra_are_near_the_truth(case, sissr, tmp_path, request):
    colours, neutral = signals(PATCHES, case)
    image, centres = chart(colours, SIDES[case.size])
    photo, cube = tmp_path / f"photo.{case.photo}", tmp_path / f"cube.{case.cube}"
    write_photo(photo, EXPOSURE * image * (CAST if case.calibration else 1), neutral)

    white = (*centres[GREY], 8, PATCHES[GREY, 5:26].mean())
    options = {
        "white": [f"--white={','.join(map(str, white))}"],
        "corners": [f"--chart={','.join(map(str, centres[[0, 5, 23, 18]].ravel()))}"],
        "auto": ["--chart=auto"],
        None: [],
    }[case.calibration]
    options += [f"--{name}={x}" for name in ("camera", "light") if (x := getattr(case, name))]
    options += ["--interval"] * case.interval
    if case.model == "own":
        options += ["--model", request.getfixturevalue("own_model")]
    if case.calibration == "auto":
        with np.printoptions():
            pytest.importorskip("colour_checker_detection", exc_type=ImportError)
    status, out, err = sissr("reconstruct", photo, "-o", cube, *options)
    assert status == 0, err
    assert ("absolute reflectance" in out) == bool(case.calibration)

    def at_patches(suffix=""):
        return sj.read_cube(cube.with_stem(f"cube{suffix}")).data[centres[:, 1], centres[:, 0]]

    found, truth = at_patches(), PATCHES * (1 if case.calibration else EXPOSURE)
    neutrals = np.s_[18:23, 5:26]
    np.testing.assert_allclose(found[neutrals].mean(-1), truth[neutrals].mean(-1), rtol=0.05)
    assert np.mean(np.abs(found / truth - 1)) < (0.2 if case.model == "own" else 0.11)
    if case.interval:
        assert np.mean((at_patches("_low") <= truth) & (truth <= at_patches("_high"))) > 0.8
