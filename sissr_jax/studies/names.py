"""Short names for config values, in folders and in tables."""

import re
from pathlib import PurePath

_FOLDER_OF_CODE = re.compile(r"[^*+]*[/\\](?=[^/\\]*\.py:)")


def without_folders(value: object) -> str:
    """Returns a value as text, with a user's code or an absolute path cut to its file's name."""
    text = str(value)
    if ".py:" in text:
        return _FOLDER_OF_CODE.sub("", text)
    return PurePath(text).name if PurePath(text).is_absolute() else text
