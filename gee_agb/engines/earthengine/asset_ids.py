"""The names of assets, and of our exports' records. Nothing here needs Earth Engine's client."""

import re
from collections.abc import Sequence
from pathlib import Path

from gee_agb.errors import SettingError
from gee_agb.files import home

RECORD = "export.json"
COMPUTED_IMAGE = "ee-image-"  # begins the name that an `ee.Image` is given in the settings

_OWN = r"(projects/[^/\s]+/assets|users/[^/\s]+)"


def records_folder() -> Path:
    """Holds a folder for each export that this machine has started, by its id."""
    return home() / "exports"


def recent_records() -> list[Path]:
    """The newest first."""
    return sorted(records_folder().glob(f"*/{RECORD}"), key=lambda path: -path.stat().st_mtime_ns)


def expression_path(name: str) -> Path:
    return home() / "images" / f"{name}.json"


def is_asset_id(text: object) -> bool:
    """Whether a value names an asset, where it could also have named a file or a province.

    The catalogue's ids begin with a provider in capitals, and no id has a file's ending.
    """
    if not isinstance(text, str) or not re.fullmatch(rf"({_OWN}|[A-Z][\w-]+)(/[\w-]+)+", text):
        return False
    return not (Path(text) if re.match(_OWN, text) else Path(text.split("/")[0])).exists()


def is_image_mask(mask: Sequence[str]) -> bool:
    """Whether --mask names an `ee.Image`, or an asset with any band and year."""
    typed = mask[0].strip() if len(mask) == 1 else ""
    return typed.startswith(COMPUTED_IMAGE) or is_asset_id(re.split("[:@]", typed)[0])


def is_own(asset: str) -> bool:
    """Whether it is a user's, and not the catalogue's."""
    return asset.startswith(("projects/", "users/"))


def asset_to_make(typed: str, project: str) -> str:
    """The full id that `--to-asset` means. A plain name lies among the project's assets."""
    name = typed.strip().strip("/")
    asset = name if is_own(name) else f"projects/{project}/assets/{name}"
    if not re.fullmatch(rf"{_OWN}(/[A-Za-z0-9_-]{{1,90}})+", asset):
        raise SettingError(
            f"--to-asset '{typed}' is not a valid name. Use only English letters, digits, - and _. "
            "Give a name such as hunan-2020, or a full id such as "
            "projects/PROJECT/assets/hunan-2020."
        )
    return asset
