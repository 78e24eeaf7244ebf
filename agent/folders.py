"""Where ontoken keeps what it writes."""

import os
from pathlib import Path

import platformdirs


def user_folder(*parts: str) -> Path:
    """A private folder under `ONTOKEN_HOME`, or else under the platform's data folder."""
    home = Path(os.environ.get("ONTOKEN_HOME") or platformdirs.user_data_dir("ontoken"))
    folder = home.joinpath(*parts)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
