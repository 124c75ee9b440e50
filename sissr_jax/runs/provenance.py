"""What a model's weights were made from, beyond its config."""

import dataclasses
from typing import Self

from sissr_jax.physics.camera import Camera
from sissr_jax.runs.camera_sets import CameraFingerprints, fingerprint, same_fingerprint

SceneFingerprints = dict[str, list[str]]
"""The fingerprints of the scenes in each split."""


@dataclasses.dataclass(frozen=True)
class Provenance:
    """The origin of some weights. It names no file and no scene, so a model file can carry it.

    Attributes:
        code: The digest of the custom code behind each config field that names some.
        scenes: The `train` and `validation` scenes, including those of any model that the training
            started from. A run on a folder adds its `test` scenes. None if they were not recorded.
        spectra: For a model trained on tables, the record of `data.spectrum_fingerprints`.
        cameras: The `train` and `validation` cameras, if the model or one that it started from was
            trained on others than its default camera.
        notice: The licence terms of the weights that the training started from.
        init_digest: A digest of the weights of `train.init_from`, or empty if there is none or it
            was not recorded. A model file does not keep it.
    """

    code: dict[str, str] = dataclasses.field(default_factory=dict)
    scenes: SceneFingerprints | None = None
    spectra: str = ""
    cameras: CameraFingerprints = dataclasses.field(default_factory=dict)
    notice: str = ""
    init_digest: str = ""

    def with_scenes(self, scenes: SceneFingerprints) -> Self:
        """Returns the provenance after further training on more scenes."""
        before = self.scenes or {}
        merged = {k: list(dict.fromkeys(before.get(k, []) + new)) for k, new in scenes.items()}
        return dataclasses.replace(self, scenes=merged)

    def with_cameras(self, cameras: CameraFingerprints) -> Self:
        """Returns the provenance after further training with more cameras."""
        merged = {k: self.cameras.get(k, []) + new for k, new in cameras.items()}
        return dataclasses.replace(self, cameras=self.cameras | merged)

    def split_of_camera(self, camera: Camera, own: Camera | None) -> str:
        """Returns `train` or `validation` if a training used a camera, and otherwise `unseen`.

        `own` is the camera of a model that was trained on only one.
        """
        known = self.with_cameras({"train": [fingerprint(own)]} if own else {}).cameras
        wanted = fingerprint(camera)
        for split in ("train", "validation"):
            if any(same_fingerprint(wanted, other) for other in known.get(split, [])):
                return split
        return "unseen"

    def stored(self) -> dict[str, object]:
        """Returns the fields that run records and model files store under `provenance`."""
        return {k: v for k, v in dataclasses.asdict(self).items() if k != "init_digest"}
