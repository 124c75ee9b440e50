"""What a model's weights were made from, beyond its config."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Provenance:
    """It names no file and no scene, so a model file can carry it.

    Attributes:
        code: The digest of the user's code behind each config field that names some.
        scenes: The fingerprints of the `train` and `validation` scenes, with those of any model
            that the training started from. A run on a folder adds its `test` scenes. None if they
            were not recorded.
        spectra: If it learnt from tables, the record that `data.spectrum_fingerprints` describes.
        notice: The terms of the weights that the training started from.
        init_digest: A digest of the weights of `train.init_from`, or empty if the training had none
            or did not record it. A model file does not keep it.
    """

    code: dict[str, str] = dataclasses.field(default_factory=dict)
    scenes: dict[str, list[str]] | None = None
    spectra: str = ""
    notice: str = ""
    init_digest: str = ""

    def stored(self) -> dict[str, object]:
        """Returns the fields that are stored together. Earlier releases would refuse any other."""
        return {k: v for k, v in dataclasses.asdict(self).items() if k != "init_digest"}
