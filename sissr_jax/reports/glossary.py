"""What the names in a report mean, for a reader who has not read the papers."""

from collections.abc import Iterable, Mapping, Sequence

from sissr_jax import measures as known_measures
from sissr_jax.measures import PAPER_MEASURES
from sissr_jax.physics.bands import describe
from sissr_jax.registry import without_folders
from sissr_jax.reports import text
from sissr_jax.reports.series import Series, distinct
from sissr_jax.studies.result_files import Result

_INVARIANT = "Invariant: a brighter image gives the same spectra, scaled alike."
METHOD_MEANINGS = {
    "ssr": "The bare network, from RGB to spectrum. Its answer changes shape with brightness.",
    "ssr_n": "The weights of ssr, with each spectrum rescaled to fit its pixel's RGB.",
    "ssr_n_input": f"The weights of ssr, used as sissr uses its own. {_INVARIANT}",
    "ssr_min_max": "The bare network, on an image that is stretched to span 0 to 1.",
    "sissr": "The network sees each pixel's colour but not its brightness, and its spectrum is "
    f"then scaled to fit the pixel. {_INVARIANT}",
    "sissr_plus": "The network sees the image relative to a level of brightness, and corrects a "
    f"rough spectrum. It is made to cope with lamps and shadows. {_INVARIANT}",
    "sissr_plus_even": f"Like sissr_plus, but made for evenly lit scenes. {_INVARIANT}",
    "sissr_plus_local": f"Like sissr_plus, with a level for each neighbourhood. {_INVARIANT}",
    "linear": f"One matrix from RGB to spectrum. {_INVARIANT}",
    "root_polynomial": f"A regression on roots of products of R, G and B. {_INVARIANT}",
    "sparse_coding": f"Each pixel is a mix of a few learnt spectra. {_INVARIANT}",
}
BACKBONE_MEANINGS = {
    "unet": "A convolutional network that narrows the image and widens it again.",
    "hscnn_r": "HSCNN-R, a chain of residual convolutions.",
    "awan": "AWAN, a residual network with attention over channels and pixels.",
    "fmnet": "FMNet, which mixes convolutions of several sizes at each pixel.",
    "mst_plus_plus": "MST++, a transformer with attention between bands.",
    "compact": "A small network of sissr's own.",
    "classical": "No network: the method sees one pixel at a time.",
}
SCENARIO_MEANINGS = {
    "ideal": "The RGB is simulated from the true spectra, without noise or rounding.",
    "clean": "The simulated RGB is clipped at white and rounded, by default to 8 bits.",
    "real": "A simulated sensor: a colour mosaic, noise, rounding and demosaicing.",
    "photo": "Simulated everyday photos: some ideal, the others noisy, rounded and often JPEG.",
    "measured": "The RGB images come with the data set. Nothing is simulated here.",
}
MEASURE_MEANINGS = {
    "mse": "The mean squared error.",
    "rmse": "The root of the mean squared error, in the units of the spectra.",
    "mrae": "The mean relative absolute error: each band's error as a share of its true value.",
    "bpmrae": "The relative error of the RGB that the camera would take of the estimate.",
    "psnr": "The peak signal-to-noise ratio, which falls as the squared error grows.",
    "gfc": "The cosine between the true and the estimated spectrum; 1 is the same shape.",
    "mssim": "The structural similarity of each band's image; 1 is the same.",
    "sam": "The angle between the true and the estimated spectrum. It ignores brightness.",
    "mange": "The mean angle between the true and the estimated spectrum.",
    "appsa": "The mean angle between the true and the estimated spectrum, in radians.",
    "de76": "The CIE 1976 difference in colour, in daylight.",
    "de94": "The CIE 1994 difference in colour, in daylight.",
    "de00": "The CIEDE2000 difference in colour, in daylight. About 1 can just be seen.",
    "prolab": "The difference in colour in the proLab space, in daylight.",
    "msid": "The spectral information divergence, which compares shapes as distributions.",
    "aligned_mrae": "MRAE after the one gain that fits each image best.",
    "aligned_rmse": "RMSE after the one gain that fits each image best.",
}
_DATA = {
    "patches": "simulated scenes, painted with measured reflectances",
    "cave": "the CAVE set of indoor objects",
    "ntire2020": "the scenes of the NTIRE 2020 challenge",
    "arad_1k": "the scenes of the NTIRE 2022 challenge",
}
_CAMERAS = {
    "cie1964": "the CIE 1964 standard observer",
    "cie1931": "the CIE 1931 standard observer",
    "fit": "curves fitted to the measured images",
}
_CUSTOM = "Defined in the code of whoever made these runs."


def glossary(series: Sequence[Series], measures: Sequence[str]) -> dict[str, dict[str, str]]:
    """Returns, under headings, the meaning of each name that these series use."""
    results = [entry.results[0] for entry in series]
    computed_as = [
        result.run.config.computed_as for result in results if result.run.config.computed_as
    ]
    return {
        "Methods": _meanings([*distinct(series, "method"), *computed_as], METHOD_MEANINGS),
        "Backbones": _meanings(distinct(series, "backbone"), BACKBONE_MEANINGS),
        "Scenarios": _meanings(distinct(series, "scenario"), SCENARIO_MEANINGS),
        "Measures": dict(map(_measure, dict.fromkeys([*measures, *PAPER_MEASURES]))),
    }


def settings(series: Sequence[Series]) -> list[dict[str, str]]:
    """Returns each combination of data, camera and protocol that these series were scored in."""
    described = [_setting(result) for entry in series for result in entry.results]
    return list({repr(setting): setting for setting in described}.values())


def _setting(result: Result) -> dict[str, str]:
    config = result.run.config
    data, camera = without_folders(config.data.name), without_folders(config.camera.name)
    about_data = _DATA.get(data) or without_folders(config.data.source) or "cubes of your own"
    count, protocol = result.scene_count, result.origin.protocol
    return {
        "Data": f"{data}: {about_data}",
        "Scenes": f"{count} {result.origin.split} {'scene' if count == 1 else 'scenes'}, with "
        f"{describe(result.run.camera.wavelengths)}",
        "Camera": f"{camera}: {_CAMERAS[camera]}" if camera in _CAMERAS else camera,
        "Scored": "on whole images" if protocol == "whole" else f"by the rules of {protocol}",
    }


def _meanings(names: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
    return {name: known.get(name, _CUSTOM) for name in names}


def _measure(name: str) -> tuple[str, str]:
    measure = known_measures.get(name)
    direction = "Lower" if measure.best == "low" else "Higher"
    return text.heading(measure), f"{MEASURE_MEANINGS.get(name, _CUSTOM)} {direction} is better."
