"""Opens runs that use custom code, which is executed only if the caller allows it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self, cast

from sissr_jax.code_in_memory import MAIN
from sissr_jax.config import Config
from sissr_jax.data.dataset import Dataset
from sissr_jax.errors import InputError
from sissr_jax.evaluation.reopening import reopen
from sissr_jax.methods import Method
from sissr_jax.models import Model, load_model
from sissr_jax.registry import digest_like, names_code
from sissr_jax.runs.camera_sets import Cameras
from sissr_jax.runs.code_copies import has_copy, how_to_trust, stored_text
from sissr_jax.runs.run import Run

_FIELD_OF = {"backbone": "backbone", "method": "method", "data": "data.name"}


@dataclasses.dataclass(frozen=True)
class Trusted:
    """The backbones, methods and data sets that may run, each as `my_file.py:name`.

    With `stored_code`, a run's own copy may run too, where none of them is the code of that run.
    """

    backbone: Sequence[str] = ()
    method: Sequence[str] = ()
    data: Sequence[str] = ()
    stored_code: bool = False

    def __post_init__(self) -> None:
        for option in _FIELD_OF:
            for name in getattr(self, option):
                if not (name.startswith(MAIN) or (names_code(name) and _file_of(name).is_file())):
                    raise InputError(
                        f"--{option} takes custom code, as my_file.py:name, and there "
                        f"is no such file in {name!r}. Check the path, or remove the option."
                    )

    @classmethod
    def all_of(cls, config: Config) -> Self:
        """Trusts the code that a config names."""
        named = config.backbone, config.method, config.data.name
        backbone, method, data = ([name] if names_code(name) else [] for name in named)
        return cls(backbone, method, data)

    def open(self, run: Run, method: str, cameras: Cameras | None = None) -> tuple[Model, Dataset]:
        """Returns a run's best weights under a method, and the data to score them on."""
        backbone = self._choose(run, "backbone", run.config.backbone)
        method = self._choose(run, "method", method)
        model = load_model(run.folder, method=method, backbone=backbone)
        if model.caveats:
            raise InputError(f"{run.folder} gets no result. {' '.join(model.caveats)}")
        return self._with_data(run, model, cameras)

    def open_data(self, run: Run) -> Dataset:
        """Returns the cubes that a run is scored on, without opening its weights or its method."""
        model = Model(
            cast(Method, None),
            {},
            run.camera,
            run.config,
            run.folder,
            provenance=run.provenance,
            several_cameras=bool(run.several),
        )
        return self._with_data(run, model)[1]

    def _with_data(
        self, run: Run, model: Model, cameras: Cameras | None = None
    ) -> tuple[Model, Dataset]:
        data = self._choose(run, "data", run.config.data.name)
        # A data set whose file has moved keeps the run's settings.
        model = dataclasses.replace(model, config=model.config.changed({"data.name": data}))
        return model, reopen(model, {"data.name": data}, cameras)

    def _choose(self, run: Run, option: str, stored: str) -> str:
        """Returns a run's built-in name, or the matching trusted code, which may have moved."""
        if not names_code(stored):
            return stored
        field, member = _FIELD_OF[option], stored.rpartition(":")[2]
        named = [name for name in getattr(self, option) if name.rpartition(":")[2] == member]
        trained = run.provenance.code.get(field)
        if same := [name for name in named if not trained or digest_like(name, trained) == trained]:
            return min(same, key=lambda name: _file_of(name) != _file_of(stored))
        if self.stored_code:
            return stored_text(run.folder, run.config, field)
        if not named:
            raise InputError(
                f"{run.folder} has to be scored, and uses the {option} {stored!r}. Opening a run "
                f"never runs code that it names. {how_to_trust(run.folder, field, stored)}"
            )
        remedy = f"Pass the code as it was as --{option}."
        if has_copy(run.folder, field):
            remedy = "To use the run's own copy, pass --stored-code."
        raise InputError(
            f"The code of the {option} {stored!r} has changed since {run.folder} was trained. "
            f"{remedy}"
        )


def _file_of(name: str) -> Path:
    return Path(name.rpartition(":")[0]).expanduser().resolve()
