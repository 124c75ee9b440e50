"""ARAD_1K, the data of the NTIRE2022 spectral recovery challenge (Arad et al., 2022)."""

from pathlib import Path

from .challenge import ChallengeBuilder


class Arad1k(ChallengeBuilder):
    """The ARAD_1K cubes as stored. The measured images are the official, auto-exposed JPEGs."""

    name = "arad_1k"
    PREFIX = "ARAD_1K"
    IMAGE_ENDING = ".jpg"
    LAST_TRAINING_SCENE = 900
    HOW_TO_GET = (
        "Register for CodaLab (LISN) competition 721, and set data.source to a folder with "
        "ARAD_1K_0001.mat to ARAD_1K_0950.mat anywhere below it."
    )
    auto_exposed = True

    def cube_folders(self, source: Path) -> list[Path]:
        return [source]
