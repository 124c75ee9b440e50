import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from sissr_jax import Cube, InputError, read_cube, write_cube

DATA = np.random.default_rng(0).random((7, 9, 5), np.float32)
GRID = np.array([401.25, 450, 533.3, 600, 1010])
CUBE = Cube(DATA, GRID, "reflectance", 4095.0)
COUNTS = np.arange(7 * 9 * 5, dtype=np.int16).reshape(7, 9, 5)
GREY = {"photometric": "minisblack"}


def test_tiff_layouts(tmp_path):
    planes, grey = DATA.transpose(2, 0, 1), {"photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "pages.tif", planes, **grey)
    tifffile.imwrite(tmp_path / "planar.tif", planes, planarconfig="separate", **grey)
    tifffile.imwrite(tmp_path / "lzw.tif", DATA, planarconfig="contig", compression="lzw", **grey)
    for plane in planes:
        tifffile.imwrite(tmp_path / "appended.tif", plane, append=True)
    first, *rest = map(Image.fromarray, planes)
    first.save(tmp_path / "pillow.tif", save_all=True, append_images=rest)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_cube(path).data, DATA, err_msg=path.name)

    with tifffile.TiffFile(tmp_path / "pillow.tif") as file:
        last_page = file.pages[-1].offset
    os.truncate(tmp_path / "pillow.tif", last_page)
    with pytest.raises(InputError, match="truncated"):
        read_cube(tmp_path / "pillow.tif")


@pytest.mark.parametrize("shape", [(45, 45, 60), (12, 17, 31), (40, 50, 8)])
def test_a_tiff_whose_pages_may_be_rows_needs_the_band_axis(tmp_path, shape):
    tifffile.imwrite(tmp_path / "a.tif", np.ones(shape), photometric="minisblack")
    with pytest.raises(InputError, match="--band-axis"):
        read_cube(tmp_path / "a.tif")
    assert read_cube(tmp_path / "a.tif", band_axis=2).data.shape == shape


def save(path, values, items="", **options):
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)]
    tifffile.imwrite(path, values, planarconfig="contig", extratags=tags, **GREY, **options)
    return path


def test_the_imagery_domain(tmp_path):
    items = "".join(
        f'<Item name="{name}" sample="{band}" domain="IMAGERY">{value}</Item>'
        for band, nm in enumerate(GRID)
        for name, value in (("CENTRAL_WAVELENGTH_UM", nm / 1000), ("FWHM_UM", 0.01))
    )
    cube = read_cube(save(tmp_path / "a.tif", DATA, items))
    np.testing.assert_allclose([cube.wavelengths, cube.fwhm], [GRID, [10] * 5])


def test_a_sidecar_overrules_the_file_and_is_never_inherited(tmp_path):
    path = save(tmp_path / "a.tif", COUNTS, '<Item name="SCALE" sample="0" role="scale">9</Item>')
    bands = "".join(
        f'<PAMRasterBand band="{band}"><Description>{nm} nm</Description><Scale>2</Scale>'
        "<Offset>1</Offset><NoDataValue>7</NoDataValue></PAMRasterBand>"
        for band, nm in enumerate(GRID, 1)
    )
    place = "<GeoTransform>10, 2, 0, 20, 0, -2</GeoTransform>"
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{place}{bands}</PAMDataset>")
    cube = read_cube(path)
    np.testing.assert_array_equal(cube.data, np.where(COUNTS == 7, np.nan, 2 * COUNTS + 1))
    np.testing.assert_array_equal(cube.wavelengths, GRID)
    assert cube.position.transform == (10, 2, 0, 20, 0, -2)
    with pytest.raises(InputError, match=r"aux\.xml would be applied"):
        write_cube(path, CUBE, force=True)


def test_a_mask_or_an_alpha_band_hides_pixels(tmp_path):
    valid = DATA[..., 0] > 0.5
    save(tmp_path / "mask.tif", COUNTS, metadata=None)
    tifffile.imwrite(
        tmp_path / "mask.tif", valid, append=True, subfiletype=4, photometric="mask", metadata=None
    )
    with_alpha = np.dstack([COUNTS, 255 * valid]).astype(np.int16)
    save(tmp_path / "alpha.tif", with_alpha, extrasamples=[0, 0, 0, 0, 2])
    for path in tmp_path.iterdir():
        expected = np.where(valid[..., None], COUNTS, np.nan)
        np.testing.assert_array_equal(read_cube(path).data, expected)


def test_ome_channels_in_their_own_unit_and_with_further_axes(tmp_path):
    channels = {"EmissionWavelength": list(GRID / 1000), "EmissionWavelengthUnit": ["µm"] * 5}
    planes = DATA.transpose(2, 0, 1)[None, :, None]
    metadata = {"axes": "TCZYX", "Channel": channels}
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, metadata=metadata, **GREY)
    cube = read_cube(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(cube.data, DATA)
    np.testing.assert_allclose(cube.wavelengths, GRID)


def plain_tiff(path):
    tifffile.imwrite(
        path, np.ones((4, 6, 5), "u2"), photometric="minisblack", planarconfig="contig"
    )
    return path


def test_a_world_file_places_a_tiff(tmp_path):
    path = plain_tiff(tmp_path / "a.tif")
    (tmp_path / "a.tfw").write_text("2\n0.5\n0.25\n-2\n101\n199\n")
    cube = read_cube(path)
    assert cube.position.transform == (99.875, 2, 0.25, 199.75, 0.5, -2)  # As gdalinfo has it.
    with pytest.raises(InputError, match=r"a\.tfw would be applied"):
        write_cube(path, cube, force=True)


@pytest.mark.parametrize("bands", [1, 5])
def test_a_mask_beside_a_tiff_is_applied(tmp_path, bands):
    path, mask = plain_tiff(tmp_path / "a.tif"), np.full((bands, 4, 6), 255, "u1")
    mask[-1, 1, 2] = 0
    layout = {"planarconfig": "separate"} if bands > 1 else {}
    tifffile.imwrite(f"{path}.msk", mask.squeeze(), photometric="minisblack", **layout)
    missing = np.broadcast_to(np.moveaxis(mask == 0, 0, -1), (4, 6, 5))
    np.testing.assert_array_equal(np.isnan(read_cube(path).data), missing)
