"""The data of the NTIRE2020 spectral reconstruction challenge (Arad et al., 2020)."""

from pathlib import Path

from .challenge import ChallengeBuilder

_FOLDERS = ("NTIRE2020_Train_Spectral", "NTIRE2020_Validation_Spectral")


class Ntire2020(ChallengeBuilder):
    """The NTIRE2020 cubes as stored. The measured images are the clean track's."""

    PREFIX = "ARAD_HS"
    IMAGE_ENDING = "_clean.png"
    LAST_TRAINING_SCENE = 450
    HOW_TO_GET = (
        "Register for CodaLab competition 22225, and set data.source to the folder that holds "
        f"{' and '.join(_FOLDERS)}, with files like ARAD_HS_0001.mat."
    )

    def cube_folders(self, source: Path) -> list[Path]:
        return [source / name for name in _FOLDERS]
